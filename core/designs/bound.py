"""The lowest NMSE that any pilots can reach."""

import numpy as np

from rispilot.core.arrays import Real, decibels


def water_filling(eigenvalues: Real, energy: float, noise_variance: float) -> tuple[int, float]:
    """Spread `energy` over modes with these falling variances so as to leave the least error.

    Mode k gets p_k = noise max(1 / level - 1 / eigenvalues[k], 0), and the p_k sum to `energy`.

    Returns:
        The number of modes that get any energy, and the variance left in each of them.
    """
    values = eigenvalues[eigenvalues > eigenvalues[0] * 1e-200]
    levels = np.arange(1, len(values) + 1) / (energy / noise_variance + np.cumsum(1 / values))
    used = max(int(np.count_nonzero(levels <= values)), 1)
    return used, float(levels[used - 1])


def bound_db(
    eigenvalues: Real, total: float, pilots: int, energy: float, noise_variance: float
) -> float:
    """Return the NMSE of the best `pilots` rows of total squared norm `energy`, moduli free.

    That is (sum of min(eigenvalue, level) over the first `pilots`, plus the rest) / `total`.

    Args:
        eigenvalues: the kernel's largest, falling; at least `pilots` of them, or all.
        total: its trace.
        pilots: Q.
        energy: may be infinite, which leaves only the eigenvalues past the Q largest.
        noise_variance: of each pilot.
    """
    used, level = water_filling(eigenvalues[:pilots], energy, noise_variance)
    unlisted = total - eigenvalues.sum()
    rest = eigenvalues[used:].sum() + (unlisted if unlisted > 1e-12 * total else 0)
    return min(decibels((used * level + rest) / total), 0.0)
