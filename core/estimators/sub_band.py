"""The joint posterior of some subcarriers, from samples whose noise is already white."""

from copy import copy
from functools import reduce
from typing import NamedTuple

import numpy as np
from scipy.linalg import get_blas_funcs, lapack, solve_triangular

from rispilot.core.arrays import Complex, Integers, Real, power
from rispilot.core.kernels import WideKernel
from rispilot.core.roots import loaded, lower_root

# The ratio of a sample's signal to its noise that single precision bears.
_SINGLE_RANGE = 6e4
# Past so many products the error is that of random probes: so many, or fewer for a rough kernel.
EXACT_PRODUCTS, _PROBES = 6e9, (24, 4)


class Reach(NamedTuple):
    """Subcarrier s has the samples gains[kinds[s]] @ A @ h[s] + noise of variance one.

    Attributes:
        gains: (K, n, n).
        kinds: (S,).
    """

    gains: Complex
    kinds: Integers


def by_kind(matrices: Complex, kinds: Integers, values: Complex) -> Complex:
    """Return matrices[kinds[s]] @ values[k, s], (k, S, m), for `values` (k, S, n)."""
    if len(matrices) == 1:
        return np.tensordot(values, matrices[0], (2, 1))
    return np.asarray((matrices[kinds] @ values.transpose(1, 2, 0)).transpose(2, 0, 1))


