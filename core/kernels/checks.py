"""Turn a user's matrix into a covariance: repair rounding, refuse anything worse."""

from typing import NamedTuple

import numpy as np
from scipy.linalg import eigh, lapack

from rispilot.core.arrays import Complex, Real
from rispilot.core.cost import Cost
from rispilot.core.errors import InputError
from rispilot.core.kernels.dense import DenseKernel

REPAIRABLE = 1e-3
_ROUNDING = 1e-14


class Covariance(NamedTuple):
    """A Hermitian positive semidefinite matrix, and its rising spectrum where that is known.

    matrix = V diag(values) V^H, (D, D), with `values` (D,) and `vectors` V, (D, D).
    """

    matrix: Complex
    values: Real | None
    vectors: Complex | None


def checked_covariance(
    matrix: Complex, field: str, *, direct_every: int = 0, vectors: bool = False
) -> Covariance:
    """Return `matrix` made Hermitian, with negative eigenvalues set to zero.

    Args:
        matrix: (D, D), finite.
        field: its name in errors.
        direct_every: every entry of this ordinal is a direct path. Those are judged at their own
            scale, as they would hide any fault in the far weaker rest.
        vectors: find the eigenvectors too.

    Raises:
        InputError: it is zero, or off by more than `REPAIRABLE` of its largest eigenvalue.
    """
    if not matrix.any():
        raise InputError(f"{field} is all zero; send the channel's covariance E[h h^H].", field)
    if direct_every:
        scale = _block_scale(matrix, direct_every)
        return Covariance(checked_covariance(matrix / scale, field).matrix * scale, None, None)
    hermitian = (matrix + matrix.conj().T) * 0.5
    if not vectors and _is_sound(matrix, hermitian):
        return Covariance(hermitian, None, None)
    if vectors:
        values, basis = eigh(hermitian, check_finite=False)
    else:
        values, basis = np.linalg.eigvalsh(hermitian), None
    largest = float(np.abs(values).max())
    _require_hermitian(matrix - hermitian, largest, field)
    if values[0] < -REPAIRABLE * largest:
        raise InputError(
            f"{field} is indefinite: its lowest eigenvalue is {values[0] / largest:.3g} of the "
            f"largest in size, and only down to -{REPAIRABLE:g} is repaired. "
            "Send a covariance E[h h^H].",
            field,
        )
    if values[0] < -_ROUNDING * largest:
        if basis is None:
            values, basis = np.linalg.eigh(hermitian)
        negative = basis[:, values < 0]
        hermitian -= (negative * values[values < 0]) @ negative.conj().T
    return Covariance(hermitian, values.clip(0), basis)


def check_cost(size: int) -> Cost:
    """Return the cost of `checked_covariance` on a matrix of (`size`, `size`)."""
    return Cost.of(3 * size**3, 6 * size**2)


def checked_dense(matrix: Complex, antennas: int, field: str, direct: bool = False) -> DenseKernel:
    """Return the kernel of a user's matrix; `direct` says that it covers a direct path."""
    checked = checked_covariance(matrix, field, direct_every=direct * len(matrix) // antennas)
    values = None if checked.values is None else checked.values[::-1]
    return DenseKernel(checked.matrix, antennas, values)


def hops_kernel(ris_bs: Complex, user_ris: Complex) -> DenseKernel:
    """Return the kernel of H[m, n] g[n], (D, D), for independent hops H and g.

    K[m N + n, m' N + n'] = ris_bs[m N + n, m' N + n'] user_ris[n, n'], from the covariances of
    flattened H, (D, D), and of g, (N, N).
    """
    antennas = len(ris_bs) // len(user_ris)
    return DenseKernel(ris_bs * np.tile(user_ris, (antennas, antennas)), antennas)


def _is_sound(matrix: Complex, hermitian: Complex) -> bool:
    """A Cholesky factor shows that there is nothing to repair, far sooner than eigenvalues."""
    variances = hermitian.diagonal().real
    if not np.linalg.norm(matrix - hermitian) <= REPAIRABLE * variances.max():
        return False
    loaded = hermitian.astype(complex)
    loaded.ravel()[:: len(loaded) + 1] += _ROUNDING * variances.sum()
    return not lapack.zpotrf(loaded.T, overwrite_a=1, clean=0)[1]


def _block_scale(matrix: Complex, direct_every: int) -> Real:
    variances = np.abs(matrix.diagonal())
    direct = np.arange(len(matrix)) % direct_every == direct_every - 1
    levels = np.where(direct, variances[direct].max(), variances[~direct].max())
    root = np.sqrt(np.where(levels > 0, levels, np.abs(matrix).max()))
    return np.outer(root, root)


def _require_hermitian(skew: Complex, largest: float, field: str) -> None:
    # The Frobenius norm bounds the spectral one, and nearly always settles it.
    if np.linalg.norm(skew) <= REPAIRABLE * largest:
        return
    size = float(np.abs(np.linalg.eigvalsh(1j * skew)).max())
    if size > REPAIRABLE * largest:
        raise InputError(
            f"{field} is not Hermitian: its skew part is {size / max(largest, size):.3g} of its "
            f"largest eigenvalue, and only up to {REPAIRABLE:g} is repaired. Form it with the "
            "conjugate transpose, as E[h h^H].",
            field,
        )
