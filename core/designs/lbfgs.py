"""Limited-memory BFGS without bounds.

SciPy's works in double precision and spends longer on its own bookkeeping than our cost takes.
"""

from collections import deque
from collections.abc import Callable

import numpy as np

from rispilot.core.arrays import Real

_LEAST_MEMORY = 8
_MOST_HALVINGS = 4
_SUFFICIENT = 1e-4
_PATIENCE = 5
_LONGEST = 6


def minimise(
    cost: Callable[[Real], tuple[float, Real]],
    start: Real,
    evaluations: int,
    first_step: float,
    good_enough: Callable[[float, float], bool],
    trusting: bool = False,
) -> Real:
    """Return a point no worse than `start`, unless `trusting`.

    Args:
        cost: gives the value and the gradient; an infinite value rejects the point.
        start: the first point.
        evaluations: the most calls of `cost` after the first.
        first_step: the length of the first trial step, and the scale of the longest.
        good_enough: given the value and its fall over the last few steps, whether to stop.
        trusting: if the last step was good at once, end with one more whose cost is not asked.
    """
    point, (value, gradient) = start, cost(start)
    pairs: deque[tuple[Real, Real, float]] = deque(maxlen=max(evaluations // 4, _LEAST_MEMORY))
    longest, at_once = _LONGEST * first_step, False
    values = deque([np.inf, value], maxlen=_PATIENCE + 1)
    while evaluations > 0 and gradient.any() and not good_enough(value, values[0] - value):
        direction, at_once = _direction(gradient, pairs, first_step, longest), True
        for _ in range(min(_MOST_HALVINGS, evaluations)):
            evaluations -= 1
            trial_value, trial_gradient = cost(point + direction)
            if trial_value <= value + _SUFFICIENT * float(gradient @ direction):
                break
            direction, at_once = 0.3 * direction, False
        else:
            if not pairs and first_step < 1e-4:
                break
            first_step *= 0.3 if pairs else 0.03
            pairs.clear()
            continue
        change = trial_gradient - gradient
        curvature = float(change @ direction)
        if curvature > 1e-12 * abs(value - trial_value) > 0:
            pairs.append((direction, change, curvature))
        point, value, gradient = point + direction, trial_value, trial_gradient
        values.append(value)
    if trusting and at_once and pairs:
        return point + _direction(gradient, pairs, first_step, longest)
    return point


def _direction(
    gradient: Real, pairs: deque[tuple[Real, Real, float]], first_step: float, longest: float
) -> Real:
    direction, weights = -gradient, []
    if not pairs:
        direction /= np.abs(direction).max()  # Its squares may underflow.
        return np.asarray(direction * (first_step / float(np.linalg.norm(direction))))
    for step, change, curvature in reversed(pairs):
        weights.append(float(step @ direction) / curvature)
        direction -= weights[-1] * change
    direction *= pairs[-1][2] / max(float(pairs[-1][1] @ pairs[-1][1]), 1e-36)
    for step, change, curvature in pairs:
        direction += (weights.pop() - float(change @ direction) / curvature) * step
    # On a plateau the curvature is near zero, and would call for a step far out of range.
    return direction * min(longest / (float(np.linalg.norm(direction)) or 1.0), 1.0)
