import numpy as np
import pytest

from rispilot.core.roots import hermitian, hermitian_product, inverse_root, precision_of
from tests.support.cases import covariance, normal

# On both sides of a tile, a strip, and the size from which a triangle is inverted by halves.
pytestmark = [
    pytest.mark.parametrize("size", [1, 7, 49, 81, 163]),
    pytest.mark.parametrize("dtype", [np.complex64, np.complex128]),
]


def close(found, expected, dtype):
    error = np.linalg.norm(found - expected) / np.linalg.norm(expected)
    return found.dtype == dtype and error < 100 * np.finfo(dtype).eps


def test_a_triangle_is_mirrored_exactly_and_left_as_it_was(rng, size, dtype):
    matrix = np.asfortranarray(normal(rng, size, size), dtype)
    before, below = matrix.copy(), np.tril(matrix, -1)
    expected = below + below.conj().T + np.diag(matrix.diagonal().real)
    assert np.array_equal(hermitian(matrix), expected) and np.array_equal(matrix, before)


def test_a_hermitian_product_is_the_whole_one(rng, size, dtype):
    rows = normal(rng, size, 9).astype(dtype)
    cross = rows @ covariance(rng, 9).astype(dtype)
    assert close(hermitian_product(cross, rows), cross @ rows.conj().T, dtype)


def test_inverses_are_numpys(rng, size, dtype):
    matrix = covariance(rng, size)
    matrix /= np.linalg.norm(matrix, 2)
    loaded = matrix + np.eye(size)
    root = np.linalg.inv(np.linalg.cholesky(loaded))
    assert close(inverse_root(loaded.astype(dtype)), root, dtype)
    assert close(precision_of(matrix.astype(dtype), 1.0), np.linalg.inv(loaded), dtype)
