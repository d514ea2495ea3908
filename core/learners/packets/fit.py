"""A block of packets under a prior: its offsets, its channel, and a better prior."""

from dataclasses import replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from rispilot.core import offsets
from rispilot.core.arrays import Complex, Real
from rispilot.core.learners.components import spectra
from rispilot.core.learners.doppler import Doppler
from rispilot.core.learners.packets.block import PacketBlock
from rispilot.core.learners.packets.prior import TUNING, Prior, grid_of
from rispilot.core.offsets import Modes
from rispilot.core.roots import precision_of

# Double precision holds a sample's power and this share of it.
_LEAST_JITTER = 1e-11
_WHITE_RANGE = 1e-5, 0.5
# The samples' worth of evidence for a variance to stay as it is.
_HELD = 0.5
_ALL_ALONG = 0.9


class Offsets(NamedTuple):
    """A block's offsets, (k, P, T), and the variance of each packet's phase, (P,)."""

    values: Real
    doubts: Real

    def latest(self, packets: int) -> Offsets:
        """Return those of the last so many packets."""
        first = len(self.doubts) - packets
        return Offsets(self.values[:, first:], self.doubts[first:])

    def followed_by(self, values: Real) -> Offsets:
        """Return these, and then first guesses for more packets."""
        doubts = np.append(self.doubts, np.zeros(values.shape[1]))
        return Offsets(np.concatenate([self.values, values], axis=1), doubts)


class Belief(NamedTuple):
    """The channel at one time, for a block's k sets of S columns.

    Attributes:
        mean: (k, D, S).
        direct: (k, M or 0, S).
        covariance: (D, D), that of a column's error.
    """

    mean: Complex
    direct: Complex
    covariance: Complex


class _Halves(NamedTuple):
    """The likelihood's slope by a covariance G, (n, n), is `seen` less `expected`."""

    seen: Complex
    expected: Complex

    def along(self, gram: Complex) -> tuple[float, float]:
        return float(np.vdot(gram, self.seen).real), float(np.vdot(gram, self.expected).real)


