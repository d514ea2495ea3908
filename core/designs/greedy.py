"""The paper's greedy mutual-information design, made fast."""

import numpy as np

from rispilot.core.compiled.sequential import fill
from rispilot.core.compiled.solver import Effort
from rispilot.core.cost import Cost
from rispilot.core.designs.controls import pack_lines, to_controls, to_patterns
from rispilot.core.designs.problem import Problem
from rispilot.core.designs.refine import refine, refine_cost
from rispilot.core.designs.stepwise import fill_stepwise
from rispilot.core.hardware import Hardware
from rispilot.core.kernels import Footprint
from rispilot.core.kernels.base import SMALL_SIZE
from rispilot.core.patterns import Patterns

SINGLE_RANGE, DOUBLE_RANGE = 1e6, 1e12
_CONTINUOUS = Effort(rounds=3, relaxed=3, steps=7, restarts=0)
_DISCRETE = Effort(rounds=3, relaxed=2, steps=6, restarts=8)
_LARGE = Effort(rounds=2, relaxed=1, steps=10, restarts=2)

# Greedy choices of equal information differ by tenths of a dB in NMSE, unless the pilots are many
# and the last of them is down at the noise. A few joint steps take that luck out.
_MANY_PILOTS, _RESOLVED = 128, 3.0


def greedy(problem: Problem, pilots: int, rng: np.random.Generator) -> Patterns:
    """Return pilots that each add the most mutual information to those before."""
    hardware = problem.hardware
    space = problem.space(pilots, SINGLE_RANGE, DOUBLE_RANGE)
    start = hardware.draw(pilots, rng)
    if problem.cascaded.size > SMALL_SIZE:
        return fill_stepwise(space, start, _LARGE, rng)
    controls = to_controls(start, space.fixed, hardware, space.real_dtype)
    posterior = pack_lines(space.kernel.dense(), hardware, space.real_dtype)
    noise = space.noise * hardware.antennas
    search = (_DISCRETE, rng) if hardware.discrete else (_CONTINUOUS, None)
    last = fill(posterior, *controls, noise, *search)
    patterns = to_patterns(controls, hardware)
    if hardware.discrete or (pilots > _MANY_PILOTS and last < _RESOLVED * noise):
        return patterns
    return refine(problem, patterns, min(max(900 // pilots, 4), 12))


def greedy_cost(hardware: Hardware, kernel: Footprint, pilots: int) -> Cost:
    """Return the cost of `greedy`."""
    columns, size = hardware.columns, hardware.size
    if hardware.antennas * hardware.elements > SMALL_SIZE:
        each = 200 * columns**2 + 10 * kernel.entries + pilots * (columns**2 + 30 * size)
        return Cost.of(pilots * each, 3 * columns**2)
    filling = Cost.of(pilots * size**2 * (100 if hardware.discrete else 10), 5 * size**2)
    return filling + refine_cost(hardware, kernel, pilots)
