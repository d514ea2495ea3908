"""The users who share one schedule of pilots, and the error that a design minimises."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from functools import reduce
from itertools import groupby

import numpy as np
from scipy.linalg import blas

from rispilot.core.arrays import Real, decibels
from rispilot.core.designs.problem import Problem
from rispilot.core.hardware import Hardware
from rispilot.core.kernels import DenseKernel, JoinedKernel, Kernel
from rispilot.core.kernels.base import is_small
from rispilot.core.patterns import Patterns

# Modes whose powers share a step of this size want much the same patterns.
_ALIKE_DB, _FAINTEST = 3.0, 1e-6
# The delay bins that a design weighs apart, for a known kernel and for a rough one.
MOST_BINS, _FEWEST_BINS = (14, 6), 4

Search = Callable[[Problem, int, np.random.Generator], Patterns]


@dataclass(frozen=True, eq=False)
class Users:
    """Problems on one hardware. A design minimises the sum of weights[u] * linear NMSE[u]."""

    problems: Sequence[Problem]
    weights: Real

    @classmethod
    def of(cls, problems: Problem | Sequence[Problem]) -> Users:
        """Return these users at equal weights."""
        problems = [problems] if isinstance(problems, Problem) else problems
        return cls(problems, np.full(len(problems), 1 / len(problems)))

    @property
    def hardware(self) -> Hardware:
        """That of every user."""
        return self.problems[0].hardware

    @property
    def small(self) -> bool:
        """Whether the kernels are best handled as whole matrices."""
        return is_small(self.hardware.antennas * self.hardware.elements)

    def mean_db(self, each_db: Iterable[float]) -> float:
        """Return the weighted mean of one NMSE for each user."""
        each = np.array(list(each_db))
        return float(each.max() + decibels(self.weights @ 10 ** ((each - each.max()) / 10)))

    def bound_db(self, pilots: int) -> float:
        """Return the mean NMSE if each user had the best `pilots` rows to itself."""
        return self.mean_db(problem.bound_db(pilots) for problem in self.problems)

    def as_one(self, search: Search, pilots: int, rng: np.random.Generator) -> Patterns:
        """Run a search that knows one user: on their mean kernel or, if large, by turns."""
        if len(self.problems) == 1:
            return search(self.problems[0], pilots, rng)
        if self.small:
            return search(self._pooled(), pilots, rng)
        turns = np.searchsorted(np.cumsum(self.weights), (np.arange(pilots) + 0.5) / pilots)
        shares = zip(self.problems, np.bincount(turns).tolist(), strict=False)
        parts = (search(problem, share, rng) for problem, share in shares if share)
        return reduce(Patterns.followed_by, parts)

    def by_delay(self) -> Users:
        """Return narrowband users whose error stands for that of these over their bands."""
        frequencies, elements = self.hardware.frequencies, self.hardware.elements
        problems, weights = [], []
        for problem, weight in zip(self.problems, self.weights, strict=True):
            if frequencies is None or (band := problem.kernel.band) is None:
                problems.append(problem)
                weights.append(weight)
                continue
            most = max(MOST_BINS[band.rough] // len(self.problems), _FEWEST_BINS)
            for kernel, share in band.by_delay(frequencies, elements, most):
                if band.columns < problem.kernel.columns:
                    kernel = JoinedKernel(kernel, problem.kernel.restrict(slice(elements, None)))
                problems.append(replace(problem, kernel=kernel))
                weights.append(weight * share)
        return Users(problems, np.array(weights))

    def by_modes(self) -> Users | None:
        """Return one-antenna users whose error is a digital receiver's, if the kernels allow."""
        if not self.hardware.digital:
            return None
        single = replace(self.hardware.one_antenna, phase_drift=False)
        problems, weights = [], []
        for problem, weight in zip(self.problems, self.weights, strict=True):
            if (modes := problem.kernel.modes) is None:
                return None
            for kernel, share in _representatives(modes.kernels, single.elements):
                problems.append(replace(problem, kernel=kernel, hardware=single))
                weights.append(weight * share)
        return Users(problems, np.array(weights) / sum(weights))

    def _pooled(self) -> Problem:
        """Each user counts at unit power, as it does in the NMSE."""
        hardware = self.hardware
        levels = np.array([problem.kernel.level(hardware.elements) for problem in self.problems])
        matrix = np.zeros(hardware.size**2, complex)
        for problem, scale in zip(self.problems, self.weights / levels, strict=True):
            matrix = blas.zaxpy(problem.kernel.dense().ravel(), matrix, a=scale)
        noises = np.array([problem.noise_variance for problem in self.problems]) / levels
        noise = float(np.exp(self.weights @ np.log(noises)))
        return Problem(
            DenseKernel(matrix.reshape(hardware.size, -1), hardware.antennas), hardware, noise
        )


def _representatives(modes: Sequence[Kernel], elements: int) -> Iterable[tuple[Kernel, float]]:
    """Yield one of each run of like modes, with the run's share of all the power."""
    powers = np.array([mode.power(elements) for mode in modes])
    shares = powers / powers.sum()
    audible = [index for index in np.argsort(-shares) if shares[index] > _FAINTEST]
    for _, run in groupby(audible, lambda index: decibels(shares[index]) // _ALIKE_DB):
        alike = list(run)
        yield modes[alike[len(alike) // 2]], float(shares[alike].sum())
