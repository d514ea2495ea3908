"""How the channel changes with time: a Doppler spectrum, and the correlation that it gives."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache
from statistics import median_low

import numpy as np

from rispilot.core.arrays import Complex, Real
from rispilot.core.learners.blocks import Block
from rispilot.core.learners.tuning import Tuning
from rispilot.core.profiles import Profile

_OVERSAMPLING = 8
# The spacing of the frames is the median of these many, and may stray by this factor.
_GAPS, _STRAY = 32, 3.0


def pace(times: Real) -> float:
    """Return the usual time between the latest frames; one, until there are two."""
    gaps = np.abs(np.diff(times[-_GAPS - 1 :]))
    return float(median_low(gaps[gaps > 0].tolist() or [1.0]))


@dataclass(frozen=True, eq=False)
class Doppler:
    """r(lag) = sum_k spectrum[k] exp(2 pi j f_k lag / interval), with f_k from -1/2 to 1/2.

    A flat spectrum stands for independent frames, and a spike for a channel that stays put.
    `interval` is about the usual time between frames.
    """

    spectrum: Real
    interval: float = 1.0

    @classmethod
    def blank(cls, tuning: Tuning, interval: float = 1.0) -> Doppler:
        """Return the spectrum that gives each octave of speed the same power."""
        count = _OVERSAMPLING * tuning.block_frames
        spectrum = 1 / (np.abs(np.fft.fftfreq(count)) + 1 / count)
        return cls(spectrum / spectrum.sum(), interval)

    @cached_property
    def predictability(self) -> float:
        """What an endless past tells of a sample, in nats, by Szegő's formula."""
        return -float(np.log(self.spectrum * len(self.spectrum)).mean())

    @property
    def horizon(self) -> float:
        """The longest lag for which the correlation means anything."""
        return self.interval * 2 * len(self.spectrum) / _OVERSAMPLING

    @property
    def profile(self) -> Profile:
        """The spectrum, by cycles in a unit of time."""
        shifts = np.fft.fftfreq(len(self.spectrum), self.interval)
        return Profile((np.fft.fftshift(shifts),), np.fft.fftshift(self.spectrum))

    def shifted(self, shift: float) -> Doppler:
        """Return it moved by the whole tones nearest to `shift`, in cycles a unit of time."""
        tones = round(shift * self.interval * len(self.spectrum))
        return replace(self, spectrum=np.roll(self.spectrum, tones))

    def for_times(self, times: Real, tuning: Tuning) -> Doppler:
        """Return this, or a blank one if the latest of `times` come at another pace."""
        usual = pace(times)
        stray = _STRAY if len(times) > 2 else 1.0
        if len(times) == 1 or 1 / stray <= usual / self.interval <= stray:
            return self
        return self.blank(tuning, usual)

    def correlation(self, times: Real, others: Real) -> Complex:
        """Return r(times[i] - others[j])."""
        left = self._tones(times - times[-1])
        right = left if others is times else self._tones(others - times[-1])
        return np.asarray((left * self.spectrum) @ right.conj().T)

    def halves(self, block: Block, gram: Complex, inverse: Complex) -> Real:
        """Return the power seen in each tone's cell, and that expected, (2, K).

        For the block's `gram` S = rows K rows^H, its `inverse` G^-1 and a = G^-1 y, they are from
        a a^H * conj(S) and G^-1 * conj(S), each summed over pairs of frames.
        """
        pulls = inverse @ block.samples.astype(inverse.dtype)
        parts = pulls @ pulls.conj().T, pulls.shape[1] * inverse
        return self.in_tones(block.times, [block.by_frames(each * gram.conj()) for each in parts])

    def in_tones(self, times: Real, by_frames: Sequence[Complex]) -> Real:
        """Return the power in each tone's cell of some matrices over pairs of frames at `times`."""
        tones = self._tones(times - times[-1])
        powers = [(tones.conj() * (each @ tones)).real.sum(axis=0).clip(0) for each in by_frames]
        return np.asarray(self.spectrum * len(self.spectrum) / len(tones) * powers)

    def step(self, halves: Real, tuning: Tuning) -> tuple[Doppler, float]:
        """Take a step of MacKay's fixed point; also return the factor that the power moved by."""
        seen, expected = halves + tuning.inertia / 3
        moved = self.spectrum * seen / expected
        floored = moved / moved.sum() + tuning.doppler_floor / len(moved)
        return replace(self, spectrum=floored / floored.sum()), float(moved.sum())

    def _tones(self, times: Real) -> Complex:
        return _tones((times / self.interval).tobytes(), len(self.spectrum))


@lru_cache(maxsize=8)
def _tones(lags: bytes, count: int) -> Complex:
    """Evenly spaced frames ask for the same ones again and again."""
    return np.asarray(np.exp(2j * np.pi * np.outer(np.frombuffer(lags), np.fft.fftfreq(count))))
