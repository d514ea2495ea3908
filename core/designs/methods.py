"""Design pilots by a named method, score them, and find the fewest that reach a target."""

from bisect import bisect_left
from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal, NamedTuple

import numpy as np

from rispilot.core.cost import Cost
from rispilot.core.designs.baselines import dft, ice_filling, ice_filling_cost
from rispilot.core.designs.greedy import greedy, greedy_cost
from rispilot.core.designs.joint import joint, joint_cost
from rispilot.core.designs.paper import algorithm_1, algorithm_1_cost
from rispilot.core.designs.problem import Problem
from rispilot.core.errors import InputError
from rispilot.core.estimators.drift import expected_nmse_db
from rispilot.core.estimators.mmse import Posterior, posterior, posterior_cost
from rispilot.core.hardware import Hardware
from rispilot.core.kernels import Footprint
from rispilot.core.patterns import Patterns

Method = Literal["armo-joint", "armo", "armo-paper", "ice-filling", "dft", "random"]


class _Search(NamedTuple):
    """A method offers one or more candidates, and the exact score picks among them."""

    run: Callable[[Problem, int, np.random.Generator], list[Patterns]]
    cost: Callable[[Hardware, Footprint, int], Cost] = lambda *_: Cost()


_METHODS: dict[Method, _Search] = {
    "armo-joint": _Search(joint, joint_cost),
    "armo": _Search(lambda *job: [greedy(*job)], greedy_cost),
    "armo-paper": _Search(lambda *job: [algorithm_1(*job)], algorithm_1_cost),
    "ice-filling": _Search(lambda *job: [ice_filling(*job)], ice_filling_cost),
    "dft": _Search(lambda problem, pilots, _: [dft(problem.hardware, pilots)]),
    "random": _Search(lambda problem, pilots, rng: [problem.hardware.draw(pilots, rng)]),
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
    candidates = dict.fromkeys(_METHODS[method].run(problem, pilots, np.random.default_rng(seed)))
    return min((score(problem, patterns) for patterns in candidates), key=lambda made: made.nmse_db)


def design_cost(hardware: Hardware, kernel: Footprint, pilots: int, method: Method | None) -> Cost:
    """Return the cost of a design with its score and bound; with no method, of those alone."""
    cost = posterior_cost(kernel, hardware.size, pilots) + Cost.of(0, kernel.entries)
    if kernel.iterative:
        block = pilots + 16
        cost += Cost.of(2 * block * hardware.antennas * kernel.entries, 3 * block * hardware.size)
    return cost if method is None else cost + _METHODS[method].cost(hardware, kernel, pilots)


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
