"""The models that the `auto` learner weighs. To add one, write a `Component` and list it here."""

import numpy as np

from rispilot.core.band import Band
from rispilot.core.learners.base import LinkModel
from rispilot.core.learners.components.base import Component, Lesson, Role
from rispilot.core.learners.components.coupled import CoupledWaves
from rispilot.core.learners.components.delayed_hop import DelayedHop
from rispilot.core.learners.components.delayed_waves import DelayedWaves
from rispilot.core.learners.components.fixed_hop import FixedHop
from rispilot.core.learners.components.large_waves import LargeWaves
from rispilot.core.learners.components.plain import Given, Still, Unstructured, White
from rispilot.core.learners.components.waves import Waves

__all__ = ["Component", "Lesson", "Role", "blank_components"]


def blank_components(model: LinkModel, band: Band | None = None) -> dict[str, Component]:
    """Return a link's components by name, before any frame."""
    if model.large:
        return {"large waves": LargeWaves.blank(model)}
    every: dict[str, Component] = {
        "waves": Waves.blank(model),
        "fixed hop": FixedHop.blank(model) if band is None else DelayedHop.blank(model, band),
        "coupled waves": CoupledWaves.blank(model),
        "unstructured": Unstructured.blank(model),
        "still": Still.blank(model),
        "white": White(),
    }
    if band is not None:
        every["delayed waves"] = DelayedWaves.blank(model, band)
    if model.kernel is not None:
        every["given"] = Given(np.zeros(0, int) if band is None else band.nodes)
    return {name: each for name, each in every.items() if name not in model.tuning.without}
