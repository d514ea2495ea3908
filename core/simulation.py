"""Monte Carlo comparison of pilot schemes, scored by the paper's NMSE: a mean of ratios."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from rispilot.core.arrays import Complex, Real, complex_normal, decibels, power
from rispilot.core.designs import Method, Problem, design
from rispilot.core.designs.users import Users
from rispilot.core.estimators import EstimatorName
from rispilot.core.hardware import Hardware
from rispilot.core.kernels import Kernel
from rispilot.core.learners import AutoLearner, Learner, LinkModel, PaperLearner, next_design
from rispilot.core.observation import Observation
from rispilot.core.patterns import Patterns

_KNOWN_KERNEL: dict[str, tuple[Method, EstimatorName]] = {
    "ls": ("dft", "ls"),
    "mmse": ("dft", "mmse"),
    "omp": ("random", "omp"),
    "ice-filling": ("ice-filling", "mmse"),
    "armo": ("armo", "mmse"),
    "armo-joint": ("armo-joint", "mmse"),
}
_LEARNED_KERNEL: tuple[Method, EstimatorName] = "armo", "mmse"
LEARNERS: dict[str, type[Learner]] = {
    "armo-trained": AutoLearner,
    "armo-trained-paper": PaperLearner,
}
SCHEMES = (*_KNOWN_KERNEL, *LEARNERS, "bound")


class User(NamedTuple):
    """One user's channels. Learners see only `training`, and all are scored on `trials`.

    Both are (F, S, M, columns).
    """

    kernel: Kernel
    training: Complex
    trials: Complex


@dataclass(frozen=True, eq=False)
class Experiment:
    """What every scheme shares. The users have one schedule, and each the same SNR."""

    hardware: Hardware
    users: Sequence[User]
    seed: int

    def problems(self, snr_db: float) -> list[Problem]:
        """Return the known-kernel problems at this SNR."""
        hardware, ratio = self.hardware, 10 ** (-snr_db / 10)
        kernels = (user.kernel for user in self.users)
        return [
            Problem(kernel, hardware, kernel.level(hardware.elements) * ratio) for kernel in kernels
        ]


class Point(NamedTuple):
    """One scheme's NMSE, with its 95% confidence interval over channels and noise.

    `total_nmse_db` is the total error over the total power, which is what the bound applies to.
    """

    scheme: str
    pilots: int
    snr_db: float
    nmse_db: float
    ci_low_db: float
    ci_high_db: float
    total_nmse_db: float


def method_of(scheme: str) -> Method:
    """Return the method that designs the pilots of `scheme`."""
    return _KNOWN_KERNEL.get(scheme, _LEARNED_KERNEL)[0]


def evaluate(experiment: Experiment, scheme: str, pilots: int, snr_db: float) -> Point:
    """Return the NMSE of `scheme`, over all the users."""
    truths = believed = experiment.problems(snr_db)
    if scheme == "bound":
        return Point(scheme, pilots, snr_db, *[Users.of(truths).bound_db(pilots)] * 4)
    rng, elements = np.random.default_rng([experiment.seed, pilots]), experiment.hardware.elements
    method, name = _KNOWN_KERNEL.get(scheme, _LEARNED_KERNEL)
    if scheme in LEARNERS:
        training = np.array(list(zip(*(user.training for user in experiment.users), strict=False)))
        believed = [each.problem for each in train(experiment, scheme, pilots, snr_db, training)[0]]
    made = design(believed, pilots, method, experiment.seed)
    each, totals = [], []
    for user, truth, estimator in zip(experiment.users, truths, made.estimators, strict=True):
        received = receive(made.patterns, user.trials, truth.noise_variance, rng)
        estimates = (
            estimator.mmse(received).channels
            if name == "mmse"
            else estimator.classical(received, name)
        )
        each.append(_error_ratios(estimates.reshape(user.trials.shape), user.trials, elements))
        totals.append(
            np.average(each[-1], weights=power(user.trials[..., :elements]).sum(axis=(1, 2, 3)))
        )
    ratios = np.concatenate(each)
    mean, margin = float(ratios.mean()), 1.96 * float(ratios.std()) / max(len(ratios) - 1, 1) ** 0.5
    figures = mean, max(mean - margin, mean / 100), mean + margin, float(np.mean(totals))
    return Point(scheme, pilots, snr_db, *map(decibels, figures))


def train(
    experiment: Experiment, scheme: str, pilots: int, snr_db: float, channels: Complex
) -> tuple[list[Learner], Real]:
    """Run links from nothing over `channels`, (F, users, S, M, columns).

    Returns:
        Their learners, and each frame's mean error ratio.
    """
    hardware, noises = (
        experiment.hardware,
        [truth.noise_variance for truth in experiment.problems(snr_db)],
    )
    learners = [LEARNERS[scheme](LinkModel(hardware, noise)) for noise in noises]
    rng, estimates = np.random.default_rng([experiment.seed, pilots, 1]), np.empty_like(channels)
    for frame, estimated in zip(channels, estimates, strict=True):
        patterns = next_design(learners, pilots, method_of(scheme), experiment.seed).patterns
        for user, noise in enumerate(noises):
            learners[user], estimate = learners[user].learn(
                receive(patterns, frame[user, None], noise, rng)
            )
            estimated[user] = estimate.channels
    return learners, _error_ratios(estimates, channels, hardware.elements).mean(axis=1)


def receive(
    patterns: Patterns, channels: Complex, noise_variance: float, rng: np.random.Generator
) -> Observation:
    """Return the pilots of `channels`, (F, S, M, columns), with noise at the antennas."""
    shape = *channels.shape[:2], len(patterns), channels.shape[2], 1
    noise = noise_variance**0.5 * complex_normal(rng, *shape)
    return Observation(
        patterns, patterns.observe(channels) + (patterns.combiners.conj() @ noise)[..., 0]
    )


def pilots_needed(points: list[Point], target_db: float) -> float | None:
    """Return where a sweep over pilots first reaches `target_db`, interpolating, or None."""
    before = None
    for point in sorted(points, key=lambda point: point.pilots):
        if point.nmse_db <= target_db:
            if before is None:
                return point.pilots
            share = (before.nmse_db - target_db) / (before.nmse_db - point.nmse_db)
            return before.pilots + share * (point.pilots - before.pilots)
        before = point
    return None


def _error_ratios(estimates: Complex, channels: Complex, elements: int) -> Real:
    errors, powers = (
        power(a[..., :elements]).sum(axis=(-3, -2, -1)) for a in (estimates - channels, channels)
    )
    return np.asarray(errors / powers)
