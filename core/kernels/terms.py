"""The independent parts of a wideband channel, on L nodes of its band, and how pilots see them."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, fields, replace
from functools import cached_property
from typing import Self

import numpy as np
from scipy.linalg import qr, solve_triangular

from rispilot.core.arrays import Complex, Integers, Real, complex_normal, power
from rispilot.core.kernels.base import Form, Kernel
from rispilot.core.kernels.dense import DenseKernel
from rispilot.core.kernels.sets import KernelSet, Listed


class Sensed(ABC):
    """A term under n rows A. Its noise-free samples are y[i, l] = A[i] @ h[l]."""

    @abstractmethod
    def gram(self) -> Complex:
        """Return their covariance, (n, L, n, L)."""

    @abstractmethod
    def cross(self, output: Complex) -> Complex:
        """Return their covariance with the channel output @ h, (n, L, D), for an output (L,)."""

    @abstractmethod
    def spread(self, pulls: Complex) -> Complex:
        """Return cov(h, y) @ pulls, (k, L, D), for pulls (k, n, L) on the first n rows."""


@dataclass(frozen=True, eq=False)
class Term:
    """E[h[l] h[l']^H] = sum_j F_j[l, l'] K_j, with F_j = responses diag(profiles[j]) responses^H.

    Attributes:
        responses: (L, P), the tone of each delay.
        profiles: (J, P), how each kernel's power lies over the delays.
        kernels: K_j.
    """

    responses: Complex
    profiles: Real
    kernels: KernelSet

    @property
    def shape(self) -> tuple[int, ...]:
        """The channel's antennas and columns."""
        return self.kernels.diagonals.shape[1:]

    def mapped(self, matrix: Complex) -> Self:
        """Return the term on other nodes, whose values are matrix @ these."""
        return replace(self, responses=matrix @ self.responses)

    def form(self) -> Form:
        """Return its arrays, and the forms of its kernels, which must be `Listed`."""
        assert isinstance(self.kernels, Listed)
        arrays = {field.name: getattr(self, field.name) for field in fields(self)}
        return arrays | {"kernels": [kernel.form() for kernel in self.kernels.kernels]}

    def cascaded(self, elements: int) -> Self:
        """Return it without any columns past the first `elements`."""
        if self.shape[1] == elements:
            return self
        assert isinstance(self.kernels, Listed)
        kernels = [each.restrict(slice(elements)) for each in self.kernels.kernels]
        return replace(self, kernels=Listed(kernels))

    def scaled(self, gain: float) -> Self:
        """Return it at `gain` times the power."""
        return replace(self, profiles=gain * self.profiles)

    def across(self, columns: int) -> Complex:
        """Return the nodes' covariance, (L, L), summed over the entries of the first `columns`."""
        powers = self.kernels.diagonals[:, :, :columns].sum(axis=(1, 2)) @ self.profiles
        return np.asarray((self.responses * powers) @ self.responses.conj().T)

    def along(self, outputs: Complex) -> Kernel:
        """Return the sum of the kernels of the channels outputs @ h, for outputs (k, L)."""
        return self.kernels.mixed(self.profiles @ power(outputs @ self.responses).sum(axis=0))

    def in_bins(self, bins: Complex, groups: Sequence[Integers]) -> list[Kernel]:
        """Return, for each group of the outputs `bins`, the kernel of the delays that fall there.

        A delay leaks into every bin, but a joint estimate undoes most of that. So its shares are
        squared, which gains designs 0.3 dB on taking the bins' own kernels.
        """
        shares = power(bins @ self.responses)
        sharp = shares**2 * (shares.sum(axis=0) / (shares**2).sum(axis=0).clip(1e-300))
        return [self.kernels.mixed(self.profiles @ sharp[each].mean(axis=0)) for each in groups]

    def sensed(self, rows: Complex) -> Sensed:
        """Return how `rows`, (n, D), see it. Their precision is kept."""
        correlations, weights = self._fewest
        crosses = self.kernels.apply(rows, weights).astype(rows.dtype, copy=False)
        return _SensedTerm(correlations.astype(rows.dtype), crosses, rows)

    def gram(self, rows: Complex, outputs: Complex) -> Complex:
        """Return the covariance of the samples rows[i] @ (outputs[k] @ h), in the order (i, k)."""
        return self.mapped(outputs).sensed(rows).gram().reshape(len(rows) * len(outputs), -1)

    @cached_property
    def _fewest(self) -> tuple[Complex, Real | None]:
        """Return some of the F_j, (T, L, L), and the weights, (T, J), that make all from them.

        A correlation that depends only on the lag has about 2 L real dimensions, however many taps
        there are. Random quadratic forms find them, by an interpolative decomposition.
        """
        chosen, weights, nodes = self.profiles, None, len(self.responses)
        if len(chosen) > 2 * nodes:
            probes = complex_normal(np.random.default_rng(0), 3 * nodes + 8, nodes)
            forms = power(probes @ self.responses) @ chosen.T
            upper, order = qr(forms, mode="r", pivoting=True)
            count = np.count_nonzero(np.abs(upper.diagonal()) > 1e-13 * abs(upper[0, 0]))
            if count < len(probes):
                weights = solve_triangular(upper[:count, :count], upper[:count])
                chosen, weights = chosen[order[:count]], weights[:, np.argsort(order)]
        used = chosen.any(axis=0)
        scaled = self.responses[:, used] * chosen[:, None, used]
        flat = scaled.reshape(-1, scaled.shape[2]) @ self.responses[:, used].conj().T
        return flat.reshape(-1, nodes, nodes), weights


@dataclass(frozen=True, eq=False)
class HopTerm(Term):
    """h[l, m, n] = hop[l, m, n] g[l, n], for a known `hop` and a term g of one antenna."""

    hop: Complex

    @property
    def shape(self) -> tuple[int, ...]:
        return self.hop.shape[1:]

    def mapped(self, matrix: Complex) -> Self:
        return replace(super().mapped(matrix), hop=np.tensordot(matrix, self.hop, 1))

    def across(self, columns: int) -> Complex:
        by_element = self.hop.transpose(2, 0, 1) @ self.hop.transpose(2, 1, 0).conj()
        correlations, weights = self._fewest
        variances = self.kernels.diagonals[:, 0]
        variances = variances if weights is None else weights @ variances
        return np.asarray((correlations * np.tensordot(variances, by_element, 1)).sum(axis=0))

    def along(self, outputs: Complex) -> Kernel:
        nodes, antennas, elements = self.hop.shape
        users, correlations = self._users, self._fewest[0] * (outputs.T @ outputs.conj())
        flat = self.hop.reshape(nodes, -1).astype(users.dtype)
        total = np.zeros((antennas, elements) * 2, users.dtype)
        for correlation, user in zip(correlations.astype(users.dtype), users, strict=True):
            total += (flat.T @ (correlation @ flat.conj())).reshape(total.shape) * user[:, None, :]
        return DenseKernel(total.reshape(antennas * elements, -1), antennas)

    def in_bins(self, bins: Complex, groups: Sequence[Integers]) -> list[Kernel]:
        return [self.along(bins[each] / len(each) ** 0.5) for each in groups]

    def sensed(self, rows: Complex) -> Sensed:
        hop = self.hop.astype(rows.dtype)
        seen = user_rows(rows, hop).transpose(1, 0, 2).reshape(-1, hop.shape[2])
        crosses = seen @ self._users.astype(rows.dtype, copy=False)
        return _SensedHop(self._fewest[0].astype(rows.dtype), crosses, seen, hop)

    def gram(self, rows: Complex, outputs: Complex) -> Complex:
        outputs = outputs.astype(rows.dtype)
        gram = self.sensed(rows).gram().reshape(len(rows), len(self.hop), -1)
        gram = (outputs @ gram).reshape(-1, len(self.hop)) @ outputs.conj().T
        return np.asarray(gram.reshape(len(rows) * len(outputs), -1))

    @cached_property
    def _users(self) -> Complex:
        return self.kernels.apply(np.eye(self.hop.shape[2], dtype=self.hop.dtype), self._fewest[1])


def user_rows(rows: Complex, hop: Complex) -> Complex:
    """Return the rows that see g, (L, n, N): R[l, i, n] = sum_m rows[i, m N + n] hop[l, m, n]."""
    by_element = np.ascontiguousarray(rows.reshape(-1, *hop.shape[1:]).transpose(2, 1, 0))
    return np.asarray(
        (np.ascontiguousarray(hop.transpose(2, 0, 1)) @ by_element).transpose(1, 2, 0)
    )


@dataclass(frozen=True, eq=False)
class _SensedTerm(Sensed):
    """`correlations` F_t, (T, L, L), and `crosses` rows @ K_t, (T, n, D)."""

    correlations: Complex
    crosses: Complex
    rows: Complex

    def gram(self) -> Complex:
        grams = np.tensordot(self.crosses, self.rows.conj(), (2, 1))
        return np.tensordot(grams, self.correlations, (0, 0)).transpose(0, 2, 1, 3)

    def cross(self, output: Complex) -> Complex:
        along = self.correlations @ output.conj().astype(self.rows.dtype)
        return np.asarray(np.ascontiguousarray(along.T) @ self.crosses.transpose(1, 0, 2))

    def spread(self, pulls: Complex) -> Complex:
        mixed = np.tensordot(pulls.astype(self.rows.dtype), self.correlations, (2, 2))
        return np.tensordot(
            mixed.conj(), self.crosses[:, : pulls.shape[1]], ((2, 1), (0, 1))
        ).conj()


@dataclass(frozen=True, eq=False)
class _SensedHop(Sensed):
    """`rows`, (n L, N), see the user, and `crosses` are rows @ U_t, (T, n L, N)."""

    correlations: Complex
    crosses: Complex
    rows: Complex
    hop: Complex

    def gram(self) -> Complex:
        nodes, adjoint = len(self.hop), self.rows.conj().T
        total = np.zeros((len(self.rows) // nodes, nodes) * 2, self.rows.dtype)
        for correlation, cross in zip(self.correlations, self.crosses, strict=True):
            total += (cross @ adjoint).reshape(total.shape) * correlation[:, None, :]
        return total

    def cross(self, output: Complex) -> Complex:
        nodes, _, elements = self.hop.shape
        weights = self.correlations * output.conj().astype(self.rows.dtype)
        hops = np.tensordot(weights, self.hop.conj(), 1)
        crosses = self.crosses.reshape(len(hops), -1, nodes, 1, elements)
        total = sum(cross * hop for cross, hop in zip(crosses, hops, strict=True))
        return np.reshape(total, (crosses.shape[1], nodes, -1))

    def spread(self, pulls: Complex) -> Complex:
        nodes, _, elements = self.hop.shape
        crosses = self.crosses.reshape(len(self.crosses), -1, nodes, elements).transpose(0, 2, 1, 3)
        by_node = (
            pulls.transpose(2, 0, 1).astype(self.rows.dtype)
            @ crosses[:, :, : pulls.shape[1]].conj()
        )
        users = np.tensordot(self.correlations, by_node, ((0, 2), (0, 1))).transpose(1, 0, 2)
        return np.asarray(self.hop * users[:, :, None, :]).reshape(len(pulls), nodes, -1)
