"""Weigh the components' kernels by how well their sum predicted each frame before it was seen."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from rispilot.core.arrays import Complex, Real, compressed, energy, power, weighted
from rispilot.core.learners.blocks import whitener
from rispilot.core.learners.trial import Trial
from rispilot.core.learners.tuning import Tuning

_STEPS, _SCALE_STEPS, _SETTLED = 10, 4, 0.02
# On the white kernel this also keeps the sum above the rounding of the others.
_LEAST_WEIGHT = 1e-5
# The samples' worth of evidence for the noise as it was, and for the noise at the assumed SNR.
_NOISE_EVIDENCE, _ASSUMED_EVIDENCE = 4.0, 0.01


class Test(NamedTuple):
    """A frame at unit gain, on which the kernels are tested.

    Attributes:
        errors: (q, S), its samples less the trial's mean.
        noise: their noise variance.
        assumed_noise: if not zero, the noise is fitted too, with a slight pull toward this.
    """

    trial: Trial
    errors: Complex
    noise: float
    assumed_noise: float = 0.0


class Outcome(NamedTuple):
    """The covariance C = scale * sum(weights * grams) + noise that suits a test.

    Attributes:
        evidence: (E,), the samples that each kernel accounts for.
        noise_evidence: those that the noise does.
        log_likelihood: -S log det C - tr(Y^H C^-1 Y), for the errors Y.
    """

    weights: Real
    scale: float
    noise: float
    evidence: Real
    noise_evidence: float
    log_likelihood: float


@dataclass(frozen=True, eq=False)
class Mixture:
    """Weights, (E,), that sum to one; the evidence behind each; and their mean of late."""

    weights: Real
    evidence: Real
    usual: Real

    @classmethod
    def of(cls, weights: Real, tuning: Tuning) -> Mixture:
        """Return a mixture with the least evidence behind it."""
        weights = weights / weights.sum()
        return cls(weights, np.full(len(weights), tuning.least_evidence), weights)

    def refit(self, test: Test, least_weights: Real, tuning: Tuning) -> tuple[Mixture, Outcome]:
        """Return the mixture after `test`, and what it made of that frame.

        A weight near zero cannot grow by small steps, so the fit is also tried from lifted ones.
        """
        best, lifted = (_fit(test, self.weights + lift, self) for lift in (0, tuning.lift))
        if lifted.log_likelihood > best.log_likelihood + tuning.lift_nats:
            best = lifted
        weights = np.maximum(best.weights, least_weights)
        weights /= weights.sum()
        least, kept = tuning.least_evidence, tuning.forgetting
        evidence = kept * (self.evidence + best.evidence - least) + least
        usual = self.usual + (1 - kept) / 2 * (weights - self.usual)
        return Mixture(weights, evidence.clip(max=tuning.most_evidence), usual), best


def rescaled(test: Test, weights: Real) -> Outcome:
    """Return the outcome of `test` under these `weights`, at the scale that suits it best."""
    return _fit(test._replace(assumed_noise=0.0), weights, None)


def _fit(test: Test, weights: Real, prior: Mixture | None) -> Outcome:
    """Fit C = c sum_e w_e G_e + noise to the errors Y, from `weights`; only c, without `prior`.

    The steps are MacKay's fixed point, c w_e <- c w_e a_e / b_e, held back by past evidence n:

        a_e = c w_e tr(Y^H C^-1 G_e C^-1 Y), b_e = c w_e S tr(C^-1 G_e)
        x = (sum(a) + 1 / c) / (sum(b) + 1), c <- c x
        w_e <- (w_e (a_e / x + g_e + f_e) + n_e prior_e) / (b_e + f_e + n_e)

    g and f are the likelihood's slope and curvature in log w_e through the predicted mean.
    """
    trial, errors, noise, assumed_noise = test
    count, moving = errors.shape[1], trial.slopes.shape[2]
    errors = np.hstack([errors[:, :moving], compressed(errors[:, moving:])])
    grams, weights, scale = trial.grams.reshape(len(weights), -1), weights / weights.sum(), 1.0
    steps = _SCALE_STEPS if prior is None else _STEPS
    for step in range(steps + 1):
        root = whitener(trial.covariance(scale * weights), noise)
        white = root @ errors
        slopes = root @ trial.slopes
        if prior is not None:
            white[:, :moving] -= weighted(weights - prior.weights, slopes)
        pulls = root.conj().T @ white
        seen = scale * weights * (grams @ (pulls.conj() @ pulls.T).ravel()).real.clip(0)
        expected = scale * weights * count * (grams @ (root.T @ root.conj()).ravel()).real.clip(0)
        # The weights sum to one, so each moves the mean only by how it differs from the rest.
        slopes = weights[:, None, None] * (slopes - weighted(weights, slopes))
        curvature = 2 * power(slopes).sum(axis=(1, 2))
        noise_evidence = noise * count * energy(root)
        if step == steps:
            break
        ratio = (seen.sum() + 1 / scale) / (expected.sum() + 1)
        if prior is None and abs(ratio - 1) < _SETTLED:
            break
        scale *= ratio
        if prior is None or not step:
            continue
        slope = 2 * (slopes.conj() * white[:, :moving]).real.sum(axis=(1, 2))
        above = weights * (seen / ratio + slope + curvature).clip(0)
        weights = (above + prior.evidence * prior.weights) / (expected + curvature + prior.evidence)
        scale *= weights.sum()
        weights = np.maximum(weights / weights.sum(), _LEAST_WEIGHT)
        weights /= weights.sum()
        if assumed_noise:
            held = _NOISE_EVIDENCE * test.noise + _ASSUMED_EVIDENCE * assumed_noise
            noise = (noise**2 * energy(pulls) + held) / (noise_evidence + _NOISE_EVIDENCE)
    likelihood = float(count * np.log(power(root.diagonal())).sum() - energy(white))
    return Outcome(weights, scale, noise, expected + curvature, noise_evidence, likelihood)
