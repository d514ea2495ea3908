"""The learner of radios that keep no phase from one pilot to the next."""

from rispilot.core.learners.packets.learner import PacketLearner

__all__ = ["PacketLearner"]
