"""Learn a kernel from samples that arrive all at once."""

from rispilot.core.designs import Problem
from rispilot.core.learners.auto import AutoLearner
from rispilot.core.learners.base import ChannelFrame, Frame, LinkModel

MOST_PARTS, _STEPS = 10, 10


def learn_batch(model: LinkModel, frame: Frame) -> Problem | None:
    """Return the kernel and noise of the channels in `frame`, which come in no order.

    They go to the `auto` learner in parts, so that each part tests what the others taught.
    Returns None if they hold nothing to learn from.
    """
    count = len(frame.channels if isinstance(frame, ChannelFrame) else frame.snapshots)
    parts = min(count, MOST_PARTS)
    learner = AutoLearner(model)
    for index in range(parts):
        chosen = slice(index, None, parts)
        part: Frame
        if isinstance(frame, ChannelFrame):
            part = ChannelFrame(frame.channels[chosen])
        else:
            part = frame.select(chosen)
        learner = learner.learn(part, effort=max(_STEPS // parts, 1))[0]
    return learner.lasting_problem() if learner.informed else None
