"""A Kalman filter for a channel that stays put, apart from a common complex gain.

Its state is the posterior's second moment, mean mean^H + covariance. Taken as the next frame's
kernel, that leaves the gain along the mean free, and so aligns each frame's phase by itself.
"""

import numpy as np

from rispilot.core.arrays import Complex, energy
from rispilot.core.learners.evidence import Evidence

_LEAST_MOVEMENT, _GROWTH = 1e-6, 4.0
_MOST_POWER = 3.0


def follow(moment: Complex, item: Evidence, noise: float) -> tuple[Complex, bool]:
    """Return the second moment after one frame, (D, D), and whether the channel plainly moved.

    With P = moment + movement I, rows A, (q, D), samples Y, (q, S), and C = A P A^H + noise I:

        moment <- P + P A^H C^-1 (Y Y^H / S - C) C^-1 A P

    Its mean diagonal is capped. If the channel moved, the movement grows until C explains Y.
    Whole channels give Y Y^H / S. `item` and `noise` are at unit channel power.
    """
    count = item.samples.shape[1]
    if item.rows is None:
        return item.samples @ item.samples.conj().T / count, True
    cross = item.rows @ moment
    gram, white = cross @ item.rows.conj().T, item.rows @ item.rows.conj().T

    def misfit(movement: float) -> float:
        whitener = item.whitener(gram + movement * white, noise)
        return energy(whitener @ item.samples) / item.samples.size

    # Any allowance for movement erases what was accumulated, so none is made until it is plain.
    movement = _LEAST_MOVEMENT
    moved = misfit(movement) > 1.5 + 6 / len(gram) ** 0.5
    while moved and movement < 4 and misfit(movement) > 1:
        movement *= _GROWTH
    whitener = item.whitener(gram + movement * white, noise)
    loadings, innovations = whitener @ (cross + movement * item.rows), whitener @ item.samples
    excess = innovations @ innovations.conj().T / count - np.eye(len(gram))
    updated = moment + loadings.conj().T @ (excess @ loadings)
    updated[np.diag_indices_from(updated)] += movement
    # In a channel that keeps moving, the unwatched directions would grow forever.
    return updated * min(1.0, _MOST_POWER * len(updated) / updated.trace().real), moved
