"""The paper's greedy mutual-information design, made fast."""

import numpy as np

from rispilot.core.compiled.sequential import fill
from rispilot.core.compiled.solver import Effort
from rispilot.core.cost import Cost
from rispilot.core.designs.chains import combiners_cost, with_combiners
from rispilot.core.designs.controls import pack_lines, to_controls, to_patterns
from rispilot.core.designs.problem import Problem
from rispilot.core.designs.refine import refine, refine_cost
from rispilot.core.designs.stepwise import fill_stepwise
from rispilot.core.designs.users import Users
from rispilot.core.hardware import Hardware
from rispilot.core.kernels import DenseKernel, Footprint
from rispilot.core.kernels.base import is_small
from rispilot.core.patterns import Patterns

SINGLE_RANGE, DOUBLE_RANGE = 1e6, 1e12
_CONTINUOUS = Effort(rounds=3, relaxed=3, steps=7, restarts=0)
_DISCRETE = Effort(rounds=3, relaxed=2, steps=6, restarts=8)
_LARGE = Effort(rounds=2, relaxed=1, steps=10, restarts=2)

# Greedy choices of equal information differ by tenths of a dB in NMSE, unless the pilots are many
# and the last of them is down at the noise. A few joint steps take that luck out.
_MANY_PILOTS, _RESOLVED = 128, 3.0


def greedy(
    problem: Problem, pilots: int, rng: np.random.Generator, polish: bool = True
) -> Patterns:
    """Return pilots that each add the most mutual information to those before.

    Pilot q maximises x^H P x over its row x, where P is the covariance that the earlier ones leave.
    With several chains the surface does so for all the antennas' power, and the combiners follow.
    `polish` ends with a few joint steps, which a search that goes on can do without.
    """
    hardware = problem.hardware
    if hardware.rf_chains > 1:
        shifts = greedy(_all_antennas(problem), pilots, rng, polish=False).phase_shifts
        return with_combiners(problem, shifts, rng)
    space = problem.space(pilots, SINGLE_RANGE, DOUBLE_RANGE)
    start = hardware.draw(pilots, rng)
    if not is_small(problem.cascaded.size):
        return fill_stepwise(space, start, _LARGE, rng)
    controls = to_controls(start, space.fixed, hardware, space.real_dtype)
    posterior = pack_lines(space.kernel.dense(), hardware, space.real_dtype)
    noise = space.noise * hardware.antennas
    search = (_DISCRETE, rng) if hardware.discrete else (_CONTINUOUS, None)
    last = fill(posterior, *controls, noise, *search)
    patterns = to_patterns(controls, hardware)
    if not polish or hardware.discrete or (pilots > _MANY_PILOTS and last < _RESOLVED * noise):
        return patterns
    return refine(Users.of(problem), patterns, min(max(900 // pilots, 4), 12))


def _all_antennas(problem: Problem) -> Problem:
    """Return the problem of one antenna that gathers the power of all."""
    summed = problem.kernel.surface_form(np.eye(problem.hardware.antennas))
    return Problem(DenseKernel(summed, 1), problem.hardware.one_antenna, problem.noise_variance)


def greedy_cost(hardware: Hardware, kernel: Footprint, pilots: int) -> Cost:
    """Return the cost of `greedy`."""
    columns, size = hardware.columns, hardware.size
    if hardware.rf_chains > 1:
        summed = greedy_cost(hardware.one_antenna, Footprint(columns**2), pilots)
        return summed + combiners_cost(hardware, kernel, pilots)
    if not is_small(hardware.antennas * hardware.elements):
        each = 200 * columns**2 + 10 * kernel.entries + pilots * (columns**2 + 30 * size)
        return Cost.of(pilots * each, 3 * columns**2)
    filling = Cost.of(pilots * size**2 * (100 if hardware.discrete else 10), 5 * size**2)
    return filling + refine_cost(hardware, kernel, pilots)
