"""The interface through which designs and estimators see a kernel."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy.linalg import lapack

from core.arrays import Complex, Real
from core.patterns import Patterns

# Up to this many channel entries, working on the whole matrix is the fastest way.
SMALL_SIZE = 1280


class Latent(NamedTuple):
    """h = z @ loadings + u and noise-free pilots = mixing @ z, for white z independent of u.

    Attributes:
        mixing: (Q, k).
        loadings: (k, D).
        unseen: (D,), the variances of u.
    """

    mixing: Complex
    loadings: Complex
    unseen: Real


class Grams(NamedTuple):
    """A K A^H and A K^2 A^H for the rows A of some patterns.

    `gradient(W1, W2)`, for Hermitian weights, returns the derivatives of
    tr(W1 first) + tr(W2 second) by the conjugates of the combiners and of the phase shifts.
    """

    first: Complex
    second: Complex
    gradient: Callable[[Complex, Complex], Patterns]


class Kernel(ABC):
    """K = E[h h^H] for a channel of `antennas` x `columns`, flattened by rows to D entries."""

    antennas: int
    columns: int

    @property
    def size(self) -> int:
        """D."""
        return self.antennas * self.columns

    @abstractmethod
    def diagonal(self) -> Real:
        """Return each entry's variance, (M, columns)."""

    @abstractmethod
    def dense(self) -> Complex:
        """Return K, (D, D)."""

    @abstractmethod
    def apply(self, rows: Complex) -> Complex:
        """Return rows @ K for rows (Q, D)."""

    @abstractmethod
    def restrict(self, columns: slice) -> "Kernel":
        """Return the kernel of some of the channel's columns."""

    @abstractmethod
    def scaled(self, gain: float, dtype: type = np.complex128) -> "Kernel":
        """Return gain * K, held in `dtype`."""

    @abstractmethod
    def surface_form(self, combiner: Complex) -> Complex:
        """Return the covariance of conj(combiner) @ channel, (columns, columns)."""

    @abstractmethod
    def antenna_form(self, shifts: Complex) -> Complex:
        """Return the covariance of channel @ shifts, (M, M)."""

    @abstractmethod
    def eigenvalues(self, count: int) -> Real:
        """Return at least the `count` largest eigenvalues, or all, in falling order."""

    @abstractmethod
    def directions(self, count: int) -> Patterns:
        """Return up to `count` unconstrained patterns that look along the leading eigenvectors."""

    @property
    @abstractmethod
    def nbytes(self) -> int:
        """The memory that the kernel's own arrays take."""

    def power(self, elements: int) -> float:
        """Return the total variance of the first `elements` columns."""
        return float(self.diagonal()[:, :elements].sum())

    def cross(self, patterns: Patterns) -> Complex:
        """Return A K, (Q, D), for the patterns' rows A."""
        return self.apply(patterns.rows())

    def latent(self, patterns: Patterns) -> Latent:
        """Return a square-root form of what the patterns see, which stays exact at any SNR."""
        root = hermitian_root(self.dense())
        return Latent(patterns.rows() @ root, root.T, np.zeros(self.size))

    def grams(self, patterns: Patterns) -> Grams:
        """Return what the joint design needs of the kernel at these patterns."""
        rows = patterns.rows()
        cross = self.apply(rows)
        adjoint = cross.conj().T

        def gradient(first: Complex, second: Complex) -> Patterns:
            return split_gradient(first @ cross + self.apply(second @ cross), patterns)

        return Grams(rows @ adjoint, cross @ adjoint, gradient)


def split_gradient(by_rows: Complex, patterns: Patterns) -> Patterns:
    """Turn a derivative by the conjugate rows, (Q, D), into ones by combiners and phase shifts."""
    blocks = by_rows.reshape(len(patterns), patterns.combiners.shape[1], -1)
    return Patterns(
        (blocks @ patterns.phase_shifts.conj()[:, :, None])[:, :, 0].conj(),
        (patterns.combiners[:, None, :] @ blocks)[:, 0],
    )


def nearest_patterns(vectors: Complex, antennas: int) -> Patterns:
    """Return the unconstrained patterns that see most of each channel in `vectors`, (k, D)."""
    blocks = vectors.reshape(len(vectors), antennas, -1)
    combiners = np.linalg.eigh(blocks @ blocks.conj().transpose(0, 2, 1))[1][:, :, -1]
    return Patterns(combiners, (combiners.conj()[:, None, :] @ blocks)[:, 0].conj())


def hermitian_root(matrix: Complex) -> Complex:
    """Return R, (D, rank), with R R^H = matrix, which must be positive semidefinite.

    Pivoted Cholesky on a unit diagonal, so weak entries survive beside far stronger ones.
    """
    scale = np.sqrt(matrix.diagonal().real.clip(0))
    safe = np.where(scale > 0, scale, 1)
    lower, pivots, rank, _ = lapack.zpstrf(matrix / safe / safe[:, None], lower=1)
    root = np.zeros((len(matrix), max(rank, 1)), np.complex128)
    root[pivots - 1, :rank] = np.tril(lower[:, :rank])
    return np.asarray(root * scale[:, None])
