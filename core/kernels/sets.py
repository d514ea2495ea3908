"""Several kernels of one shape, of which only weighted sums are ever needed."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from functools import cached_property

import numpy as np
from scipy.linalg import get_blas_funcs

from rispilot.core.arrays import Complex, Real
from rispilot.core.kernels.base import Footprint, Kernel, is_small
from rispilot.core.kernels.dense import DenseKernel
from rispilot.core.kernels.factor import FactorKernel
from rispilot.core.kernels.kronecker import KroneckerKernel


class KernelSet(ABC):
    """J kernels K_j."""

    @property
    @abstractmethod
    def diagonals(self) -> Real:
        """The variance of each entry of each, (J, M, columns)."""

    @abstractmethod
    def apply(self, rows: Complex, weights: Real | None) -> Complex:
        """Return rows @ sum_j weights[t, j] K_j, (T, n, D); with no weights, rows @ K_j."""

    @abstractmethod
    def mixed(self, weights: Real) -> Kernel:
        """Return sum_j weights[j] K_j, for weights that are not negative."""

    @property
    @abstractmethod
    def nbytes(self) -> int:
        """The memory that it takes."""

    @property
    @abstractmethod
    def products(self) -> int:
        """The multiplications that `apply` spends on a row."""

    @property
    @abstractmethod
    def footprint(self) -> Footprint:
        """That of a result of `mixed`."""


class Listed(KernelSet):
    """Kernels that are each held as they are."""

    def __init__(self, kernels: Sequence[Kernel]) -> None:
        self.kernels = kernels

    @cached_property
    def diagonals(self) -> Real:
        return np.array([kernel.diagonal() for kernel in self.kernels], float)

    def apply(self, rows: Complex, weights: Real | None) -> Complex:
        if weights is None:
            return np.array([kernel.apply(rows) for kernel in self.kernels])
        total = np.zeros((len(weights), *rows.shape), rows.dtype)
        for start in range(0, len(self.kernels), len(weights)):
            some = slice(start, start + len(weights))
            total += np.tensordot(weights[:, some], Listed(self.kernels[some]).apply(rows, None), 1)
        return total

    def mixed(self, weights: Real) -> Kernel:
        return weighted_sum(self.kernels, weights)

    @property
    def nbytes(self) -> int:
        return sum(kernel.nbytes for kernel in self.kernels)

    @property
    def products(self) -> int:
        return sum(kernel.footprint.entries for kernel in self.kernels) * 2

    @property
    def footprint(self) -> Footprint:
        structured = _structure(self.kernels) is not None
        return Footprint(self.nbytes // 16 if structured else self.kernels[0].size ** 2, structured)


def weighted_sum(kernels: Sequence[Kernel], weights: Real) -> Kernel:
    """Return sum_j weights[j] K_j. Large kernels of one structure keep it."""
    antennas, structure = kernels[0].antennas, _structure(kernels)
    pairs = list(zip(kernels, weights.tolist(), strict=True))
    if structure is KroneckerKernel:
        terms = [(k.bs * w, k.ris) for k, w in pairs if isinstance(k, KroneckerKernel)]
        bs, ris = map(np.concatenate, zip(*terms, strict=True))
        return KroneckerKernel(bs, ris)
    if structure is FactorKernel:
        factors = [k.factor * w**0.5 for k, w in pairs if isinstance(k, FactorKernel)]
        return FactorKernel(np.hstack(factors), antennas)
    total = (kernels[0].dense() * pairs[0][1]).ravel()
    for kernel, weight in pairs[1:]:
        matrix = kernel.dense().ravel()
        total = get_blas_funcs("axpy", (matrix, total))(matrix, total, a=weight)
    return DenseKernel(total.reshape(kernels[0].size, -1), antennas)


def _structure(kernels: Sequence[Kernel]) -> type[Kernel] | None:
    kinds = {type(kernel) for kernel in kernels}
    shared = kinds in ({KroneckerKernel}, {FactorKernel}) and not is_small(kernels[0].size)
    return kinds.pop() if shared else None
