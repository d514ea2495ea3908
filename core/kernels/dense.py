"""A kernel held as its whole matrix."""

import numpy as np
from scipy.linalg import eigh

from rispilot.core.arrays import Complex, Real
from rispilot.core.kernels.base import Kernel, nearest_patterns
from rispilot.core.patterns import Patterns


class DenseKernel(Kernel):
    """K itself, (D, D), Hermitian and positive semidefinite; `checked_dense` makes sure."""

    def __init__(self, matrix: Complex, antennas: int, eigenvalues: Real | None = None) -> None:
        self.matrix = np.ascontiguousarray(matrix)
        self.antennas, self.columns = antennas, len(matrix) // antennas
        self._eigenvalues = eigenvalues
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
        return DenseKernel(kept.reshape(self.antennas * kept.shape[1], -1), self.antennas)

    def scaled(self, gain: float, dtype: type = np.complex128) -> Kernel:
        return DenseKernel((self.matrix * gain).astype(dtype, copy=False), self.antennas)

    def surface_form(self, combiner: Complex) -> Complex:
        return np.asarray(combiner @ np.tensordot(combiner.conj(), self._blocks, 1))

    def antenna_form(self, shifts: Complex) -> Complex:
        return np.asarray(shifts @ (self._blocks @ shifts.conj()))

    def eigenvalues(self, count: int) -> Real:
        if self._eigenvalues is None:
            self._eigenvalues = np.linalg.eigvalsh(self.matrix)[::-1].clip(0)
        return self._eigenvalues

    def directions(self, count: int) -> Patterns:
        leading = [max(self.size - count, 0), self.size - 1]
        vectors = eigh(self.matrix, subset_by_index=leading, check_finite=False)[1]
        return nearest_patterns(vectors.T[::-1], self.antennas)
