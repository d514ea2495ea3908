"""A 1-bit 16 x 16 testbed with a direct path and phase drift, which learns its own link.

Replace `Testbed` with your hardware. Run `python examples/testbed.py [URL]`.
"""

import sys
import uuid

import numpy as np

from rispilot import Client, Design

GEOMETRY = {"antennas": 1, "elements": (16, 16)}
STATES = 0.56 * np.exp(1j * np.radians([0, 150]))  # As measured: 5 dB down, and not opposite.
PILOTS, FRAMES = 48, 30


class Testbed:
    """One receive antenna, and a user who stays put."""

    def __init__(self, cascaded: np.ndarray) -> None:
        self.channel = np.append(cascaded, [[300.0]], axis=1)  # The direct path is 50 dB up.
        self.rng = np.random.default_rng(0)

    def power_db(self, state_indices: np.ndarray) -> float:
        return 20 * np.log10(abs(self.channel[0] @ np.append(STATES[state_indices], 1)))

    def measure(self, design: Design) -> np.ndarray:
        """Set the surface to each row of `design.state_indices`, and record one pilot."""
        # The carrier starts each frame at a new phase, and drifts by two degrees across it.
        carrier = self.rng.uniform(0, 2 * np.pi) + np.radians(np.linspace(0, 2, design.pilots))
        noise = self.rng.normal(0, 0.05**0.5, (design.pilots, 2)) @ [1, 1j]
        return design.observe(self.channel) * np.exp(1j * carrier) + noise


with Client(*sys.argv[1:2]) as client:
    testbed = Testbed(client.scenario_channels(frames=1, **GEOMETRY)[0])
    link = client.create_link(
        f"testbed-{uuid.uuid4().hex}", ris_states=STATES, direct_path=True, **GEOMETRY
    )
    for update in link.track(testbed.measure, pilots=PILOTS, frames=FRAMES):
        if update.frames % 10 == 0:
            print(f"frame {update.frames}: predicted NMSE {update.predicted_nmse_db:.1f} dB")
    beam, best = (
        client.beamform(channel, link=link.id) for channel in (update.channel, testbed.channel)
    )
    link.delete()

gain_db = testbed.power_db(beam.state_indices) - best.direct_gain_db
print(f"gain over the direct path alone {gain_db:.2f} dB")
print(f"with the channel known {best.gain_db - best.direct_gain_db:.2f} dB")
