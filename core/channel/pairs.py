"""The kernels of the cascaded channel's taps, one for each pair of clusters."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from rispilot.core.arrays import Complex, Real
from rispilot.core.kernels import DenseKernel, Footprint, Kernel, KroneckerKernel
from rispilot.core.kernels.base import is_small
from rispilot.core.kernels.sets import KernelSet


@dataclass(frozen=True, eq=False)
class ClusterPairs(KernelSet):
    """Kernel c C' + d is kron(bs[c], ris[c] * user[d]), where * is entrywise. None is ever formed.

    Attributes:
        bs: (C, M, M), the RIS-BS clusters' covariances at the BS.
        ris: (C, N, N), theirs at the surface.
        user: (C', N, N), those of the user's clusters.
    """

    bs: Complex
    ris: Complex
    user: Complex

    @cached_property
    def diagonals(self) -> Real:
        bs, ris, user = (each.diagonal(0, 1, 2).real for each in (self.bs, self.ris, self.user))
        products = np.einsum("cm,cn,dn->cdmn", bs, ris, user)
        return np.asarray(products.reshape(-1, *products.shape[2:]))

    def apply(self, rows: Complex, weights: Real | None) -> Complex:
        weights = np.eye(len(self.diagonals)) if weights is None else weights
        by_cluster = weights.reshape(len(weights), len(self.bs), -1).transpose(1, 0, 2)
        blocks = rows.reshape(len(rows), *self.diagonals.shape[1:])
        total = np.zeros((len(weights), 2 * rows.size))
        for bs, ris, shares in zip(self.bs, self.ris, by_cluster, strict=True):
            each = (bs.T @ blocks).reshape(-1, len(ris)) @ (ris * self.user)
            total += shares @ each.reshape(len(each), -1).view(float)
        return total.view(complex).reshape(len(weights), *rows.shape)

    def mixed(self, weights: Real) -> Kernel:
        shares = fewest_terms(self.bs)
        ris = self.ris * np.tensordot(weights.reshape(len(self.bs), -1), self.user, 1)
        return summed(np.tensordot(shares.T, self.bs, 1), np.tensordot(shares.T, ris, 1))

    @property
    def nbytes(self) -> int:
        return self.ris.nbytes + self.user.nbytes + self.diagonals.nbytes

    @property
    def products(self) -> int:
        return int(self.diagonals.size * (self.ris.shape[1] + 32))

    @property
    def footprint(self) -> Footprint:
        antennas, elements = self.diagonals.shape[1:]
        if is_small(antennas * elements):
            return Footprint((antennas * elements) ** 2)
        return Footprint(min(2 * antennas - 1, len(self.bs)) * elements**2, iterative=True)


def fewest_terms(bs: Complex) -> Real:
    """Return orthonormal shares, (C, T), of the clusters in as few Kronecker terms as hold them.

    Their covariances at the BS, (C, M, M), span few dimensions: at most 2 M - 1.
    """
    shares, sizes, _ = np.linalg.svd((bs.real + bs.imag).reshape(len(bs), -1), full_matrices=False)
    shares = shares[:, sizes > 1e-13 * sizes[0]]
    shares[:, 0] *= np.sign(shares[:, 0].sum())
    return np.asarray(shares)


def distinct_terms(bs: Complex) -> Real:
    """Return such shares for a term of each distinct covariance; some clusters have the same."""
    term_of = np.unique(bs, axis=0, return_inverse=True)[1].ravel()
    members = np.equal.outer(term_of, np.unique(term_of))
    return np.asarray(members / np.sqrt(members.sum(axis=0)))


def summed(bs: Complex, ris: Complex) -> Kernel:
    """Return the sum of kron(bs[t], ris[t]), as a whole matrix if it is small."""
    kernel = KroneckerKernel(bs, ris)
    return DenseKernel(kernel.dense(), kernel.antennas) if is_small(kernel.size) else kernel
