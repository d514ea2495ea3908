"""Design pilots by a named method, score them, and find the fewest that reach a target."""

from bisect import bisect_left
from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal

import numpy as np

from core.designs.baselines import dft, ice_filling
from core.designs.greedy import greedy
from core.designs.joint import joint
from core.designs.paper import algorithm_1
from core.designs.problem import Problem
from core.errors import InputError
from core.estimators.drift import expected_nmse_db
from core.estimators.mmse import Posterior, posterior
from core.patterns import Patterns

Method = Literal["armo-joint", "armo", "armo-paper", "ice-filling", "dft", "random"]

# Each method offers one or more candidates, and the exact score picks among them.
_METHODS: dict[Method, Callable[[Problem, int, np.random.Generator], list[Patterns]]] = {
    "armo-joint": joint,
    "armo": lambda *job: [greedy(*job)],
    "armo-paper": lambda *job: [algorithm_1(*job)],
    "ice-filling": lambda *job: [ice_filling(*job)],
    "dft": lambda problem, pilots, _: [dft(problem.hardware, pilots)],
    "random": lambda problem, pilots, rng: [problem.hardware.draw(pilots, rng)],
}


@dataclass(frozen=True, eq=False)
class Design:
    """Patterns with their estimator and their expected NMSE."""

    patterns: Patterns
    posterior: Posterior
    nmse_db: float


def score(problem: Problem, patterns: Patterns) -> Design:
    """Factor the estimator for `patterns` and predict its error, in double precision."""
    model = posterior(problem.kernel, patterns, problem.noise_variance)
    return Design(patterns, model, expected_nmse_db(model, problem.hardware.phase_drift))


def design(problem: Problem, pilots: int, method: Method = "armo-joint", seed: int = 0) -> Design:
    """Return `pilots` patterns that the hardware allows; the same arguments give the same ones."""
    candidates = dict.fromkeys(_METHODS[method](problem, pilots, np.random.default_rng(seed)))
    return min((score(problem, patterns) for patterns in candidates), key=lambda made: made.nmse_db)


def fewest_pilots(
    problem: Problem, target_db: float, limit: int, method: Method = "armo-joint", seed: int = 0
) -> Design:
    """Return a design that reaches `target_db` where one pilot fewer does not.

    Raises:
        InputError: `limit` pilots do not reach it.
    """
    count = _first_bound_below(problem, target_db, limit)
    if problem.bound_db(count) > target_db:
        raise _out_of_reach(target_db, limit, f"no design can pass {problem.bound_db(limit):.2f}")
    failed, stride = count - 1, 1
    while (reached := design(problem, count, method, seed)).nmse_db > target_db:
        if count == limit:
            raise _out_of_reach(target_db, limit, f"{method} reaches {reached.nmse_db:.2f}")
        # The gap to the bound changes slowly, so the bound tells how far to go.
        gap = reached.nmse_db - problem.bound_db(count)
        likely = _first_bound_below(problem, target_db - gap, limit)
        failed, count = count, min(max(likely, count + stride), max(4 * count, 16), limit)
        stride *= 2
    stride = 1
    while count - failed > 1:
        fewer = max(count - stride, (failed + count) // 2)
        trial = design(problem, fewer, method, seed)
        if trial.nmse_db <= target_db:
            count, reached, stride = fewer, trial, stride * 2
        else:
            failed = fewer
    return reached


def _first_bound_below(problem: Problem, target_db: float, limit: int) -> int:
    # Doubling first, since a large kernel finds only as many eigenvalues as it is asked for.
    least, most = 1, min(32, limit)
    while most < limit and problem.bound_db(most) > target_db:
        least, most = most + 1, min(2 * most, limit)
    counts = range(least, most)
    return least + bisect_left(counts, True, key=lambda q: problem.bound_db(q) <= target_db)


def _out_of_reach(target_db: float, limit: int, best: str) -> InputError:
    return InputError(
        f"target_nmse_db {target_db:g} is out of reach: with the limit of {limit} pilots "
        f"{best} dB. Relax the target or lower the noise.",
        "target_nmse_db",
    )
