"""Square roots of covariances."""

from collections.abc import Callable

import numpy as np
from scipy.linalg import get_lapack_funcs, lapack

from rispilot.core.arrays import Complex, Real


def lower_root(gram: Complex) -> Complex:
    """Return the lower Cholesky factor of `gram`, in its own precision."""
    lower, failed = get_lapack_funcs("potrf", (gram,))(gram, lower=1)
    if failed:
        raise np.linalg.LinAlgError("the Gram matrix is not positive definite")
    return np.asarray(lower)


def inverse_root(gram: Complex) -> Complex:
    """Return the inverse of that factor."""
    invert = get_lapack_funcs("trtri", (gram,))
    return np.asarray(invert(lower_root(gram), lower=1, overwrite_c=1)[0])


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
    root = loaded(lower_root, covariance, noise)[0]
    half = np.tril(get_lapack_funcs("potri", (root,))(root, lower=1, overwrite_c=1)[0])
    half[np.diag_indices_from(half)] /= 2
    return np.asarray(half + half.conj().T)
