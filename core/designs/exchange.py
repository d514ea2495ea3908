"""Improve a design on discrete states, one pilot at a time, by each pilot's exact gain."""

import numpy as np

from core.compiled.sequential import exchange
from core.designs.controls import pack_lines, to_controls, to_patterns
from core.designs.problem import Problem
from core.estimators.mmse import posterior
from core.patterns import Patterns

# Taking a pilot out of P^2 loses the square of this ratio in precision.
_RANGE = 3e6


def exchange_pilots(
    problem: Problem, start: Patterns, passes: int, restarts: int, rng: np.random.Generator
) -> Patterns:
    """Return `start` after `passes` visits to each pilot, with `restarts` of the search at each."""
    hardware, space = problem.hardware, problem.space(len(start), 0, _RANGE)
    kernel = space.kernel
    known = posterior(kernel, space.extended(start), space.noise).loadings.reshape(len(start), -1)
    remaining = kernel.dense() - known.T @ known.conj()
    wanted = np.tile(np.arange(kernel.columns) < hardware.elements, hardware.antennas)
    first = pack_lines(remaining, hardware, np.float64)
    second = pack_lines((remaining * wanted) @ remaining, hardware, np.float64)
    controls = to_controls(start, space.fixed, hardware, np.float64)
    for _ in range(passes):
        exchange(first, second, *controls, space.noise * hardware.antennas, restarts, rng)
    return to_patterns(controls, hardware)
