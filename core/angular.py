"""Plane waves on an oversampled grid of spatial frequencies over antennas x rows x cols."""

from functools import cached_property, lru_cache

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from rispilot.core.arrays import Complex, Integers, Real


def _along_axes(values: Complex, matrices: list[Complex]) -> Complex:
    """Apply one matrix to each of the last three axes; to many in single precision, in that."""
    single = values.dtype in (np.complex64, np.float32) and values.ndim > 3
    antennas, rows, cols = (each.astype(np.complex64) if single else each for each in matrices)
    partial = rows @ (values.reshape(-1, values.shape[-1]) @ cols.T).reshape(*values.shape[:-1], -1)
    flat = antennas @ partial.reshape(*partial.shape[:-2], -1)
    return np.asarray(flat.reshape(*flat.shape[:-1], *partial.shape[-2:]))


class AngularGrid:
    """Atoms d_k with unit-modulus entries, `oversampling` to a resolution cell on each axis.

    d_k[i] = exp(2 pi j sum_a i_a k_a / points[a]), over the three axes a of `shape`, flattened to
    D = M N entries. An array on the grid has the shape `points`, and `atoms` entries.
    """

    def __init__(self, shape: tuple[int, int, int], oversampling: tuple[int, int, int]) -> None:
        self.shape = shape
        self.points = tuple(n * k if n > 1 else 1 for n, k in zip(shape, oversampling, strict=True))
        self.size, self.atoms = int(np.prod(shape)), int(np.prod(self.points))
        self._by_lag = [
            np.exp(2j * np.pi * np.outer(np.arange(1 - n, n), np.arange(points)) / points)
            for n, points in zip(shape, self.points, strict=True)
        ]
        self._by_entry = [waves[n - 1 :] for waves, n in zip(self._by_lag, shape, strict=True)]
        self.analysis = [waves.conj().T.copy() for waves in self._by_entry]
        self._lag_shape = tuple(2 * n - 1 for n in shape)

    def atom(self, index: int) -> Complex:
        """Return d_k, (D,)."""
        a, b, c = map(
            lambda waves, k: waves[:, k],
            self._by_entry,
            np.unravel_index(index, self.points),
            strict=True,
        )
        return np.asarray((a[:, None, None] * b[:, None] * c).ravel())

    def sum_of(self, gains: Complex, places: tuple[Integers, Integers, Integers]) -> Complex:
        """Return the sum of gains[k] d_k, (D,), for a few atoms at these `places` on the axes."""
        a, b, c = (waves[:, each] for waves, each in zip(self._by_entry, places, strict=True))
        return np.asarray(((a * gains)[:, None] * b).reshape(-1, len(gains)) @ c.T).ravel()

    def analyse(self, vectors: Complex) -> Complex:
        """Return d_k^H v, (..., *points), for vectors (..., D)."""
        return _along_axes(vectors.reshape(*vectors.shape[:-1], *self.shape), self.analysis)

    def synthesise(self, gains: Complex) -> Complex:
        """Return the sums of gains[k] d_k, (..., D), for gains (..., *points)."""
        antennas, rows, cols = (each.astype(gains.dtype) for each in self._by_entry)
        # The antennas go first, as that leaves the least to do.
        partial = antennas @ gains.reshape(*gains.shape[:-2], -1)
        partial = rows @ partial.reshape(*partial.shape[:-1], *self.points[1:])
        return np.asarray(
            (partial.reshape(-1, self.points[2]) @ cols.T).reshape(*gains.shape[:-3], -1)
        )

    def resampled(self, values: Real, other: AngularGrid, tapered: bool = False) -> Real:
        """Return d^H K d for the atoms of `other`; unless `tapered`, each lag of K counts once.

        K is the sum of values[k] d_k d_k^H. Between a grid twice the array's size and any other,
        this converts a spectrum one way and a quadratic form the other, up to that grid's `atoms`.
        """
        pairs = (n - np.abs(np.arange(1 - n, n)) if tapered else 1 for n in self.shape)
        waves = [axis.conj().T * each for axis, each in zip(other._by_lag, pairs, strict=True)]
        return _along_axes(_along_axes(values, self._by_lag), waves).real

    def covariance(self, spectrum: Real, dtype: type = np.complex128) -> Complex:
        """Return the sum of spectrum[k] d_k d_k^H, (D, D)."""
        lags = _along_axes(spectrum, self._by_lag)
        # Block Toeplitz: entry (i, j) is the value at lag i - j, on each of the three axes.
        windows: Complex = sliding_window_view(np.array(lags[::-1, ::-1, ::-1], dtype), self.shape)
        return np.array(windows[::-1, ::-1, ::-1], order="C").reshape(self.size, self.size)

    def spectrum(self, lower: Complex) -> Real:
        """Return d_k^H A d_k, of shape `points`, given a Hermitian A's lower triangle, (D, D)."""
        places, starts = self._lower_by_lag
        lags = np.zeros(2 * len(starts) - 1, complex)
        lags[len(starts) - 1 :] = np.add.reduceat(lower.ravel().take(places), starts)
        lags[len(starts) :] *= 2
        waves = [axis.conj().T for axis in self._by_lag]
        return _along_axes(lags.reshape(self._lag_shape), waves).real

    @cached_property
    def _lower_by_lag(self) -> tuple[Integers, Integers]:
        """The lower triangle's entries sorted by lag, and where each lag begins."""
        _, rows, cols = self._lag_shape
        place = np.array([rows * cols, cols, 1]) @ np.indices(self.shape).reshape(3, -1)
        lags = (place[:, None] - place + place[-1]).ravel()
        places = np.argsort(lags, kind="stable")[(len(lags) - self.size) // 2 :].copy()
        return places, np.flatnonzero(np.diff(lags[places], prepend=-1))


@lru_cache(maxsize=8)
def angular_grid(shape: tuple[int, int, int], oversampling: tuple[int, int, int]) -> AngularGrid:
    """Return the shared grid of this shape."""
    return AngularGrid(shape, oversampling)
