"""Refine all pilots together on the NMSE, by its analytic gradient."""

import math
from dataclasses import dataclass

import numpy as np

from rispilot.core.arrays import Complex, Real
from rispilot.core.cost import Cost
from rispilot.core.designs.lbfgs import minimise
from rispilot.core.designs.problem import SearchSpace
from rispilot.core.designs.users import Users
from rispilot.core.hardware import Hardware, nearest_states
from rispilot.core.kernels import Footprint
from rispilot.core.patterns import Patterns

_SINGLE_RANGE, _DOUBLE_RANGE = 3e5, 1e10
_NEPERS_PER_DB = math.log(10) / 10
# The search ends this close to the bound, or once it stalls; near the bound it is less patient.
_CLOSE_DB, _NEAR_DB, _STALLED_DB = 0.07, 0.27, 0.004
_FIRST_STEP_RADIANS = 0.05
# Where a gradient takes about a second, the first step is bolder, and the last starts this close.
_HUGE_PRODUCTS, _HUGE_FIRST_STEP_RADIANS, _HUGE_CLOSE_DB = 2.5e9, 0.13, 0.4
# Keeps the noise of two chains invertible when their combiners meet.
_OWN_NOISE = 1e-4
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
    """log of the users' mean NMSE, as a function of one angle per combiner entry and control line.

    For one user, NMSE = 1 - tr(K A^H G^-1 A K) / tr(K) with G = A K A^H + C. C holds the noise,
    which a pilot's chains share as their combiners overlap, and any direct path.
    """

    def __init__(self, users: Users, start: Patterns, hold_states: bool) -> None:
        self.hardware = hardware = users.hardware
        self.pilots = len(start)
        self.weights = users.weights * [
            user.calibration.factor * user.calibration.share for user in users.problems
        ]
        self.spaces = [
            user.space(len(start), _SINGLE_RANGE, _DOUBLE_RANGE) for user in users.problems
        ]
        # One precision for all, since they share the patterns.
        if any(space.dtype is np.complex128 for space in self.spaces):
            self.spaces = [user.space(len(start), 0, _DOUBLE_RANGE) for user in users.problems]
        self.dtype = dtype = self.spaces[0].dtype
        self.totals = [space.cascaded.power(hardware.elements) for space in self.spaces]
        self.curves = _curve(hardware.combiner_states), _curve(hardware.ris_states)
        antennas, lines = hardware.settings(start)
        self.held: tuple[Complex | None, Complex | None] = (
            antennas.astype(dtype)
            if not hardware.combines or (hold_states and hardware.combiner_states is not None)
            else None,
            lines.astype(dtype) if hold_states and hardware.ris_states is not None else None,
        )
        # A combiner's phase has N / M times the curvature of an element's.
        self.stretch = math.sqrt(hardware.antennas * hardware.rf_chains / hardware.lines)
        self.edge = antennas.size * hardware.combines
        angles = self.curves[0].angles(antennas.ravel()[: self.edge]) / self.stretch
        joined = np.concatenate([angles, self.curves[1].angles(lines).ravel()])
        self.start: Real = joined.astype(self.spaces[0].real_dtype)
        self.white: Complex = np.eye(self.pilots * hardware.rf_chains, dtype=dtype)

    def settings(self, point: Real) -> list[tuple[Complex, Complex]]:
        """Return the values and slopes of the combiners' entries, and of the control lines."""
        hardware = self.hardware
        parts = point[: self.edge] * self.stretch, point[self.edge :]
        shapes = (self.pilots, hardware.rf_chains, hardware.antennas), (self.pilots, -1)
        return [
            curve.at(part.reshape(shape)) if held is None else (held, np.zeros((), self.dtype))
            for curve, part, shape, held in zip(self.curves, parts, shapes, self.held, strict=True)
        ]

    def __call__(self, point: Real) -> tuple[float, Real]:
        hardware = self.hardware
        (antennas, antenna_slopes), (lines, line_slopes) = self.settings(point)
        modulus = hardware.antennas**-0.5
        shifts = lines if hardware.groups is None else lines[:, hardware.line_of]
        patterns = Patterns(antennas * modulus, shifts)
        error, by_combiners, by_shifts = 0.0, np.zeros_like(antennas), np.zeros_like(shifts)
        for space, weight, total in zip(self.spaces, self.weights, self.totals, strict=True):
            try:
                variance, gradient = self._explained(space, patterns)
            except np.linalg.LinAlgError:
                return math.inf, np.zeros_like(point)
            share = float(weight / total)
            error += share * (total - variance)
            by_combiners = by_combiners + share * gradient.combiners
            by_shifts = by_shifts + share * gradient.phase_shifts
        if not error > 0:
            return math.inf, np.zeros_like(point)
        by_antennas = (by_combiners.conj() * antenna_slopes).real * (modulus * self.stretch)
        by_lines = (hardware.sum_lines(by_shifts).conj() * line_slopes).real
        slope = np.concatenate(
            [by_antennas.ravel()[: self.edge], by_lines.ravel()], dtype=point.dtype
        )
        return math.log(error), slope * (-2 / error)

    def _explained(self, space: SearchSpace, patterns: Patterns) -> tuple[float, Patterns]:
        combiners, noise = patterns.combiners, self.white * space.noise
        overlapping = patterns.chains > 1 and not patterns.digital
        if overlapping:
            overlaps = combiners.conj() @ combiners.transpose(0, 2, 1)
            self._of_each_pilot(noise)[:] = space.noise * (
                overlaps + _OWN_NOISE * np.eye(patterns.chains)
            )
        if space.nuisance is not None:
            beside = patterns.with_shifts(space.fixed.astype(space.dtype))
            rows = beside.rows()
            noise = noise + space.nuisance.apply(rows) @ rows.conj().T
        variance, gradient, by_noise = space.cascaded.explained(patterns, noise)
        by_combiners = gradient.combiners
        if overlapping:
            by_combiners = (
                by_combiners
                + space.noise * self._of_each_pilot(by_noise).transpose(0, 2, 1) @ combiners
            )
        if space.nuisance is not None and self.edge:
            by_combiners = by_combiners + space.nuisance.pull(beside, by_noise @ rows).combiners
        return variance, Patterns(by_combiners, gradient.phase_shifts)

    def _of_each_pilot(self, matrix: Complex) -> Complex:
        """Return a view of the diagonal blocks, (Q, R, R), of a matrix over all the rows."""
        return np.einsum("qrqs->qrs", matrix.reshape((self.pilots, self.hardware.rf_chains) * 2))  # type: ignore[no-any-return]


