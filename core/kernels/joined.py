"""Two independent parts of one channel, such as the cascaded and the direct path."""

from functools import cached_property

import numpy as np
from scipy.linalg import block_diag

from rispilot.core.arrays import Complex, Real
from rispilot.core.kernels.base import Footprint, Form, Kernel, Latent, Modes
from rispilot.core.kernels.dense import DenseKernel
from rispilot.core.kernels.wide import WideKernel
from rispilot.core.patterns import Patterns


class JoinedKernel(Kernel):
    """The kernel of a channel whose columns are those of `left` and then those of `right`."""

    def __init__(self, left: Kernel, right: Kernel) -> None:
        self.left, self.right = left, right
        self.antennas, self.columns = left.antennas, left.columns + right.columns

    @property
    def nbytes(self) -> int:
        return self.left.nbytes + self.right.nbytes

    @property
    def footprint(self) -> Footprint:
        left = self.left.footprint
        entries = left.entries + self.right.footprint.entries
        return left._replace(entries=entries, separable=self.modes is not None)

    @property
    def band(self) -> WideKernel | None:
        return self.left.band

    @property
    def narrowband(self) -> Kernel:
        return JoinedKernel(self.left.narrowband, self.right)

    def power(self, elements: int) -> float:
        return self.left.power(elements) + self.right.power(max(elements - self.left.columns, 0))

    @cached_property
    def modes(self) -> Modes | None:
        if (left := self.left.modes) is None or self.right.columns > 1:
            return None
        turned = left.basis.conj().T @ self.right.dense() @ left.basis
        powers = turned.diagonal().real.clip(0)
        if np.abs(turned - np.diag(powers)).max() > 1e-13 * powers.max():
            return None
        rights = (DenseKernel(np.full((1, 1), power, complex), 1) for power in powers)
        return Modes(left.basis, list(map(JoinedKernel, left.kernels, rights, strict=True)))

    def form(self) -> Form:
        return self.left.form() | {"direct": self.right.dense()}

    def diagonal(self) -> Real:
        return np.hstack([self.left.diagonal(), self.right.diagonal()])

    def dense(self) -> Complex:
        left, right, edge = self.left.dense(), self.right.dense(), self.left.columns
        blocks = np.zeros((self.antennas, self.columns) * 2, np.result_type(left, right))
        blocks[:, :edge, :, :edge] = left.reshape((self.antennas, edge) * 2)
        blocks[:, edge:, :, edge:] = right.reshape((self.antennas, self.right.columns) * 2)
        return blocks.reshape(self.size, self.size)

    def apply(self, rows: Complex) -> Complex:
        parts = np.split(rows.reshape(len(rows), self.antennas, -1), [self.left.columns], axis=2)
        left, right = (part.reshape(len(rows), -1) for part in parts)
        return self._join(self.left.apply(left), self.right.apply(right))

    def cross(self, patterns: Patterns) -> Complex:
        left, right = self._split(patterns)
        return self._join(self.left.cross(left), self.right.cross(right))

    def restrict(self, columns: slice) -> Kernel:
        start, stop, _ = columns.indices(self.columns)
        edge = self.left.columns
        if (start, stop) == (0, edge):
            return self.left
        if stop <= edge:
            return self.left.restrict(slice(start, stop))
        right = self.right.restrict(slice(max(start - edge, 0), stop - edge))
        return (
            right if start >= edge else JoinedKernel(self.left.restrict(slice(start, edge)), right)
        )

    def scaled(self, gain: float, dtype: type = np.complex128) -> Kernel:
        return JoinedKernel(self.left.scaled(gain, dtype), self.right.scaled(gain, dtype))

    def surface_form(self, combiners: Complex) -> Complex:
        forms = self.left.surface_form(combiners), self.right.surface_form(combiners)
        return np.asarray(block_diag(*forms))

    def antenna_form(self, shifts: Complex) -> Complex:
        left, right = np.split(shifts, [self.left.columns])
        return np.asarray(self.left.antenna_form(left) + self.right.antenna_form(right))

    def eigenvalues(self, count: int) -> Real:
        both = self.left.eigenvalues(count), self.right.eigenvalues(count)
        return np.sort(np.concatenate(both))[::-1]

    def directions(self, count: int) -> Patterns:
        return self.left.directions(count).padded(self.columns)

    def latent(self, patterns: Patterns) -> Latent:
        left_patterns, right_patterns = self._split(patterns)
        left, right = self.left.latent(left_patterns), self.right.latent(right_patterns)
        loadings = block_diag(left.loadings, right.loadings)
        return Latent(
            np.hstack([left.mixing, right.mixing]),
            self._join(loadings[:, : self.left.size], loadings[:, self.left.size :]),
            self._join(left.unseen[None], right.unseen[None])[0],
        )

    def _split(self, patterns: Patterns) -> tuple[Patterns, Patterns]:
        left, right = np.split(patterns.phase_shifts, [self.left.columns], axis=1)
        return patterns.with_shifts(left), patterns.with_shifts(right)

    def _join(self, left: Complex, right: Complex) -> Complex:
        blocks = [part.reshape(len(part), self.antennas, -1) for part in (left, right)]
        return np.concatenate(blocks, axis=2).reshape(len(left), -1)
