"""Give each component its step, once a frame has been estimated."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace

import numpy as np

from rispilot.core.arrays import Complex, Real
from rispilot.core.learners.band_belief import belief_of
from rispilot.core.learners.base import (
    LinkModel,
)
from rispilot.core.learners.components import Lesson
from rispilot.core.learners.state import State


def stepped(
    model: LinkModel,
    state: State,
    kernel: Complex,
    channels: Complex,
    resting: bool = False,
    calm: bool = False,
) -> State:
    """Return `state` after a step of each component, given their mixture and a recent estimate."""
    window, components = belief_of(model, state).window, dict(state.components)
    gain, schedule = state.frames[-1].gain.value, state.schedule
    channels, level = channels / gain, float(state.powers[-1]) / abs(gain) ** 2
    ends = np.cumsum([len(each.ROLES) for each in components.values()])
    shares: Sequence[Real] = np.split(state.mixture.weights, ends)
    for place, (name, share) in enumerate(zip(components, shares, strict=False)):
        lesson = Lesson(
            model, window, state.seen, schedule, kernel, channels, level, float(share.sum()), place
        )
        if not resting or (components[name].FILTER and lesson.weight > model.tuning.filter_weight):
            # A fit that rounding defeats keeps its last value; the others carry the frame.
            with suppress(np.linalg.LinAlgError):
                components[name] = components[name].step(lesson)
    schedule = (
        schedule.after_rest() if resting else schedule.after_lesson(state.seen, calm, model.tuning)
    )
    return replace(state, components=components, schedule=schedule)
