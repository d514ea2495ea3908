"""The linear MMSE estimator, factored once for a kernel and a set of patterns."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.linalg import blas, lapack, svd

from rispilot.core.arrays import Complex, Integers, Real, decibels, energy, power
from rispilot.core.cost import Cost
from rispilot.core.kernels import Footprint, Kernel
from rispilot.core.patterns import Patterns

# Past this ratio of signal to noise, rounding in A K A^H would compete with the noise.
_CHOLESKY_RANGE = 1e12


@dataclass(frozen=True, eq=False)
class Posterior:
    """Pilots and channel in terms of white innovations e: y = mixing @ e, h = e @ loadings + error.

    Attributes:
        mixing: (Q, Q), a square root of A K A^H + noise I.
        whitener: (Q, Q), its inverse.
        loadings: (Q, M, columns).
        elements: N; errors and powers count the first N columns.
        error: the expected squared error of the estimate.
        prior: the expected squared norm of the channel.
        information_bits: the mutual information of pilots and channel.
        noise_variance: of each pilot.
    """

    mixing: Complex
    whitener: Complex
    loadings: Complex
    elements: int
    error: float
    prior: float
    information_bits: float
    noise_variance: float

    @property
    def nmse_db(self) -> float:
        """The expected squared error over the expected power."""
        return decibels(self.error / self.prior)

    @property
    def nbytes(self) -> int:
        """The memory taken once `gain` has been used."""
        return 2 * (self.mixing.nbytes + self.loadings.nbytes)

    @cached_property
    def gain(self) -> Complex:
        """(Q, D), such that the flattened estimate is received @ gain."""
        return np.asarray(self.whitener.T @ self.loadings.reshape(len(self.loadings), -1))

    def estimate(self, received: Complex) -> Complex:
        """Return the channels, (F, M, columns), of received pilots (F, Q)."""
        return np.asarray((received @ self.gain).reshape(len(received), *self.loadings.shape[1:]))

    def surprise(self, received: Complex) -> float:
        """Return the frames' sum of y^H (A K A^H + noise I)^-1 y, which should be F Q."""
        if len(received) < 2 * len(self.whitener) or self._precision is None:
            return energy(received @ self.whitener.T)
        # The frames' scatter is symmetric, and takes half the arithmetic.
        parts = np.ascontiguousarray(received).view(float)
        return float(np.vdot(parts.T @ parts, self._precision))

    @cached_property
    def _precision(self) -> Real | None:
        """The pilots' inverse covariance, for (re, im) pairs; None if ill-conditioned."""
        if energy(self.mixing) * energy(self.whitener) > _CHOLESKY_RANGE:
            return None
        inverse = self.whitener.conj().T @ self.whitener
        return np.kron(inverse.real, np.eye(2)) + np.kron(inverse.imag, [[0, -1], [1, 0]])

    def select(self, indices: Integers) -> "Posterior":
        """Return the posterior given only the pilots at `indices`, without the kernel."""
        count = len(indices)
        basis, upper = np.linalg.qr(self.mixing[indices].conj().T, mode="complete")
        loadings = np.tensordot(basis.T, self.loadings, 1)
        mixing = upper[:count].conj().T
        return Posterior(
            mixing,
            lapack.ztrtri(mixing, lower=1)[0],
            loadings[:count].copy(),
            self.elements,
            self.error + float(power(loadings[count:, :, : self.elements]).sum()),
            self.prior,
            _information(power(mixing.diagonal()), self.noise_variance),
            self.noise_variance,
        )


def posterior(kernel: Kernel, patterns: Patterns, noise_variance: float) -> Posterior:
    """Factor the model y = A h + n, with independent h ~ CN(0, K) and n ~ CN(0, noise I).

    A kernel with one column more than the patterns has a direct path, seen with coefficient 1.
    """
    elements = patterns.phase_shifts.shape[1]
    patterns = patterns.padded(kernel.columns)
    signal = patterns.energy() * kernel.power(kernel.columns)
    factor = _by_cholesky if signal < _CHOLESKY_RANGE * noise_variance else _by_svd
    mixing, whitener, variances, loadings, errors = factor(kernel, patterns, noise_variance)
    return Posterior(
        mixing,
        whitener,
        loadings.reshape(len(patterns), kernel.antennas, -1),
        elements,
        max(float(errors.reshape(kernel.antennas, -1)[:, :elements].sum()), 0.0),
        kernel.power(elements),
        _information(variances, noise_variance),
        noise_variance,
    )


def posterior_cost(kernel: Footprint, size: int, rows: int) -> Cost:
    """Return the cost of `posterior`, for a channel of `size` entries."""
    products = rows * kernel.entries + 2 * size * rows**2 + rows**3 / 2
    return Cost.of(products, 6 * rows * size + 3 * rows**2)


_Factored = tuple[Complex, Complex, Real, Complex, Real]


def _by_cholesky(kernel: Kernel, patterns: Patterns, noise_variance: float) -> _Factored:
    # In place where it can be, since for a large array each of these takes tens of megabytes.
    conjugate = kernel.cross(patterns)
    np.conjugate(conjugate, out=conjugate)
    gram = patterns.rows() @ conjugate.T
    gram[np.diag_indices_from(gram)] += noise_variance
    mixing, failed = lapack.zpotrf(gram, lower=1)
    if failed:
        return _by_svd(kernel, patterns, noise_variance)
    whitener = lapack.ztrtri(mixing, lower=1)[0]
    loadings = blas.ztrmm(1, whitener, conjugate.T, side=1, lower=1, trans_a=2, overwrite_b=1).T
    parts = loadings.view(float)
    errors = kernel.diagonal().ravel() - np.einsum("qd,qd->d", parts, parts).reshape(-1, 2).sum(
        axis=1
    )
    return mixing, whitener, power(mixing.diagonal()), loadings, errors


def _by_svd(kernel: Kernel, patterns: Patterns, noise_variance: float) -> _Factored:
    """Add up the variances that remain instead of subtracting those explained."""
    seen, latent_loadings, unseen = kernel.latent(patterns)
    missing = max(len(patterns) - seen.shape[1], 0)
    seen = np.pad(seen, ((0, 0), (0, missing)))
    latent_loadings = np.pad(latent_loadings, ((0, missing), (0, 0)))
    left, singular, right = svd(seen, full_matrices=False, check_finite=False)
    variances = singular**2 + noise_variance
    along = right.conj() @ latent_loadings
    errors = (noise_variance / variances) @ power(along) + unseen
    errors += power(latent_loadings - right.T @ along).sum(axis=0)
    root = np.sqrt(variances)
    return (
        left * root,
        (left / root).conj().T,
        variances,
        along * (singular / root)[:, None],
        errors,
    )


def _information(variances: Real, noise_variance: float) -> float:
    return max(float(np.log2(variances / noise_variance).sum()), 0.0)
