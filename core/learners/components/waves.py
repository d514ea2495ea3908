"""Plane waves over the antennas and the surface, which suit most channels."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from rispilot.core.arrays import Complex
from rispilot.core.learners.base import LinkModel
from rispilot.core.learners.components import spectra
from rispilot.core.learners.components.base import Component, Lesson, Role
from rispilot.core.learners.components.element_gains import ElementGains
from rispilot.core.learners.components.spectra import Spectra, channel_grid

# A lasting fit sees each frame many times over, so its cells hold on to their values harder.
LASTING_INERTIA = 4.0
_FEWEST_FOR_GAINS = 4


@dataclass(frozen=True, eq=False)
class Waves(Component):
    """K = G (sum_k p_k d_k d_k^H) G^H, for each of the spectra p and the elements' gains G."""

    ROLES = Role(0.5), Role(0.2, agile=True), Role(0.1, agile=True, recent=True)

    spectra: Spectra
    gains: ElementGains

    @classmethod
    def blank(cls, model: LinkModel) -> Self:
        """Return the identity."""
        hardware = model.hardware
        flat = spectra.flat(channel_grid(hardware))
        logs = np.zeros(hardware.antennas + hardware.elements, complex)
        return cls(Spectra(flat, flat), ElementGains(logs))

    def kernels(self, model: LinkModel) -> list[Complex]:
        grid = channel_grid(model.hardware)
        kernels = [grid.covariance(each, np.complex64) for each in self.spectra.each(model.tuning)]
        if self.gains.off:
            return kernels
        gains = self.gains.entries(model.hardware.antennas).astype(np.complex64)
        return [kernel * gains[:, None] * gains.conj() for kernel in kernels]

    def step(self, lesson: Lesson) -> Self:
        if lesson.rests(lesson.idle):
            return self
        moved = self._refitted(lesson) if lesson.due(lesson.idle) else self
        hardware, tuning, batch = lesson.model.hardware, lesson.model.tuning, lesson.window.recent
        rows = batch.rows * moved.gains.entries(hardware.antennas).astype(batch.dtype)
        recent = moved.spectra.after_recent(
            channel_grid(hardware), batch, rows, tuning, tuning.fade**2
        )
        return replace(moved, spectra=recent)

    def _refitted(self, lesson: Lesson) -> Self:
        """Step the lasting spectrum, and the gains if they are on or due another look."""
        hardware, tuning, batch = lesson.model.hardware, lesson.model.tuning, lesson.window.lasting
        grid, lasting, gains = channel_grid(hardware), self.spectra.lasting, self.gains
        waves = grid.covariance(lasting, batch.dtype)
        rows = batch.rows * gains.entries(hardware.antennas).astype(batch.dtype)
        scatter = batch.scatter(rows, batch.whiten(rows, waves))
        # A strong cell gets a pilot if it matters. A weak one never shows that it is empty.
        strength = lasting * (grid.atoms / np.median([block.noise[0] for block in batch.blocks]))
        fades = (tuning.fade + strength) / (1 + strength)
        whole = spectra.step(grid, lasting, scatter, tuning, fades, LASTING_INERTIA)
        lasting = lasting + lesson.rate * (whole - lasting)
        wanted = lesson.due(gains.off) and "element gains" not in tuning.without
        if wanted and lesson.window.stride == 1 and batch.snapshots >= _FEWEST_FOR_GAINS:
            gains = gains.step(hardware.antennas, waves, scatter, batch.snapshots, lesson.rate)
        return type(self)(replace(self.spectra, lasting=lasting), gains)
