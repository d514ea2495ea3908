"""Fit a kernel that is a sum of plane waves, by the likelihood of the raw pilots."""

import numpy as np
from scipy.ndimage import convolve1d

from core.angular import AngularGrid
from core.arrays import Complex, Real
from core.learners.evidence import Batch, scatter, whiten

# Each resolution cell starts with this much evidence for staying as it is.
_INERTIA = 0.3
_FLOOR = 1e-6
_FLATTENING = 0.65


def flat_spectrum(grid: AngularGrid) -> Real:
    """Return the spectrum of the identity kernel."""
    return np.full(grid.points, 1 / grid.atoms, np.float32)


def step(
    grid: AngularGrid, spectrum: Real, seen: Complex, expected: Complex, fade: float | Real
) -> Real:
    """Scale each atom by the power seen there over the power expected.

    Where no pilot looked, an atom is scaled by `fade` instead. The result sums to one.
    """
    cell = spectrum.astype(float) * (grid.atoms / grid.size)
    above = cell * grid.spectrum(seen).clip(0) + _INERTIA * fade
    below = cell * grid.spectrum(expected).clip(0) + _INERTIA
    moved = cell * above / below
    return np.asarray(moved * ((1 - _FLOOR) / moved.sum()) + _FLOOR / grid.atoms, np.float32)


def fit(
    grid: AngularGrid,
    spectrum: Real,
    batch: Batch,
    rows: Complex,
    *,
    steps: int,
    fade: float,
    extra_noise: float = 0.0,
    relieve: bool = False,
) -> Real:
    """Return `spectrum` after some steps on `batch`, as seen through `rows`."""
    for _ in range(steps):
        white = whiten(batch, rows, grid.covariance(spectrum, batch.dtype), extra_noise)
        # A cell well above the noise gets a pilot if it matters. One below never shows itself.
        strength = spectrum * (grid.atoms / np.median(batch.noises))
        fades = fade + (1 - fade) * strength / (1 + strength) if relieve else fade
        spectrum = step(grid, spectrum, *scatter(batch, rows, white), fades)
    return spectrum


def softened(spectrum: Real) -> Real:
    """Return a wider and flatter spectrum, which hedges against a fit that is too sharp."""
    soft = spectrum.astype(float) ** _FLATTENING
    for axis in range(soft.ndim):
        soft = convolve1d(soft, [1, 4, 6, 4, 1], axis, mode="wrap")
    return np.asarray(soft / soft.sum())
