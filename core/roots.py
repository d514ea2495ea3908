"""Square roots of covariances."""

from collections.abc import Callable

import numpy as np
from scipy.linalg import get_blas_funcs, get_lapack_funcs, lapack

from rispilot.core.arrays import Complex, Real
from rispilot.core.compiled.triangles import mirror

# LAPACK is quick to invert a triangle of so many rows. A product is made in strips of so many.
_TRIANGLE, _STRIP = 80, 48


def hermitian(lower: Complex) -> Complex:
    """Return the Hermitian matrix that has the lower triangle of `lower`."""
    matrix = np.array(lower, np.result_type(lower, np.complex64), order="C")
    mirror(matrix)
    return matrix


def hermitian_product(left: Complex, right: Complex) -> Complex:
    """Return left @ right^H, which must be Hermitian, in two thirds of the time."""
    product, adjoint = np.empty((len(left),) * 2, np.result_type(left, right)), right.conj().T
    for start in range(0, len(left), _STRIP):
        end = start + _STRIP
        np.matmul(left[start:end], adjoint[:, :end], out=product[start:end, :end])
    mirror(product)
    return product


def lower_root(gram: Complex) -> Complex:
    """Return the lower Cholesky factor of `gram`, in its own precision."""
    lower, failed = get_lapack_funcs("potrf", (gram,))(gram, lower=1)
    if failed:
        raise np.linalg.LinAlgError("the Gram matrix is not positive definite")
    return np.asarray(lower)


def inverse_root(gram: Complex) -> Complex:
    """Return the inverse of that factor."""
    return _inverted(lower_root(gram))


def _inverted(lower: Complex) -> Complex:
    """Invert a triangle in place, by halves: that takes half of LAPACK's time at 256 rows."""
    if len(lower) <= _TRIANGLE:
        return np.asarray(get_lapack_funcs("trtri", (lower,))(lower, lower=1, overwrite_c=1)[0])
    half, triangular = len(lower) // 2, get_blas_funcs("trmm", (lower,))
    lower[:half, :half] = first = _inverted(lower[:half, :half])
    lower[half:, half:] = second = _inverted(lower[half:, half:])
    corner = triangular(1, first, lower[half:, :half], side=1, lower=1)
    lower[half:, :half] = triangular(-1, second, corner, lower=1, overwrite_b=1)
    return lower


def whitened_precision(whitener: Complex) -> Complex:
    """Return T^H T, the inverse of the covariance that a lower triangular T whitens."""
    return hermitian(get_lapack_funcs("lauum", (whitener,))(whitener, lower=1)[0])


def hermitian_root(matrix: Complex) -> Complex:
    """Return R, (D, rank), with R R^H = matrix, which must be positive semidefinite.

    Pivoted Cholesky on a unit diagonal, so weak entries survive beside far stronger ones.
    """
    scale = np.sqrt(matrix.diagonal().real.clip(0))
    safe = np.where(scale > 0, scale, 1)
    lower, pivots, rank, _ = lapack.zpstrf(matrix / safe / safe[:, None], lower=1)
    root = np.zeros((len(matrix), max(rank, 1)), np.complex128)
    root[pivots - 1, :rank] = np.tril(lower[:, :rank])
    return np.asarray(root * scale[:, None])


def loaded(
    factorise: Callable[[Complex], Complex], covariance: Complex, noise: Real | float
) -> tuple[Complex, Complex]:
    """Factor covariance + diag(noise), with more noise if rounding needs it; return that too."""
    loading = 0.0
    while True:
        matrix = covariance.copy()
        matrix.ravel()[:: len(matrix) + 1] += noise + loading
        try:
            return factorise(matrix), matrix
        except np.linalg.LinAlgError:
            scale = float(np.abs(matrix).max())
            if not 0 <= loading < scale < np.inf:
                raise
            loading = max(10 * loading, scale * float(np.finfo(matrix.dtype).eps) ** 0.75)


def precision_of(covariance: Complex, noise: Real | float) -> Complex:
    """Return the inverse of covariance + diag(noise), with more noise if rounding needs it."""
    return whitened_precision(loaded(inverse_root, covariance, noise)[0])
