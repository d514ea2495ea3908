"""What learning will cost."""

import math
from collections.abc import Sequence

from rispilot.core.cost import Cost
from rispilot.core.estimators import estimate_cost
from rispilot.core.hardware import Hardware
from rispilot.core.kernels import Footprint
from rispilot.core.kernels.waves import wave_footprint
from rispilot.core.learners.base import ChannelFrame, Frame, Learner, LinkModel
from rispilot.core.learners.batch import MOST_FRAMES, PACKET_FRAMES, PARTS, parts_and_steps
from rispilot.core.learners.evidence import BEAMS, SKETCH_ROWS
from rispilot.core.learners.packets import packet_frame_cost
from rispilot.core.learners.packets.prior import grid_of
from rispilot.core.learners.tuning import Tuning

_USUAL_NODES, _USUAL_GROUPS = 64, 10


def link_footprint(model: LinkModel) -> Footprint:
    """Return the footprint of the kernel that a link designs for."""
    if model.large:
        return wave_footprint(model.hardware.grid, Tuning.block_rows)
    return learned_footprint(model.hardware)


def learned_footprint(hardware: Hardware) -> Footprint:
    """Return the footprint of a learned kernel that is dense. A band may grow wider still."""
    if hardware.frequencies is None:
        return Footprint(hardware.size**2)
    taps = Tuning.delay_spectra + 3
    nodes = min(hardware.subcarriers, _USUAL_NODES)
    return Footprint(hardware.size**2, nodes=nodes, taps=taps, products=taps * hardware.size**2)


def frame_cost(model: LinkModel, frame: Frame) -> Cost:
    """Return the cost of one update of a link whose window is full of frames like this one."""
    hardware = model.hardware
    if isinstance(frame, ChannelFrame) and model.large:
        return link_cost(model, BEAMS, len(frame.channels))
    if isinstance(frame, ChannelFrame):
        # Whole channels share their rows, so the window costs as one frame of many samples.
        return _channels_cost(hardware, len(frame.channels) * model.window, 1, 1)
    if hardware.unknowable(frame.power_only):
        return packet_frame_cost(hardware, frame, len(frame.snapshots))
    samples, rows = len(frame.snapshots), frame.snapshots[0].size
    estimating = estimate_cost(hardware, link_footprint(model), frame)
    return link_cost(model, rows, samples) + _band_cost(hardware, rows) + estimating


def link_cost(model: LinkModel, pilots: int = 1, samples: int = 1) -> Cost:
    """Return the cost of one fit to a link's window, of frames of `samples` x `pilots` values."""
    hardware, window = model.hardware, model.window
    if hardware.packet_offsets:
        return Cost.of(0, 8 * grid_of(hardware).size ** 2)
    if not model.large:
        return window_cost(hardware, window, pilots, samples)
    size, block = hardware.size, max(Tuning.block_rows, 2 * pilots)
    visited = 2 * block + min(window, 20) * pilots + 10 * pilots
    products = visited * (wave_footprint(hardware.grid, block).entries + samples * pilots)
    # The window's rows are in single precision, and so are most of the fit's.
    entries = size * (window * pilots / 2 + 2 * visited + 300) + window * pilots * hardware.columns
    return Cost.of(products + 20 * block**3, entries + 4 * samples * size + 12 * block**2)


def held_bytes(learner: Learner, window: Sequence[Frame]) -> int:
    """Return about how much memory a link takes between its frames."""
    model, doppler = learner.model, learner.doppler
    hardware, size = model.hardware, model.hardware.size
    kernels = 2**14 * size if model.large else (170 if hardware.subcarriers == 1 else 800) * size**2
    tracked = doppler is not None and doppler.predictability > model.tuning.tracking_nats
    # Each group of a band's modes has a block of frames of its own.
    groups = min(hardware.subcarriers, _USUAL_GROUPS) if tracked or hardware.direct_path else 0
    blocks = (2 if learner.unknowable else groups) * 80 * model.tuning.block_rows**2
    return 2**18 + kernels + blocks + sum(_frame_bytes(frame, size) for frame in window)


def _frame_bytes(frame: Frame, size: int) -> int:
    """A frame, with the rows and samples that the learner derives from it."""
    if isinstance(frame, ChannelFrame):
        return 2**12 + 2 * frame.channels.nbytes
    rows = min(frame.snapshots[0].size, size)
    return 2**12 + frame.patterns.phase_shifts.nbytes + 8 * rows * size + 2 * frame.values.nbytes


def batch_cost(hardware: Hardware, frame: Frame) -> Cost:
    """Return the cost of `learn_batch`."""
    parts, steps = parts_and_steps(hardware, frame)
    steps = steps if hardware.frequencies is None else 2 * PARTS
    most = MOST_FRAMES * hardware.subcarriers if hardware.subcarriers > 1 else math.inf
    if isinstance(frame, ChannelFrame):
        samples = int(min(len(frame.channels), most))
        return _channels_cost(hardware, samples, min(parts, samples), steps)
    if hardware.unknowable(frame.power_only):
        frames = min(len(frame.snapshots) // hardware.subcarriers, PACKET_FRAMES)
        return packet_frame_cost(hardware, frame, frames * hardware.subcarriers)
    samples, rows = int(min(len(frame.snapshots), most)), frame.snapshots[0].size
    step = window_cost(hardware, PARTS, rows, samples // min(parts, samples) + 1)
    return (step + _band_cost(hardware, rows)).repeated(steps)


def _channels_cost(hardware: Hardware, samples: int, tests: int, steps: int) -> Cost:
    """Return the cost of so many `tests` of the weights, and `steps`, on whole channels."""
    size = hardware.size
    if hardware.frequencies is not None:
        return (window_cost(hardware, 1, size, samples) + _band_cost(hardware, size)).repeated(
            steps
        )
    rows = min(size, SKETCH_ROWS)
    test = 80 * rows**3 + 6 * rows * size**2
    step = 4 * size**3 + 6 * rows * size**2 + samples * (size**2 / 4 + 3 * rows**2)
    return Cost.of(tests * test + steps * step, 16 * size**2 + 30 * rows**2 + 5 * samples * size)


def _band_cost(hardware: Hardware, rows: int) -> Cost:
    """Return what the components that have delays add to a fit."""
    if hardware.frequencies is None:
        return Cost()
    kernel, size = learned_footprint(hardware), hardware.size
    visited = max(Tuning.delay_step_rows, min(20 * rows, 4 * size))
    products = 3 * visited * kernel.products + kernel.nodes * size * (4e4 + 0.4 * size**2)
    return Cost.of(
        products,
        3 * kernel.products + kernel.taps * (2 * visited + 300 * kernel.nodes / 8) * size / 2,
    )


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
    return Cost.of(products / 2, entries)  # Most of it is in single precision.
