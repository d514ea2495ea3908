"""What a component is given, and what it offers."""

import math
from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from typing import ClassVar, NamedTuple, Self

import numpy as np

from rispilot.core.arrays import Complex
from rispilot.core.hardware import Hardware
from rispilot.core.kernels.terms import Term
from rispilot.core.learners.base import LinkModel
from rispilot.core.learners.blocks import Matrix
from rispilot.core.learners.schedule import Schedule
from rispilot.core.learners.window import Window

# The independent terms of one kernel.
Terms = tuple[Term, ...]


class Role(NamedTuple):
    """A kernel's weight in a new link, and its traits.

    Attributes:
        agile: it is quick to follow a change.
        recent: it is fitted to the latest few frames, and so goes stale between lessons.
    """

    first: float
    agile: bool = False
    recent: bool = False


@dataclass(frozen=True, eq=False)
class Lesson:
    """What a component steps on.

    Attributes:
        seen: the frames since the link began, or began afresh.
        schedule: as it stood before this frame.
        kernel: the weighted sum of all the components' kernels.
        channels: (S, D), the latest estimate, at unit gain.
        level: the latest frame's power per entry, at unit gain. Tracking takes it far above one.
        weight: the component's own, over all its kernels.
        place: its number among the components.
    """

    model: LinkModel
    window: Window
    seen: int
    schedule: Schedule
    kernel: Complex
    channels: Complex
    level: float
    weight: float
    place: int

    @property
    def channel(self) -> Complex:
        """(D,), the strongest of `channels`."""
        return np.asarray(self.channels[np.abs(self.channels).sum(axis=1).argmax()])

    @property
    def idle(self) -> bool:
        """Whether the component has had its trial, and is of little use."""
        tuning = self.model.tuning
        return self.weight < tuning.idle_weight and self.seen > tuning.trial_frames

    @property
    def number(self) -> int:
        """Its place among the lessons, counted from one."""
        return self.schedule.lessons + 1

    def every(self, period: float) -> bool:
        """Whether it is the one in each `period` that is this component's turn.

        Lessons that are frames apart count twice.
        """
        lessons = max(round(period) // min(self.schedule.rested + 1, 2), 1)
        return (self.number + self.place) % lessons == 0

    def due(self, idle: bool, dearness: float = 1.0) -> bool:
        """Whether it is the turn of a dear step."""
        tuning, window = self.model.tuning, self.window
        if self.seen <= tuning.trial_frames or (window.sparse and not idle):
            return True
        return self.every((tuning.idle_period if idle else tuning.period) * dearness)

    def rests(self, idle: bool) -> bool:
        """Whether even the cheap steps are left out. A block differs little from the last one."""
        return (idle or self.window.stride > 1) and not self.due(idle)

    @property
    def rate(self) -> float:
        """The share of a step to take. Whole ones would end at the window's own noise."""
        tuning = self.model.tuning
        return max(min(tuning.eager_frames / len(self.window.frames), 1.0), tuning.shortest_step)


class Component(ABC):
    """A model of the channel's covariance, r(t - t') K, and a way to improve it.

    It is a frozen dataclass of numbers, arrays and other such classes, which is all that a
    checkpoint needs. The correlation r over time is common to all the components.
    """

    # One for each of its kernels.
    ROLES: ClassVar[tuple[Role, ...]]
    # A filter takes in one frame at a time, so while it has weight it steps between lessons too.
    FILTER: ClassVar[bool] = False

    @abstractmethod
    def kernels(self, model: LinkModel) -> Sequence[Matrix | Terms]:
        """Return its kernels, in single precision and at a mean diagonal of one.

        Each is a matrix K, (D, D), which over a band holds for every mode; or terms on its nodes.
        """

    def least_weights(self, model: LinkModel) -> list[float]:
        """Return the weight that each kernel keeps, however the predictions go."""
        return [0.0] * len(self.ROLES)

    def step(self, lesson: Lesson) -> Self:
        """Return it after one more step toward the window's frames."""
        return self


def surface_shape(hardware: Hardware) -> tuple[int, int]:
    """Return rows and columns. Folding a row keeps its plane waves, so guess the squarest."""
    elements = hardware.elements
    rows = max(r for r in range(1, math.isqrt(elements) + 1) if elements % r == 0)
    return hardware.shape or (rows, elements // rows)
