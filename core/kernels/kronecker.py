"""A kernel held as a sum of Kronecker products."""

from functools import cached_property

import numpy as np
from scipy.linalg import eigh, get_blas_funcs

from rispilot.core.arrays import Complex, Real
from rispilot.core.kernels.base import (
    Explained,
    Footprint,
    Form,
    Kernel,
    Latent,
    Modes,
    explain,
    is_small,
    nearest_patterns,
)
from rispilot.core.kernels.iterative import MARGIN, depth_for, leading_eigenpairs, seen_latent
from rispilot.core.patterns import Patterns
from rispilot.core.roots import inverse_root

# In single precision, a product leaves out the antennas' modes that hold this share of the power.
_NEGLIGIBLE = 2e-5
# Up to this many elements, all the eigenvectors of one term take a few seconds.
_WHOLE_SPECTRUM = 2048
# The columns of a term that change precision at a time.
_CONVERTED = 1024


class KroneckerKernel(Kernel):
    """K = sum over t of bs[t] (x) ris[t], for Hermitian bs (T, M, M) and ris (T, N, N).

    A user's `kronecker` kernel has one term; a CDL scenario has up to one for each cluster. Large
    terms may be held in single precision, and then serve for searches as they are.
    """

    def __init__(
        self, bs: Complex, ris: Complex, ris_spectrum: tuple[Real, Complex] | None = None
    ) -> None:
        self.bs, self.ris = np.ascontiguousarray(bs), np.ascontiguousarray(ris)
        self.antennas, self.columns = bs.shape[1], ris.shape[1]
        self._ris_spectrum = ris_spectrum
        self._leading: dict[int, tuple[Real, Patterns]] = {}

    @property
    def nbytes(self) -> int:
        return self.bs.nbytes + self.ris.nbytes

    @property
    def footprint(self) -> Footprint:
        return Footprint(
            self.bs.size + self.ris.size, self._iterative, len(self.bs) == 1, single=self.single
        )

    @property
    def single(self) -> bool:
        return bool(self.ris.dtype == np.complex64)

    @property
    def _iterative(self) -> bool:
        return len(self.bs) > 1 or (self._ris_spectrum is None and self.columns > _WHOLE_SPECTRUM)

    @cached_property
    def modes(self) -> Modes | None:
        if len(self.bs) > 1:
            return None
        values, basis = np.linalg.eigh(self.bs[0])
        gains = values.clip(0).astype(complex).reshape(-1, 1, 1, 1)
        return Modes(basis, [KroneckerKernel(gain, self.ris, self._ris_spectrum) for gain in gains])

    def form(self) -> Form:
        whole = len(self.bs) == 1 and not self.single
        return {"kronecker": {"bs": self.bs[0], "ris": self.ris[0]}} if whole else {}

    def diagonal(self) -> Real:
        return np.asarray(self.bs.diagonal(0, 1, 2).real.T @ self.ris.diagonal(0, 1, 2).real)

    def dense(self) -> Complex:
        blocks = np.tensordot(self.bs, self.ris, (0, 0))
        return blocks.transpose(0, 2, 1, 3).reshape(self.size, self.size)

    def apply(self, rows: Complex) -> Complex:
        blocks = (
            rows.reshape(len(rows), self.antennas, -1).swapaxes(0, 1).reshape(self.antennas, -1)
        )
        total = np.zeros(blocks.shape, np.result_type(rows, self.ris))
        gemm = get_blas_funcs("gemm", (total,))
        for (values, vectors), ris in zip(self._antenna_modes, self.ris, strict=True):
            if len(values):
                modes = (vectors.T.astype(total.dtype) @ blocks).reshape(-1, self.columns) @ ris
                back = (vectors.conj() * values).astype(total.dtype)
                gemm(1, modes.reshape(len(values), -1).T, back.T, 1, total.T, overwrite_c=1)
        return total.reshape(self.antennas, len(rows), -1).swapaxes(0, 1).reshape(len(rows), -1)

    @cached_property
    def _antenna_modes(self) -> list[tuple[Real, Complex]]:
        """Each bs's eigenpairs. A cluster is narrow, so a search needs few of them."""
        values, vectors = np.linalg.eigh(self.bs)
        sizes = np.abs(values) * [[np.linalg.norm(ris)] for ris in self.ris]
        rising = np.sort(sizes.ravel())
        spared = _NEGLIGIBLE * rising.sum() if self.bs.dtype == np.complex64 else 0.0
        kept = sizes >= rising[np.searchsorted(rising.cumsum(), spared)]
        return [(a[keep], b[:, keep]) for a, b, keep in zip(values, vectors, kept, strict=True)]

    def restrict(self, columns: slice) -> Kernel:
        return KroneckerKernel(self.bs, self.ris[:, columns, columns])

    def scaled(self, gain: float, dtype: type = np.complex128) -> Kernel:
        if self.single:
            return KroneckerKernel((gain * self.bs).astype(dtype), self.ris)
        # The two sides may have opposite extremes of scale, which single precision cannot hold.
        peak = float(np.abs(self.bs).max()) or 1.0
        bs, ris = self.bs / peak, self.ris * (gain * peak)
        return KroneckerKernel(bs.astype(dtype), ris.astype(dtype, copy=False))

    def surface_form(self, combiners: Complex) -> Complex:
        weights = np.tensordot(self.bs, combiners.conj().T @ combiners, 2)
        return np.tensordot(weights.astype(self.ris.dtype), self.ris, 1).astype(weights.dtype)

    def antenna_form(self, shifts: Complex) -> Complex:
        return np.tensordot(self.ris @ shifts.conj().astype(self.ris.dtype) @ shifts, self.bs, 1)

    def cross(self, patterns: Patterns) -> Complex:
        return self._crossed(*self._sides(patterns))

    def _crossed(self, left: Complex, right: Complex) -> Complex:
        blocks = left.transpose(1, 2, 0) @ right.transpose(1, 0, 2)
        return np.asarray(blocks.reshape(-1, self.size))

    def eigenvalues(self, count: int) -> Real:
        return self._eigenpairs(count)[0]

    def directions(self, count: int) -> Patterns:
        return self._eigenpairs(count)[1].select(slice(count))

    def latent(self, patterns: Patterns) -> Latent:
        return super().latent(patterns) if is_small(self.size) else seen_latent(self, patterns)

    def pull(self, patterns: Patterns, rows: Complex) -> Patterns:
        return self._pulled(patterns, rows, *self._sides(patterns))

    def _pulled(self, patterns: Patterns, rows: Complex, left: Complex, right: Complex) -> Patterns:
        # Contracting the antennas first spares M products with every N x N term.
        blocks = rows.reshape(len(patterns), -1, self.columns)
        combined = (left.conj().transpose(1, 0, 2) @ blocks).transpose(1, 0, 2)
        reflected = (blocks @ right.conj().transpose(1, 2, 0)).transpose(2, 0, 1)
        by_combiners = (
            (reflected.reshape(len(self.bs), -1, self.antennas) @ self.bs).sum(axis=0).conj()
        )
        by_shifts = sum(each @ ris for each, ris in zip(combined, self.ris, strict=True))
        return Patterns(by_combiners.reshape(patterns.combiners.shape), np.asarray(by_shifts))

    def explained(self, patterns: Patterns, noise: Complex) -> Explained:
        if len(self.bs) > 1:
            sides = self._sides(patterns)
            variance, rows, by_noise = explain(self._crossed(*sides), patterns, noise)
            return Explained(variance, self._pulled(patterns, rows, *sides), by_noise)
        # With one term, A K A^H and A K^2 A^H are elementwise products of two Gram matrices.
        (left,), (right,) = self._sides(patterns)
        pilots, chains = len(patterns), patterns.chains
        combiners = patterns.combiners.reshape(-1, self.antennas)
        left, right = left.astype(complex).reshape(combiners.shape), right.astype(complex)
        adjoint = right.conj().T
        bs_first, bs_second = left @ combiners.T, left @ left.conj().T
        ris_first, ris_second = (
            (side @ adjoint).repeat(chains, 0).repeat(chains, 1)
            for side in (patterns.phase_shifts, right)
        )
        whitener = inverse_root(bs_first * ris_first + noise)
        inverse, second = whitener.conj().T @ whitener, bs_second * ris_second
        by_noise = inverse @ second @ -inverse
        by_left = (by_noise * ris_first.T) @ combiners.conj() + (inverse * ris_second.T) @ left
        by_first, by_second = (
            part.reshape(pilots, chains, pilots, chains).sum(axis=(1, 3))
            for part in (by_noise * bs_first.T, inverse * bs_second.T)
        )
        by_right = by_first @ patterns.phase_shifts + by_second @ right
        gradient = Patterns(
            (by_left @ self.bs[0]).conj().reshape(patterns.combiners.shape),
            by_right.astype(self.ris.dtype, copy=False) @ self.ris[0],
        )
        return Explained(float(np.vdot(inverse, second).real), gradient, by_noise)

    def _sides(self, patterns: Patterns) -> tuple[Complex, Complex]:
        """Return conj(W) bs, (T, Q, R M), and the phase shifts times ris, (T, Q, N)."""
        left = patterns.combiners.reshape(-1, self.antennas).conj() @ self.bs
        shifts = patterns.phase_shifts
        right = np.empty((len(self.ris), *shifts.shape), np.result_type(shifts, self.ris))
        for each, ris in zip(right, self.ris, strict=True):
            for start in range(0, self.columns, _CONVERTED):
                part = slice(start, start + _CONVERTED)
                each[:, part] = shifts @ ris[:, part]
        return left.reshape(len(self.bs), len(patterns), -1), right

    def _eigenpairs(self, count: int) -> tuple[Real, Patterns]:
        if not self._iterative:
            return self._separable_eigenpairs(count)
        # The result depends on how many pairs are sought, so a larger search never stands in for a
        # smaller one. Counts are rounded up, so that near ones share theirs.
        step = max(2 ** (count.bit_length() - 3), MARGIN)
        sought = -(-count // step) * step
        if sought not in self._leading:
            values, vectors = leading_eigenpairs(self, sought, depth_for(self.footprint))
            self._leading[sought] = values, nearest_patterns(vectors, self.antennas)
        return self._leading[sought]

    def _separable_eigenpairs(self, count: int) -> tuple[Real, Patterns]:
        if self._ris_spectrum is None:
            self._ris_spectrum = eigh(self.ris[0], check_finite=False)
        ris_values, ris_vectors = self._ris_spectrum
        bs_values, bs_vectors = np.linalg.eigh(self.bs[0])
        values = np.outer(bs_values.clip(0), ris_values.clip(0)).ravel()
        order = np.argsort(-values, kind="stable")
        bs_index, ris_index = np.divmod(order[:count], self.columns)
        return values[order], Patterns(
            bs_vectors.T[bs_index, None], ris_vectors.T[ris_index].conj()
        )