def refine(
    users: Users,
    start: Patterns,
    evaluations: int,
    *,
    bound_db: float = -math.inf,
    stalled_db: float = _STALLED_DB,
    hold_states: bool = False,
) -> Patterns:
    """Return allowed patterns refined from `start`, by L-BFGS on `LogError`.

    Args:
        users: their kernels, hardware and noise.
        start: the first patterns.
        evaluations: the most gradients to spend.
        bound_db: the search stops close to it.
        stalled_db: it also stops once its last few steps gain less than this together.
        hold_states: keep the side that has states as it is. Otherwise that side moves between its
            states and is rounded at the end, so that the result may be worse than `start`.
    """
    cost, hardware = LogError(users, start, hold_states), users.hardware
    kernel = users.problems[0].cascaded.footprint
    huge = _is_huge(kernel, len(start))
    close_db = _HUGE_CLOSE_DB if huge else _CLOSE_DB

    def good_enough(value: float, fall: float) -> bool:
        gap = value / _NEPERS_PER_DB - bound_db
        least = stalled_db if gap > _NEAR_DB else max(stalled_db, 6 * _STALLED_DB)
        return gap < close_db or fall / _NEPERS_PER_DB < least

    evaluations = min(evaluations, _most_evaluations(hardware, kernel, len(start)))
    radians = _HUGE_FIRST_STEP_RADIANS if huge else _FIRST_STEP_RADIANS
    first_step = radians * math.sqrt(len(cost.start))
    best = minimise(cost, cost.start, evaluations, first_step, good_enough, trusting=huge)
    if best is cost.start and (hold_states or not hardware.discrete):
        return start
    (antennas, _), (lines, _) = cost.settings(best)
    return hardware.patterns(antennas, lines)


def _is_huge(kernel: Footprint, pilots: int) -> bool:
    return kernel.single and pilots * kernel.entries > _HUGE_PRODUCTS


def _most_evaluations(hardware: Hardware, kernel: Footprint, pilots: int) -> int:
    """With thousands of rows or a huge kernel a gradient is dear, and the start is good anyway."""
    rows, size = pilots * hardware.rf_chains, hardware.antennas * hardware.elements
    factoring = rows**2 * (rows + min(size, 2048))
    crossing = pilots * kernel.entries // (6 if kernel.single else 3)
    return max(_MOST_PRODUCTS // (factoring + crossing), 3)


def refine_cost(hardware: Hardware, kernel: Footprint, pilots: int) -> Cost:
    """Return the cost of `refine`, which spends fewer gradients as they get dearer."""
    rows = pilots if hardware.digital and kernel.separable else pilots * hardware.rf_chains
    if kernel.separable:
        gradient = 3 * pilots * kernel.entries + 4 * rows**2 * hardware.columns + 4 * rows**3
    else:
        gradient = 2 * pilots * kernel.entries + 4 * rows**2 * hardware.size + rows**3
    usual = min(_most_evaluations(hardware, kernel, pilots), 4 if _is_huge(kernel, pilots) else 20)
    # Most searches are in single precision.
    return Cost.of((usual + 1) * gradient * (0.5 if kernel.single else 0.7))
