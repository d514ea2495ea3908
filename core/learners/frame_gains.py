"""Each frame's complex gain, under a prior whose width is learned.

A radio gives every frame a phase and a few dB of its own, and a new user a power of its own. So a
frame's channel is gain * h, and only h is modelled. log(gain / centre) has independent real and
imaginary parts, with the variances of `Jitter`.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from rispilot.core.arrays import Complex, Real, energy, phase, power
from rispilot.core.learners.blocks import Block
from rispilot.core.learners.evidence import Part

# The variances of a jump's log amplitude and phase.
_JUMP = 4.0, 100.0
_STEADIEST = 1e-8
_LONGEST_STEP = 0.5
_RATE = 0.2
_RANDOM_PHASE = 0.1
_GRID = np.linspace(-1, 1, 25)


class Gain(NamedTuple):
    """A frame's gain, the centre of its prior, and whether it jumped from there."""

    value: complex
    centre: complex
    jumped: bool = False


@dataclass(frozen=True, eq=False)
class Jitter:
    """The variances of a gain's log amplitude and of its phase.

    Attributes:
        roughness: (2,), the estimates' own `second_moments`, smoothed over `count` frames. They
            need no model, but take some of the channel's change for jitter.
        channel: (k, D), the latest estimate, for a few snapshots.
        change: the complex gain from the estimate before to that one; zero if unknown.
    """

    amplitude: float
    phase: float
    roughness: Real
    channel: Complex
    change: complex = 0j
    count: int = 0

    @classmethod
    def blank(cls) -> Jitter:
        """Return the jitter of a radio that may do anything."""
        return cls(1.0, 1.0, np.zeros(2), np.zeros((0, 0), complex))

    @property
    def total(self) -> float:
        """About how much of a predicted channel's power its gain leaves unknown."""
        return min(self.amplitude + self.phase, 1.0)

    @property
    def rms(self) -> float:
        """A log-normal gain's root mean square over its centre; a stray frame cannot inflate it."""
        return math.exp(min(self.amplitude, 0.1))

    @property
    def scrambled(self) -> bool:
        """Whether the radio's phase is new in each frame."""
        return self.phase >= _RANDOM_PHASE

    def turn(self, part: Part, latest_gain: complex) -> complex:
        """Return the phase of `part`'s gain, were the channel as before; 0 if phases are steady."""
        if not self.scrambled or not 0 < len(self.channel) <= len(part.snapshots):
            return 0j
        overlap = np.vdot(part.rows @ self.channel.T, part.samples[:, : len(self.channel)])
        return complex(np.sign(overlap) * np.sign(latest_gain))

    def after(self, channel: Complex, fitted: Real | None) -> Jitter:
        """Return the jitter after an estimate: its roughness, or the `fitted` variances if less."""
        change = 0j
        if channel.shape == self.channel.shape and (overlap := np.vdot(self.channel, channel)):
            change = overlap / abs(overlap) * math.sqrt(energy(channel) / energy(self.channel))
        moved = replace(self, channel=channel, change=complex(change))
        if not (change and self.change):
            return moved
        latest = _second_moments(np.log([change / self.change]))
        roughness = self.roughness + max(1 / (self.count + 1), _RATE) * (latest - self.roughness)
        variances = np.minimum(_variances(roughness), np.inf if fitted is None else fitted)
        amplitude, turn = (variances + _STEADIEST).tolist()
        return replace(
            moved, amplitude=amplitude, phase=turn, roughness=roughness, count=self.count + 1
        )


