"""Least squares and orthogonal matching pursuit: estimators that need no kernel.

Each solves for the cascaded channel where no direct path reaches, so that none leaks into it.
"""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor

import numba
import numpy as np
from scipy.linalg import lapack

from rispilot.core.angular import AngularGrid, angular_grid
from rispilot.core.arrays import Complex, power
from rispilot.core.compiled.pursuit import Dictionary, as_real, pursue
from rispilot.core.cost import Cost
from rispilot.core.hardware import Hardware
from rispilot.core.measurement import RANK_TOLERANCE, Measurement

_FINE_GRID_SIZE = 1024
_SPARSE = 0.4
# Grouped elements give some atoms the same samples but for scale. With this power of their norms,
# the best seen of them wins, whose gain is the smallest.
_NORMALISING = 0.999
# OMP shares its snapshots among so many. Numba knows which cores this process may use.
_THREADS = min(numba.config.NUMBA_NUM_THREADS, 4)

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
    hardware, rows = measurement.hardware, int(measurement.live.sum())
    grid = angular_grid(hardware.grid, (_oversampling(hardware),) * 3)
    atoms, floor = _dictionary(measurement, grid), rows * noise_variance
    # A channel that needs more atoms is not sparse enough for so few pilots. Only the first are
    # kept then, as the later ones fit its rest.
    sparse, first = int(_SPARSE * rows), rows**2 // grid.size
    most = min(max(sparse + 1, first), rows, grid.size)

    def solve(samples: Complex) -> Complex:
        chosen, upper, along = pursue(atoms, samples.astype(complex), floor, most)
        count = len(chosen) if len(chosen) <= sparse else min(len(chosen), first)
        if not count:
            return np.zeros(grid.size, complex)
        cells, waves = chosen[:count].T
        down, across = np.divmod(cells, grid.points[2])
        gains = lapack.ztrtrs(upper[:count, :count], along[:count])[0]
        return grid.sum_of(gains, (waves, down, across))

    def solve_all(samples: Complex) -> Complex:
        # The first may have to compile, which only the caller's thread tells of.
        found = [solve(samples[0])]
        with ThreadPoolExecutor(_THREADS) as threads:
            return np.array([*found, *threads.map(solve, samples[1:])])

    return _beside_direct(measurement, solve_all)


def least_squares_cost(hardware: Hardware, pilots: int) -> Cost:
    """Return the cost of preparing `least_squares`."""
    rows, size = (
        (pilots, hardware.columns)
        if hardware.digital
        else (pilots * hardware.rf_chains, hardware.size)
    )
    return Cost.of(8 * rows * size * min(rows, size), 5 * rows * size)


def matching_pursuit_cost(hardware: Hardware, pilots: int, snapshots: int) -> Cost:
    """Return the cost of `matching_pursuit`, which takes about half the atoms that it may."""
    rows, size, factor = pilots * hardware.rf_chains, hardware.size, _oversampling(hardware)
    atoms, steps = size * factor**3, min(rows, size)
    each = 2 * atoms + pilots * size / 2 + rows * steps + 2e4
    return Cost.of(
        0.6 * snapshots * steps * each,
        min(snapshots, _THREADS) * steps * (rows + steps)
        + 3 * pilots * hardware.elements * factor**2,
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


def _dictionary(measurement: Measurement, grid: AngularGrid) -> Dictionary:
    patterns, (antennas, *shape) = measurement.cascaded, grid.shape
    to_waves, down, across = grid.analysis
    by_wave = patterns.combiners @ to_waves.T
    by_cell = down @ patterns.phase_shifts.conj().reshape(-1, *shape) @ across.T
    by_cell = by_cell.reshape(len(patterns), -1).T
    # |A d|^2 for each atom d is a sum over pilots of the antennas' part times the surface's.
    seen = power(by_cell) @ power(by_wave).sum(axis=1)
    for direction in measurement.direct_basis.T:
        pulled = grid.analyse(patterns.mix(direction[None].conj())[0].conj())
        seen -= power(pulled).reshape(len(pulled), -1).T
    # Atoms that the pilots barely see would be picked for noise, and then blown up.
    least = max(0.1 * float(seen.mean()), _faintest(measurement) ** 2)
    weights = ((least / np.maximum(seen, least)) ** _NORMALISING).astype(np.float32)
    # The search is in single precision, whatever the patterns' scale.
    combiners, shifts = (
        each / (np.abs(each).max() or 1.0) for each in (patterns.combiners, patterns.phase_shifts)
    )
    along = np.vstack([to_waves.T, 1j * to_waves.T])
    return Dictionary(
        combiners=np.array(combiners.transpose(2, 1, 0), np.complex64, order="C"),
        shifts=as_real(shifts.conj()),
        across=as_real(across.T)[:, ::2].copy(),
        down=as_real(down.T).T.copy(),
        along=np.array(np.hstack([along.real, along.imag]), np.float32, order="C"),
        weights=weights,
        ceilings=antennas * weights.max(axis=1),
        by_wave=np.array(by_wave.reshape(-1, grid.points[0]).T.conj(), complex, order="C"),
        by_cell=np.array(by_cell.conj(), complex, order="C"),
        nuisance=np.array(measurement.direct_basis.T, complex, order="C"),
    )
