"""What a learner can be given."""

import numpy as np

from rispilot.app.errors import InputError
from rispilot.app.settings import Limits
from rispilot.core.arrays import power
from rispilot.core.designs import Problem
from rispilot.core.hardware import Hardware
from rispilot.core.learners import AutoLearner, ChannelFrame, Frame, Learner, LinkModel, learn_batch
from rispilot.core.learners.cost import batch_cost
from rispilot.core.learners.evidence import evidence
from rispilot.core.observation import Observation

POWER_RANGE = 1e-60, 1e60
_CHANGE_RANGE_DB = 250


def learned_at_once(model: LinkModel, frame: Frame, limits: Limits, field: str) -> Problem | None:
    """Return the kernel and noise that the rows of `frame` teach, if they hold any power."""
    require_learnable(model.hardware, limits, field)
    limits.afford(batch_cost(model.hardware, first_of(frame, model.hardware)), "elements")
    limits.afford(batch_cost(model.hardware, frame), field)
    require_learnable_scale(frame, AutoLearner(model), field)
    return learn_batch(model, frame)


def first_of(frames: Frame, hardware: Hardware) -> Frame:
    """Return the first of `frames`, whose cost no smaller request could avoid."""
    if isinstance(frames, ChannelFrame):
        return ChannelFrame(frames.channels[: hardware.subcarriers])
    return frames.select(slice(hardware.subcarriers))


def require_learnable(hardware: Hardware, limits: Limits, field: str) -> None:
    """Refuse a geometry too large for the learner."""
    what = "antennas x elements of a learned kernel"
    limits.require("link_entries", hardware.antennas * hardware.elements, what, field)


def require_learnable_scale(frame: Frame, learner: Learner, field: str) -> None:
    """Refuse a frame whose channel power double precision cannot hold beside what is known."""
    hardware = learner.model.hardware
    values = frame.channels if isinstance(frame, ChannelFrame) else frame.values
    if isinstance(frame, Observation) and (frame.power_only or hardware.packet_offsets):
        # Without phases a direct path cannot be taken out first.
        level = float(power(frame.demodulated()).mean()) / hardware.elements
    else:
        level = evidence(frame, hardware, large=learner.model.large).white_level
    if level == 0 and not 0 < np.abs(values).max() < POWER_RANGE[0]:
        return  # There is no path, which is no fault.
    if not POWER_RANGE[0] <= level <= POWER_RANGE[1]:
        raise InputError(
            f"{field} means a power of {level:.3g} for each channel entry, and only one between "
            f"{POWER_RANGE[0]:g} and {POWER_RANGE[1]:g} can be learned from. Check its units.",
            field,
        )
    if learner.informed or learner.model.kernel is not None:
        change_db = 10 * np.log10(level / learner.statistics.kernel.level(hardware.elements))
        if abs(change_db) > _CHANGE_RANGE_DB:
            raise InputError(
                f"{field} is {change_db:+.0f} dB from the link's power, beyond "
                f"+-{_CHANGE_RANGE_DB}. Check its units, or make the link anew.",
                field,
            )
