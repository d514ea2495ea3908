"""The joint design: a good start, then all pilots refined together on the NMSE."""

from functools import partial

import numpy as np

from rispilot.core.arrays import complex_normal, phase
from rispilot.core.cost import Cost
from rispilot.core.designs.bound import water_filling
from rispilot.core.designs.exchange import exchange_pilots
from rispilot.core.designs.greedy import greedy, greedy_cost
from rispilot.core.designs.problem import Problem
from rispilot.core.designs.refine import refine, refine_cost
from rispilot.core.designs.users import Users
from rispilot.core.hardware import Hardware
from rispilot.core.kernels import Footprint
from rispilot.core.kernels.base import is_small
from rispilot.core.patterns import Patterns

_EVALUATIONS, _ROUGH_EVALUATIONS = 40, 8
# With several chains or users the start is further off and a step dearer, so the search may run
# longer but is less patient.
_DEAR_STALLED_DB, _ROUGH = 0.012, 8
_RELAXED_EVALUATIONS, _HELD_EVALUATIONS = 30, 8
_PASSES, _RESTARTS = 2, 16
_TINY, _TINY_STARTS = 128, 24
_JITTER = 0.1


def joint(users: Users, pilots: int, rng: np.random.Generator) -> list[Patterns]:
    """Return the refined design, and after it any others that might score better.

    It minimises the users' mean of tr(K - K A^H (A K A^H + C)^-1 A K) / tr(K) over all the Q R
    rows A at once, where C is the covariance of noise and nuisances. With delays, each of the
    strongest delay bins counts as a user.
    """
    hardware, small = users.hardware, users.small
    hurried = any(each.approximate and each.kernel.band for each in users.problems)
    users = users.by_delay()
    if (modes := users.by_modes()) is not None:
        found = joint(modes, pilots, rng)
        return [Patterns.at_antennas(each.phase_shifts, hardware.antennas) for each in found]
    # Exchanging pilots takes one row out at a time, of one user's posterior.
    one_row = len(users.problems) == hardware.rf_chains == 1
    rough = all(problem.approximate for problem in users.problems)
    filling = partial(greedy, polish=one_row and not rough)
    start = users.as_one(
        filling if small or hardware.rf_chains > 1 else _along_eigenvectors, pilots, rng
    )
    if rough and not small:
        return [start]  # A few gradients would take as long as the link's whole frame.
    if one_row and users.problems[0].calibration.share < 1 and not hardware.discrete:
        return [start]  # A followed user gains no more from a lower error than from information.
    # Each of several users could reach its own bound only with all the pilots.
    bound = users.bound_db(pilots) if len(users.problems) == 1 else -np.inf
    rivals = [start] if small and (one_row or hardware.discrete) else []
    if not hardware.discrete:
        if one_row:
            evaluations = _ROUGH_EVALUATIONS if rough else _EVALUATIONS
            return [refine(users, start, evaluations, bound_db=bound), *rivals]
        stalled_db = _DEAR_STALLED_DB * (_ROUGH if rough else 1)
        evaluations = _ROUGH_EVALUATIONS - 2 if hurried else 2 * _EVALUATIONS
        return [refine(users, start, evaluations, bound_db=bound, stalled_db=stalled_db)]
    problem, exchanging = users.problems[0], small and one_row
    patterns = refine(users, start, _RELAXED_EVALUATIONS if exchanging else 2 * _EVALUATIONS)
    if exchanging:
        patterns = exchange_pilots(problem, patterns, _PASSES, _RESTARTS, rng)
    if hardware.ris_states is None or (hardware.combiner_states is None and hardware.combines):
        patterns = refine(users, patterns, _HELD_EVALUATIONS, bound_db=bound, hold_states=True)
    if one_row and problem.cascaded.size * pilots <= _TINY:
        # With so few choices a local optimum can be poor, and many starts cost next to nothing.
        starts = (hardware.draw(pilots, rng) for _ in range(_TINY_STARTS))
        rivals += [exchange_pilots(problem, drawn, _PASSES + 1, _RESTARTS, rng) for drawn in starts]
    return [patterns, *rivals]


def joint_cost(hardware: Hardware, kernel: Footprint, pilots: int) -> Cost:
    """Return the cost of `joint` for one user."""
    if hardware.rf_chains > 1:
        return greedy_cost(hardware, kernel, pilots) + refine_cost(hardware, kernel, pilots)
    small = is_small(hardware.antennas * hardware.elements)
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

    return problem.hardware.realise(
        Patterns(shaken(modes.combiners[:, 0])[:, None], shaken(modes.phase_shifts))
    )
