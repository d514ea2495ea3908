"""The joint MMSE estimator of all a frame's subcarriers."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from rispilot.core.arrays import Complex, Integers, Real, power
from rispilot.core.cost import Cost
from rispilot.core.estimators.mmse import Posterior, dense_posterior
from rispilot.core.estimators.sub_band import EXACT_PRODUCTS, Reach, SubBand, by_kind
from rispilot.core.hardware import Hardware
from rispilot.core.kernels import Footprint, Kernel, WideKernel
from rispilot.core.patterns import Patterns

# The most rows that are factored together, for a known kernel and for a rough one, and the most
# nodes. A band that has more is estimated in parts.
MOST_ROWS, _MOST_NODES = (4096, 1024), 128
# Past this ratio of signal to noise, rounding would compete with the noise.
_RANGE = 1e12
# What the nodes leave out stays below this share of the noise, and of the channel.
_OF_NOISE, _OF_CHANNEL = 0.3, 1e-4


@dataclass(frozen=True, eq=False)
class WidePosterior(Posterior):
    """A frame's S n samples, subcarrier after subcarrier, give S channels; errors are their mean.

    Columns that the kernel's band does not cover, such as a direct path with no delays, are new on
    each subcarrier. They count as noise there, and are estimated from what the rest leaves.

    Attributes:
        rows: A, (n, D), over the band's columns.
        kinds: (S,), which of the K sets of amplitudes each subcarrier was sent.
        amplitudes: (K, n).
        whiteners, mixings: (K, n, n), the inverse root of that noise's covariance, and the root.
        beside: (K, M F, n), the gain for those F further columns.
        parts: each sub-band, with its subcarriers.
    """

    antennas: int
    rows: Complex
    kinds: Integers
    amplitudes: Real
    whiteners: Complex
    mixings: Complex
    beside: Complex
    parts: list[tuple[Integers, SubBand]]

    def innovations(self, samples: Complex) -> Complex:
        white = by_kind(self.whiteners, self.kinds, self._by_subcarrier(samples))
        for chosen, part in self.parts:
            gathered = part.gather(white[:, chosen])
            white[:, chosen] += part.scatter(part.whiten(gathered) - gathered)
        return white.reshape(samples.shape)

    def samples(self, innovations: Complex) -> Complex:
        white = self._by_subcarrier(innovations).astype(complex)
        for chosen, part in self.parts:
            gathered = part.gather(white[:, chosen])
            white[:, chosen] += part.scatter(part.root @ gathered - gathered)
        return by_kind(self.mixings, self.kinds, white).reshape(innovations.shape)

    def channels(self, innovations: Complex) -> Complex:
        return self.estimate(self.samples(innovations))

    def estimate(self, samples: Complex) -> Complex:
        samples = self._by_subcarrier(samples)
        white = by_kind(self.whiteners, self.kinds, samples)
        flat = np.empty((*samples.shape[:2], self.rows.shape[1]), complex)
        for chosen, part in self.parts:
            flat[:, chosen] = part.channels(part.whiten(part.gather(white[:, chosen])))
        channels = flat.reshape(-1, self.antennas, flat.shape[2] // self.antennas)
        if not self.beside.size:
            return channels
        rest = samples - flat @ self.rows.T * self.amplitudes[self.kinds]
        further = by_kind(self.beside, self.kinds, rest).reshape(len(channels), self.antennas, -1)
        return np.dstack([channels, further])

    def select(self, rows: Integers) -> WidePosterior | None:
        """The first pilots of a frame have the first rows of its Cholesky factor."""
        count = len(rows)
        if self.beside.size or len(self.amplitudes) > 1 or (rows != np.arange(count)).any():
            return None
        parts = [(chosen, part.first(count)) for chosen, part in self.parts]
        return replace(
            self,
            error=sum(part.error for _, part in parts) / len(self.kinds),
            rows=self.rows[:count],
            whiteners=self.whiteners[:, :count, :count],
            mixings=self.mixings[:, :count, :count],
            parts=parts,
        )

    def _by_subcarrier(self, values: Complex) -> Complex:
        return values.reshape(len(values), len(self.kinds), -1)


def wide_posterior(
    kernel: Kernel, rows: Patterns, amplitudes: Real, noise_variance: float, hardware: Hardware
) -> WidePosterior:
    """Factor the model y[s] = diag(amplitudes[s]) A h[s] + noise, for a kernel that has a band.

    `rows` cover all the kernel's columns, and `amplitudes`, (S, q), are those of their pilots.
    """
    band, elements, count = kernel.band, hardware.elements, len(amplitudes)
    assert band is not None and hardware.frequencies is not None
    own = rows.with_shifts(rows.phase_shifts[:, : band.columns]).rows()
    loudest = float(power(own).sum(axis=1).max() * amplitudes.max() ** 2) * count or 1.0
    noise = max(noise_variance, loudest * band.power(band.columns) / _RANGE)
    sets, kinds = np.unique(amplitudes, axis=0, return_inverse=True)
    kinds, by_row = kinds.ravel(), sets.repeat(rows.chains, axis=1)
    whiteners, mixings, beside, bits = _noises(kernel, rows, sets, noise)
    gains, prior = whiteners * by_row[:, None, :], band.power(elements)
    tolerance = min(_OF_NOISE * noise / loudest, _OF_CHANNEL * prior)
    order = np.argsort(hardware.frequencies)
    parts = [
        (chosen, SubBand(part, own, Reach(gains, kinds[chosen]), elements))
        for chosen, part in _sub_bands(band, order, amplitudes.max(axis=1) > 0, len(own), tolerance)
    ]
    information = sum(2 * np.log2(part.root.diagonal().real).sum() for _, part in parts)
    return WidePosterior(
        elements,
        sum(part.error for _, part in parts) / count,
        prior,
        float(information + bits[kinds].sum()),
        noise,
        kernel.antennas,
        own,
        kinds,
        by_row,
        whiteners,
        mixings,
        beside,
        parts,
    )


def wide_posterior_cost(hardware: Hardware, kernel: Footprint, pilots: int, kinds: int) -> Cost:
    """Return the cost of `wide_posterior`, with so many `kinds` of amplitudes."""
    rows, size = pilots * hardware.rf_chains, hardware.size
    nodes = min(kernel.nodes, max(MOST_ROWS[0] // rows, 1), _MOST_NODES)
    parts = 1 if nodes == kernel.nodes else min(2 * kernel.nodes // nodes, hardware.subcarriers)
    joint, taps = rows * nodes, min(kernel.taps, 2 * nodes)
    explaining = min(nodes * size * joint**2 / 2, max(EXACT_PRODUCTS, 24 * nodes * joint**2))
    products = rows * kernel.products + joint**2 * (taps + joint * (0.3 + 4 * (kinds > 1)))
    held = joint**2 * (1 + (kinds > 1)) + taps * (rows * size + nodes**2)
    passing = 4 * joint**2 + 4 * joint * size + 4 * kinds * rows**2
    return Cost.of(parts * (products + explaining), parts * held + passing)


def _noises(
    kernel: Kernel, rows: Patterns, sets: Real, noise: float
) -> tuple[Complex, Complex, Complex, Real]:
    """Return `whiteners`, `mixings` and `beside`, and the bits that the further columns give."""
    assert kernel.band is not None
    edge, count = kernel.band.columns, len(rows) * rows.chains
    if edge == kernel.columns:
        white = np.broadcast_to(np.eye(count, dtype=complex), (len(sets), count, count))
        return white / noise**0.5, white * noise**0.5, white[:, :0], np.zeros(len(sets))
    further, shifts = kernel.restrict(slice(edge, None)), rows.phase_shifts[:, edge:]
    each = [
        dense_posterior(further, rows.with_shifts(shifts * sent[:, None]), noise, 0)
        for sent in sets
    ]
    return (
        np.array([model.whitener for model in each]),
        np.array([model.mixing for model in each]),
        np.array([model.gain.T for model in each]),
        np.array([model.information_bits for model in each]),
    )


def _sub_bands(
    band: WideKernel, subcarriers: Integers, sent: np.ndarray, rows: int, tolerance: float
) -> Iterator[tuple[Integers, WideKernel]]:
    """Cut neighbouring `subcarriers` into parts that are small enough, and that each were sent."""
    part, heard = band.on(subcarriers, tolerance), np.flatnonzero(sent[subcarriers])
    most = min(MOST_ROWS[band.rough] / rows, _MOST_NODES)
    count = min(math.ceil(part.basis.shape[1] / most), len(heard))
    if count <= 1:
        yield subcarriers, part
        return
    firsts = np.arange(1, count) * len(heard) // count
    for piece in np.split(subcarriers, (heard[firsts - 1] + heard[firsts] + 1) // 2):
        yield from _sub_bands(band, piece, sent, rows, tolerance)
