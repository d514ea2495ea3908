"""Plane waves on an oversampled grid of spatial frequencies over antennas x rows x cols."""

from functools import cached_property, lru_cache

import numpy as np

from core.arrays import Complex, Integers, Real


def _along_axes(values: Complex, matrices: list[Complex]) -> Complex:
    """Apply one matrix to each of the last three axes."""
    antennas, rows, cols = matrices
    partial = rows @ (values.reshape(-1, values.shape[-1]) @ cols.T).reshape(*values.shape[:-1], -1)
    flat = antennas @ partial.reshape(*partial.shape[:-2], -1)
    return np.asarray(flat.reshape(*flat.shape[:-1], *partial.shape[-2:]))


class AngularGrid:
    """Atoms d_k with unit-modulus entries, `oversampling` to a resolution cell on each axis."""

    def __init__(self, shape: tuple[int, int, int], oversampling: tuple[int, int, int]) -> None:
        self.shape = shape
        self.points = tuple(n * k if n > 1 else 1 for n, k in zip(shape, oversampling, strict=True))
        self.size, self.atoms = int(np.prod(shape)), int(np.prod(self.points))
        self._by_lag = [
            np.exp(2j * np.pi * np.outer(np.arange(1 - n, n), np.arange(points)) / points)
            for n, points in zip(shape, self.points, strict=True)
        ]
        self._by_entry = [waves[n - 1 :] for waves, n in zip(self._by_lag, shape, strict=True)]
        self._analysis = [waves.conj().T.copy() for waves in self._by_entry]
        self._lag_shape = tuple(2 * n - 1 for n in shape)

    def atom(self, index: int) -> Complex:
        """Return d_k, (D,)."""
        a, b, c = map(lambda waves, k: waves[:, k], self._by_entry, np.unravel_index(index, self.points))
        return np.asarray((a[:, None, None] * b[:, None] * c).ravel())

    def analyse(self, vectors: Complex) -> Complex:
        """Return d_k^H v on the grid, for vectors (..., D)."""
        return _along_axes(vectors.reshape(*vectors.shape[:-1], *self.shape), self._analysis)

    def covariance(self, spectrum: Real, dtype: type = np.complex128) -> Complex:
        """Return the sum of spectrum[k] d_k d_k^H, (D, D), which is block Toeplitz."""
        lags = _along_axes(spectrum, self._by_lag).astype(dtype)
        return np.asarray(lags.ravel().take(self._lag_index))

    def spectrum(self, matrix: Complex) -> Real:
        """Return d_k^H matrix d_k on the grid, for a Hermitian matrix (D, D)."""
        index, length = self._lag_index.ravel(), int(np.prod(self._lag_shape))
        # Re + Im holds all of a Hermitian matrix, and halves the sums by lag.
        sums = np.bincount(index, (matrix.real + matrix.imag).ravel(), length)
        lags = (sums + sums[::-1] + 1j * (sums - sums[::-1])).reshape(self._lag_shape) / 2
        return _along_axes(lags, [waves.conj().T for waves in self._by_lag]).real

    @cached_property
    def _lag_index(self) -> Integers:
        place = np.ravel_multi_index(np.indices(self.shape).reshape(3, -1), self._lag_shape)
        return np.asarray(place[:, None] - place + place[-1])


@lru_cache(maxsize=8)
def angular_grid(shape: tuple[int, int, int], oversampling: tuple[int, int, int]) -> AngularGrid:
    """Return the shared grid of this shape."""
    return AngularGrid(shape, oversampling)
