"""A link-level simulator's loop: design once, then estimate and beamform in each frame.

Run `python examples/simulator_loop.py [URL]` while the service is up.
"""

import sys

import numpy as np

from rispilot import Client

GEOMETRY = {"antennas": 4, "elements": (8, 8)}
SCENARIO = {"model": "CDL-C"}

rng = np.random.default_rng(0)
with Client(*sys.argv[1:2]) as client:
    design = client.design({"scenario": SCENARIO}, target_nmse_db=-15, snr_db=10, **GEOMETRY)
    print(f"{design.pilots} pilots; predicted NMSE {design.predicted_nmse_db:.1f} dB")

    # Your simulator's channels go here.
    channels = client.scenario_channels(scenario=SCENARIO, frames=100, **GEOMETRY)
    error, losses = 0.0, []
    for channel in channels:
        noise = rng.normal(0, (design.noise_variance / 2) ** 0.5, (design.pilots, 2)) @ [1, 1j]
        at_antennas = design.phase_shifts @ channel.T
        received = np.sum(design.combiners.conj() * at_antennas, axis=1) + noise
        estimate = client.estimate(design, received).channel
        error += np.sum(np.abs(estimate - channel) ** 2)

        beam = client.beamform(estimate, design=design)
        reached = 20 * np.log10(abs(beam.combiner.conj() @ channel @ beam.phase_shifts))
        losses.append(client.beamform(channel, design=design).gain_db - reached)

print(f"measured NMSE {10 * np.log10(error / np.sum(np.abs(channels) ** 2)):.1f} dB")
print(f"beam power lost to a known channel {np.mean(losses):.2f} dB")
