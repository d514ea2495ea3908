"""Hermitian matrices held as Re + Im in single precision, a quarter of their size.

A learner keeps them so in memory too, and therefore resumes from a checkpoint exactly.
"""

import numpy as np

from rispilot.core.arrays import Complex, Real

_BAND = 8


def packed(matrix: Complex) -> Real:
    """Return P = Re(K) + Im(K), (D, D), for a Hermitian `matrix` K."""
    return np.asarray(matrix.real + matrix.imag, np.float32)


def unpacked(matrix: Real) -> Complex:
    """Undo `packed`: K = (P + P^T) / 2 + j (P - P^T) / 2, (D, D)."""
    whole, half = np.empty(matrix.shape, complex), np.multiply(matrix, 0.5, dtype=float)
    turned = _transposed(half)
    np.add(half, turned, out=whole.real)
    np.subtract(half, turned, out=whole.imag)
    return whole


def cascade(moment: Real, user: Complex) -> Real:
    """Return K[m N + n, m' N + n'] = moment[m N + n, m' N + n'] user[n, n'], (D, D).

    `moment` and K are packed; `user`, (N, N), is not.
    """
    shape = (len(moment) // len(user), len(user)) * 2
    real, imag = (np.ascontiguousarray(part)[:, None, :] for part in (user.real, user.imag))
    blocks = moment.reshape(shape) * real
    blocks += _transposed(moment).reshape(shape) * imag
    return np.asarray(blocks.reshape(moment.shape))


def unit(matrix: Complex) -> Complex:
    """Return K D / tr(K), of mean diagonal one, for `matrix` K, (D, D), packed or not."""
    return np.asarray(matrix * (len(matrix) / matrix.trace().real))


def _transposed(matrix: Real) -> Real:
    """Copy in bands, as one stride that is a power of two would thrash the cache."""
    turned = np.empty_like(matrix)
    for start in range(0, len(matrix), _BAND):
        turned[:, start : start + _BAND] = matrix[start : start + _BAND].T
    return turned
