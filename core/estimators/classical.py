"""Least squares and orthogonal matching pursuit: estimators that need no kernel.

Each solves for the cascaded channel where no direct path reaches, so that none leaks into it.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy.linalg import solve_triangular

from rispilot.core.angular import AngularGrid, angular_grid
from rispilot.core.arrays import Complex, Real, energy, power
from rispilot.core.cost import Cost
from rispilot.core.hardware import Hardware
from rispilot.core.kernels.base import is_small
from rispilot.core.measurement import RANK_TOLERANCE, Measurement
from rispilot.core.patterns import Patterns

_FINE_GRID_SIZE = 1024
_SPARSE = 0.4

# From samples, (k, n), to channels, (k, M, columns).
Solver = Callable[[Complex], Complex]


def least_squares(measurement: Measurement) -> Solver:
    """Return the pseudo-inverse, h = A^+ y."""
    hardware, cascaded = measurement.hardware, measurement.cascaded
    if cascaded.digital:
        # Each antenna is a problem of its own, with the same rows.
        single = least_squares(measurement.of_one_antenna())

        def each_antenna(samples: Complex) -> Complex:
            by_antenna = samples.reshape(len(samples), -1, hardware.antennas).transpose(0, 2, 1)
            return single(by_antenna.reshape(-1, len(cascaded))).reshape(
                len(samples), hardware.antennas, -1
            )

        return each_antenna
    rows = measurement.without_direct(cascaded.rows().T).T
    left, singular, right = np.linalg.svd(rows, full_matrices=False)
    kept = singular > _faintest(measurement)
    gain = (left[:, kept] / singular[kept]).conj() @ right[kept].conj()
    return _beside_direct(measurement, lambda samples: samples @ gain)


def matching_pursuit(measurement: Measurement, noise_variance: float) -> Solver:
    """Return OMP over an oversampled angular dictionary, stopping at the noise level."""
    hardware, cascaded = measurement.hardware, measurement.cascaded
    factor = _oversampling(hardware)
    grid = angular_grid(hardware.grid, (factor,) * 3)
    # |A d|^2 for each atom d is a sum over pilots of the antennas' part times the surface's.
    antennas = angular_grid((hardware.antennas, 1, 1), (factor, 1, 1)).analyse(cascaded.combiners)
    surface = angular_grid((1, *hardware.grid[1:]), (1, factor, factor)).analyse(
        cascaded.phase_shifts.conj()
    )
    seen = np.tensordot(power(antennas).sum(axis=1)[..., 0, 0], power(surface)[:, 0], (0, 0))
    for direction in measurement.direct_basis.T:
        seen -= power(grid.analyse(cascaded.mix(direction[None].conj())[0].conj()))
    # Atoms that the pilots barely see would be picked for noise, and then blown up.
    weights = 1 / np.maximum(seen, max(0.1 * float(seen.mean()), _faintest(measurement) ** 2))
    sensing = _sensing(cascaded, grid.size)
    floor = int(measurement.live.sum()) * noise_variance
    return _beside_direct(
        measurement,
        lambda samples: np.array(
            [_pursue(measurement, sensing, grid, weights, floor, y) for y in samples]
        ),
    )


def least_squares_cost(hardware: Hardware, pilots: int) -> Cost:
    """Return the cost of preparing `least_squares`."""
    rows, size = (
        (pilots, hardware.columns)
        if hardware.digital
        else (pilots * hardware.rf_chains, hardware.size)
    )
    return Cost.of(8 * rows * size * min(rows, size), 5 * rows * size)


def matching_pursuit_cost(hardware: Hardware, pilots: int, snapshots: int) -> Cost:
    """Return the cost of `matching_pursuit`, if it takes every atom that it may."""
    rows, size = pilots * hardware.rf_chains, hardware.size
    atoms, steps = size * _oversampling(hardware) ** 3, min(rows, size)
    each = 40 * atoms + 4 * pilots * size + 2 * rows * steps + 3e5
    return Cost.of(
        snapshots * steps * each,
        steps * (rows + steps + 2 * size) + pilots * atoms // hardware.antennas,
    )


def _oversampling(hardware: Hardware) -> int:
    return 4 if hardware.antennas * hardware.elements <= _FINE_GRID_SIZE else 2


def _faintest(measurement: Measurement) -> float:
    """Return the singular value below which the rows see only rounding."""
    return float(
        RANK_TOLERANCE * max(measurement.cascaded.energy() / len(measurement.live), 1e-200) ** 0.5
    )


def _beside_direct(measurement: Measurement, cascaded: Callable[[Complex], Complex]) -> Solver:
    def solve(samples: Complex) -> Complex:
        flat = cascaded(measurement.without_direct(samples))
        channels = flat.reshape(len(samples), measurement.hardware.antennas, -1)
        if not measurement.hardware.direct_path:
            return channels
        return np.dstack(
            [channels, measurement.direct_paths(samples - measurement.cascaded.apply(flat))]
        )

    return solve


class _Sensing(NamedTuple):
    """Products with A, and with A^H."""

    matvec: Callable[[Complex], Complex]
    rmatvec: Callable[[Complex], Complex]


def _sensing(patterns: Patterns, size: int) -> _Sensing:
    if is_small(size) or patterns.chains == 1:
        rows = patterns.rows()
        return _Sensing(rows.dot, lambda samples: (samples.conj() @ rows).conj())
    return _Sensing(
        lambda flat: patterns.apply(flat[None])[0],
        lambda samples: patterns.mix(samples.conj()[None])[0].conj(),
    )


def _pursue(
    measurement: Measurement,
    sensing: _Sensing,
    grid: AngularGrid,
    weights: Real,
    floor: float,
    samples: Complex,
) -> Complex:
    rows = int(measurement.live.sum())
    most = min(rows, grid.size)
    basis, upper = np.zeros((most, len(samples)), complex), np.zeros((most, most), complex)
    atoms: list[Complex] = []
    residual = samples
    while len(atoms) < most and energy(residual) > floor:
        count = len(atoms)
        matched = sensing.rmatvec(residual)
        atom = grid.atom(int((power(grid.analyse(matched)) * weights).argmax()))
        seen = sensing.matvec(atom)
        column = measurement.without_direct(seen)
        upper[:count, count] = (basis[:count] @ column.conj()).conj()
        fresh = column - upper[:count, count] @ basis[:count]
        if not energy(fresh) > 1e-10 * energy(seen):
            break
        upper[count, count] = energy(fresh) ** 0.5
        basis[count] = fresh / upper[count, count]
        residual = residual - basis[count] * np.vdot(basis[count], residual)
        atoms.append(atom)
    count = len(atoms)
    if count > _SPARSE * rows:
        # The channel is not sparse enough for so few pilots, and later atoms only fit its rest.
        count = min(count, max(rows**2 // grid.size, 1))
    channel = np.zeros(grid.size, complex)
    if count:
        gains = solve_triangular(upper[:count, :count], basis[:count].conj() @ samples)
        for gain, atom in zip(gains, atoms, strict=False):
            channel += gain * atom
    return channel
