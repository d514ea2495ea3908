"""Orthogonal matching pursuit over plane waves, for one snapshot.

An atom is a wave over the antennas times one over the surface, which is a cell of its grid. The
search for the best atom is in single precision, and the least squares in double.
"""

from typing import NamedTuple

import numpy as np

from rispilot.core.arrays import Complex, Integers, Real
from rispilot.core.compiled.jit import compiled


class Dictionary(NamedTuple):
    """What n = Q R rows see of A waves over the antennas, and of C cells, column after column.

    Attributes:
        combiners: (M, Q, R).
        shifts, across, down: `as_real` matrices that take M values for each pilot back to the
            elements, and those along each of the surface's axes to its cells.
        along: the same, from the antennas to their waves.
        weights: (C, A), one over each atom's squared norm, and `ceilings`, (C,), M times the most.
        by_wave, by_cell: (A, n) and (C, Q), whose product is an atom's samples.
        nuisance: (r, n), orthonormal samples that are no part of the channel.
    """

    combiners: Complex
    shifts: Real
    across: Real
    down: Real
    along: Real
    weights: Real
    ceilings: Real
    by_wave: Complex
    by_cell: Complex
    nuisance: Complex


def as_real(matrix: Complex) -> Real:
    """Return what multiplies (re, im) pairs as `matrix` would. Small real products are faster."""
    real = np.empty((len(matrix), 2, matrix.shape[1]), np.complex64)
    real[:, 0], real[:, 1] = matrix, 1j * matrix
    return real.view(np.float32).reshape(2 * len(matrix), -1)


@compiled
def _energy(values: Complex) -> float:
    total = 0.0
    for value in values:
        total += value.real**2 + value.imag**2
    return total


@compiled
def _at_cells(atoms: Dictionary, residual: Complex, scale: float) -> Real:
    """Return the residual's correlation with each cell at each antenna, (M, 2 C), as pairs."""
    antennas, pilots, chains = atoms.combiners.shape
    spread = np.empty((antennas, pilots), np.complex64)
    for m in range(antennas):
        for q in range(pilots):
            total = 0j
            for r in range(chains):
                total += atoms.combiners[m, q, r] * residual[q * chains + r]
            spread[m, q] = total * scale
    matched = spread.view(np.float32) @ atoms.shifts
    partial = (matched.reshape(-1, len(atoms.across)) @ atoms.across).view(np.complex64)
    rows, points = len(atoms.down) // 2, partial.shape[1]
    turned = np.empty((antennas * points, rows), np.complex64)
    for m in range(antennas):
        for point in range(points):
            for row in range(rows):
                turned[m * points + point, row] = partial[m * rows + row, point]
    cells: Real = turned.view(np.float32) @ atoms.down
    return cells.reshape(antennas, -1)


@compiled
def _largest(values: Real) -> int:
    """Positive floats sort as their bits do, and a maximum of integers vectorises."""
    bits, highest = values.view(np.int32), 0
    for i in range(len(bits)):
        highest = max(highest, (np.int64(bits[i]) << 32) | i)  # type: ignore[assignment]
    return highest & 0xFFFFFFFF


@compiled
def _best_among(atoms: Dictionary, cells: Real, among: Integers) -> tuple[int, int, float]:
    """Return the cell, wave and score of the best atom in some of the `cells`."""
    waves, weights = atoms.weights.shape[1], atoms.weights
    gathered = np.empty((len(among), 2 * len(cells)), np.float32)
    for row, cell in enumerate(among):
        for m in range(len(cells)):
            gathered[row, 2 * m], gathered[row, 2 * m + 1] = (
                cells[m, 2 * cell],
                cells[m, 2 * cell + 1],
            )
    matched = (gathered @ atoms.along).view(np.complex64).ravel()
    scores = np.empty(len(matched), np.float32)
    for row, cell in enumerate(among):
        for wave in range(waves):
            scores[np.uint64(row * waves + wave)] = weights[np.uint64(cell), wave]
    for i in range(len(scores)):
        scores[i] *= matched[i].real * matched[i].real + matched[i].imag * matched[i].imag
    best = _largest(scores)
    return among[best // waves], best % waves, scores[best]


@compiled
def _best_atom(atoms: Dictionary, cells: Real) -> tuple[int, int]:
    """Return its cell and wave. By Cauchy-Schwarz, few cells have the power to hold it."""
    ceilings = atoms.ceilings
    squares, bounds = np.zeros(cells.shape[1], np.float32), np.empty(len(ceilings), np.float32)
    for m in range(len(cells)):
        for i in range(len(squares)):
            squares[i] += cells[m, i] * cells[m, i]
    pairs = squares.view(np.complex64)
    for cell in range(len(bounds)):
        bounds[cell] = (pairs[cell].real + pairs[cell].imag) * ceilings[cell]
    among, count = np.empty(len(bounds) + 1, np.int64), 1
    among[0] = _largest(bounds)
    least = _best_among(atoms, cells, among[:1])[2]
    for cell in range(len(bounds)):
        among[np.uint64(count)] = cell
        count += bounds[cell] > least
    return _best_among(atoms, cells, among[:count])[:2]


@compiled
def pursue(
    atoms: Dictionary, samples: Complex, floor: float, most: int
) -> tuple[Integers, Complex, Complex]:
    """Take up to `most` atoms, until the residual's energy is at `floor`.

    Returns:
        Each one's cell and wave, (k, 2); the R, (k, k), of their samples' QR; and Q^H `samples`.
    """
    first, size = atoms.nuisance.shape
    chains = atoms.combiners.shape[2]
    basis, lower = (
        np.empty((first + most, size), np.complex128),
        np.empty((most, most), np.complex128),
    )
    chosen, along = np.empty((most, 2), np.int64), np.empty(most, np.complex128)
    for row in range(first):
        for i in range(size):
            basis[row, i] = atoms.nuisance[row, i]
    residual, count = samples.copy(), 0
    while count < most:
        left = _energy(residual)
        if not left > floor:
            break
        cell, wave = _best_atom(atoms, _at_cells(atoms, residual, left**-0.5))
        known, fresh = basis[: first + count], basis[first + count]
        for q in range(size // chains):
            for i in range(q * chains, (q + 1) * chains):
                fresh[i] = atoms.by_wave[wave, i] * atoms.by_cell[cell, q]
        seen = _energy(fresh)
        if len(known):
            overlaps = np.conj(known @ np.conj(fresh))
            inside = overlaps @ known
            for i in range(size):
                fresh[i] -= inside[i]
            for row in range(count):
                lower[count, row] = overlaps[first + row]
        norm = _energy(fresh) ** 0.5
        if not norm**2 > 1e-10 * seen:
            break
        along[count] = np.vdot(fresh, residual) / norm
        for i in range(size):
            fresh[i] *= 1 / norm
            residual[i] -= along[count] * fresh[i]
        lower[count, count], chosen[count, 0], chosen[count, 1] = norm, cell, wave
        count += 1
    return chosen[:count], lower[:count, :count].T, along[:count]
