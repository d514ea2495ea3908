"""A 1-bit 16 x 16 testbed whose radio reports only RSSI, and loses some packets.

Replace `Testbed` with your hardware. Run `python examples/testbed.py [URL]`.
"""

import sys
import uuid

import numpy as np

from rispilot import Client

GEOMETRY = {"antennas": 1, "elements": (16, 16)}
STATES = 0.56 * np.exp(1j * np.radians([0, 150]))  # As measured: 5 dB down, and not opposite.
PACKETS, FRAMES = 32, 8


class Testbed:
    """One receive antenna, with a direct path 35 dB above an element."""

    def __init__(self, cascaded: np.ndarray) -> None:
        self.channel = 1e-5 * np.append(cascaded, [[56.0]], axis=1)
        self.rng = np.random.default_rng(0)

    def rssi(self, state_indices: np.ndarray) -> np.ndarray:
        """Set the surface to each row of `state_indices`, and read one packet's power in dBm."""
        count = len(state_indices)
        noise = self.rng.normal(0, 2e-6, (count, 2)) @ [1, 1j]
        dbm = 20 * np.log10(abs(self._signal(state_indices) + noise))
        return np.where(self.rng.random(count) < 0.05, np.nan, np.round(2 * dbm) / 2)

    def true_dbm(self, state_indices: np.ndarray) -> float:
        """Only a simulation knows this. It judges the result, and the link never sees it."""
        return 20 * np.log10(abs(self._signal(state_indices)))

    def _signal(self, state_indices: np.ndarray) -> np.ndarray:
        return STATES[state_indices] @ self.channel[0, :-1] + self.channel[0, -1]


with Client(*sys.argv[1:2]) as client:
    scenario = {"model": "CDL-D", "spacing": 0.5}
    testbed = Testbed(client.scenario_channels(frames=1, scenario=scenario, **GEOMETRY)[0])
    link = client.create_link(
        f"testbed-{uuid.uuid4().hex}", ris_states=STATES, direct_path=True, **GEOMETRY
    )
    design = link.design(PACKETS, warn=False)
    for _ in range(FRAMES):
        rssi = testbed.rssi(design.state_indices)
        design = link.update(design, power_db=rssi, next_pilots=PACKETS).next_design
    beam, best = link.beamform(), client.beamform(testbed.channel, link=link)
    link.delete()

print(f"after {PACKETS * FRAMES} packets, over the direct path alone:")
print(f"claimed {beam.gain_db - best.direct_gain_db:.2f} dB")
print(f"delivered {testbed.true_dbm(beam.state_indices) - best.direct_gain_db:.2f} dB")
print(f"with the channel known {best.gain_db - best.direct_gain_db:.2f} dB")
