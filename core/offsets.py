"""The phase and timing that each packet has of its own, found by the likelihood of the samples.

Power alone is the same problem, in which every sample is a packet.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from rispilot.core.arrays import Complex, Integers, Real, power

# Timing is searched on a grid so much finer than the band resolves, and of at most so many points.
_OVERSAMPLING, _MOST_DELAYS = 4, 4096
# One over the variance of a step: in one offset, in the mean of a frame's, and in that of all.
_UNKNOWN, _FRAME_HELD, _ALL_HELD = 0.1, 400.0, 1e6
_ROUNDS, _REFINEMENTS = 3, 6
# Where the groups of modes end, apart from the last.
_GROUP_ENDS = 1, 2, 5
MOST_GROUPS = len(_GROUP_ENDS) + 1


@dataclass(frozen=True, eq=False)
class Layout:
    """How k sets of samples, (k, n, S), share their offsets, (k, P, T).

    Each packet is `size` neighbouring rows, on all S columns, whose phases are offsets @ ramps.

    Attributes:
        size: n / P.
        frequencies: (S,), the columns'; None if they share only a phase.
    """

    size: int = 1
    frequencies: Real | None = None

    @cached_property
    def ramps(self) -> Real:
        """(T, S or 1): ones and, if there is timing, the frequencies at unit deviation."""
        if self.frequencies is None or not np.ptp(self.frequencies):
            return np.ones((1, 1))
        centred = self.frequencies - self.frequencies.mean()
        return np.array([np.ones(len(centred)), centred / centred.std()])

    def turns(self, offsets: Real) -> Complex:
        """Return the factors, (k, n, S or 1), that take these offsets out of the samples."""
        return np.asarray(np.exp(-1j * offsets @ self.ramps).repeat(self.size, axis=1))

    def by_packet(self, values: Complex, axis: int = 1) -> Complex:
        """Add up each packet's rows along `axis`."""
        if self.size == 1:
            return values
        return np.add.reduceat(values, np.arange(0, values.shape[axis], self.size), axis)

    def against(self, samples: Complex, reference: Complex) -> Real:
        """Return the offsets without which each packet is most like its `reference`.

        Timing is searched on a grid, and then refined: a strong direct path magnifies any error.
        """
        overlaps = self.by_packet(samples * reference.conj())
        if len(self.ramps) == 1:
            return np.asarray(np.angle(overlaps.sum(axis=2)))[..., None]
        delays, tones = self._search
        timing, ramp = delays[power(overlaps @ tones).argmax(axis=2)], self.ramps[1]
        for _ in range(_REFINEMENTS):
            turned = overlaps * np.exp(-1j * timing[..., None] * ramp)
            found = np.dstack([np.angle(turned.sum(axis=2)), timing])
            turned *= np.exp(-1j * found[..., :1])
            # Newton's step, about the middle of where the packet has its power.
            weights = np.abs(turned) + 1e-300
            arms = ramp - (weights @ ramp / weights.sum(axis=2))[..., None]
            timing = timing + (turned.imag * arms).sum(axis=2) / (weights * arms**2).sum(axis=2)
        return found

    def alike(self, samples: Complex) -> Real:
        """Return the offsets without which the packets are most like each other."""
        packets = samples.reshape(len(samples), -1, self.size, samples.shape[2])
        common = packets[np.arange(len(packets)), power(packets).sum(axis=(2, 3)).argmax(axis=1)]
        for _ in range(_ROUNDS):
            offsets = self.against(samples, np.tile(common, (packets.shape[1], 1)))
            common = (samples * self.turns(offsets)).reshape(packets.shape).sum(axis=1)
        # Timing counts from that of the usual packet.
        offsets[..., 1:] -= np.median(offsets[..., 1:], axis=1, keepdims=True)
        return offsets

    @cached_property
    def _search(self) -> tuple[Real, Complex]:
        """The timing offsets that the subcarriers tell apart, and their tones, (S, delays)."""
        places = np.unique(self.ramps[1])
        cells = min(np.ptp(places) / np.median(np.diff(places)), _MOST_DELAYS / _OVERSAMPLING)
        steps = np.arange(-(half := round(_OVERSAMPLING * cells / 2)), half)
        delays = 2 * np.pi * steps / (_OVERSAMPLING * np.ptp(places))
        return delays, np.exp(-1j * np.outer(self.ramps[1], delays))


