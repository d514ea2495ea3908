"""Learn a link's kernel from its own frames."""

from rispilot.core.learners.auto import AutoLearner
from rispilot.core.learners.base import (
    ChannelFrame,
    Doubt,
    Frame,
    FrameEstimate,
    Learner,
    LinkModel,
)
from rispilot.core.learners.batch import learn_batch
from rispilot.core.learners.choice import blank_learner, suited
from rispilot.core.learners.packets import PacketLearner
from rispilot.core.learners.paper import PaperLearner
from rispilot.core.learners.probes import next_design

__all__ = [
    "AutoLearner",
    "ChannelFrame",
    "Doubt",
    "Frame",
    "FrameEstimate",
    "Learner",
    "LinkModel",
    "PacketLearner",
    "PaperLearner",
    "blank_learner",
    "learn_batch",
    "next_design",
    "suited",
]
