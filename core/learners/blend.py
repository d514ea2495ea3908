"""Weigh candidate kernels by how well their sum predicted each frame before it was seen."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from rispilot.core.arrays import Complex, Real, compressed, energy, power
from rispilot.core.learners.evidence import Evidence

_STEPS = 10
_FORGETTING, _USUAL_FORGETTING = 0.85, 0.92
# The evidence that a weight keeps however long it goes untested, so that it can still move fast.
_LEAST_COUNT, _MOST_COUNT = 0.3, 8.0
_LEAST_WEIGHT = 1e-5
# A weight near zero cannot grow by small steps. So each frame also tries all of them lifted,
# and keeps that outcome if it wins by this many nats.
_LIFT, _LIFT_PRICE = 0.02, 4.0
_NOISE_COUNT = 4.0


class WeightPrior(NamedTuple):
    """Prior preferences among the candidates.

    Attributes:
        fading: (E,), the share of its weight that each gives up where nothing supports it.
        echoes: (E,), true for those made of past estimates. They hold only what pilots looked
            at, so left alone they would keep the pilots from looking anywhere else.
        echo_share: the most weight that those may have together.
        barred: (E,), true for those known to be unfit.
        floors: (E,), the least weight of each.
    """

    fading: Real
    echoes: Real
    echo_share: float
    barred: Real
    floors: Real

    def apply(self, weights: Real) -> Real:
        """Return `weights`, (E,), within this prior, summing to one.

        The barred are zeroed, all are normalised and raised to their floors, and the echoes are
        shrunk to their share. The result is normalised again, so it may end below a floor.
        """
        weights = np.where(self.barred, 0, weights)
        weights = np.maximum(weights / weights.sum(), np.maximum(self.floors, _LEAST_WEIGHT))
        echoes, rest = weights[self.echoes].sum(), weights[~self.echoes].sum()
        if echoes * (1 - self.echo_share) > rest * self.echo_share:
            shrink = rest * self.echo_share / (echoes * (1 - self.echo_share))
            weights = np.where(self.echoes, weights * shrink, weights)
        return np.asarray(weights / weights.sum())


class Trial(NamedTuple):
    """A frame on which the candidates are tested.

    Attributes:
        grams: (E, q, q), the candidates as its pilots see them.
        samples: (q, S).
        scale: the channel power expected, which counts as one pilot's evidence.
        noise: the noise variance.
        learn_noise: move that too.
    """

    grams: Complex
    samples: Complex
    scale: float
    noise: float
    learn_noise: bool = False


class Outcome(NamedTuple):
    """The covariance C = scale * sum(weights * grams) + noise I, (q, q), that suits a trial.

    `counts`, (E,), is b of `Blend.settle`. `log_likelihood` is -S log det C - tr(Y^H C^-1 Y) for
    the samples Y, (q, S), at the C from before the last step.
    """

    weights: Real
    scale: float
    noise: float
    counts: Real
    log_likelihood: float


@dataclass(frozen=True, eq=False)
class Blend:
    """Weights, (E,), that sum to one; the pilots' worth of evidence behind each; their mean."""

    weights: Real
    counts: Real
    usual: Real

    @classmethod
    def of(cls, weights: Real) -> "Blend":
        """Return a blend with no evidence behind it."""
        weights = weights / weights.sum()
        return cls(weights, np.full(len(weights), _LEAST_COUNT), weights)

    def refit(self, trial: Trial, prior: WeightPrior) -> tuple["Blend", Outcome]:
        """Return the blend after `trial`, and what it made of that frame.

        It settles from the weights as they are, or from lifted ones if that is far likelier.
        Then counts <- min(f (counts + b - least) + least, most), with b the outcome's counts, and
        usual <- g usual + (1 - g) weights, for forgetting factors f and g.
        """
        kept, lifted = (self.settle(trial, self.weights + lift, prior) for lift in (0, _LIFT))
        best = lifted if lifted.log_likelihood > kept.log_likelihood + _LIFT_PRICE else kept
        counts = _FORGETTING * (self.counts + best.counts - _LEAST_COUNT) + _LEAST_COUNT
        counts = np.minimum(counts, _MOST_COUNT)
        usual = _USUAL_FORGETTING * self.usual + (1 - _USUAL_FORGETTING) * best.weights
        return Blend(best.weights, counts, usual), best

    def settle(self, trial: Trial, weights: Real, prior: WeightPrior | None = None) -> Outcome:
        """Fit C = c sum_e w_e G_e + noise I to samples Y, (q, S), from `weights` w, (E,).

        The steps are MacKay's fixed point, c w_e <- c w_e a_e / b_e, held back by past evidence:

            a_e = c w_e tr(Y^H C^-1 G_e C^-1 Y), b_e = c w_e S tr(C^-1 G_e)
            r = (sum(a) + trial.scale / c) / (sum(b) + 1)
            w <- (w a / r + (counts - least fading) self.weights) / (b + counts)

        Then c <- c r sum(w), and `prior` normalises w. Without `prior` only c moves, to c r.
        """
        grams, samples, scale, noise, learn_noise = trial
        size, count = samples.shape
        samples = compressed(samples)
        flat, weights = grams.reshape(len(grams), -1), weights / weights.sum()
        for turn in range(4 if prior is None else _STEPS):
            whitener = Evidence.whitener(((scale * weights) @ flat).reshape(size, size), noise)
            innovations = whitener @ samples
            weighted = whitener.conj().T @ innovations
            pull, inverse = weighted.conj() @ weighted.T, whitener.T @ whitener.conj()
            seen = scale * weights * (flat @ pull.ravel()).real.clip(0)
            expected = scale * weights * count * (flat @ inverse.ravel()).real.clip(0)
            ratio = (seen.sum() + trial.scale / scale) / (expected.sum() + 1)
            scale *= ratio
            if prior is None or turn == 0:
                continue
            anchor = (self.counts - _LEAST_COUNT * prior.fading) * self.weights
            weights = (weights * seen / ratio + anchor) / (expected + self.counts)
            scale, weights = scale * weights.sum(), prior.apply(weights)
            if learn_noise:
                above = noise**2 * energy(weighted) + _NOISE_COUNT * trial.noise
                noise = above / (noise * count * energy(whitener) + _NOISE_COUNT)
        likelihood = count * np.log(power(whitener.diagonal())).sum() - energy(innovations)
        return Outcome(weights, float(scale), float(noise), expected, float(likelihood))
