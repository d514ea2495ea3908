"""A kernel held as a factor."""

from functools import cached_property

import numpy as np

from rispilot.core.arrays import Complex, Real, compressed, power
from rispilot.core.cost import Cost
from rispilot.core.kernels.base import Form, Kernel, Latent, nearest_patterns
from rispilot.core.patterns import Patterns


class FactorKernel(Kernel):
    """K = R R^H for a factor R of (D, r)."""

    def __init__(self, factor: Complex, antennas: int) -> None:
        self.factor = np.ascontiguousarray(compressed(factor))
        self.antennas, self.columns = antennas, len(factor) // antennas
        self._blocks = self.factor.reshape(antennas, self.columns, -1)

    @property
    def nbytes(self) -> int:
        return self.factor.nbytes

    @staticmethod
    def cost(size: int, rank: int) -> Cost:
        """Return the cost of taking in a factor of (`size`, `rank`)."""
        return Cost.of(3 * size * rank * min(size, rank), 4 * size * rank)

    def form(self) -> Form:
        return {"factor": self.factor}

    @cached_property
    def _spectrum(self) -> tuple[Real, Complex]:
        values, vectors = np.linalg.eigh(self.factor.conj().T @ self.factor)
        return values[::-1].clip(0), vectors[:, ::-1]

    def diagonal(self) -> Real:
        return np.asarray(power(self._blocks).sum(axis=2))

    def dense(self) -> Complex:
        return np.asarray(self.factor @ self.factor.conj().T)

    def apply(self, rows: Complex) -> Complex:
        return np.asarray(((rows @ self.factor).conj() @ self.factor.T).conj())

    def restrict(self, columns: slice) -> Kernel:
        kept = self._blocks[:, columns].reshape(-1, self.factor.shape[1])
        return FactorKernel(kept, self.antennas)

    def scaled(self, gain: float, dtype: type = np.complex128) -> Kernel:
        return FactorKernel((self.factor * gain**0.5).astype(dtype, copy=False), self.antennas)

    def surface_form(self, combiners: Complex) -> Complex:
        combined = np.hstack(list(np.tensordot(combiners.conj(), self._blocks, 1)))
        return np.asarray(combined @ combined.conj().T)

    def antenna_form(self, shifts: Complex) -> Complex:
        reflected = shifts @ self._blocks
        return np.asarray(reflected @ reflected.conj().T)

    def eigenvalues(self, count: int) -> Real:
        return self._spectrum[0]

    def directions(self, count: int) -> Patterns:
        return nearest_patterns((self.factor @ self._spectrum[1][:, :count]).T, self.antennas)

    def latent(self, patterns: Patterns) -> Latent:
        return Latent(patterns.rows() @ self.factor, self.factor.T, np.zeros(self.size))
