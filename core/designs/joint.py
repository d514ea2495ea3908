"""The joint design: a good start, then all pilots refined together on the NMSE."""

import numpy as np

from rispilot.core.arrays import complex_normal, phase
from rispilot.core.cost import Cost
from rispilot.core.designs.bound import water_filling
from rispilot.core.designs.exchange import exchange_pilots
from rispilot.core.designs.greedy import greedy, greedy_cost
from rispilot.core.designs.problem import Problem
from rispilot.core.designs.refine import refine, refine_cost
from rispilot.core.hardware import Hardware
from rispilot.core.kernels import Footprint
from rispilot.core.kernels.base import SMALL_SIZE
from rispilot.core.patterns import Patterns

_EVALUATIONS, _ROUGH_EVALUATIONS = 40, 5
_RELAXED_EVALUATIONS, _HELD_EVALUATIONS = 30, 8
_PASSES, _RESTARTS = 2, 16
_TINY, _TINY_STARTS = 128, 24
_JITTER = 0.1


def joint(problem: Problem, pilots: int, rng: np.random.Generator) -> list[Patterns]:
    """Return the refined design, and after it any others that might score better."""
    hardware = problem.hardware
    small = problem.cascaded.size <= SMALL_SIZE
    start = greedy(problem, pilots, rng) if small else _along_eigenvectors(problem, pilots, rng)
    bound = problem.bound_db(pilots)
    rivals = [start] if small else []
    if not hardware.discrete:
        evaluations = _ROUGH_EVALUATIONS if problem.approximate and small else _EVALUATIONS
        return [refine(problem, start, evaluations, bound_db=bound), *rivals]
    patterns = refine(problem, start, _RELAXED_EVALUATIONS if small else 2 * _EVALUATIONS)
    if small:
        patterns = exchange_pilots(problem, patterns, _PASSES, _RESTARTS, rng)
    if hardware.ris_states is None or (hardware.combiner_states is None and hardware.antennas > 1):
        patterns = refine(problem, patterns, _HELD_EVALUATIONS, bound_db=bound, hold_states=True)
    if problem.cascaded.size * pilots <= _TINY:
        # With so few choices a local optimum can be poor, and many starts cost next to nothing.
        starts = (hardware.draw(pilots, rng) for _ in range(_TINY_STARTS))
        rivals += [exchange_pilots(problem, drawn, _PASSES + 1, _RESTARTS, rng) for drawn in starts]
    return [patterns, *rivals]


def joint_cost(hardware: Hardware, kernel: Footprint, pilots: int) -> Cost:
    """Return the cost of `joint`."""
    small = hardware.antennas * hardware.elements <= SMALL_SIZE
    return (greedy_cost if small else refine_cost)(hardware, kernel, pilots)


def _along_eigenvectors(problem: Problem, pilots: int, rng: np.random.Generator) -> Patterns:
    """Take the phases of the modes that water-filling would use, going round again if need be."""
    values = problem.cascaded.eigenvalues(pilots)[:pilots]
    used, _ = water_filling(values, pilots * problem.hardware.pilot_energy, problem.noise_variance)
    modes = problem.cascaded.directions(pilots).select(np.arange(pilots) % used)

    def shaken(side: np.ndarray) -> np.ndarray:
        # Real or sparse eigenvectors are saddle points, and a common phase hides a direct path.
        level = _JITTER * np.sqrt(np.mean(np.abs(side) ** 2, axis=1, keepdims=True))
        turn = phase(complex_normal(rng, pilots, 1))
        return np.asarray(turn * side + level * complex_normal(rng, *side.shape))

    return problem.hardware.realise(Patterns(shaken(modes.combiners), shaken(modes.phase_shifts)))
