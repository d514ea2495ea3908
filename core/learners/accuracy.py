"""Measure how far the model's own figure for its error can be trusted."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import lru_cache

import numpy as np

from rispilot.core.arrays import Complex, Real, complex_normal, energy, power
from rispilot.core.learners.blocks import whitener
from rispilot.core.learners.track import LeftOut

# The factors that the model may be off by, and a prior over them with heavy tails.
_FACTORS_DB = np.arange(-12.0, 60.0, 0.5)
_LOG_PRIOR = -2.5 * np.log1p((_FACTORS_DB / 10) ** 2)
_SURE = 0.75
# A pilot is a fair sample of the error unless it looks at this many times the mean of it.
_AIMED = 4.0
# The evidence that one frame may give, in samples, and that is kept.
_MOST_PER_FRAME, _KEPT = 3.0, 16.0
_TEST_CHANNELS, _NOVEL = 8, 0.25


@dataclass(frozen=True, eq=False)
class Accuracy:
    """What pilots have shown of the error, and where they have never looked.

    Attributes:
        log_likelihood: of each factor between the real error and the model's.
        unseen: (D, k), random channels less all that the window's pilots could have seen of them.
        vouched: the NMSE when a pilot last looked anywhere new.
        stale: the frames since then.
    """

    log_likelihood: Real
    unseen: Complex
    vouched: float = 1.0
    stale: int = 0

    @classmethod
    def blank(cls, size: int) -> Accuracy:
        """Return the accuracy before any pilots."""
        return cls(np.zeros(len(_FACTORS_DB)), _test_channels(size))

    @property
    def factor(self) -> float:
        """The real error over the model's: the likeliest, but below one only if it surely is."""
        scores = self.log_likelihood + _LOG_PRIOR
        shares = np.exp(scores - scores.max()).cumsum()
        most_db = _FACTORS_DB[np.searchsorted(shares, _SURE * shares[-1])]
        return float(10 ** (max(_FACTORS_DB[scores.argmax()], min(most_db, 0.0)) / 10))

    @property
    def floor(self) -> float:
        """The least NMSE to claim. Pilots that repeat cannot confirm what they never see."""
        return min(self.vouched, energy(self.unseen) / self.unseen.size) if self.stale else 0.0

    def measured(self, residuals: LeftOut, entry_error: float) -> Accuracy:
        """Take in the residuals of a pilot that was to be random, unless it plainly was not.

        Such a residual is exponential, with the mean noise + factor * channel. `entry_error` is
        the model's error for each entry of the channel, which is what a random row would see.
        """
        fair = (residuals.channel < _AIMED * entry_error) & (residuals.channel > entry_error / 10)
        if not (count := np.count_nonzero(fair) * residuals.squared.shape[1]):
            return self
        variances = np.outer(10 ** (_FACTORS_DB / 10), residuals.channel[fair])
        variances += residuals.noise[fair]
        each = -(np.log(variances) + residuals.squared[fair].mean(axis=1) / variances).mean(axis=1)
        weight = min(count, _MOST_PER_FRAME)
        scores = (1 - weight / _KEPT) * self.log_likelihood + weight * each
        # One wild residual is believed at once, and must not take for ever to forget.
        return replace(self, log_likelihood=(scores - scores.max()).clip(-_KEPT / 2))

    def observed(self, parts: Sequence[Complex], nmse: float, window: int) -> Accuracy:
        """Take in the unit rows, (q, D), of a frame's `parts`, and the NMSE claimed for it."""
        unseen = self.unseen + (_test_channels(len(self.unseen)) - self.unseen) / max(window, 32)
        novel = False
        for rows in parts:
            seen = rows @ unseen
            novel |= bool(power(seen).mean(axis=1).max() > _NOVEL * power(unseen).mean())
            if len(rows) == len(unseen):
                unseen = np.zeros_like(unseen)
                continue
            root = whitener(rows @ rows.conj().T, 1e-5)
            unseen = unseen - rows.conj().T @ (root.conj().T @ (root @ seen))
        # The model moves on, and what was measured of it long ago no longer holds.
        aged = self.log_likelihood * (1 - 0.25 / _KEPT)
        if novel:
            return Accuracy(aged, unseen, nmse)
        return Accuracy(aged, unseen, self.vouched, self.stale + 1)


@lru_cache(maxsize=4)
def _test_channels(size: int) -> Complex:
    return complex_normal(np.random.default_rng(0), size, _TEST_CHANNELS)
