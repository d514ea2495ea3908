"""Complete a Hermitian matrix from one triangle, several times faster than a transposed copy."""

from rispilot.core.arrays import Complex
from rispilot.core.compiled.jit import compiled

# A long stride that is a power of two thrashes the cache, so the work goes tile by tile.
_TILE = 8


@compiled
def mirror(matrix: Complex) -> None:
    """Set the upper triangle to the lower one's conjugate, and make the diagonal real."""
    size = len(matrix)
    for top in range(0, size, _TILE):
        for left in range(top, size, _TILE):
            for row in range(top, min(top + _TILE, size)):
                for col in range(max(left, row + 1), min(left + _TILE, size)):
                    matrix[row, col] = matrix[col, row].conjugate()
    for row in range(size):
        matrix[row, row] = matrix[row, row].real
