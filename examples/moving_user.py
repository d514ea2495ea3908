"""Follow a walking user with 6 pilots a frame, on a radio that keeps no phase between frames.

Run `python examples/moving_user.py`.
"""

from itertools import pairwise

import numpy as np

from rispilot import Local

GEOMETRY = {"antennas": 2, "elements": (6, 6)}
SCENARIO = {"coupling": False, "element_patterns": False}
PILOTS, FRAMES, NOISE_VARIANCE = 6, 90, 0.1

rng = np.random.default_rng(0)
with Local() as ris:
    # Your simulator's channels go here. The link never sees them.
    channels = ris.scenario_channels(scenario=SCENARIO, frames=FRAMES + 1, travel=0.02, **GEOMETRY)
    channels = channels * np.exp(2j * np.pi * rng.random((FRAMES + 1, 1, 1)))

    link = ris.create_link("walker", **GEOMETRY)
    design, scores = link.design(PILOTS, warn=False), []
    for channel, following in pairwise(channels):
        noise = rng.normal(0, (NOISE_VARIANCE / 2) ** 0.5, (PILOTS, 2)) @ [1, 1j]
        at_antennas = design.phase_shifts @ channel.T
        received = np.sum(design.combiners.conj() * at_antennas, axis=1) + noise
        update = link.update(design, received, next_pilots=PILOTS)
        design, beam = update.next_design, link.beamform()

        nmse = np.sum(np.abs(update.channel - channel) ** 2) / np.sum(np.abs(channel) ** 2)
        reached = abs(beam.combiner.conj() @ following @ beam.phase_shifts) ** 2
        best = 10 ** (ris.beamform(following, link=link).gain_db / 10)
        scores.append((10 ** (update.predicted_nmse_db / 10), nmse, best / reached))

    alone = ris.design({"scenario": SCENARIO}, pilots=PILOTS, snr_db=10, **GEOMETRY)

predicted, measured, lost = 10 * np.log10(np.mean(scores[-30:], axis=0))
print(f"each frame alone, with the kernel known: {alone.predicted_nmse_db:.1f} dB")
print(f"the link, predicted: {predicted:.1f} dB")
print(f"the link, measured: {measured:.1f} dB")
print(f"power lost by its beam for the next frame: {lost:.2f} dB")
