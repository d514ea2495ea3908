"""How much work a frame of packets gets, and what that costs."""

import numpy as np

from rispilot.core.cost import Cost
from rispilot.core.hardware import Hardware
from rispilot.core.learners.packets.prior import grid_of
from rispilot.core.observation import Observation
from rispilot.core.offsets import MOST_GROUPS

# A block has about so many rows for each entry of the channel, within these limits.
_ROWS_EACH, _ROWS = 1.25, (192, 1024)
# Fewer, if many sets of samples have offsets of their own: this limits sets x rows x rows.
_MOST_PAIRS = 2**21
# The steps that a whole block of new packets gets.
STEPS = 24


def packet_frame_cost(hardware: Hardware, frame: Observation, snapshots: int) -> Cost:
    """Return the cost of learning from so many of the `snapshots` of `frame`."""
    fresh = frame.values.shape[2] * (1 if hardware.digital else hardware.rf_chains)
    columns = snapshots * (hardware.antennas if hardware.digital else 1)
    sets = columns if frame.power_only else snapshots // hardware.subcarriers
    rows, size = max(block_rows(hardware, sets), fresh), grid_of(hardware).size
    groups = min(columns // sets, MOST_GROUPS)
    step = rows * (3 * size * (size + rows) + 4 * groups * rows**2 + 6 * rows * columns)
    step += sets * groups * rows**2 * (rows + 600)
    held = rows**2 * (12 + 6 * groups + 5 * sets) + 8 * size**2 + 20 * rows * columns
    return Cost.of((STEPS * fresh / rows + 2) * step, held)


def block_rows(hardware: Hardware, sets: int) -> float:
    """Return the rows of a block in which so many `sets` of samples have offsets of their own."""
    usual = np.clip(_ROWS_EACH * grid_of(hardware).size, *_ROWS)
    return float(min(usual, (_MOST_PAIRS / sets) ** 0.5))
