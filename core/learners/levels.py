"""Follow a link's channel power and noise variance, unmoved by stray frames."""

import math
from dataclasses import dataclass, replace

import numpy as np

from rispilot.core.arrays import Real, energy
from rispilot.core.learners.base import ASSUMED_SNR
from rispilot.core.learners.evidence import Evidence

_KEPT, _VOTERS = 64, 7
_STRAY, _CLIP = 300.0, 30.0
_NOISE_FORGETTING = 0.99
_ENOUGH_NOISE = 1.5


@dataclass(frozen=True, eq=False)
class PowerTrack:
    """The power per channel entry of the latest frames, (frames,), oldest first."""

    history: Real

    @property
    def _typical(self) -> float:
        return float(np.quantile(self.history[-_VOTERS:], 0.5, method="lower"))

    @property
    def mean(self) -> float:
        """The mean of min(history, 30 m), where m is the latest frames' median."""
        return float(np.minimum(self.history, _CLIP * self._typical).mean())

    def is_stray(self, level: float) -> bool:
        """Whether a frame is too strong to learn from, unless more like it follow."""
        return len(self.history) > 0 and level > _STRAY * self._typical

    def after(self, level: float, window: int) -> "PowerTrack":
        """Return the track with one more frame."""
        return PowerTrack(np.append(self.history, level)[-min(max(window, _VOTERS), _KEPT) :])


@dataclass(frozen=True, eq=False)
class NoiseTrack:
    """Noise measured where no channel reaches, or else the likelihood's rougher guess."""

    measured_energy: float = 0.0
    measured_count: float = 0.0
    guess: float = 0.0

    @property
    def measured(self) -> bool:
        """Whether enough pure noise has been seen to go by it."""
        return self.measured_count >= _ENOUGH_NOISE and self.measured_energy > 0

    @property
    def variance(self) -> float:
        """measured_energy / measured_count if `measured`, else the guess: zero before pilots."""
        return self.measured_energy / self.measured_count if self.measured else self.guess

    @property
    def cautious(self) -> float:
        """The estimate plus its uncertainty. Noise that is taken too low is learned as channel.

        That is variance (1 + 1 / sqrt(measured_count)) if `measured`, and else the guess.
        """
        return self.variance * (1 + self.measured / math.sqrt(max(self.measured_count, 1)))

    def primed(self, item: Evidence) -> "NoiseTrack":
        """Return the track, begun again if it has no value or one that these pilots rule out."""
        if 0 < self.variance < _CLIP * energy(item.samples) / item.samples.size:
            return self
        return NoiseTrack(guess=item.white_level() / ASSUMED_SNR)

    def after(self, item: Evidence) -> "NoiseTrack":
        """Return the track with the pure noise of one more frame.

        energy <- f energy + item.noise_energy and count <- f count + item.noise_count, for a
        forgetting factor f. Once `measured`, a frame adds at most 30 times the energy expected.
        """
        seen = item.noise_energy
        if self.measured:
            seen = min(seen, _CLIP * self.variance * item.noise_count)
        if self.measured and not item.noise_count and self.measured_count < 2 * _ENOUGH_NOISE:
            return self
        return replace(
            self,
            measured_energy=_NOISE_FORGETTING * self.measured_energy + seen,
            measured_count=_NOISE_FORGETTING * self.measured_count + item.noise_count,
        )
