"""A cascaded kernel with an independent direct path beside it."""

import numpy as np
from scipy.linalg import block_diag

from core.arrays import Complex, Real
from core.kernels.base import Kernel, Latent, hermitian_root, nearest_patterns
from core.patterns import Patterns


class DirectPathKernel(Kernel):
    """The kernel of an M x (N + 1) channel whose last column has the covariance `direct`."""

    def __init__(self, cascaded: Kernel, direct: Complex) -> None:
        self.cascaded, self.direct = cascaded, direct
        self.antennas, self.columns = cascaded.antennas, cascaded.columns + 1

    @property
    def nbytes(self) -> int:
        return self.cascaded.nbytes + self.direct.nbytes

    def diagonal(self) -> Real:
        return np.column_stack([self.cascaded.diagonal(), self.direct.diagonal().real])

    def dense(self) -> Complex:
        blocks = np.zeros((self.antennas, self.columns) * 2, np.complex128)
        blocks[:, :-1, :, :-1] = self.cascaded.dense().reshape((self.antennas, self.columns - 1) * 2)
        blocks[:, -1, :, -1] = self.direct
        return blocks.reshape(self.size, self.size)

    def apply(self, rows: Complex) -> Complex:
        blocks = rows.reshape(len(rows), self.antennas, -1)
        cascaded = self.cascaded.apply(blocks[:, :, :-1].reshape(len(rows), -1))
        return self._interleave(cascaded, blocks[:, :, -1] @ self.direct)

    def cross(self, patterns: Patterns) -> Complex:
        surface, direct_rows = _parts(patterns)
        return self._interleave(self.cascaded.cross(surface), direct_rows @ self.direct)

    def restrict(self, columns: slice) -> Kernel:
        start, stop, _ = columns.indices(self.columns)
        if (start, stop) == (0, self.columns - 1):
            return self.cascaded
        if stop < self.columns:
            return self.cascaded.restrict(slice(start, stop))
        return DirectPathKernel(self.cascaded.restrict(slice(start, None)), self.direct)

    def scaled(self, gain: float, dtype: type = np.complex128) -> Kernel:
        direct = (self.direct * gain).astype(dtype)
        return DirectPathKernel(self.cascaded.scaled(gain, dtype), direct)

    def surface_form(self, combiner: Complex) -> Complex:
        direct = combiner.conj() @ self.direct @ combiner
        return np.asarray(block_diag(self.cascaded.surface_form(combiner), direct))

    def antenna_form(self, shifts: Complex) -> Complex:
        direct = abs(shifts[-1]) ** 2 * self.direct
        return np.asarray(self.cascaded.antenna_form(shifts[:-1]) + direct)

    def eigenvalues(self, count: int) -> Real:
        direct = np.linalg.eigvalsh(self.direct).clip(0)
        return np.sort(np.concatenate([self.cascaded.eigenvalues(count), direct]))[::-1]

    def directions(self, count: int) -> Patterns:
        surface = self.cascaded.directions(count).rows().conj()
        direct = np.zeros((len(surface), self.antennas))
        return nearest_patterns(self._interleave(surface, direct), self.antennas)

    def latent(self, patterns: Patterns) -> Latent:
        surface, direct_rows = _parts(patterns)
        cascaded, root = self.cascaded.latent(surface), hermitian_root(self.direct)
        loadings = block_diag(cascaded.loadings, root.T)
        return Latent(
            np.hstack([cascaded.mixing, direct_rows @ root]),
            self._interleave(loadings[:, : -self.antennas], loadings[:, -self.antennas :]),
            self._interleave(cascaded.unseen[None], np.zeros((1, self.antennas)))[0],
        )

    def _interleave(self, cascaded: Complex, direct: Complex) -> Complex:
        blocks = cascaded.reshape(len(cascaded), self.antennas, -1)
        return np.concatenate([blocks, direct[:, :, None]], axis=2).reshape(len(cascaded), -1)


def _parts(patterns: Patterns) -> tuple[Patterns, Complex]:
    surface = Patterns(patterns.combiners, patterns.phase_shifts[:, :-1])
    return surface, patterns.combiners.conj() * patterns.phase_shifts[:, -1:]
