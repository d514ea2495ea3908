"""Fit a kernel that is a sum of plane waves, by the likelihood of the raw pilots."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy.ndimage import convolve1d

from rispilot.core.angular import AngularGrid, angular_grid
from rispilot.core.arrays import Complex, Real
from rispilot.core.hardware import Hardware
from rispilot.core.learners.blocks import Batch
from rispilot.core.learners.components.base import surface_shape
from rispilot.core.learners.tuning import Tuning


def channel_grid(hardware: Hardware, oversampling: int = 4) -> AngularGrid:
    """Return the plane waves over the antennas and the surface."""
    shape = hardware.antennas, *surface_shape(hardware)
    return angular_grid(shape, (oversampling, oversampling, oversampling))


def surface_grid(hardware: Hardware, oversampling: int = 8) -> AngularGrid:
    """Return the plane waves over the surface alone."""
    return angular_grid((1, *surface_shape(hardware)), (1, oversampling, oversampling))


def flat(grid: AngularGrid) -> Real:
    """Return the spectrum of the identity kernel, p_k = 1 / atoms, of shape `grid.points`."""
    return np.full(grid.points, 1 / grid.atoms, np.float32)


def step(
    grid: AngularGrid,
    spectrum: Real,
    scatter: tuple[Complex, Complex],
    tuning: Tuning,
    fade: float | Real,
    inertia: float = 1.0,
) -> Real:
    """Take a damped step of MacKay's fixed point on p, for K = sum_k p_k d_k d_k^H.

        p_k <- p_k (c_k d_k^H A d_k + n fade) / (c_k d_k^H B d_k + n)

    `spectrum` p has the shape `grid.points`, and c = p atoms / D is a resolution cell's power.
    `scatter` holds the lower triangles of A and B, (D, D). Each cell has n samples' worth of
    evidence for staying as it is, which is `inertia` times the usual. Where no pilot looked, an
    atom is scaled by `fade` instead. The result is floored, and sums to one.
    """
    return step_by(grid, spectrum, [grid.spectrum(half) for half in scatter], tuning, fade, inertia)


def step_by(
    grid: AngularGrid,
    spectrum: Real,
    halves: Sequence[Real],
    tuning: Tuning,
    fade: float | Real,
    inertia: float,
) -> Real:
    """As `step`, given d_k^H A d_k and d_k^H B d_k."""
    cell, held = spectrum.astype(float) * (grid.atoms / grid.size), inertia * tuning.inertia
    seen, expected = (cell * half.clip(0) for half in halves)
    moved, floor = cell * (seen + held * fade) / (expected + held), tuning.angle_floor
    return np.asarray(moved * ((1 - floor) / moved.sum()) + floor / grid.atoms, np.float32)


def hedged(spectrum: Real, tuning: Tuning) -> Real:
    """Return a wider and flatter spectrum, which stands in where a fit is too sharp.

    It is a power of the spectrum, circularly convolved with [1, 4, 6, 4, 1] on each axis.
    """
    soft = spectrum ** np.float32(tuning.flattening)
    for axis in range(soft.ndim):
        soft = convolve1d(soft, [1, 4, 6, 4, 1], axis, mode="wrap")
    return np.asarray(soft / soft.sum())


@dataclass(frozen=True, eq=False)
class Spectra:
    """One spectrum fitted with two memories: the window, and the latest frames."""

    lasting: Real
    recent: Real

    def each(self, tuning: Tuning) -> list[Real]:
        """Return the lasting spectrum, its hedge, and the recent one."""
        return [self.lasting, hedged(self.lasting, tuning), self.recent]

    def after_recent(
        self,
        grid: AngularGrid,
        batch: Batch,
        rows: Complex,
        tuning: Tuning,
        fade: float,
        extra_noise: float = 0.0,
    ) -> Spectra:
        """Step the recent one on `batch`, as seen through `rows`.

        It first falls back toward the lasting one, since a step that multiplies could never bring
        back an atom that has died out.
        """
        revived = self.lasting + tuning.lift * (hedged(self.lasting, tuning) - self.lasting)
        recent = self.recent + tuning.relaxation * (revived - self.recent)
        whitened = batch.whiten(rows, grid.covariance(recent, batch.dtype), extra_noise)
        return replace(self, recent=step(grid, recent, batch.scatter(rows, whitened), tuning, fade))
