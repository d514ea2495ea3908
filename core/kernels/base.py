"""The interface through which designs and estimators see a kernel."""

from abc import ABC, abstractmethod
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from scipy.linalg import get_blas_funcs

from rispilot.core.angular import AngularGrid
from rispilot.core.arrays import Complex, Real
from rispilot.core.patterns import Patterns
from rispilot.core.roots import hermitian_root, inverse_root

if TYPE_CHECKING:
    from rispilot.core.kernels.wide import WideKernel

# Up to this many channel entries, working on the whole matrix is the fastest way.
SMALL_SIZE = 1280


# A kernel's arrays by name: `dense`, `factor`, `kronecker` or `band`, and `direct` beside it.
Form = dict[str, Any]


def is_small(entries: int) -> bool:
    """Whether a cascaded channel of this many entries is best handled by its whole matrix."""
    return entries <= SMALL_SIZE


class Footprint(NamedTuple):
    """What a kernel's cost depends on.

    Attributes:
        entries: how many numbers it holds.
        iterative: its eigenvectors must be searched for.
        separable: it has `Modes`.
        nodes: its dimensions across frequency; zero if it has no delays.
        taps: the kernels that those need.
        products: the multiplications that take one row through all of those.
        single: it is held in single precision.
    """

    entries: int = 0
    iterative: bool = False
    separable: bool = False
    nodes: int = 0
    taps: int = 0
    products: int = 0
    single: bool = False


class Modes(NamedTuple):
    """channel = basis @ modes, for a unitary `basis`, (M, M), and independent rows of `modes`."""

    basis: Complex
    kernels: list[Kernel]


class Latent(NamedTuple):
    """h = z @ loadings + u and noise-free pilots = mixing @ z, for white z independent of u.

    Attributes:
        mixing: (Q R, k).
        loadings: (k, D).
        unseen: (D,), the variances of u.
    """

    mixing: Complex
    loadings: Complex
    unseen: Real


class Explained(NamedTuple):
    """The variance that pilots explain, tr(K A^H G^-1 A K) with G = A K A^H + C, and its slopes.

    Attributes:
        variance: that trace.
        gradient: its derivatives by the conjugates of the combiners and of the phase shifts.
        by_noise: (Q R, Q R), its derivative by the noise covariance C.
    """

    variance: float
    gradient: Patterns
    by_noise: Complex


class Kernel(ABC):
    """K = E[h h^H] for a channel of `antennas` x `columns`, flattened by rows to D entries."""

    antennas: int
    columns: int

    @property
    def size(self) -> int:
        """D."""
        return self.antennas * self.columns

    @property
    def narrowband(self) -> Kernel:
        """That of one subcarrier, with nothing to tie it to the others."""
        return self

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
    def restrict(self, columns: slice) -> Kernel:
        """Return the kernel of some of the channel's columns."""

    @abstractmethod
    def scaled(self, gain: float, dtype: type = np.complex128) -> Kernel:
        """Return gain * K, held in `dtype`."""

    @abstractmethod
    def surface_form(self, combiners: Complex) -> Complex:
        """Return the covariance of conj(w) @ channel, (columns, columns), summed over (R, M)."""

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

    @property
    def single(self) -> bool:
        """Whether it is so large that it is held, and searched, in single precision."""
        return False

    @property
    def footprint(self) -> Footprint:
        """What the cost of using it depends on."""
        return Footprint(self.nbytes // 16)

    def form(self) -> Form:
        """Return the arrays from which `from_form` makes it again; empty if too large to write."""
        return {"dense": self.dense()}

    @property
    def modes(self) -> Modes | None:
        """The independent modes that a digital receiver can tell apart, if the form shows any."""
        return None

    @property
    def band(self) -> WideKernel | None:
        """How its first columns vary with frequency. Any others are new on each subcarrier."""
        return None

    def power(self, elements: int) -> float:
        """Return the total variance of the first `elements` columns."""
        return float(self.diagonal()[:, :elements].sum())

    def level(self, elements: int) -> float:
        """Return the mean variance over the first `elements` columns, to which an SNR refers."""
        return self.power(elements) / (self.antennas * elements)

    def spectrum(self, grid: AngularGrid) -> Real:
        """Return d^H K d for each plane wave d of `grid`."""
        return grid.spectrum(self.dense())

    def cross(self, patterns: Patterns) -> Complex:
        """Return A K, (Q R, D), for the patterns' rows A."""
        return self.apply(patterns.rows())

    def latent(self, patterns: Patterns) -> Latent:
        """Return a square-root form of what the patterns see, which stays exact at any SNR."""
        root = hermitian_root(self.dense())
        return Latent(patterns.rows() @ root, root.T, np.zeros(self.size))

    def pull(self, patterns: Patterns, rows: Complex) -> Patterns:
        """Return the derivatives of 2 Re tr(rows K A^H) by the conjugates of the patterns."""
        blocks = self.apply(rows).reshape(len(patterns), -1, self.columns)
        by_combiners = (blocks @ patterns.phase_shifts.conj()[:, :, None]).conj()
        by_shifts = patterns.combiners.reshape(len(patterns), 1, -1) @ blocks
        return Patterns(by_combiners.reshape(patterns.combiners.shape), by_shifts[:, 0])

    def explained(self, patterns: Patterns, noise: Complex) -> Explained:
        """Return what the patterns explain under the noise covariance `noise`, (Q R, Q R)."""
        variance, rows, by_noise = explain(self.cross(patterns), patterns, noise)
        return Explained(variance, self.pull(patterns, rows), by_noise)


def explain(cross: Complex, patterns: Patterns, noise: Complex) -> tuple[float, Complex, Complex]:
    """Return `Explained` for `cross` = A K, with the rows to `pull` in place of the gradient.

    With the gain X = G^-1 A K, those rows are X - X X^H A, and the derivative by C is -X X^H.
    """
    whitener = inverse_root(patterns.apply(cross.conj()).T + noise)
    triangular = get_blas_funcs("trmm", (whitener, cross))
    white = triangular(1, whitener, cross.T, side=1, lower=1, trans_a=1, overwrite_b=1).T
    variance = float(np.square(white.view(white.real.dtype)).sum(dtype=float))
    gain = triangular(1, whitener.conj(), white.T, side=1, lower=1, overwrite_b=1).T
    by_noise = gain @ -gain.conj().T
    return variance, gain + patterns.mix(by_noise), by_noise


def nearest_patterns(vectors: Complex, antennas: int) -> Patterns:
    """Return the unconstrained patterns that see most of each channel in `vectors`, (k, D)."""
    blocks = vectors.reshape(len(vectors), antennas, -1)
    combiners = np.linalg.eigh(blocks @ blocks.conj().transpose(0, 2, 1))[1][:, None, :, -1]
    return Patterns(combiners, (combiners.conj() @ blocks)[:, 0].conj())