@dataclass(frozen=True, eq=False)
class Modes:
    """Orthonormal mixtures of the S columns, (S, k), in groups; the last group is all the rest."""

    leading: Sequence[Complex] = ()

    @classmethod
    def of(cls, factor: Complex) -> Modes:
        """Return those of a covariance F^T conj(F), for F, (n, S), the strongest first."""
        return cls._grouped(_directions(factor), _GROUP_ENDS)

    @classmethod
    def beside(cls, samples: Complex, varying: Complex, ramps: Real) -> Modes:
        """Return first those along which offsets move `samples`, (n, S), then those of `varying`.

        Errors in the offsets could otherwise make a mode of their own, and so confirm themselves.
        """
        if samples.shape[1] == 1:
            return cls()
        moved = np.linalg.qr((_directions(samples)[:, 0] * ramps).T)[0]
        others = _directions(varying - varying @ moved.conj() @ moved.T)
        # With few samples the last of those are arbitrary, and need not be clear of the first.
        basis = np.linalg.qr(np.hstack([moved, others[:, : _GROUP_ENDS[-1]]]))[0]
        return cls._grouped(basis, np.add([0, 1, 4], moved.shape[1]).tolist())

    @classmethod
    def _grouped(cls, basis: Complex, ends: Sequence[int]) -> Modes:
        groups = np.split(basis[:, : len(basis) - 1], ends, axis=1)[:-1]
        return cls([group for group in groups if group.size])

    def counts(self, columns: int) -> list[int]:
        """Return how many modes each group has."""
        counts = [basis.shape[1] for basis in self.leading]
        return [*counts, columns - sum(counts)]

    def split(self, samples: Complex) -> list[Complex]:
        """Return each group's part of `samples`, (..., S). The last keeps all S columns."""
        parts = [samples @ basis.conj() for basis in self.leading]
        return [*parts, samples - self.joined([*parts, np.zeros(())])]

    def joined(self, parts: Sequence[Complex]) -> Complex:
        """Undo `split`."""
        pairs = zip(parts, self.leading, strict=False)
        return np.asarray(sum((part @ basis.T for part, basis in pairs), parts[-1]))


def _directions(factor: Complex) -> Complex:
    """Return the eigenvectors of F^T conj(F), (S, k), the strongest first."""
    if len(factor) < factor.shape[1]:
        return np.asarray(np.linalg.svd(factor, full_matrices=False)[2].T)
    return np.asarray(np.linalg.eigh(factor.T @ factor.conj())[1][:, ::-1])


class Step(NamedTuple):
    """What one Gauss-Newton step on the offsets found.

    Attributes:
        change: (k, P, T), to be added to them.
        covariance: (k, T, P, T, P), that of their error.
        pulls: for each group of modes, its precision times the samples after the change.
        slopes: for each group, (T, k, n, modes), those of the samples by the offsets.
    """

    change: Real
    covariance: Real
    pulls: list[Complex]
    slopes: list[Complex]

    def spread(self, group: int, size: int) -> Complex:
        """Return the covariance, (n, n), that the offsets' error gives a group's samples in all."""
        slopes = self.slopes[group]
        by_row = self.covariance.repeat(size, axis=2).repeat(size, axis=4)
        return np.asarray(
            sum(
                (by_row[:, t, :, u] * (slopes[t] @ slopes[u].conj().swapaxes(1, 2))).sum(axis=0)
                for t, u in np.ndindex(len(slopes), len(slopes))
            )
        )


def step(
    samples: Complex,
    layout: Layout,
    modes: Modes,
    precisions: Sequence[Complex],
    frame_of: Integers | None = None,
) -> Step:
    """Step the offsets of `samples`, (k, n, S), from which the present ones were taken out.

    The cost is the sum of y^H G^-1 y over the modes y, where each group has one of `precisions`
    G^-1. A small change d of the offsets takes J d off the samples, for J = j samples * ramps.
    `frame_of`, (P,), numbers each packet's frame, if there are several.
    """
    count, terms, packets = len(samples), len(layout.ramps), samples.shape[1] // layout.size
    parts, slopes = modes.split(samples), modes.split(1j * samples * layout.ramps[:, None, None])
    gradient, curvature = (
        np.zeros((terms, count, packets)),
        np.zeros((count, *[terms, packets] * 2)),
    )
    for part, slope, precision in zip(parts, slopes, precisions, strict=True):
        gradient += 2 * layout.by_packet((slope.conj() * (precision @ part)).real.sum(axis=3), 2)
        for t, u in np.ndindex(terms, terms):
            pairs = (precision * (slope[t].conj() @ slope[u].swapaxes(1, 2))).real
            curvature[:, t, :, u] += 2 * layout.by_packet(layout.by_packet(pairs), 2)
    # Turning all the packets changes nothing, though along the tangent it would seem to.
    held = _UNKNOWN * np.eye(packets) + _ALL_HELD / packets**2
    if frame_of is not None:
        held += _FRAME_HELD * (frame_of[:, None] == frame_of) / np.bincount(frame_of)[frame_of] ** 2
    for t in range(terms):
        curvature[:, t, :, t] += held
    covariance = np.linalg.inv(curvature.reshape(count, terms * packets, -1))
    change = covariance @ gradient.swapaxes(0, 1).reshape(count, -1, 1)
    change = change.reshape(count, terms, packets)
    by_row = change.swapaxes(0, 1).repeat(layout.size, axis=2)[..., None]
    pulls = [
        precision @ (part - (slope * by_row).sum(axis=0))
        for part, slope, precision in zip(parts, slopes, precisions, strict=True)
    ]
    # The step runs along the tangent, and the point that it reaches has this angle.
    return Step(
        np.arctan(change).swapaxes(1, 2), covariance.reshape(curvature.shape), pulls, slopes
    )