class SubBand:
    """The samples y, (S, n), reach the channel only through z = Q^H y, for orthonormal columns Q.

    With x = A h at the kernel's L nodes, (n, L), that is z = R x + noise, and the covariance
    R cov(x) R^H + I is all that is factored. If every subcarrier was sent alike, R is a Kronecker
    product. Otherwise it is a root of the information that the samples hold on x.

    Attributes:
        explained: (r,), what each innovation explains of the first `elements` columns.
        prior: their variance, summed over the subcarriers as `explained` is.
    """

    def __init__(self, kernel: WideKernel, rows: Complex, reach: Reach, elements: int) -> None:
        self._kernel, self._reach = kernel, reach
        self._columns, self._upper = np.linalg.qr(kernel.basis)
        self._shape = len(rows), len(self._upper)
        self._mixing = None if np.ptp(reach.kinds) == 0 else self._information_root()
        self._unit = kernel.unit**0.5
        probes, count = self._probes(elements), len(rows)
        self._dtype = (
            np.complex64 if kernel.rough and self._snr(rows) < _SINGLE_RANGE else np.complex128
        )
        both = np.vstack([rows, probes]).astype(self._dtype)
        self._sensed = [term.sensed(both) for term in kernel.unit_terms]
        gram = np.ascontiguousarray(reduce(np.add, (each.gram() for each in self._sensed)))
        once = self._measured(gram[:count].reshape(*self._shape, -1))
        own, beside = np.split(once, [np.prod(self._shape)], axis=1)
        self.root = loaded(lower_root, self._measured(own.conj().T.reshape(*self._shape, -1)), 1.0)[
            0
        ]
        upper = self._upper.astype(self._dtype)
        if len(probes):
            prior = np.einsum("ilik->lk", gram[count:, :, count:]).astype(complex) * self._unit**2
            crosses = iter(
                [(beside.reshape(-1, len(upper)) @ upper.conj().T).reshape(beside.shape)]
            )
        else:
            prior, crosses = (
                kernel.across(elements),
                (self._cross(each, elements) for each in upper),
            )
        self.prior = float(np.vdot(self._upper, self._upper @ prior).real)
        self.explained = np.sum([self._explained(each) for each in crosses], axis=0)

    def first(self, rows: int) -> SubBand:
        """Return it for the first `rows` alone, if every subcarrier was sent them alike."""
        part, nodes = copy(self), len(self._upper)
        part._shape, part.explained = (rows, nodes), self.explained[: rows * nodes]
        part._reach = self._reach._replace(gains=self._reach.gains[:, :rows, :rows])
        part.root = np.asfortranarray(self.root[: rows * nodes, : rows * nodes])
        return part

    @property
    def error(self) -> float:
        """What is left of `prior`, down to what rounding lets one tell."""
        return max(
            self.prior - float(self.explained.sum()), self.prior * float(np.finfo(self._dtype).eps)
        )

    def gather(self, samples: Complex) -> Complex:
        """Return z, (r, k), for `samples` (k, S, n)."""
        gains, kinds = self._reach
        if self._mixing is not None:
            samples = by_kind(gains.conj().transpose(0, 2, 1), kinds, samples)
        flat = np.tensordot(samples, self._columns.conj(), (1, 0)).reshape(len(samples), -1).T
        if self._mixing is None:
            return flat
        root, order = self._mixing
        return np.asarray(solve_triangular(root[order], flat[order], lower=True))

    def scatter(self, gathered: Complex) -> Complex:
        """Return Q z, (k, S, n), for z (r, k)."""
        flat = gathered
        if self._mixing is not None:
            root, order = self._mixing
            flat = np.zeros((len(root), gathered.shape[1]), complex)
            flat[order] = solve_triangular(root[order], gathered, lower=True, trans="C")
        samples = self._columns @ flat.T.reshape(-1, *self._shape).transpose(0, 2, 1)
        return samples if self._mixing is None else by_kind(*self._reach, samples)

    def whiten(self, gathered: Complex, adjoint: bool = False) -> Complex:
        """Return root^-1 z, or root^-H z, for z (r, k)."""
        solve = get_blas_funcs("trsm", (self.root,))
        return np.asarray(solve(1, self.root, gathered, lower=1, trans_a=2 * adjoint))

    def channels(self, innovations: Complex) -> Complex:
        """Return the posterior means, (k, S, D), given root^-1 z, (r, k)."""
        pulls = self.whiten(innovations, adjoint=True)
        if self._mixing is None:
            gains = self._reach.gains[self._reach.kinds[0]]
            pulls = np.tensordot(gains.conj().T, pulls.reshape(*self._shape, -1), 1)
        else:
            pulls = (self._mixing[0] @ pulls).reshape(*self._shape, -1)
        pulls = np.tensordot(pulls, self._unit * self._upper.conj(), (1, 0)).transpose(1, 0, 2)
        nodes = reduce(np.add, (each.spread(pulls) for each in self._sensed))
        return np.asarray((self._unit * self._kernel.basis) @ nodes)

    def _measured(self, values: Complex) -> Complex:
        """Return R @ values, (r, k), for `values` (n, L, k) at the terms' unit scale."""
        gains, upper = self._reach.gains[self._reach.kinds[0]], self._upper
        if len(upper) < len(self._columns):
            values = upper.astype(self._dtype) @ values
        if self._mixing is not None:
            adjoint = (self._unit * self._mixing[0].conj().T).astype(self._dtype)
            return np.asarray(adjoint @ values.reshape(adjoint.shape[1], -1))
        mixed = (self._unit * gains).astype(self._dtype) @ values.reshape(len(gains), -1)
        return np.asarray(mixed.reshape(-1, values.shape[2]))

    def _information_root(self) -> tuple[Complex, Integers]:
        """Return the root, (n L, r), and the rows of it that make a lower triangle."""
        gains, kinds = self._reach
        present = np.unique(kinds)
        sides = [self._columns[kinds == kind] for kind in present]
        by_node = np.array([side.conj().T @ side for side in sides])
        by_row = gains[present].conj().transpose(0, 2, 1) @ gains[present]
        information = np.tensordot(by_row, by_node, (0, 0)).transpose(0, 2, 1, 3)
        information = information.reshape(np.prod(self._shape), -1)
        tolerance = 1e-10 * information.diagonal().real.max()
        lower, pivots, rank, _ = lapack.zpstrf(information, tol=tolerance, lower=1)
        return np.tril(lower[:, :rank])[np.argsort(pivots)], pivots[:rank] - 1

    def _snr(self, rows: Complex) -> float:
        """Return about the largest ratio of signal to noise in a node's share of the samples."""
        kernel, nodes = self._kernel, len(self._upper)
        middle, rows = np.eye(1, nodes, nodes // 2), rows.astype(np.complex64)
        signal = sum(term.mapped(middle).gram(rows, np.eye(1)) for term in kernel.unit_terms)
        gain = power(self._reach.gains).sum(axis=2).max() * len(self._columns) / nodes
        return float(np.abs(signal).max().item() * kernel.unit * gain)

    def _probes(self, elements: int) -> Complex:
        """Return random rows whose errors add up to about the channel's; none, if that is cheap."""
        kernel, (count, nodes) = self._kernel, self._shape
        probes = _PROBES[kernel.rough]
        exact = not kernel.rough and count**2 * nodes**3 * kernel.size / 2 <= EXACT_PRODUCTS
        if exact or kernel.size <= 2 * probes:
            return np.zeros((0, kernel.size))
        turns = np.random.default_rng(0).random((probes, kernel.antennas, kernel.columns))
        wanted = (np.arange(kernel.columns) < elements) / probes**0.5
        return np.asarray(np.exp(2j * np.pi * turns) * wanted).reshape(probes, -1)

    def _cross(self, output: Complex, elements: int) -> Complex:
        """Return the covariance of z with the first `elements` columns of output @ h."""
        cross = reduce(np.add, (each.cross(output) for each in self._sensed))
        wanted = cross.reshape(*self._shape, self._kernel.antennas, -1)[..., :elements]
        return self._measured(wanted.reshape(*self._shape, -1))

    def _explained(self, cross: Complex) -> Real:
        solve = get_blas_funcs("trsm", (self.root,))
        white = solve(1, self.root, cross.T, side=1, lower=1, trans_a=1, overwrite_b=1).T
        parts = white.view(white.real.dtype)
        return np.asarray(np.einsum("rd,rd->r", parts, parts).astype(float) * self._unit**2)
