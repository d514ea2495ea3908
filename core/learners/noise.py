"""Follow a link's noise variance."""

import math
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from rispilot.core.arrays import Real
from rispilot.core.learners.base import ASSUMED_SNR
from rispilot.core.learners.evidence import Evidence

# Less pure noise than this share of the samples' power is rounding, or an ADC that hides it.
_SILENT = 1e-12
# In complex dimensions: the most that a frame counts for, and how many make an estimate.
_MOST_PER_FRAME, _ENOUGH = 16, 4
# By chance the latest measurements differ from the rest this much about once in 300 tries.
_CHANGE_NATS = 5.0
_IMPLAUSIBLE = 30.0


@dataclass(frozen=True, eq=False)
class NoiseTrack:
    """Noise measured where no channel reaches, or else the likelihood's rougher guess.

    Attributes:
        measurements: (k, 3), oldest first: a frame's number, a count of dimensions, their energy.
        guess: zero before any pilots.
        determined: how many of a frame's samples, lately, have shown more noise than channel.
    """

    measurements: Real
    guess: float = 0.0
    determined: float = 0.0

    @classmethod
    def blank(cls) -> NoiseTrack:
        """Return the track before any frame."""
        return cls(np.zeros((0, 3)))

    @cached_property
    def _audible(self) -> tuple[float, float]:
        count, total = self.measurements[self.measurements[:, 2] > 0, 1:].sum(axis=0).tolist()
        return count, total

    @property
    def measured(self) -> bool:
        """Whether pure noise has been seen."""
        return self._audible[0] > 0

    @property
    def wanting(self) -> bool:
        """Whether the next frame should measure it, whatever the schedule."""
        return bool((self._audible[0] or self.measurements[:, 1].sum()) < _ENOUGH)

    @property
    def confounded(self) -> bool:
        """Whether nothing has told it from the channel."""
        return not len(self.measurements) and self.determined < 1

    @property
    def variance(self) -> float:
        """The mean of what was measured, or the guess."""
        count, total = self._audible
        return total / count if count else self.guess

    @property
    def cautious(self) -> float:
        """The variance plus its deviation. Noise that is taken too low is learned as channel."""
        return self.variance * (1 + self.measured / math.sqrt(max(self._audible[0], 1)))

    def after(self, item: Evidence, number: int, window: int) -> NoiseTrack:
        """Return the track with frame `number`, and without what it outdates."""
        sample_power = item.white_level / item.parts[0].noise_gain
        kept, guess = self.measurements[self.measurements[:, 0] > number - window], self.variance
        if not 0 < guess < _IMPLAUSIBLE * sample_power:
            kept, guess = kept[:0], item.white_level / ASSUMED_SNR
        if count := min(item.noise_count, _MOST_PER_FRAME):
            mean = item.noise_energy / item.noise_count
            latest = number, count, count * mean * (mean > _SILENT * sample_power)
            kept = _since_change(np.vstack([kept, latest]))
        return replace(self, measurements=kept, guess=guess)

    def with_guess(self, guess: float, determined: float) -> NoiseTrack:
        """Return the track with what the likelihood made of a frame."""
        return replace(self, guess=guess, determined=(3 * self.determined + determined) / 4)


def excess_noise(item: Evidence, variance: float) -> float:
    """Return the frame's own noise variance if it is plainly above `variance`, or else zero."""
    if not item.noise_count:
        return 0.0
    mean = item.noise_energy / item.noise_count
    return mean if mean > variance * (2 + 12 / item.noise_count) else 0.0


def _since_change(measurements: Real) -> Real:
    """Drop those before the likeliest change of level, if the likelihood ratio shows one."""
    audible = measurements[measurements[:, 2] > 0]
    if len(audible) < 2:
        return measurements

    def log_likelihood(sums: Real) -> Real:
        return np.asarray(-sums[..., 0] * np.log(sums[..., 1] / sums[..., 0]))

    before, after = audible[:, 1:].cumsum(axis=0), audible[:0:-1, 1:].cumsum(axis=0)[::-1]
    ratios = log_likelihood(before[:-1]) + log_likelihood(after) - log_likelihood(before[-1])
    first = audible[ratios.argmax() + 1, 0] if ratios.max() > _CHANGE_NATS else -np.inf
    return np.asarray(measurements[measurements[:, 0] >= first])
