"""Refine all pilots together on the NMSE, by its analytic gradient."""

import math
from dataclasses import dataclass

import numpy as np

from rispilot.core.arrays import Complex, Real
from rispilot.core.cost import Cost
from rispilot.core.designs.lbfgs import minimise
from rispilot.core.designs.problem import Problem, SearchSpace
from rispilot.core.estimators.mmse import posterior_cost
from rispilot.core.hardware import Hardware, nearest_states
from rispilot.core.kernels import Footprint
from rispilot.core.patterns import Patterns

_SINGLE_RANGE, _DOUBLE_RANGE = 3e5, 1e10
_NEPERS_PER_DB = math.log(10) / 10
# The search ends this close to the bound, or once it stalls; near the bound it is less patient.
_CLOSE_DB, _NEAR_DB, _STALLED_DB = 0.07, 0.27, 0.004
_FIRST_STEP_RADIANS = 0.05
_MOST_PRODUCTS = 15 * 10**9


@dataclass(frozen=True)
class Curve:
    """The values that one angle sweeps: the unit circle, or the polygon through `corners`.

    The polygon slows to a halt at each corner. As more power always helps, most entries end on
    one, and rounding the rest costs little.
    """

    corners: Complex | None

    def at(self, angles: Real) -> tuple[Complex, Complex]:
        """Return the values, and their derivatives by the angles."""
        if self.corners is None:
            values = np.empty(angles.shape, np.result_type(angles, np.complex64))
            values.real, values.imag = np.cos(angles), np.sin(angles)
            return values, 1j * values
        count = len(self.corners)
        corners = self.corners.astype(np.result_type(angles, np.complex64))
        position = angles * (count / (2 * math.pi))
        edge = np.floor(position)
        index, along = edge.astype(np.int64) % count, (position - edge) * math.pi
        side = (np.roll(corners, -1) - corners)[index]
        return corners[index] + side * (1 - np.cos(along)) / 2, side * np.sin(along) * (count / 4)

    def angles(self, values: Complex) -> Real:
        """Return angles at which the curve is near `values`, and never at a halt."""
        if self.corners is None:
            return np.asarray(np.angle(values))
        grid = (np.arange(4 * len(self.corners)) + 0.5) * (math.pi / 2 / len(self.corners))
        return np.asarray(grid[nearest_states(values, self.at(grid)[0])])


def _curve(states: Complex | None) -> Curve:
    if states is None:
        return Curve(None)
    return Curve(states[np.argsort(np.angle(states - states.mean()))])


class LogError:
    """log tr(posterior) / tr(kernel), as a function of one angle per antenna and control line."""

    def __init__(self, space: SearchSpace, start: Patterns, hold_states: bool) -> None:
        hardware = space.hardware
        self.space, self.pilots = space, len(start)
        self.curves = _curve(hardware.combiner_states), _curve(hardware.ris_states)
        self.held: list[Complex | None] = [
            values.astype(space.dtype) if hold_states and curve.corners is not None else None
            for values, curve in zip(hardware.settings(start), self.curves, strict=True)
        ]
        # A combiner's phase has N / M times the curvature of an element's.
        self.stretch = math.sqrt(hardware.antennas / hardware.lines)
        combiners, lines = (
            curve.angles(values)
            for values, curve in zip(hardware.settings(start), self.curves, strict=True)
        )
        joined = np.concatenate([combiners.ravel() / self.stretch, lines.ravel()])
        self.start: Real = joined.astype(space.real_dtype)
        self.total = space.cascaded.power(hardware.elements)
        self.white = np.eye(self.pilots, dtype=space.dtype) * space.noise

    def settings(self, point: Real) -> list[tuple[Complex, Complex]]:
        """Return the values and slopes of the antennas, and those of the control lines."""
        edge = self.pilots * self.space.hardware.antennas
        parts = point[:edge] * self.stretch, point[edge:]
        return [
            curve.at(part.reshape(self.pilots, -1)) if held is None else (held, 0 * held)
            for curve, part, held in zip(self.curves, parts, self.held, strict=True)
        ]

    def __call__(self, point: Real) -> tuple[float, Real]:
        space, hardware = self.space, self.space.hardware
        (antennas, antenna_slopes), (lines, line_slopes) = self.settings(point)
        modulus = hardware.antennas**-0.5
        shifts = lines if hardware.groups is None else lines[:, hardware.line_of]
        patterns, noise = Patterns(antennas * modulus, shifts), self.white
        if space.nuisance is not None:
            beside = Patterns(patterns.combiners, space.fixed.astype(space.dtype))
            rows = beside.rows()
            noise = noise + space.nuisance.apply(rows) @ rows.conj().T
        try:
            variance, gradient, by_noise = space.cascaded.explained(patterns, noise)
        except np.linalg.LinAlgError:
            return math.inf, np.zeros_like(point)
        error = self.total - variance
        if not error > 0:
            return math.inf, np.zeros_like(point)
        by_combiners = gradient.combiners
        if space.nuisance is not None:
            by_combiners = by_combiners + space.nuisance.pull(beside, by_noise @ rows).combiners
        by_antennas = (by_combiners.conj() * antenna_slopes).real * (modulus * self.stretch)
        by_lines = (hardware.sum_lines(gradient.phase_shifts).conj() * line_slopes).real
        slope = np.concatenate([by_antennas.ravel(), by_lines.ravel()], dtype=point.dtype)
        return math.log(error / self.total), slope * (-2 / error)


def refine(
    problem: Problem,
    start: Patterns,
    evaluations: int,
    *,
    bound_db: float = -math.inf,
    hold_states: bool = False,
) -> Patterns:
    """Return allowed patterns refined from `start`.

    Args:
        problem: the kernel, hardware and noise.
        start: the first patterns.
        evaluations: the most gradients to spend.
        bound_db: the search stops close to it.
        hold_states: keep the side that has states as it is. Otherwise that side moves between its
            states and is rounded at the end, so that the result may be worse than `start`.
    """
    cost = LogError(problem.space(len(start), _SINGLE_RANGE, _DOUBLE_RANGE), start, hold_states)

    def good_enough(value: float, fall: float) -> bool:
        gap = value / _NEPERS_PER_DB - bound_db
        return gap < _CLOSE_DB or fall / _NEPERS_PER_DB < _STALLED_DB * (1 if gap > _NEAR_DB else 6)

    # With thousands of pilots or a huge kernel a gradient is dear, and the start is good anyway.
    pilots, kernel = len(start), problem.cascaded
    products = pilots**2 * (pilots + min(kernel.size, 2048)) + pilots * kernel.nbytes // 48
    evaluations = min(evaluations, max(_MOST_PRODUCTS // products, 3))
    first_step = _FIRST_STEP_RADIANS * math.sqrt(len(cost.start))
    best = minimise(cost, cost.start, evaluations, first_step, good_enough)
    if best is cost.start and (hold_states or not problem.hardware.discrete):
        return start
    (antennas, _), (lines, _) = cost.settings(best)
    return problem.hardware.patterns(antennas, lines)


def refine_cost(hardware: Hardware, kernel: Footprint, pilots: int) -> Cost:
    """Return the cost of `refine`, which spends fewer gradients as they get dearer."""
    gradient = posterior_cost(kernel, hardware.size, pilots).seconds
    return Cost(min(20 * gradient, 20 + 3 * gradient))
