"""A frame reduced to what it says about the cascaded channel, and the likelihood of many."""

import hashlib
import math
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import NamedTuple
from weakref import WeakKeyDictionary

import numpy as np
from scipy.linalg import get_blas_funcs, lapack

from rispilot.core.arrays import Complex, Integers, Real, compressed, energy, power
from rispilot.core.hardware import Hardware
from rispilot.core.kernels.base import inverse_root
from rispilot.core.learners.base import ChannelFrame, Frame
from rispilot.core.measurement import Measurement
from rispilot.core.observation import Observation

# A subcarrier or sample counts for no more than this many typical ones.
_LOUDEST_SAMPLE = 100.0
# The ratios of a pilot's largest possible variance to the noise that each precision bears.
_SINGLE_RANGE, DOUBLE_RANGE = 1e6, 1e10
WHOLE_CHANNEL = b"whole"


@dataclass(frozen=True, eq=False)
class Evidence:
    """samples = rows @ h + white noise, for S independent cascaded channels h.

    Attributes:
        unit_rows: (q, D), of full rank, free of any direct path, and with a mean squared norm of
            one; None stands for the identity. A window holds many, hence in single precision.
        norm: the factor from those to the rows.
        key: equal for equal rows.
        samples: (q, S).
        noise_energy: what fell outside every channel's reach, and so is pure noise.
        noise_count: the number of complex dimensions that it fell in.
    """

    unit_rows: Complex | None
    norm: float
    key: bytes
    samples: Complex
    noise_energy: float = 0.0
    noise_count: int = 0

    @cached_property
    def rows(self) -> Complex | None:
        """The rows at their own scale."""
        return None if self.unit_rows is None else self.unit_rows.astype(complex) * self.norm

    def gram(self, kernel: Complex, gains: Complex | None = None) -> Complex:
        """Return rows G K G^H rows^H for G = diag(gains); a real `kernel` is K as Re + Im."""
        rows = self.rows if gains is None or self.rows is None else self.rows * gains
        if rows is None:
            seen = kernel if gains is None else kernel * np.outer(gains, gains.conj())
        elif kernel.dtype.kind == "c":
            seen = rows @ kernel @ rows.conj().T
        else:
            real, imag = np.split(np.vstack([rows.real, rows.imag]) @ kernel, 2)
            seen = (real + 1j * imag) @ rows.conj().T
        if kernel.dtype.kind == "c":
            return np.asarray(seen)
        half = seen * (0.5 + 0.5j)
        return np.asarray(half + half.conj().T)

    @staticmethod
    def whitener(gram: Complex, noise: float) -> Complex:
        """Return chol(gram + noise I)^-1, with the noise kept above the rounding of `gram`."""
        return inverse_root(gram + max(noise, 1e-11 * gram.trace().real) * np.eye(len(gram)))

    def white_level(self) -> float:
        """Return the power per entry of a white channel that would give these samples."""
        return energy(self.samples) / (self.norm**2 * self.samples.size or 1.0)


class _Reach(NamedTuple):
    """How a frame's pilots map to evidence, which does not depend on what was learned."""

    unit_rows: Complex
    norm: float
    key: bytes
    sent: Integers | slice
    gains: Real | None
    measurement: Measurement | None
    basis: Complex | None


_reaches: WeakKeyDictionary[Observation, _Reach] = WeakKeyDictionary()


def evidence(frame: Frame, hardware: Hardware, drift: Real | None = None) -> Evidence:
    """Return the evidence of `frame`, turned back by the terms `drift`, (S, 3), if given."""
    if isinstance(frame, ChannelFrame):
        cascaded = frame.channels[:, :, : hardware.elements].reshape(len(frame.channels), -1)
        return Evidence(None, 1.0, WHOLE_CHANNEL, tamed(cascaded.T))
    reach = _reaches.get(frame) or _reaches.setdefault(frame, _reach(frame, hardware))
    if (measurement := reach.measurement) is None:
        return Evidence(*reach[:3], np.zeros((0, 0), complex))
    values = frame.demodulated()
    if reach.gains is not None:
        values = values[:, reach.sent] * reach.gains[:, :, None]
    steady = measurement.steadied(measurement.samples(values), drift)
    samples = tamed(measurement.without_direct(steady)[:, measurement.live].T)
    if reach.basis is None:
        return Evidence(*reach[:3], samples)
    inside = reach.basis.conj().T @ samples
    spare = len(samples) - len(inside) - measurement.direct_basis.shape[1]
    noise = energy(samples - reach.basis @ inside) if spare > 0 else 0.0
    return Evidence(*reach[:3], inside, noise, max(spare, 0) * samples.shape[1])


