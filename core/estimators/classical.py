"""Least squares and orthogonal matching pursuit: estimators that need no kernel."""

from collections.abc import Callable
from functools import partial

import numpy as np
from scipy.linalg import solve_triangular

from rispilot.core.angular import AngularGrid, angular_grid
from rispilot.core.arrays import Complex, Real, energy, power
from rispilot.core.cost import Cost
from rispilot.core.hardware import Hardware
from rispilot.core.patterns import Patterns

_RANK_TOLERANCE = 1e-7
_FINE_GRID_SIZE = 1024
_SPARSE = 0.4


class DirectSplit:
    """Sets an unknown direct path aside: its pilots' subspace, and all that is free of it."""

    def __init__(self, combiners: Complex) -> None:
        left, singular, right = np.linalg.svd(combiners.conj(), full_matrices=False)
        kept = singular > _RANK_TOLERANCE * singular[0]
        self.basis = left[:, kept]
        self._inverse = (right[kept].conj().T / singular[kept]) @ self.basis.conj().T

    def without(self, columns: Complex) -> Complex:
        """Return `columns`, (Q, k), less all that a direct path could explain."""
        return np.asarray(columns - self.basis @ (self.basis.conj().T @ columns))

    def solve(self, received: Complex) -> Complex:
        """Return the direct paths, (F, M), that best explain `received`, (F, Q)."""
        return np.asarray(received @ self._inverse.T)


Solver = Callable[[Complex], Complex]


def least_squares(patterns: Patterns, hardware: Hardware) -> Solver:
    """Return the pseudo-inverse, as a map from pilots (F, Q) to channels (F, M, columns)."""

    def prepare(rows: Complex, scale: float) -> Solver:
        left, singular, right = np.linalg.svd(rows, full_matrices=False)
        kept = singular > _RANK_TOLERANCE * scale
        gain = (left[:, kept] / singular[kept]).conj() @ right[kept].conj()
        return lambda received: received @ gain

    return _beside_direct(patterns, hardware, prepare)


def matching_pursuit(patterns: Patterns, hardware: Hardware, noise_variance: float) -> Solver:
    """Return OMP over an oversampled angular dictionary, stopping at the noise level."""
    factor = _oversampling(hardware.antennas * hardware.elements)
    grid = angular_grid(hardware.grid, (factor,) * 3)

    def prepare(rows: Complex, scale: float) -> Solver:
        seen = sum(power(grid.analyse(row.conj())) for row in rows)
        # Atoms that the pilots barely see would be picked for noise, and then blown up.
        weights = 1 / np.maximum(
            seen, max(0.1 * float(np.mean(seen)), (_RANK_TOLERANCE * scale) ** 2)
        )
        pursue = partial(_pursue, rows, grid, weights, noise_variance)
        return lambda received: np.array([pursue(frame) for frame in received])

    return _beside_direct(patterns, hardware, prepare)


def least_squares_cost(size: int, rows: int) -> Cost:
    """Return the cost of preparing `least_squares`, for a channel of `size` entries."""
    return Cost.of(8 * rows * size * min(rows, size), 5 * rows * size)


def matching_pursuit_cost(size: int, rows: int, frames: int) -> Cost:
    """Return the cost of `matching_pursuit` on `frames` frames."""
    atoms = size * _oversampling(size) ** 3
    steps = frames * min(rows, size)
    return Cost.of(steps * (40 * atoms + 4 * rows * size + 3e5))


def _oversampling(size: int) -> int:
    return 4 if size <= _FINE_GRID_SIZE else 2


def _beside_direct(
    patterns: Patterns, hardware: Hardware, prepare: Callable[[Complex, float], Solver]
) -> Solver:
    """Solve for the cascaded channel where no direct path reaches, so that none leaks into it."""
    rows = patterns.rows()
    split = DirectSplit(patterns.combiners) if hardware.direct_path else None
    scale = max(patterns.energy() / len(rows), 1e-200) ** 0.5
    cascaded = prepare(rows if split is None else split.without(rows), scale)

    def solve(received: Complex) -> Complex:
        flat = cascaded(received if split is None else split.without(received.T).T)
        channels = flat.reshape(len(received), hardware.antennas, -1)
        if split is None:
            return channels
        return np.dstack([channels, split.solve(received - flat @ rows.T)])

    return solve


def _pursue(
    rows: Complex, grid: AngularGrid, weights: Real, noise_variance: float, received: Complex
) -> Complex:
    pilots = len(rows)
    most = min(pilots, grid.size)
    basis, upper = np.zeros((most, pilots), complex), np.zeros((most, most), complex)
    atoms: list[Complex] = []
    residual = received
    while len(atoms) < most and energy(residual) > pilots * noise_variance:
        count = len(atoms)
        scores = power(grid.analyse((residual.conj() @ rows).conj())) * weights
        atom = grid.atom(int(scores.argmax()))
        column = rows @ atom
        upper[:count, count] = (basis[:count] @ column.conj()).conj()
        fresh = column - upper[:count, count] @ basis[:count]
        if not energy(fresh) > 1e-10 * energy(column):
            break
        upper[count, count] = energy(fresh) ** 0.5
        basis[count] = fresh / upper[count, count]
        residual = residual - basis[count] * np.vdot(basis[count], residual)
        atoms.append(atom)
    count = len(atoms)
    if count > _SPARSE * pilots:
        # The channel is not sparse enough for so few pilots, and later atoms only fit its rest.
        count = min(count, max(pilots**2 // grid.size, 1))
    if not count:
        return np.zeros(grid.size, complex)
    gains = solve_triangular(upper[:count, :count], basis[:count].conj() @ received)
    return np.asarray(gains @ np.array(atoms[:count]))
