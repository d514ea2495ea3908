"""Delays as tones across the subcarriers, and the few subcarriers that tell all the others."""

import numpy as np
from scipy.linalg import solve_triangular

from rispilot.core.arrays import Complex, Integers, Real, power


def tones(frequencies: Real, delays: Real) -> Complex:
    """Return exp(-2 pi j f delay), (S, P)."""
    return np.asarray(np.exp(-2j * np.pi * np.outer(frequencies, delays)))


def interpolation(root: Complex, tolerance: float) -> tuple[Integers, Complex]:
    """Choose nodes among values x, (S,), that have the covariance root root^H, for a root (S, P).

    Each node is the value that those before it leave least known, as in a pivoted Cholesky
    factorisation. It ends when every variance that is left is below `tolerance`.

    Returns:
        The nodes, (L,), rising; and V, (S, L), such that V @ x[nodes] is the best estimate of x.
    """
    left, nodes = power(root).sum(axis=1), []
    columns = np.zeros((min(root.shape), len(root)), complex)
    floor = max(tolerance, 1e-13 * left.max())
    for count in range(len(columns)):
        node = int(left.argmax())
        if count and left[node] <= floor:
            break
        fresh = root @ root[node].conj() - columns[:count, node].conj() @ columns[:count]
        columns[count] = fresh / (left[node] ** 0.5 or 1.0)
        left -= power(columns[count])
        left[node] = 0
        nodes.append(node)
    if len(nodes) == len(root):
        return np.arange(len(root)), np.eye(len(root), dtype=complex)
    columns, order = columns[: len(nodes)], np.argsort(nodes)
    return np.array(nodes)[order], solve_triangular(columns[:, nodes], columns)[order].T
