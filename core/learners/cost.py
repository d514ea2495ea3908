"""What learning will cost."""

from rispilot.core.cost import Cost
from rispilot.core.estimators import estimate_cost
from rispilot.core.hardware import Hardware
from rispilot.core.kernels import Footprint
from rispilot.core.learners.base import ChannelFrame, Frame, LinkModel
from rispilot.core.learners.batch import PARTS
from rispilot.core.learners.tuning import Tuning


def learned_footprint(hardware: Hardware) -> Footprint:
    """Return the footprint of a learned kernel, which is dense."""
    return Footprint(hardware.size**2)


def frame_cost(model: LinkModel, frame: Frame) -> Cost:
    """Return the cost of one update of a link whose window is full of frames like this one."""
    hardware = model.hardware
    if isinstance(frame, ChannelFrame):
        # Whole channels share their rows, so the window costs as one frame of many samples.
        return window_cost(hardware, 1, hardware.size, len(frame.channels) * model.window)
    samples, rows = len(frame.snapshots), frame.snapshots[0].size
    estimating = estimate_cost(hardware, learned_footprint(hardware), frame)
    return window_cost(hardware, model.window, rows, samples) + estimating


def batch_cost(hardware: Hardware, frame: Frame) -> Cost:
    """Return the cost of `learn_batch`."""
    if isinstance(frame, ChannelFrame):
        samples, rows = len(frame.channels), hardware.antennas * hardware.elements
    else:
        samples, rows = len(frame.snapshots), frame.snapshots[0].size
    parts = min(samples, PARTS)
    return window_cost(hardware, PARTS, rows, samples // parts + 1).repeated(2 * PARTS)


def window_cost(hardware: Hardware, window: int, pilots: int = 1, samples: int = 1) -> Cost:
    """Return the cost of one fit to `window` frames, each of `samples` x `pilots` values."""
    size = hardware.size
    rows, block = min(pilots, size), Tuning.block_rows
    products = (window + 50) * rows * size * (size + rows) + 8 * size**3 + 40 * rows**3 + pilots**3
    products += samples * (size**2 + window * 3 * rows**2)
    # A block of tracked frames meets every kernel.
    products += 25 * block * size**2 + 20 * block**2 * (size + block)
    entries = (
        24 * size**2
        + 12 * block * (size + block)
        + 40 * rows * size
        + 12 * rows**2
        + 3 * pilots**2
        + 4 * samples * size
    )
    entries += window * (rows * size + pilots * hardware.columns + 3 * samples * pilots)
    return Cost.of(products, entries)
