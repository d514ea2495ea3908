"""The learner of radios that keep no phase from one pilot to the next."""

from rispilot.core.learners.packets.cost import packet_frame_cost
from rispilot.core.learners.packets.learner import PacketLearner

__all__ = ["PacketLearner", "packet_frame_cost"]
