"""Learn a link's kernel from its own frames."""

from core.learners.auto import AutoLearner
from core.learners.base import ChannelFrame, Frame, FrameEstimate, Learner, LinkModel, PilotFrame
from core.learners.batch import learn_batch
from core.learners.paper import PaperLearner

__all__ = [
    "AutoLearner",
    "ChannelFrame",
    "Frame",
    "FrameEstimate",
    "Learner",
    "LinkModel",
    "PaperLearner",
    "PilotFrame",
    "learn_batch",
]
