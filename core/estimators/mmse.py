"""The linear MMSE estimator, factored once for a kernel and a set of patterns."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy.linalg import blas, lapack, svd

from rispilot.core.arrays import Complex, Integers, Real, decibels, energy, power
from rispilot.core.cost import Cost
from rispilot.core.hardware import Hardware
from rispilot.core.kernels import Footprint, Kernel
from rispilot.core.patterns import Patterns

# Past this ratio of signal to noise, rounding in A K A^H would compete with the noise.
_CHOLESKY_RANGE = 1e12


@dataclass(frozen=True, eq=False)
class Posterior(ABC):
    """n samples y and the channel h in terms of white innovations e, by linear maps between them.

    Attributes:
        elements: N; errors and powers count the first N columns.
        error: the expected squared error of the estimate.
        prior: the expected squared norm of the channel.
        information_bits: the mutual information of samples and channel.
        noise_variance: of each sample.
    """

    elements: int
    error: float
    prior: float
    information_bits: float
    noise_variance: float

    @property
    def nmse_db(self) -> float:
        """The expected squared error over the expected power."""
        return decibels(self.error / self.prior)

    @abstractmethod
    def innovations(self, samples: Complex) -> Complex:
        """Return e = (A K A^H + noise I)^-1/2 y, (k, n), for samples (k, n)."""

    @abstractmethod
    def samples(self, innovations: Complex) -> Complex:
        """Undo `innovations`."""

    @abstractmethod
    def channels(self, innovations: Complex) -> Complex:
        """Return the posterior means, (k, M, columns), given innovations (k, n)."""

    def estimate(self, samples: Complex) -> Complex:
        """Return K A^H (A K A^H + noise I)^-1 y, (k, M, columns), for samples (k, n)."""
        return self.channels(self.innovations(samples))

    def select(self, rows: Integers) -> Posterior | None:
        """Return the posterior given only the samples at `rows`, if that needs no kernel."""
        return None

    def surprise(self, samples: Complex) -> float:
        """Return the sum of y^H (A K A^H + noise I)^-1 y over samples (k, n); it should be k n."""
        return energy(self.innovations(samples))


@dataclass(frozen=True, eq=False)
class ModalPosterior(Posterior):
    """A digital receiver's view of a kernel with `Modes`: M problems of one antenna each.

    Attributes:
        basis: (M, M), the modes' directions at the antennas.
        mixing, whitener, loadings: those of each mode's `DensePosterior`, stacked.
    """

    basis: Complex
    mixing: Complex
    whitener: Complex
    loadings: Complex

    def innovations(self, samples: Complex) -> Complex:
        modes = samples.reshape(-1, len(self.basis)) @ self.basis.conj()
        return self._flat(self.whitener @ self._by_mode(modes.reshape(samples.shape)))

    def samples(self, innovations: Complex) -> Complex:
        modes = self._flat(self.mixing @ self._by_mode(innovations)).reshape(-1, len(self.basis))
        return np.asarray((modes @ self.basis.T).reshape(innovations.shape))

    def channels(self, innovations: Complex) -> Complex:
        modes = self._by_mode(innovations).transpose(0, 2, 1) @ self.loadings
        return np.asarray(self.basis @ modes.transpose(1, 0, 2))

    def _by_mode(self, values: Complex) -> Complex:
        return np.ascontiguousarray(values.reshape(len(values), -1, len(self.basis)).T)

    def _flat(self, by_mode: Complex) -> Complex:
        return by_mode.T.reshape(by_mode.shape[2], -1)


@dataclass(frozen=True, eq=False)
class DensePosterior(Posterior):
    """y = mixing @ e, and h = e @ loadings + error.

    Attributes:
        mixing: (n, n), a square root of A K A^H + noise I.
        whitener: (n, n), its inverse.
        loadings: (n, M, columns).
    """

    mixing: Complex
    whitener: Complex
    loadings: Complex

    @cached_property
    def gain(self) -> Complex:
        """(n, D), such that the flattened estimate is samples @ gain."""
        return np.asarray(self.whitener.T @ self.loadings.reshape(len(self.loadings), -1))

    def innovations(self, samples: Complex) -> Complex:
        return np.asarray(samples @ self.whitener.T)

    def samples(self, innovations: Complex) -> Complex:
        return np.asarray(innovations @ self.mixing.T)

    def channels(self, innovations: Complex) -> Complex:
        return np.tensordot(innovations, self.loadings, 1)

    def estimate(self, samples: Complex) -> Complex:
        return np.asarray((samples @ self.gain).reshape(len(samples), *self.loadings.shape[1:]))

    def surprise(self, samples: Complex) -> float:
        if len(samples) < 2 * len(self.whitener) or self._precision is None:
            return super().surprise(samples)
        # The samples' scatter is symmetric, and takes half the arithmetic.
        parts = np.ascontiguousarray(samples).view(float)
        return float(np.vdot(parts.T @ parts, self._precision))

    @cached_property
    def _precision(self) -> Real | None:
        """The pilots' inverse covariance, for (re, im) pairs; None if ill-conditioned."""
        if energy(self.mixing) * energy(self.whitener) > _CHOLESKY_RANGE:
            return None
        inverse = self.whitener.conj().T @ self.whitener
        return np.kron(inverse.real, np.eye(2)) + np.kron(inverse.imag, [[0, -1], [1, 0]])

    def select(self, rows: Integers) -> DensePosterior:
        count = len(rows)
        basis, upper = np.linalg.qr(self.mixing[rows].conj().T, mode="complete")
        loadings = np.tensordot(basis.T, self.loadings, 1)
        mixing = upper[:count].conj().T
        return replace(
            self,
            error=self.error + float(power(loadings[count:, :, : self.elements]).sum()),
            information_bits=_information(power(mixing.diagonal()), self.noise_variance),
            mixing=mixing,
            whitener=lapack.ztrtri(mixing, lower=1)[0],
            loadings=loadings[:count].copy(),
        )