def fit_gain(
    samples: Complex,
    mean: Complex,
    covariance: Complex,
    noise: float,
    prior: tuple[complex, Jitter],
    jump_nats: float,
) -> Gain:
    """Return the likeliest c for `samples` ~ CN(c mean, |c|^2 covariance + noise I), (q, S).

    The phase has a von Mises prior and a closed form, and the amplitude is searched for. `prior`
    is the centre and the jitter; a jump from them must gain `jump_nats`.
    """
    centre, jitter = prior
    values, vectors = np.linalg.eigh(covariance)
    samples, mean = vectors.conj().T @ samples, vectors.conj().T @ mean * centre
    energies, mean_energies = power(samples).sum(axis=1), power(mean).sum(axis=1)
    overlaps, signal = (mean.conj() * samples).sum(axis=1), values.clip(0) * abs(centre) ** 2

    # The usual prior and that of a jump are searched side by side, on ever finer grids.
    amplitudes, phases = np.array([(jitter.amplitude, jitter.phase), _JUMP]).T[:, :, None]
    middles, reaches, both = np.zeros((2, 1)), 8 * np.sqrt(amplitudes), np.arange(2)
    for _ in range(4):
        logs = middles + reaches * _GRID
        factors = np.exp(logs)
        inverse = 1 / (factors[:, :, None] ** 2 * signal + noise)
        pulls = 2 * factors * (inverse @ overlaps) + 1 / phases
        costs = inverse @ energies + factors**2 * (inverse @ mean_energies)
        costs += 1 / phases - np.abs(pulls) + logs**2 / (2 * amplitudes)
        costs -= samples.shape[1] * np.log(inverse).sum(axis=2)
        best = both, costs.argmin(axis=1)
        middles, reaches = logs[best][:, None], reaches / 12
    usual, jump = (centre * factors[best] * phase(pulls[best])).tolist()
    usual_cost, cost = costs[best]
    return Gain(jump, centre, True) if cost + jump_nats < usual_cost else Gain(usual, centre)


def refit_gains(
    block: Block, inverse: Complex, gains: Sequence[Gain], jitter: Jitter
) -> tuple[Complex, Real | None]:
    """Take a Newton step on a block's gains, given G^-1; the channel is integrated out.

    With a = G^-1 y and y_t a frame's samples, the slope by its phase is 2 Im(y_t^H a_t), and that
    by its log amplitude 2 Re(y_t^H a_t - noise |a_t|^2 - tr(I - noise G^-1)_t). The curvature is
    that of y^H G^-1 y.

    Returns:
        The factors, (T,), that the gains move by; and the variances that their second differences
        then show, over the share that the data determine, if there are enough frames.
    """
    samples, pulls = block.samples, inverse @ block.samples.astype(inverse.dtype)
    overlaps = block.by_frame((samples.conj() * pulls).sum(axis=1))
    signal = samples.shape[1] * block.by_frame(1 - block.noise * inverse.diagonal().real)
    by_amplitude = overlaps.real - block.by_frame(block.noise * power(pulls).sum(axis=1)) - signal
    values = np.array([gain.value for gain in gains])
    logs = np.log(values / [gain.centre for gain in gains])
    usual = jitter.amplitude, jitter.phase
    precisions = 1 / np.array([_JUMP if gain.jumped else usual for gain in gains]).T.ravel()
    slope = 2 * np.concatenate([by_amplitude, overlaps.imag])
    slope -= precisions * np.concatenate([logs.real, np.sin(logs.imag)])
    form = 2 * block.by_frames(inverse * (samples.conj() @ samples.T))
    curvature = np.block([[form.real, -form.imag], [form.imag, form.real]])
    curvature += np.diag(precisions + np.concatenate([2 * signal, np.ones(len(gains))]))
    covariance = np.linalg.inv(curvature)
    step = np.array([1, 1j]) @ (covariance @ slope).reshape(2, -1)
    step /= max(np.abs(step).max() / _LONGEST_STEP, 1.0)
    if len(gains) < 4:
        return np.exp(step), None
    determined = (1 - precisions * covariance.diagonal()).reshape(2, -1).mean(axis=1)
    shown = _variances(_second_moments(np.diff(np.log(values) + step, 2)))
    return np.exp(step), shown / determined.clip(1e-3)


def _second_moments(differences: Complex) -> Real:
    """Of the log gains' second differences: the mean square of one part, and the other's cosine."""
    return np.array([np.mean(differences.real**2), np.mean(np.cos(differences.imag))])


def _variances(moments: Real) -> Real:
    """White jitter has second differences of six times its variance. Phases are wrapped."""
    return np.array([moments[0] / 6, -math.log(max(moments[1], 0.01)) / 3])
