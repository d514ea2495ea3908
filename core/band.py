"""The window of delays that a channel occupies, and the few dimensions that it leaves a band."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import NamedTuple

import numpy as np
from scipy.linalg import polar, qr

from rispilot.core.arrays import Complex, Integers, Real, compressed, energy, power
from rispilot.core.delays import interpolation, tones
from rispilot.core.roots import inverse_root, loaded

# So few subcarriers are taken whole. With more: a window's fewest bins, and its most nodes.
_FEW, _NARROWEST, _MOST_NODES = 64, 24, 256
_OVERSAMPLING, _MOST_DELAYS, _LONGEST_LATTICE = 2, 4096, 2**14
# The share of the power that a new window may leave out, that an old one may, and its nodes.
_OUTSIDE, _TOO_MUCH, _BETWEEN = 1e-4, 1e-3, 1e-5
_PROFILE_STEPS = 12


class Piece(NamedTuple):
    """Values, (k, n), of n signals on k of the subcarriers."""

    subcarriers: Integers
    values: Complex


@dataclass(frozen=True, eq=False)
class Band:
    """Subcarriers at `frequencies`, whose delays lie in `count` bins from bin `first` on.

    A bin is the delay that the band resolves, which is about one over its width.
    """

    frequencies: Real
    first: int
    count: int

    @staticmethod
    def of(frequencies: Real, first: int, count: int) -> Band:
        """Return the band that all who ask share."""
        return _shared(frequencies.astype(float).tobytes(), first, count)

    @staticmethod
    def covering(frequencies: Real, piece: Piece) -> Band:
        """Return a band with room for the delays that `piece` shows."""
        period = _period(frequencies)
        if len(frequencies) <= _FEW:
            return Band.of(frequencies, -(period // 8), period)
        profile = _delay_profile(frequencies, piece)
        weakest = np.argsort(profile)
        strong = np.sort(weakest[profile[weakest].cumsum() > _OUTSIDE * profile.sum()])
        strong = strong if len(strong) else np.zeros(1, int)
        gaps = np.diff(strong, append=strong[0] + len(profile))
        first, span = strong[(gaps.argmax() + 1) % len(strong)], len(profile) + 1 - gaps.max()
        count = min(max(span + span // 4 + 2, _NARROWEST), period, len(profile))
        if count > (widest := _widest(frequencies)):
            totals = np.cumsum(np.tile(profile, 3))
            first, count = (totals[widest - 4 :] - totals[: 4 - widest]).argmax() + 1, widest
        peak, length = int(profile.argmax()), len(profile)
        before = (peak - first) % length
        if count >= length:  # It fills the period, and most of a channel follows its peak.
            before = length // 8
        # Delays a period apart look alike, and a peak near zero is the likelier.
        peak = (peak + length // 4) % length - length // 4
        return Band.of(frequencies, int(peak - before) - 2, int(count))

    def outside(self, piece: Piece) -> float:
        """Return the share of `piece`'s power, above its noise, that the window leaves out."""
        if self.count >= _period(self.frequencies):
            return 0.0
        profile = np.roll(_delay_profile(self.frequencies, piece), -self.first)
        return float(profile[self.count :].sum() / (profile.sum() or 1.0)) + _BETWEEN / 100

    def widened(self, piece: Piece) -> Band:
        """Return this band, or a wider one if it leaves out much of `piece`."""
        if (outside := self.outside(piece)) <= _TOO_MUCH:
            return self
        other = Band.covering(self.frequencies, piece)
        first = min(self.first, other.first)
        count = max(self.first + self.count, other.first + other.count) - first
        if (count := min(count, _period(self.frequencies))) <= _widest(self.frequencies):
            return self if count == self.count else Band.of(self.frequencies, first, count)
        # The widest band moves only if the channel has left it.
        return other if outside > 0.5 else self

    @cached_property
    def resolution(self) -> float:
        """A bin, in seconds."""
        return 1 / (_period(self.frequencies) * _spacing(self.frequencies))

    @cached_property
    def delays(self) -> Real:
        """(P,), a finer grid over the window, in seconds."""
        points = min(_OVERSAMPLING * self.count, _MOST_DELAYS)
        return (self.first + np.arange(points) * (self.count / points)) * self.resolution

    @cached_property
    def _nodes(self) -> tuple[Integers, Complex]:
        if self.count >= _period(self.frequencies):
            return np.arange(len(self.frequencies)), np.eye(len(self.frequencies), dtype=complex)
        return interpolation(tones(self.frequencies, self.delays), _BETWEEN * len(self.delays))

    @property
    def nodes(self) -> Integers:
        """(L,), the subcarriers from which the others follow."""
        return self._nodes[0]

    @property
    def basis(self) -> Complex:
        """(S, L): a channel is basis @ its values at the nodes."""
        return self._nodes[1]

    @cached_property
    def _bins(self) -> tuple[Complex, Real]:
        span, spare = np.linalg.qr(self.basis)[0], max(len(self.nodes) - self.count, 0)
        delays = self.delays[::_OVERSAMPLING]
        beyond = self.resolution * np.arange(1, spare + 1)
        delays = np.concatenate([delays[0] - beyond[::-1], delays, delays[-1] + beyond])
        inside = span.conj().T @ tones(self.frequencies, delays)
        # Of tones that are otherwise as good, those near zero are taken.
        order = qr(
            inside * (1 - 1e-3 * np.abs(delays) / np.ptp([0, *delays, self.resolution])),
            mode="r",
            pivoting=True,
        )[1]
        chosen = np.sort(order[: len(inside)])
        return span @ polar(inside[:, chosen])[0], delays[chosen]

    @property
    def bins(self) -> Complex:
        """(S, L), orthonormal columns that span the band, each as near a tone as it can be."""
        return self._bins[0]

    @property
    def bin_delays(self) -> Real:
        """(L,), those tones' delays, rising."""
        return self._bins[1]

    @cached_property
    def responses(self) -> Complex:
        """(L, P), the tones of `delays` at the nodes."""
        return tones(self.frequencies[self.nodes], self.delays)

    @cached_property
    def to_bins(self) -> Complex:
        """(L, L), from a channel's values at the nodes to its bins, at the same mean power."""
        return np.asarray(self.bins.conj().T @ self.basis * self.share**0.5)

    @cached_property
    def to_nodes(self) -> Complex:
        """The inverse of that."""
        return np.asarray(self.bins[self.nodes] / self.share**0.5)

    @property
    def share(self) -> float:
        """L / S."""
        return len(self.nodes) / len(self.frequencies)

    def binned(self, pieces: Sequence[Piece]) -> list[Complex]:
        """Return each piece's bins, (L, n).

        Where subcarriers are missing that is the Wiener estimate, under a delay profile and a noise
        level that are fitted to all the pieces. Delays that a comb cannot tell apart keep their
        first shares, which favour the earliest.
        """
        if all(len(each.subcarriers) == len(self.frequencies) for each in pieces):
            return [self.bins.conj().T @ each.values * self.share**0.5 for each in pieces]
        level = sum(energy(each.values) for each in pieces) / sum(each[1].size for each in pieces)
        scale, atoms, seen = level**0.5 or 1.0, self.to_bins @ self.responses, []
        for subcarriers, values in pieces:
            rows = self.bins[subcarriers] / self.share**0.5
            left, sizes, right = np.linalg.svd(rows, full_matrices=False)
            seen.append(((sizes[:, None] * right) @ atoms, left.conj().T @ values / scale))
        late = (self.delays - self.delays[len(self.delays) // 8]) / (self.count * self.resolution)
        shape = np.exp(-12 * np.maximum(late, -4 * late))
        roots = [(rows, compressed(values) / values.shape[1] ** 0.5) for rows, values in seen]
        profile = fitted_profile(np.append(shape / shape.sum(), 0.01), roots, _PROFILE_STEPS)
        whiteners = [_whitener(rows, profile) for rows, _ in seen]
        return [
            scale * ((atoms * profile[:-1]) @ (root @ rows).conj().T) @ (root @ values)
            for root, (rows, values) in zip(whiteners, seen, strict=True)
        ]


def fitted_profile(profile: Real, seen: Sequence[tuple[Complex, Complex]], steps: int) -> Real:
    """Take steps of MacKay's fixed point on the powers of P delays and, last, that of white noise.

    Each of `seen` is the delays' tones, (k, P), and a root, (k, r), of the covariance found there,
    at about unit power.
    """
    for _ in range(steps):
        halves = np.zeros((2, len(profile)))
        for rows, found in seen:
            root = _whitener(rows, profile)
            both = np.hstack([root @ rows, root])
            each = np.array([power((root @ found).conj().T @ both).sum(0), power(both).sum(0)])
            halves += np.add.reduceat(each, np.arange(len(profile)), axis=1)
        profile = profile * (halves[0] + 1e-300) / (halves[1] + 1e-300) + 1e-14
    return profile


def interpolated(frequencies: Real, piece: Piece) -> Complex:
    """Return `piece`'s signals on all the subcarriers, (S, n), by the delays that they show."""
    band = Band.covering(frequencies, piece)
    return np.asarray(band.bins @ band.binned([piece])[0] / band.share**0.5)


@lru_cache(maxsize=16)
def _shared(frequencies: bytes, first: int, count: int) -> Band:
    return Band(np.frombuffer(frequencies), first, count)


def _whitener(rows: Complex, profile: Real) -> Complex:
    return loaded(inverse_root, (rows * profile[:-1]) @ rows.conj().T, profile[-1])[0]


def _spacing(frequencies: Real) -> float:
    """Return the usual step between neighbours."""
    if len(frequencies) < 2:
        return 1.0
    usual = np.quantile(np.diff(np.sort(frequencies)), 0.5, method="lower")
    return float(max(usual, np.ptp(frequencies) / _LONGEST_LATTICE))


def _period(frequencies: Real) -> int:
    """Return the bins after which delays repeat."""
    return round(float(np.ptp(frequencies)) / _spacing(frequencies)) + 1


def _widest(frequencies: Real) -> int:
    """Return the most bins in a window. Gaps between the subcarriers leave it fewer nodes."""
    return _MOST_NODES * max(_period(frequencies), len(frequencies)) // len(frequencies)


def _delay_profile(frequencies: Real, piece: Piece) -> Real:
    """Return the power that stands above the noise in each bin, over the period of `piece`."""
    period, spacing, sent = _period(frequencies), _spacing(frequencies), frequencies[piece[0]]
    places = np.round((sent - frequencies.min()) / spacing).astype(int)
    values = piece.values[:, :: max(piece.values.shape[1] // 32, 1)]
    taper = np.sin(np.pi * (places - places.min() + 1) / (np.ptp(places) + 2)) ** 3
    lattice = np.zeros((values.shape[1], period), complex)
    lattice[:, places] = values.T * (taper / (np.abs(values).max() or 1.0))
    profile = power(np.fft.ifft(lattice)).sum(axis=0)
    if (length := max(round(period * spacing / max(_spacing(sent), spacing)), 1)) < period:
        profile = np.roll(np.roll(profile, length // 4)[:length], -(length // 4))
    chance = 1 + 7 / len(lattice) ** 0.5 + 40 / len(lattice)
    floor = np.quantile(profile, 0.25)
    return np.where(profile > chance * floor, profile - floor, 0.0)
