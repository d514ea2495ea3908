"""Improve a design on discrete states, one pilot at a time, by each pilot's exact gain."""

import numpy as np

from core.designs.controls import pack_lines, to_controls, to_patterns
from core.designs.problem import Problem
from core.designs.sequential import exchange
from core.estimators.mmse import posterior
from core.patterns import Patterns

# Taking a pilot out of P^2 loses the square of this ratio in precision.
_RANGE = 3e6


def exchange_pilots(
    problem: Problem, start: Patterns, passes: int, restarts: int, rng: np.random.Generator
) -> Patterns:
    """Return `start` after `passes` visits to each pilot, with `restarts` of the search at each."""
    hardware, patterns = problem.hardware, start
    space = problem.space(len(start), 0, _RANGE)
    kernel = space.kernel
    prior = kernel.dense()
    wanted = np.tile(np.arange(kernel.columns) < hardware.elements, hardware.antennas)
    for _ in range(passes):
        # Each pass starts from an exact posterior, so that rounding cannot build up.
        known = posterior(kernel, space.extended(patterns), space.noise).loadings
        known = known.reshape(len(start), -1)
        remaining = prior - known.T @ known.conj()
        first, second = (
            pack_lines(matrix, hardware, np.float64)
            for matrix in (remaining, (remaining * wanted) @ remaining)
        )
        controls = to_controls(patterns, space.fixed, hardware, np.float64)
        exchange(first, second, *controls, space.noise * hardware.antennas, restarts, rng)
        patterns = to_patterns(controls, hardware)
    return patterns
