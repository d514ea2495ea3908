"""A kernel of plane waves, which is applied by their transform and never formed."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np

from rispilot.core.angular import AngularGrid, angular_grid
from rispilot.core.arrays import Complex, Real, power
from rispilot.core.kernels.base import Footprint, Kernel, Latent, nearest_patterns
from rispilot.core.kernels.iterative import leading_eigenpairs, seen_latent
from rispilot.core.patterns import Patterns

# The transforms of so many atoms at a time stay in the cache.
_AT_ONCE = 2**17


@dataclass(frozen=True, eq=False)
class WaveKernel(Kernel):
    """K = sum_k powers[k] d_k d_k^H + F^H diag(gains) F, on a grid twice the array's size.

    Any plane waves can be written so, though some `powers` may then be negative. It also stands
    in for its matrix in `rows @ kernel`.

    Attributes:
        shape: antennas, rows and columns.
        factor, gains: F, (r, D), and (r,); for what a link already knows, or none.
    """

    shape: tuple[int, int, int]
    powers: Real
    factor: Complex
    gains: Real
    _leading: dict[int, tuple[Real, Patterns]] = field(default_factory=dict, init=False)

    __array_ufunc__ = None

    @classmethod
    def of(cls, grid: AngularGrid, spectrum: Real) -> WaveKernel:
        """Return that of a `spectrum` on any `grid`."""
        own = _grid(grid.shape)
        powers = grid.resampled(spectrum, own) / own.atoms
        return cls(grid.shape, powers, np.zeros((0, grid.size), np.complex64), np.zeros(0))

    def __post_init__(self) -> None:
        vars(self).update(antennas=self.shape[0], columns=self.shape[1] * self.shape[2])

    def __len__(self) -> int:
        return self.size

    def __rmatmul__(self, rows: Complex) -> Complex:
        return self.apply(rows)

    def astype(self, *_: Any, **__: Any) -> WaveKernel:
        """Return it as it is, since it works in the precision of the rows."""
        return self

    def plus(self, factor: Complex, gain: float) -> WaveKernel:
        """Return it with gain F^H F added, for this `factor` F."""
        gains = np.append(self.gains, np.full(len(factor), gain))
        return replace(
            self, factor=np.vstack([self.factor, factor.astype(np.complex64)]), gains=gains
        )

    @property
    def nbytes(self) -> int:
        return self.powers.nbytes + self.factor.nbytes

    @property
    def footprint(self) -> Footprint:
        return wave_footprint(self.shape, len(self.factor))

    @cached_property
    def _diagonal(self) -> Real:
        return np.asarray(self.powers.sum() + self.gains @ power(self.factor)).clip(0)

    def diagonal(self) -> Real:
        return self._diagonal.reshape(self.antennas, -1)

    def dense(self) -> Complex:
        factor = self.factor.astype(complex)
        return np.asarray(
            _grid(self.shape).covariance(self.powers) + (factor.conj().T * self.gains) @ factor
        )

    def apply(self, rows: Complex) -> Complex:
        grid, real = _grid(self.shape), rows.real.dtype
        powers = self.powers.astype(real)
        total = np.empty(rows.shape, np.result_type(rows, np.complex64))
        for part in _parts(len(rows), grid):
            gains = grid.analyse(rows[part].conj())
            gains *= powers
            np.conjugate(grid.synthesise(gains), out=total[part])
        if len(self.factor):
            factor = self.factor.astype(total.dtype, copy=False)
            total += ((rows.conj() @ factor.T).conj() * self.gains.astype(real)) @ factor
        return total

    def restrict(self, columns: slice) -> Kernel:
        assert columns.indices(self.columns)[:2] == (0, self.columns)
        return self

    def scaled(self, gain: float, dtype: type = np.complex128) -> WaveKernel:
        return replace(self, powers=gain * self.powers, gains=gain * self.gains)

    def surface_form(self, combiners: Complex) -> Complex:
        antennas = angular_grid((self.antennas, 1, 1), (2, 1, 1))
        heard = power(antennas.analyse(combiners)).sum(axis=0)
        waves = _grid((1, *self.shape[1:])).covariance((heard * self.powers).sum(axis=0)[None])
        seen = combiners @ self.factor.reshape(len(self.factor), self.antennas, self.columns)
        seen, gains = seen.reshape(-1, self.columns), self.gains.repeat(len(combiners))
        return np.asarray(waves + (seen.conj().T * gains) @ seen)

    def antenna_form(self, shifts: Complex) -> Complex:
        patterns = Patterns.at_antennas(shifts[None] + 0j, self.antennas)
        return np.asarray(self.cross(patterns) @ patterns.rows().conj().T)

    def spectrum(self, grid: AngularGrid) -> Real:
        waves = _grid(self.shape).resampled(self.powers, grid, tapered=True)
        if not len(self.factor):
            return waves
        return np.asarray(
            waves + np.tensordot(self.gains, power(grid.analyse(self.factor.conj())), 1)
        )

    def latent(self, patterns: Patterns) -> Latent:
        return seen_latent(self, patterns)

    def eigenvalues(self, count: int) -> Real:
        return self._eigenpairs(count)[0]

    def directions(self, count: int) -> Patterns:
        return self._eigenpairs(count)[1]

    def _eigenpairs(self, count: int) -> tuple[Real, Patterns]:
        if count not in self._leading:
            values, vectors = leading_eigenpairs(self, count, depth=2)
            self._leading[count] = values, nearest_patterns(vectors, self.antennas)
        return self._leading[count]


def wave_footprint(shape: tuple[int, int, int], rank: int) -> Footprint:
    """Return that of a `WaveKernel`: a row costs as it would with a matrix of so many entries."""
    antennas, rows, cols = shape
    return Footprint(antennas * rows * cols * (2 * rank + 6 * (rows + cols + 3 * antennas)))


def along_waves(rows: Complex, grid: AngularGrid) -> Real:
    """Return d^H X^H X d for each atom of `grid`, given `rows` X, (n, D)."""
    own = _grid(grid.shape)
    total = sum(
        power(own.analyse(rows[part].conj())).sum(axis=0) for part in _parts(len(rows), own)
    )
    return own.resampled(np.asarray(total), grid) / own.atoms


def _grid(shape: tuple[int, int, int]) -> AngularGrid:
    return angular_grid(shape, (2, 2, 2))


def _parts(count: int, grid: AngularGrid) -> list[slice]:
    each = max(_AT_ONCE // grid.atoms, 1)
    return [slice(start, start + each) for start in range(0, count, each)]
