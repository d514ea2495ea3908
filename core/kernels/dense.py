"""A kernel held as its whole matrix."""

import numpy as np
from scipy.linalg import eigh, eigvalsh

from rispilot.core.arrays import Complex, Real
from rispilot.core.kernels.base import Explained, Kernel, explain, nearest_patterns
from rispilot.core.kernels.iterative import leading_eigenpairs
from rispilot.core.patterns import Patterns

# One eigenvalue in so many is a few, and this share of the power is more than next to nothing.
_FEW, _RESOLVED = 5, 1e-3
# With one in so many, a search for them is quicker than finding all.
_VERY_FEW = 12


class DenseKernel(Kernel):
    """K itself, (D, D), Hermitian and positive semidefinite; `checked_dense` makes sure.

    A `rough` one is known only to single precision, which then does for its eigenvalues.
    """

    def __init__(
        self, matrix: Complex, antennas: int, eigenvalues: Real | None = None, rough: bool = False
    ) -> None:
        self.matrix = np.ascontiguousarray(matrix)
        self.antennas, self.columns = antennas, len(matrix) // antennas
        self._rough = rough
        # The eigenvalues over their sum, by their precision or their count. Multiples share them.
        self._shares: dict[type | int, Real] = {}
        if eigenvalues is not None:
            self._shares[np.complex128] = self._shares[np.complex64] = (
                eigenvalues / eigenvalues.sum()
            )
        self._blocks = self.matrix.reshape(antennas, self.columns, antennas, self.columns)

    @property
    def nbytes(self) -> int:
        return self.matrix.nbytes

    def diagonal(self) -> Real:
        return self.matrix.diagonal().real.reshape(self.antennas, -1)

    def dense(self) -> Complex:
        return self.matrix

    def apply(self, rows: Complex) -> Complex:
        return np.asarray(rows @ self.matrix)

    def restrict(self, columns: slice) -> Kernel:
        kept = self._blocks[:, columns, :, columns]
        matrix = kept.reshape(self.antennas * kept.shape[1], -1)
        return DenseKernel(matrix, self.antennas, rough=self._rough)

    def scaled(self, gain: float, dtype: type = np.complex128) -> Kernel:
        scaled = np.multiply(self.matrix, gain, dtype=np.result_type(self.matrix, dtype))
        multiple = DenseKernel(scaled.astype(dtype, copy=False), self.antennas, rough=self._rough)
        multiple._shares = self._shares
        return multiple

    def surface_form(self, combiners: Complex) -> Complex:
        weights = combiners.conj().T @ combiners
        return np.asarray(
            sum(row @ block for row, block in zip(weights, self._blocks, strict=True))
        )

    def cross(self, patterns: Patterns) -> Complex:
        if patterns.chains == 1:
            return super().cross(patterns)
        return _combined(patterns, self._at_antennas(patterns))

    def explained(self, patterns: Patterns, noise: Complex) -> Explained:
        if patterns.chains == 1:
            return super().explained(patterns, noise)
        # A pilot's chains share their phase shifts, so K is passed over once for all of them.
        at_antennas, pilots = self._at_antennas(patterns), len(patterns)
        variance, rows, by_noise = explain(_combined(patterns, at_antennas), patterns, noise)
        rows = rows.reshape(pilots, patterns.chains, -1).conj()
        by_combiners = patterns.combiners
        if not patterns.digital:
            by_combiners = rows @ at_antennas.transpose(0, 2, 1)
            rows = patterns.combiners.conj().transpose(0, 2, 1) @ rows
        blocks = self.matrix.reshape(self.antennas, self.columns, -1)
        by_shifts = (blocks @ rows.transpose(1, 2, 0)).sum(axis=0).T.conj()
        return Explained(variance, Patterns(by_combiners, by_shifts), by_noise)

    def _at_antennas(self, patterns: Patterns) -> Complex:
        """Return A K, (Q, M, D), as if every antenna were a chain."""
        blocks = self.matrix.reshape(self.antennas, self.columns, -1)
        return np.asarray(patterns.phase_shifts @ blocks).transpose(1, 0, 2)

    def antenna_form(self, shifts: Complex) -> Complex:
        return np.asarray(shifts @ (self._blocks @ shifts.conj()))

    def eigenvalues(self, count: int) -> Real:
        total = self.power(self.columns)
        if self._rough:
            searched = _VERY_FEW * count <= self.size
            return total * (self._leading(count) if searched else self._spectrum(np.complex64))
        # A few large ones need no more than single precision, unless they leave next to nothing.
        if _FEW * count <= self.size:
            leading = self._spectrum(np.complex64)[:count]
            if leading.sum() < 1 - _RESOLVED:
                return total * leading
        return total * self._spectrum(np.complex128)

    def _leading(self, count: int) -> Real:
        if count not in self._shares:
            values = leading_eigenpairs(self, count, margin=2)[0]
            self._shares[count] = values / (self.power(self.columns) or 1.0)
        return self._shares[count]

    def _spectrum(self, dtype: type) -> Real:
        if dtype not in self._shares:
            unit = self.scaled(1 / (self.power(self.columns) or 1.0), dtype).dense()
            values = eigvalsh(unit.T, overwrite_a=True, check_finite=False, driver="evd")
            self._shares[dtype] = values[::-1].clip(0).astype(float)
        return self._shares[dtype]

    def directions(self, count: int) -> Patterns:
        leading = [max(self.size - count, 0), self.size - 1]
        vectors = eigh(self.matrix, subset_by_index=leading, check_finite=False)[1]
        return nearest_patterns(vectors.T[::-1], self.antennas)


def _combined(patterns: Patterns, at_antennas: Complex) -> Complex:
    rows = (
        np.array(at_antennas, order="C")
        if patterns.digital
        else patterns.combiners.conj() @ at_antennas
    )
    return np.asarray(rows.reshape(-1, rows.shape[2]))