def _reach(frame: Observation, hardware: Hardware) -> _Reach:
    indices, gains, common, basis = frame.indices, None, None, None
    sent: Integers | slice = slice(None)
    if frame.symbols is not None:
        # Only the pilots that every subcarrier in use has sent are learned from, and subcarriers
        # with different moduli are brought to common ones at the same mean noise.
        moduli = np.abs(frame.snapshot_symbols)
        in_use = moduli.any(axis=1)
        sent = np.flatnonzero(moduli[in_use].all(axis=0) & in_use.any())
        if not len(sent):
            nothing = np.zeros((0, hardware.antennas * hardware.elements), np.complex64)
            return _Reach(nothing, 1.0, b"", sent, None, None, None)
        moduli, indices = moduli[:, sent], sent if indices is None else indices[sent]
        common = np.mean(moduli[in_use] ** -2.0, axis=0) ** -0.5
        gains = np.divide(common, moduli, out=np.zeros_like(moduli), where=moduli > 0)
    measurement = Measurement(hardware, frame.patterns, indices, common)
    rows = measurement.cascaded.rows()
    tolerance = 1e-10 * energy(rows) / len(rows)
    rows = measurement.without_direct(rows.T).T[measurement.live]
    if len(rows) > rows.shape[1]:
        basis, rows = np.linalg.qr(rows)
    gram = rows @ rows.conj().T
    if hardware.direct_path or lapack.zpstrf(gram, tol=tolerance)[2] < len(rows) or not tolerance:
        values, vectors = np.linalg.eigh(gram)
        kept = vectors[:, values > tolerance]
        rows, basis = kept.conj().T @ rows, kept if basis is None else basis @ kept
    norm = (energy(rows) / max(len(rows), 1)) ** 0.5 or 1.0
    unit = (rows / norm).astype(np.complex64)
    return _Reach(
        unit, norm, hashlib.sha256(unit.tobytes()).digest(), sent, gains, measurement, basis
    )


def tamed(samples: Complex) -> Complex:
    """Drop the columns that are all zero, and turn down any that is far too strong."""
    energies = power(samples).sum(axis=0)
    samples, energies = samples[:, energies > 0], energies[energies > 0]
    if len(energies) < 2:
        return samples
    ceiling = _LOUDEST_SAMPLE * np.quantile(energies, 0.5, method="lower")
    return np.asarray(samples * np.sqrt(np.minimum(ceiling / energies, 1.0)))


class Scaled(NamedTuple):
    """Evidence at unit channel power and unit row norm, as the fits use it."""

    rows: Complex
    key: bytes
    samples: Complex
    noise: float


def scaled(item: Evidence, level: float, size: int) -> Scaled:
    """Return `item` for channels of power `level`; its `noise` is that of a unit variance."""
    rows, gain = _identity(size) if item.unit_rows is None else item.unit_rows, item.norm**2 * level
    return Scaled(rows, item.key, item.samples / gain**0.5, 1 / gain)


@lru_cache(maxsize=2)
def _identity(size: int) -> Complex:
    return np.eye(size, dtype=np.complex64)


class Batch:
    """Weighted frames stacked for a fit; those with the same rows and like noise count as one."""

    def __init__(
        self, items: Sequence[Scaled], weights: Sequence[float] | Real, strongest: float = np.inf
    ) -> None:
        """`strongest` bounds the kernel's eigenvalues, where more is known than its trace."""
        groups = defaultdict(list)
        for item, weight in zip(items, weights, strict=True):
            groups[item.key, round(math.log2(item.noise))].append((item, weight))
        size = items[0].rows.shape[1]
        self.samples = [np.hstack([item.samples for item, _ in group]) for group in groups.values()]
        self.weights = [
            np.concatenate([np.full(item.samples.shape[1], weight) for item, weight in group])
            for group in groups.values()
        ]
        self.noises = [max(group[0][0].noise, size / DOUBLE_RANGE) for group in groups.values()]
        self.dtype = (
            np.complex64
            if min(strongest, size) / min(self.noises) < _SINGLE_RANGE
            else np.complex128
        )
        self.rows = np.concatenate(
            [group[0][0].rows for group in groups.values()], dtype=self.dtype
        )
        ends = np.cumsum([len(samples) for samples in self.samples])
        self.spans = [
            slice(end - len(part), end) for end, part in zip(ends, self.samples, strict=True)
        ]


class Whitened(NamedTuple):
    """For each group of a batch, with T = chol(rows K rows^H + noise)^-1: T, and T samples.

    Each column of the latter is scaled as if its channel had the power that suits it best, so
    that the fits learn the kernel's shape and no frame outweighs the rest.
    """

    whiteners: list[Complex]
    innovations: list[Complex]


def whiten(batch: Batch, rows: Complex, kernel: Complex, extra_noise: float = 0.0) -> Whitened:
    """Whiten each group of `batch` as seen through `rows`, which are laid out as its own."""
    cross = rows @ kernel
    result = Whitened([], [])
    for span, samples, noise in zip(batch.spans, batch.samples, batch.noises, strict=True):
        gram, noise = cross[span] @ rows[span].conj().T, noise + extra_noise
        gram.ravel()[:: len(gram) + 1] += noise
        whitener = inverse_root(gram)
        white = whitener @ samples.astype(whitener.dtype)
        seen = power(white).sum(axis=0) - noise * power(whitener.T @ white.conj()).sum(axis=0)
        expected = max(len(gram) - noise * energy(whitener.T), 0.0)
        result.whiteners.append(whitener)
        result.innovations.append(white * np.sqrt((expected + 1) / (seen.clip(0) + 1)))
    return result


def scatter(batch: Batch, rows: Complex, white: Whitened) -> tuple[Complex, Complex]:
    """Return the lower triangles of A and B; A - B is the log-likelihood's gradient in K."""
    whitened, seen = np.empty_like(rows), []
    for span, whitener, innovations, weights in zip(
        batch.spans, *white, batch.weights, strict=True
    ):
        total = float(weights.sum())
        np.matmul(whitener * total**0.5, rows[span], out=whitened[span])
        weighted = compressed(innovations * np.sqrt(weights / total)).conj().T.astype(rows.dtype)
        seen.append(weighted @ whitened[span])
    return gram_of_columns(np.concatenate(seen)), gram_of_columns(whitened)


def gram_of_columns(matrix: Complex) -> Complex:
    """Return the lower triangle of matrix^H matrix, with zeros above it."""
    return np.asarray(get_blas_funcs("herk", (matrix,))(1, matrix.T).T)
