"""Learn a kernel from samples that arrive all at once."""

from dataclasses import replace

import numpy as np

from rispilot.core.arrays import Complex
from rispilot.core.designs import Problem
from rispilot.core.estimators import Calibration
from rispilot.core.hardware import Hardware
from rispilot.core.learners.auto import AutoLearner
from rispilot.core.learners.base import ChannelFrame, Frame, LinkModel
from rispilot.core.learners.packets import PacketLearner
from rispilot.core.observation import Observation

PARTS, MOST_FRAMES, PACKET_FRAMES = 10, 256, 4
# Above so many entries, whole channels may come in few parts.
_CHEAP_ENTRIES, _FEW_PARTS = 320, 4
# The share of the samples' power that a fixed hop may leave unexplained.
_FIXED_MISFIT = 0.03
# Frames with the same rows share one factorisation, which may then be larger.
_JOINT_ROWS = 768
# Its kernel is stored as a matrix in any case.
_DENSE_ENTRIES = 10**9
# One packet in so many.
_HELD_BACK = 5


def learn_batch(model: LinkModel, frame: Frame) -> Problem | None:
    """Return the kernel and noise of the channels in `frame`, which come in no order.

    They go to the `auto` learner in parts, so that each part tests what the others taught. After
    each part the components take their share of a fixed number of steps.
    Returns None if the samples hold nothing to learn from.
    """
    if isinstance(frame, Observation) and model.hardware.unknowable(frame.power_only):
        return _of_packets(model, frame)
    # Samples in no order have no past to follow.
    tuning = replace(
        model.tuning, without=frozenset({"still"}), block_frames=1, dense_entries=_DENSE_ENTRIES
    )
    if isinstance(frame, ChannelFrame):
        tuning = replace(tuning, hop_weight=0.0)  # There are no pilots for its doubts to steer.
    count = len(frame.channels if isinstance(frame, ChannelFrame) else frame.snapshots)
    each = model.hardware.subcarriers
    split, steps = parts_and_steps(model.hardware, frame)
    parts, held = [slice(index, None, split) for index in range(min(count, split))], []
    if split < PARTS:
        tuning = replace(tuning, without=tuning.without | {"fixed hop"}, trial_frames=split - 1)
    if model.hardware.frequencies is not None:
        # A band's frames cannot be pooled as snapshots are. Most of them only join the window.
        starts = range(0, count, each * -(-count // (each * MOST_FRAMES)))
        frames = [slice(start, start + each) for start in starts]
        parts, held = frames[:PARTS], [_part(frame, chosen) for chosen in frames[PARTS:]]
        model = replace(model, window=MOST_FRAMES)
        tuning = replace(
            tuning, joint_rows=_JOINT_ROWS, shortest_step=0.8, trial_frames=4, period=1
        )
    learner = AutoLearner(replace(model, tuning=tuning))
    steps = 2 * PARTS if held else steps
    for chosen in parts:
        learner, estimate = learner.learn(_part(frame, chosen))
        if learner.informed and held:
            learner, held = learner.holding(held), []
        for _ in range(steps // len(parts) - 1):
            learner = learner.refitted(estimate.channels[:each])
    return learner.statistics if learner.informed else None


def parts_and_steps(hardware: Hardware, frame: Frame) -> tuple[int, int]:
    """Return how many parts the samples come in, and the steps that all of those share."""
    if not isinstance(frame, ChannelFrame):
        return PARTS, 2 * PARTS
    dear = hardware.frequencies is None and hardware.antennas * hardware.elements > _CHEAP_ENTRIES
    # A fixed hop is worth many dB, and shows that only after several tests.
    if dear and _hop_moves(frame.channels[:, :, : hardware.elements]):
        return _FEW_PARTS, 2 * _FEW_PARTS
    return PARTS, PARTS


def _hop_moves(channels: Complex) -> bool:
    """Under a fixed hop, the antennas see each element from one direction in all the samples."""
    by_element = channels.transpose(2, 1, 0)
    values = np.linalg.eigvalsh(by_element @ by_element.conj().swapaxes(1, 2)).sum(axis=0)
    return bool(values[:-1].sum() > _FIXED_MISFIT * values.sum())


def _of_packets(model: LinkModel, frames: Observation) -> Problem | None:
    """A few frames teach it. Each has some packets held back, which judge what the rest taught."""
    learner, floor, each = PacketLearner(model), 0.0, model.hardware.subcarriers
    count, pilots = len(frames.snapshots) // each, frames.values.shape[2]
    chosen = np.unique(np.linspace(0, count - 1, PACKET_FRAMES).round().astype(int))
    parts = [chosen] if each == 1 else each * chosen[:, None] + np.arange(each)
    held_back = np.arange(pilots) % _HELD_BACK == _HELD_BACK - 1
    for snapshots in parts:
        frame = frames.select(snapshots)
        for sent in (~held_back, held_back):
            symbols = np.broadcast_to(frame.snapshot_symbols * sent, frame.values.shape[:3])
            learner, estimate = learner.learn(replace(frame, symbols=symbols))
        floor = 10 ** (estimate.nmse_db / 10)
    if not learner.informed:
        return None
    return replace(learner.statistics, calibration=Calibration(floor=floor))


def _part(frame: Frame, chosen: slice) -> Frame:
    if isinstance(frame, ChannelFrame):
        return ChannelFrame(frame.channels[chosen])
    return frame.select(chosen)