def posterior(kernel: Kernel, rows: Patterns, noise_variance: float, elements: int) -> Posterior:
    """Factor the model y = A h + n, with independent h ~ CN(0, K) and n ~ CN(0, noise I).

    `rows` cover all the kernel's columns, of which the first `elements` count as error.
    """
    if not rows.digital or (modes := kernel.modes) is None:
        return dense_posterior(kernel, rows, noise_variance, elements)
    single = Patterns.at_antennas(rows.phase_shifts, 1)
    parts = [dense_posterior(mode, single, noise_variance, elements) for mode in modes.kernels]
    return ModalPosterior(
        elements,
        sum(part.error for part in parts),
        kernel.power(elements),
        sum(part.information_bits for part in parts),
        noise_variance,
        modes.basis,
        np.array([part.mixing for part in parts]),
        np.array([part.whitener for part in parts]),
        np.array([part.loadings[:, 0] for part in parts]),
    )


def dense_posterior(
    kernel: Kernel, rows: Patterns, noise_variance: float, elements: int
) -> DensePosterior:
    """As `posterior`, whatever the kernel's structure."""
    signal = rows.energy() * kernel.power(kernel.columns)
    factor = _by_cholesky if signal < _CHOLESKY_RANGE * noise_variance else _by_svd
    mixing, whitener, variances, loadings, errors = factor(kernel, rows, noise_variance)
    return DensePosterior(
        elements,
        max(float(errors.reshape(kernel.antennas, -1)[:, :elements].sum()), 0.0),
        kernel.power(elements),
        _information(variances, noise_variance),
        noise_variance,
        mixing,
        whitener,
        loadings.reshape(len(mixing), kernel.antennas, -1),
    )


def posterior_cost(hardware: Hardware, kernel: Footprint, pilots: int) -> Cost:
    """Return the cost of `posterior`, which is for one subcarrier."""
    rows, size, parts = pilots * hardware.rf_chains, hardware.size, 1
    if hardware.digital and kernel.separable:
        rows, size, parts = pilots, hardware.columns, hardware.antennas
    products = pilots * kernel.entries + 2 * size * rows**2 + rows**3 / 2
    return Cost.of(parts * products, parts * (3 * rows * size + 5 * rows**2))


_Factored = tuple[Complex, Complex, Real, Complex, Real]


def _by_cholesky(kernel: Kernel, patterns: Patterns, noise_variance: float) -> _Factored:
    # In place where it can be, since for a large array each of these takes tens of megabytes.
    conjugate = kernel.cross(patterns)
    np.conjugate(conjugate, out=conjugate)
    gram = patterns.apply(conjugate).T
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
    missing = max(len(seen) - seen.shape[1], 0)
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
