"""Which learner a link has."""

from rispilot.core.learners.auto import AutoLearner
from rispilot.core.learners.base import Frame, Learner, LinkModel
from rispilot.core.learners.packets import PacketLearner
from rispilot.core.learners.paper import PaperLearner
from rispilot.core.observation import Observation

BY_TAG: dict[str, type[Learner]] = {
    kind.TAG: kind for kind in (AutoLearner, PacketLearner, PaperLearner)
}


def blank_learner(model: LinkModel, name: str = "auto") -> Learner:
    """Return the learner of this `name`, before any frame."""
    if name == "paper":
        return PaperLearner(model)
    return PacketLearner(model) if model.hardware.packet_offsets else AutoLearner(model)


def suited(learner: Learner, frame: Frame) -> Learner:
    """Return the learner for `frame`. Only the frames tell that a radio gives power alone."""
    power_only = isinstance(frame, Observation) and frame.power_only
    return PacketLearner(learner.model) if power_only and not learner.unknowable else learner
