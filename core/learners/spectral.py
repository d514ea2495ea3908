"""Fit a kernel that is a sum of plane waves, by the likelihood of the raw pilots."""

import numpy as np
from scipy.ndimage import convolve1d

from rispilot.core.angular import AngularGrid
from rispilot.core.arrays import Complex, Real
from rispilot.core.learners.evidence import Batch, scatter, whiten

_INERTIA = 0.3
_FLOOR = 1e-6
_FLATTENING = 0.55


def flat_spectrum(grid: AngularGrid) -> Real:
    """Return the spectrum of the identity kernel, p_k = 1 / atoms, of shape `grid.points`."""
    return np.full(grid.points, 1 / grid.atoms, np.float32)


def step(
    grid: AngularGrid,
    spectrum: Real,
    seen: Complex,
    expected: Complex,
    fade: float | Real,
    inertia: float = _INERTIA,
) -> Real:
    """Take a damped step of MacKay's fixed point on p, for K = sum_k p_k d_k d_k^H.

        p_k <- p_k (c_k d_k^H A d_k + inertia fade) / (c_k d_k^H B d_k + inertia)

    `spectrum` p has the shape `grid.points`, and c = p atoms / D is a resolution cell's power.
    `seen` and `expected` are the lower triangles of A and B, (D, D), from `scatter`. Each cell has
    `inertia` pilots' worth of evidence for staying as it is. Where no pilot looked, an atom is
    scaled by `fade` instead. The result is floored, and sums to one.
    """
    cell = spectrum.astype(float) * (grid.atoms / grid.size)
    above = cell * grid.spectrum(seen).clip(0) + inertia * fade
    below = cell * grid.spectrum(expected).clip(0) + inertia
    moved = cell * above / below
    return np.asarray(moved * ((1 - _FLOOR) / moved.sum()) + _FLOOR / grid.atoms, np.float32)


def fades(grid: AngularGrid, spectrum: Real, batch: Batch, fade: float) -> Real:
    """Return `fade` for cells below the noise, and one for those well above it.

    That is fade + (1 - fade) x / (1 + x), shaped as `spectrum` p, with x = p atoms / median noise.
    A strong cell gets a pilot if it matters. A weak one never shows that it is empty.
    """
    strength = spectrum * (grid.atoms / np.median(batch.noises))
    return np.asarray(fade + (1 - fade) * strength / (1 + strength))


def fit(
    grid: AngularGrid,
    spectrum: Real,
    batch: Batch,
    rows: Complex,
    *,
    steps: int,
    fade: float,
    extra_noise: float = 0.0,
) -> Real:
    """Return `spectrum` p after `steps` of `step` on `batch`, as seen through `rows`, (Q, D).

    A group's samples, with its rows R, have the covariance R K R^H + (noise + extra_noise) I up to
    each sample's power, where K = sum_k p_k d_k d_k^H.
    """
    for _ in range(steps):
        white = whiten(batch, rows, grid.covariance(spectrum, batch.dtype), extra_noise)
        spectrum = step(grid, spectrum, *scatter(batch, rows, white), fade)
    return spectrum


def softened(spectrum: Real) -> Real:
    """Return a wider and flatter spectrum, which hedges against a fit that is too sharp.

    It is p^0.55, circularly convolved with [1, 4, 6, 4, 1] on each axis and scaled to sum to one.
    """
    soft = spectrum.astype(float) ** _FLATTENING
    for axis in range(soft.ndim):
        soft = convolve1d(soft, [1, 4, 6, 4, 1], axis, mode="wrap")
    return np.asarray(soft / soft.sum())