class Fit:
    """One Gauss-Newton step on the offsets, which are then integrated out by Laplace's method.

    The step runs along the tangent of each packet's circle. Where a phase is in doubt the two
    part, and the gap counts as noise.
    """

    def __init__(self, block: PacketBlock, prior: Prior, start: Offsets) -> None:
        self.block, self.prior, self.start, layout = block, prior, start, block.layout
        samples = block.samples * layout.turns(start.values)
        flat, self._grid = samples.reshape(-1, samples.shape[2]), grid_of(block.frames[0].hardware)
        self._modes = Modes.beside(flat, block.varying(samples), layout.ramps)
        self._counts = len(samples) * np.array(self._modes.counts(samples.shape[2]))
        self.kernel = prior.kernel(self._grid)
        self._cross = block.rows @ self.kernel
        self._gram = self._cross @ block.rows.conj().T
        self._correlation = block.correlation(prior.doppler)
        self._cascaded = self._gram * self._correlation
        self._direct = block.direct_gram * block.correlation(prior.direct_doppler)
        jitter = prior.jitter + np.expm1(-start.doubts.repeat(layout.size)) ** 2 + _LEAST_JITTER
        self.noises = prior.noise * block.noise_gains + jitter * block.powers
        self._precisions = [
            precision_of(cascaded * self._cascaded + direct * self._direct, self.noises)
            for cascaded, direct, _ in zip(prior.cascaded, prior.direct, self._counts, strict=False)
        ]
        frame_of = block.frame_of[:: layout.size]
        self._step = offsets.step(samples, layout, self._modes, self._precisions, frame_of)

    @property
    def offsets(self) -> Offsets:
        """Those after the step."""
        doubts = np.einsum("kpp->p", self._step.covariance[:, 0, :, 0]) / len(self.start.values)
        return Offsets(self.start.values + self._step.change, doubts)

    @property
    def level(self) -> float:
        """The cascaded channel's power per entry."""
        return float(np.average(self.prior.cascaded[: len(self._counts)], weights=self._counts))

    @property
    def direct_level(self) -> float:
        """The direct path's."""
        return float(np.average(self.prior.direct[: len(self._counts)], weights=self._counts))

    @property
    def inferred(self) -> float:
        """The share of the channel's power that a two-state surface could have conjugated.

        That is what lies along the offsets' own modes, if hardly any lies beside them.
        """
        states = self.block.frames[0].hardware.ris_states
        powers = self.prior.cascaded[: len(self._counts)] * self._counts
        alike = states is not None and len(states) == 2 and len(powers) > 1
        return 0.5 if alike and powers[0] > _ALL_ALONG * powers.sum() else 0.0

    @property
    def surprises(self) -> Real:
        """(n,), each row's squared residual from all the others, over its variance."""
        seen, expected = self._diagonals
        return np.asarray(seen / expected.clip(1e-300))

    def improved(self, noise_known: bool) -> Prior:
        """Return the prior after a step of MacKay's fixed point on each of its parts."""
        block, prior = self.block, self.prior
        cascaded, rows = self._weighed(prior.cascaded), block.rows.astype(np.complex64)
        seen, expected = (
            rows.conj().T @ (half * self._correlation.conj()).astype(np.complex64) @ rows
            for half in cascaded
        )
        scatter = (1 - prior.white) * seen, (1 - prior.white) * expected
        white = _moved(prior.white, seen.trace().real, expected.trace().real)
        noise = _moved(prior.noise, *(self._diagonals @ block.noise_gains))
        return replace(
            prior,
            # Nothing fades: few packets would leave only the waves that happen to fit them.
            spectrum=spectra.step(self._grid, prior.spectrum, scatter, TUNING, 1.0),
            white=float(np.clip(white, *_WHITE_RANGE)),
            cascaded=self._powers(prior.cascaded, self._cascaded),
            direct=self._powers(prior.direct, self._direct),
            doppler=self._doppler(prior.doppler, cascaded, self._gram),
            direct_doppler=self._doppler(
                prior.direct_doppler, self._weighed(prior.direct), block.direct_gram
            ),
            noise=prior.noise if noise_known else noise,
            jitter=max(_moved(prior.jitter, *(self._diagonals @ block.powers)), block.rounding),
        )

    def at(self, time: float) -> Belief:
        """Return the channel at `time`."""
        block, prior = self.block, self.prior
        cross = self._cross * block.correlation_with(prior.doppler, time)
        direct = block.direct_rows * block.correlation_with(prior.direct_doppler, time)

        def mean(powers: Real, seen_by: Complex) -> Complex:
            pairs = zip(powers, self._step.pulls, strict=False)
            return self._modes.joined([each * (seen_by.conj().T @ pulls) for each, pulls in pairs])

        explained = cross.conj().T @ self._weighed(prior.cascaded**2).expected @ cross
        covariance = self.level * self.kernel - explained / self._counts.sum()
        return Belief(mean(prior.cascaded, cross), mean(prior.direct, direct), covariance)

    @cached_property
    def _halves(self) -> list[_Halves]:
        """For each group: a a^H with a = G^-1 y, and G^-1 less what the offsets take up."""
        halves, step = [], self._step
        for group, precision in enumerate(self._precisions):
            pulls = step.pulls[group].swapaxes(0, 1).reshape(len(precision), -1)
            taken = precision @ step.spread(group, self.block.layout.size) @ precision
            halves.append(_Halves(pulls @ pulls.conj().T, self._counts[group] * precision - taken))
        return halves

    @cached_property
    def _diagonals(self) -> Real:
        """(2, n), those of the halves, over all the groups."""
        return np.asarray(np.sum([[x.diagonal().real for x in each] for each in self._halves], 0))

    def _weighed(self, weights: Real) -> _Halves:
        pairs = list(zip(weights, self._halves, strict=False))
        sums = (sum(weight * each[half] for weight, each in pairs) for half in (0, 1))
        return _Halves(*map(np.asarray, sums))

    def _powers(self, powers: Real, gram: Complex) -> Real:
        moved = [
            _moved(p, *each.along(gram)) for p, each in zip(powers, self._halves, strict=False)
        ]
        return np.append(moved, powers[len(moved) :])

    def _doppler(self, doppler: Doppler, halves: _Halves, gram: Complex) -> Doppler:
        if len(self.block.times) == 1:
            return doppler
        sums = [self.block.by_frames(half * gram.conj()) for half in halves]
        return doppler.step(doppler.in_tones(self.block.times, sums), TUNING)[0]


def _moved(value: float, seen: float, expected: float) -> float:
    return float(value * (value * max(seen, 0) + _HELD) / (value * max(expected, 0) + _HELD))
