"""Plane waves over a surface too large for a matrix of its channel's entries."""

from dataclasses import dataclass
from typing import Self

from rispilot.core.angular import AngularGrid
from rispilot.core.arrays import Real
from rispilot.core.kernels.waves import WaveKernel, along_waves
from rispilot.core.learners.base import LinkModel
from rispilot.core.learners.components import spectra
from rispilot.core.learners.components.base import Component, Lesson, Role

# A pilot sees ever less of each cell as the surface grows, so the cells' inertia falls with it.
_INERTIA_ENTRIES = 256
# So many frames each take a step, and after them every other one.
_EARLY_FRAMES = 10


@dataclass(frozen=True, eq=False)
class LargeWaves(Component):
    """K = sum_k p_k d_k d_k^H, for one spectrum p and for its hedge."""

    ROLES = Role(0.7), Role(0.3, agile=True)

    spectrum: Real

    @classmethod
    def blank(cls, model: LinkModel) -> Self:
        """Return the identity."""
        return cls(spectra.flat(_grid(model)))

    def kernels(self, model: LinkModel) -> list[WaveKernel]:
        both = self.spectrum, spectra.hedged(self.spectrum, model.tuning)
        return [WaveKernel.of(_grid(model), each) for each in both]

    def step(self, lesson: Lesson) -> Self:
        if lesson.seen > _EARLY_FRAMES and not lesson.every(2):
            return self
        grid, tuning, batch = _grid(lesson.model), lesson.model.tuning, lesson.window.lasting
        whitened = batch.whiten(batch.rows, WaveKernel.of(grid, self.spectrum))
        halves = [along_waves(each, grid) for each in batch.scatter_factors(batch.rows, whitened)]
        fade, inertia = tuning.fade**0.5, _INERTIA_ENTRIES / grid.size
        return type(self)(spectra.step_by(grid, self.spectrum, halves, tuning, fade, inertia))


def _grid(model: LinkModel) -> AngularGrid:
    return spectra.channel_grid(model.hardware, 3)
