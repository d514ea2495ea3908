"""Learn a kernel from samples that arrive all at once."""

from dataclasses import replace

from rispilot.core.designs import Problem
from rispilot.core.learners.auto import AutoLearner
from rispilot.core.learners.base import ChannelFrame, Frame, LinkModel

PARTS = 10


def learn_batch(model: LinkModel, frame: Frame) -> Problem | None:
    """Return the kernel and noise of the channels in `frame`, which come in no order.

    They go to the `auto` learner in parts, so that each part tests what the others taught. After
    each part the components take their share of a fixed number of steps.
    Returns None if the samples hold nothing to learn from.
    """
    # Samples in no order have no past to follow.
    tuning = replace(model.tuning, without=frozenset({"still"}), block_frames=1)
    count = len(frame.channels if isinstance(frame, ChannelFrame) else frame.snapshots)
    learner, parts = AutoLearner(replace(model, tuning=tuning)), min(count, PARTS)
    steps = PARTS if isinstance(frame, ChannelFrame) else 2 * PARTS
    for index in range(parts):
        chosen = slice(index, None, parts)
        part: Frame
        if isinstance(frame, ChannelFrame):
            part = ChannelFrame(frame.channels[chosen])
        else:
            part = frame.select(chosen)
        learner, estimate = learner.learn(part)
        for _ in range(steps // parts - 1):
            learner = learner.refitted(estimate.channels[0])
    return learner.statistics if learner.informed else None
