"""Improve a design on discrete states, one pilot at a time, by each pilot's exact gain."""

import numpy as np

from rispilot.core.compiled.packed import antenna_form, surface_form
from rispilot.core.compiled.sequential import condition, raise_ratio
from rispilot.core.designs.controls import pack_lines, to_controls, to_patterns
from rispilot.core.designs.problem import Problem
from rispilot.core.estimators.mmse import dense_posterior
from rispilot.core.patterns import Patterns

# Taking a pilot out of P^2 loses the square of this ratio in precision.
_RANGE = 3e6


def exchange_pilots(
    problem: Problem, start: Patterns, passes: int, restarts: int, rng: np.random.Generator
) -> Patterns:
    """Return `start` after `passes` visits to each pilot, with `restarts` of the search at each.

    A visit takes the pilot x out of the posterior P, raises the error that it would remove,
    x^H P^2 x / (x^H P x + noise), and puts it back.
    """
    hardware, space = problem.hardware, problem.space(len(start), 0, _RANGE)
    kernel = space.kernel
    known = dense_posterior(
        kernel, space.extended(start), space.noise, hardware.elements
    ).loadings.reshape(len(start), -1)
    remaining = kernel.dense() - known.T @ known.conj()
    wanted = np.tile(np.arange(kernel.columns) < hardware.elements, hardware.antennas)
    first = pack_lines(remaining, hardware, np.float64)
    second = pack_lines((remaining * wanted) @ remaining, hardware, np.float64)
    controls = to_controls(start, space.fixed, hardware, np.float64)
    antennas, size, noise = hardware.antennas, first.shape[2], space.noise * hardware.antennas
    scratch = np.empty((size, size))
    by_surface, by_antenna = np.empty((2, 2, size, size)), np.empty((2, 2, antennas, antennas))
    for _ in range(passes):
        for w, v in zip(controls.combiners, controls.shifts, strict=True):
            condition(first, second, w, v, -noise)
            surface_form(second, w, scratch, by_surface[0])
            surface_form(first, w, scratch, by_surface[1])
            raise_ratio(by_surface, v, controls.free, controls.shift_states, noise, restarts, rng)
            if antennas > 1:
                antenna_form(second, v, scratch, by_antenna[0])
                antenna_form(first, v, scratch, by_antenna[1])
                raise_ratio(by_antenna, w, antennas, controls.combiner_states, noise, 8, rng)
            condition(first, second, w, v, noise)
    return to_patterns(controls, hardware)
