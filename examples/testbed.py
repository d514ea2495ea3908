"""A 1-bit 16 x 16 testbed with a direct path and phase drift, which learns its own link.

Replace `Testbed` with your hardware. Run `python examples/testbed.py [URL]`.
"""

import sys
import uuid

import numpy as np

from rispilot import Client

GEOMETRY = {"antennas": 1, "elements": (16, 16)}
STATES = 0.56 * np.exp(1j * np.radians([0, 150]))  # As measured: 5 dB down, and not opposite.
PILOTS, FRAMES = 48, 30


class Testbed:
    """One receive antenna, and a user who stays put."""

    def __init__(self, cascaded: np.ndarray) -> None:
        self.channel = np.append(cascaded, [[300.0]], axis=1)  # The direct path is 50 dB up.
        self.rng = np.random.default_rng(0)

    def power_db(self, state_indices: np.ndarray) -> float:
        return 20 * np.log10(abs(self._signal(state_indices)))

    def measure(self, state_indices: np.ndarray) -> np.ndarray:
        """Set the surface to each row of `state_indices`, and record one pilot."""
        pilots = len(state_indices)
        # The carrier starts each frame at a new phase, and drifts by two degrees across it.
        carrier = self.rng.uniform(0, 2 * np.pi) + np.radians(np.linspace(0, 2, pilots))
        noise = self.rng.normal(0, 0.05**0.5, (pilots, 2)) @ [1, 1j]
        return self._signal(state_indices) * np.exp(1j * carrier) + noise

    def _signal(self, state_indices: np.ndarray) -> np.ndarray:
        return STATES[state_indices] @ self.channel[0, :-1] + self.channel[0, -1]


with Client(*sys.argv[1:2]) as client:
    testbed = Testbed(client.scenario_channels(frames=1, **GEOMETRY)[0])
    link = client.create_link(
        f"testbed-{uuid.uuid4().hex}", ris_states=STATES, direct_path=True, **GEOMETRY
    )
    updates = link.track(
        lambda design: testbed.measure(design.state_indices), pilots=PILOTS, frames=FRAMES
    )
    for update in updates:
        if update.frames % 10 == 0:
            print(f"frame {update.frames}: predicted NMSE {update.predicted_nmse_db:.1f} dB")
    beam, best = (
        client.beamform(channel, link=link.id) for channel in (update.channel, testbed.channel)
    )
    link.delete()

gain_db = testbed.power_db(beam.state_indices) - best.direct_gain_db
print(f"gain over the direct path alone {gain_db:.2f} dB")
print(f"with the channel known {best.gain_db - best.direct_gain_db:.2f} dB")
