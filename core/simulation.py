"""Monte Carlo comparison of pilot schemes, scored by the paper's NMSE: a mean of ratios."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from rispilot.core.arrays import Complex, Real, complex_normal, decibels, power
from rispilot.core.designs import Method, Problem, design
from rispilot.core.estimators import EstimatorName, Received
from rispilot.core.hardware import Hardware
from rispilot.core.kernels import Kernel
from rispilot.core.learners import AutoLearner, Learner, LinkModel, PaperLearner, PilotFrame
from rispilot.core.patterns import Patterns

_KNOWN_KERNEL: dict[str, tuple[Method, EstimatorName]] = {
    "ls": ("dft", "ls"),
    "mmse": ("dft", "mmse"),
    "omp": ("random", "omp"),
    "ice-filling": ("ice-filling", "mmse"),
    "armo": ("armo", "mmse"),
    "armo-joint": ("armo-joint", "mmse"),
}
LEARNERS: dict[str, type[Learner]] = {
    "armo-trained": AutoLearner,
    "armo-trained-paper": PaperLearner,
}
SCHEMES = (*_KNOWN_KERNEL, *LEARNERS, "bound")


@dataclass(frozen=True, eq=False)
class Experiment:
    """What every scheme shares. Learners see only `training`, and all are scored on `trials`."""

    hardware: Hardware
    kernel: Kernel
    training: Complex
    trials: Complex
    seed: int

    def problem(self, snr_db: float) -> Problem:
        """Return the known-kernel problem at this SNR."""
        hardware = self.hardware
        level = self.kernel.level(hardware.elements)
        return Problem(self.kernel, hardware, level * 10 ** (-snr_db / 10))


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


def evaluate(experiment: Experiment, scheme: str, pilots: int, snr_db: float) -> Point:
    """Return the NMSE of `scheme`."""
    problem, trials = experiment.problem(snr_db), experiment.trials
    if scheme == "bound":
        return Point(scheme, pilots, snr_db, *[problem.bound_db(pilots)] * 4)
    rng = np.random.default_rng([experiment.seed, pilots])
    noise = problem.noise_variance**0.5 * complex_normal(rng, len(trials), pilots)
    method, name = _KNOWN_KERNEL.get(scheme, ("armo", "mmse"))
    if scheme in LEARNERS:
        problem = train(experiment, scheme, pilots, snr_db, experiment.training)[0].problem
    patterns = design(problem, pilots, method, experiment.seed).patterns
    estimator = problem.estimator(patterns)
    received = Received(patterns.observe(trials) + noise)
    estimates = (
        estimator.mmse(received).channels if name == "mmse" else estimator.classical(received, name)
    )
    ratios = _error_ratios(estimates, trials, problem.hardware.elements)
    mean, margin = float(ratios.mean()), 1.96 * float(ratios.std()) / max(len(ratios) - 1, 1) ** 0.5
    powers = power(trials[..., : problem.hardware.elements]).sum(axis=(1, 2))
    figures = (
        mean,
        max(mean - margin, mean / 100),
        mean + margin,
        np.average(ratios, weights=powers),
    )
    return Point(scheme, pilots, snr_db, *map(decibels, figures))


def train(
    experiment: Experiment, scheme: str, pilots: int, snr_db: float, channels: Complex
) -> tuple[Learner, Real]:
    """Run a link over `channels`, from nothing; return its learner and each frame's error ratio."""
    noise_variance = experiment.problem(snr_db).noise_variance
    learner = LEARNERS[scheme](LinkModel(experiment.hardware, noise_variance))
    rng, estimates = np.random.default_rng([experiment.seed, pilots, 1]), []
    for channel in channels:
        patterns: Patterns = learner.design(pilots, "armo", experiment.seed).patterns
        received = patterns.observe(channel) + noise_variance**0.5 * complex_normal(rng, 1, pilots)
        learner, estimate = learner.learn(PilotFrame(patterns, Received(received)))
        estimates.append(estimate.channels[0])
    return learner, _error_ratios(np.array(estimates), channels, experiment.hardware.elements)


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
        power(a[..., :elements]).sum(axis=(1, 2)) for a in (estimates - channels, channels)
    )
    return np.asarray(errors / powers)
