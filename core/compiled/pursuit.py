"""Orthogonal matching pursuit over plane waves, for one snapshot.

An atom is a wave over the antennas times one over the surface, which is a cell of its grid. The
search for the best atom is in single precision, and the least squares in double.
"""

from typing import NamedTuple

import numpy as np

from rispilot.core.arrays import Complex, Integers, Real
from rispilot.core.compiled.jit import compiled


class Dictionary(NamedTuple):
    """What n = Q R rows see of A waves over the antennas, and of C cells, row after row.

    Attributes:
        combiners: (M, R, Q).
        shifts: the `as_real` matrix that takes values for each pilot back to the elements.
        across: (2 cols, points), from a row of elements, as pairs, to the real parts at its cells.
        down: (2 points, 2 rows), the `as_real` matrix for a column, transposed.
        along: (2 M, 2 A), that from the antennas to their waves, with all real parts first.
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
def _energy(vector: Real) -> float:
    total = 0.0
    for i in range(vector.shape[1]):
        total += vector[0, i] ** 2 + vector[1, i] ** 2
    return total


@compiled
def _take_out(unit: Real, vector: Real) -> complex:
    """Take its part along `unit` out of `vector`, both (2, n), and return that part's length."""
    real = imag = 0.0
    for i in range(unit.shape[1]):
        real += unit[0, i] * vector[0, i] + unit[1, i] * vector[1, i]
        imag += unit[0, i] * vector[1, i] - unit[1, i] * vector[0, i]
    for i in range(unit.shape[1]):
        vector[0, i] -= real * unit[0, i] - imag * unit[1, i]
    for i in range(unit.shape[1]):
        vector[1, i] -= real * unit[1, i] + imag * unit[0, i]
    return complex(real, imag)


@compiled
def _at_cells(atoms: Dictionary, residual: Real, scale: float) -> Real:
    """Return the residual's correlation with each cell at each antenna, (down, 2 M, across).

    The middle axis has the antennas' real parts, and then their imaginary ones.
    """
    antennas, chains, pilots = atoms.combiners.shape
    spread, values = np.zeros((antennas, pilots), np.complex64), np.empty(pilots, np.complex64)
    for r in range(chains):
        for q in range(pilots):
            values[q] = complex(residual[0, q * chains + r], residual[1, q * chains + r]) * scale
        for m in range(antennas):
            for q in range(pilots):
                spread[m, q] += atoms.combiners[m, r, q] * values[q]
    matched = spread.view(np.float32) @ atoms.shifts
    rows, width = atoms.down.shape[1] // 2, len(atoms.across)
    # The imaginary part of a product is the real part of -j times it.
    both = np.empty((rows, 2, antennas, width), np.float32)
    for row in range(rows):
        for m in range(antennas):
            for i in range(0, width, 2):
                real, imag = matched[m, row * width + i], matched[m, row * width + i + 1]
                both[row, 0, m, i], both[row, 0, m, i + 1] = real, imag
                both[row, 1, m, i], both[row, 1, m, i + 1] = imag, -real
    partial = both.reshape(-1, width) @ atoms.across
    cells: Real = atoms.down @ partial.reshape(2 * rows, -1)
    return cells.reshape(-1, 2 * antennas, partial.shape[1])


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
    (_, parts, points), waves = cells.shape, atoms.weights.shape[1]
    gathered = np.empty((len(among), parts), np.float32)
    for row, cell in enumerate(among):
        down = np.uint32(cell) // np.uint32(points)
        across = np.uint32(cell - down * points)
        for part in range(parts):
            gathered[row, part] = cells[down, part, across]
    matched = gathered @ atoms.along
    scores = np.empty((len(among), waves), np.float32)
    for row, cell in enumerate(among):
        for wave in range(waves):
            real, imag = matched[row, wave], matched[row, np.uint64(waves + wave)]
            scores[row, wave] = (real * real + imag * imag) * atoms.weights[np.uint64(cell), wave]
    best = _largest(scores.ravel())
    return among[best // waves], best % waves, scores.ravel()[best]


@compiled
def _best_atom(atoms: Dictionary, cells: Real) -> tuple[int, int]:
    """Return its cell and wave. By Cauchy-Schwarz, few cells have the power to hold it."""
    powers = np.zeros((len(cells), cells.shape[2]), np.float32)
    for down in range(len(cells)):
        for part in range(0, cells.shape[1], 2):
            for across in range(cells.shape[2]):
                first, second = cells[down, part, across], cells[down, np.uint64(part + 1), across]
                powers[down, across] += first * first + second * second
    bounds = powers.ravel()
    for cell in range(len(bounds)):
        bounds[cell] *= atoms.ceilings[cell]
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
    (first, size), chains = atoms.nuisance.shape, atoms.combiners.shape[1]
    # Real and imaginary parts lie apart, so that the loops over them vectorise.
    basis, residual = np.empty((first + most, 2, size)), np.empty((2, size))
    lower, along = np.empty((most, most), np.complex128), np.empty(most, np.complex128)
    chosen, count = np.empty((most, 2), np.int64), 0
    for i in range(size):
        residual[0, i], residual[1, i] = samples[i].real, samples[i].imag
        for row in range(first):
            basis[row, 0, i] = atoms.nuisance[row, i].real
            basis[row, 1, i] = atoms.nuisance[row, i].imag
    while count < most:
        left = _energy(residual)
        if not left > floor:
            break
        cell, wave = _best_atom(atoms, _at_cells(atoms, residual, left**-0.5))
        fresh = basis[first + count]
        for r in range(chains):
            for q in range(size // chains):
                place = np.uint64(q * chains + r)
                sample = atoms.by_wave[wave, place] * atoms.by_cell[cell, q]
                fresh[0, place], fresh[1, place] = sample.real, sample.imag
        seen = _energy(fresh)
        for row in range(first):
            _take_out(basis[row], fresh)
        for row in range(count):
            lower[count, row] = _take_out(basis[first + row], fresh)
        norm = _energy(fresh) ** 0.5
        if not norm**2 > 1e-10 * seen:
            break
        for i in range(size):
            fresh[0, i] *= 1 / norm
            fresh[1, i] *= 1 / norm
        along[count] = _take_out(fresh, residual)
        lower[count, count], chosen[count, 0], chosen[count, 1] = norm, cell, wave
        count += 1
    return chosen[:count], lower[:count, :count].T, along[:count]
