"""Array types and the few helpers that every package uses."""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

# Searches run in single precision where that is enough, so the aliases leave the width open.
Complex = NDArray[Any]
Real = NDArray[Any]
Integers = NDArray[np.int64]

_SMALLEST_RATIO = 1e-30


def decibels(ratio: float) -> float:
    """Return 10 log10(ratio), floored at -300 so that it is always finite."""
    return 10 * math.log10(max(ratio, _SMALLEST_RATIO))


def power(values: Complex) -> Real:
    """Return the squared modulus of each entry."""
    return np.asarray(values.real**2 + values.imag**2)


def phase(values: Complex) -> Complex:
    """Return each entry scaled to modulus one; zero becomes one."""
    return np.asarray(np.exp(1j * np.angle(values)))


def energy(values: Complex) -> float:
    """Return the sum of the squared moduli."""
    return float(np.vdot(values, values).real)


def complex_normal(rng: np.random.Generator, *shape: int) -> Complex:
    """Draw independent CN(0, 1) entries."""
    return np.asarray(rng.standard_normal((*shape, 2)).view(np.complex128)[..., 0] * 0.5**0.5)


def compressed(columns: Complex) -> Complex:
    """Return R, (rows, min(rows, S)), with R R^H = X X^H for `columns` X, (rows, S)."""
    if columns.shape[1] <= len(columns):
        return columns
    return np.asarray(np.linalg.qr(columns.conj().T, mode="r")).conj().T


def weighted(weights: Real, stacked: Complex) -> Complex:
    """Return the sum of weights[e] stacked[e]; for small arrays, far quicker than `tensordot`."""
    return np.asarray(weights @ stacked.reshape(len(stacked), -1)).reshape(stacked.shape[1:])
