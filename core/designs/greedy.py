"""The paper's greedy mutual-information design, made fast."""

import numpy as np

from core.compiled.sequential import fill
from core.compiled.solver import Effort
from core.designs.controls import pack_lines, to_controls, to_patterns
from core.designs.problem import Problem
from core.designs.refine import refine
from core.designs.stepwise import fill_stepwise
from core.kernels.base import SMALL_SIZE
from core.patterns import Patterns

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
    last = fill(posterior, *controls, noise, _DISCRETE if hardware.discrete else _CONTINUOUS, rng)
    patterns = to_patterns(controls, hardware)
    if hardware.discrete or (pilots > _MANY_PILOTS and last < _RESOLVED * noise):
        return patterns
    return refine(problem, patterns, min(max(900 // pilots, 4), 12))
