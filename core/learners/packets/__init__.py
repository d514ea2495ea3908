"""The learner of radios that keep no phase from one pilot to the next."""

from rispilot.core.learners.packets.learner import PacketLearner, packet_frame_cost

__all__ = ["PacketLearner", "packet_frame_cost"]
