"""The inner solver: maximise v^H U v over the values that hardware allows.

Forms and vectors are planes, as in `packed`. Only the first `free` entries of a vector move; the
rest stand for what the surface does not control. `states` is (2, K), and empty for any phase.
"""

from typing import NamedTuple

import numpy as np

from rispilot.core.arrays import Real
from rispilot.core.compiled.jit import compiled
from rispilot.core.compiled.packed import form_product

_MOMENTUM = 0.6
_MOST_SWEEPS = 12


class Effort(NamedTuple):
    """How hard to work on one pilot.

    Attributes:
        rounds: turns between the surface and the combiner.
        relaxed: the first turns, which ignore states so as to find the direction unhindered.
        steps: continuous steps in a turn.
        restarts: of a search among states.
    """

    rounds: int
    relaxed: int
    steps: int
    restarts: int


@compiled
def _copy(source: Real, target: Real) -> None:
    """Copy a vector; assigning to a slice would take Numba seconds longer to compile."""
    for i in range(len(source)):
        target[i] = source[i]


@compiled
def _set_phases(vector: Real, target: Real, free: int) -> None:
    one = vector.dtype.type(1)
    for i in range(free):
        square = target[0, i] * target[0, i] + target[1, i] * target[1, i]
        if square > 1e-36:
            scale = one / np.sqrt(square)
            vector[0, i], vector[1, i] = target[0, i] * scale, target[1, i] * scale


@compiled
def ascend(form: Real, vector: Real, free: int, steps: int) -> None:
    """Repeat v <- phase(U v), with momentum; for a semidefinite U it needs no step size."""
    product, previous = np.empty_like(vector), np.empty_like(vector)
    momentum = vector.dtype.type(_MOMENTUM)
    for step in range(steps):
        form_product(form, vector, product)
        target, before = product.ravel(), previous.ravel()
        push = momentum if 1 < step < steps - 1 else vector.dtype.type(0)
        if step == 0:
            _copy(target, before)
        for i in range(len(target)):
            now = target[i]
            target[i] = now + push * (now - before[i])
            before[i] = now
        _set_phases(vector, product, free)


@compiled
def _move(form: Real, vector: Real, product: Real, entry: int, real: float, imag: float) -> float:
    """Set one entry, keep `product` equal to U v, and return the change in v^H U v."""
    a, b = vector.dtype.type(real - vector[0, entry]), vector.dtype.type(imag - vector[1, entry])
    gain = 2 * (a * product[0, entry] + b * product[1, entry])
    vector[0, entry], vector[1, entry] = real, imag
    for i in range(vector.shape[1]):
        p, q = form[0, entry, i], form[1, entry, i]
        product[0, i] += a * p + b * q
        product[1, i] += b * p - a * q
    return float(gain + (a * a + b * b) * form[0, entry, entry])


@compiled
def _settle(form: Real, vector: Real, product: Real, free: int, states: Real, first: int) -> float:
    """Give one entry after another its best value until none moves; return the gain."""
    total, entry, unmoved = 0.0, first, 0
    for _ in range(free * (_MOST_SWEEPS if states.size else 3)):
        own, real, imag = form[0, entry, entry], vector[0, entry], vector[1, entry]
        pull_real, pull_imag = product[0, entry] - own * real, product[1, entry] - own * imag
        best = 2 * (real * pull_real + imag * pull_imag) + own * (real * real + imag * imag)
        best += 1e-6 * abs(best)
        unmoved += 1
        for k in range(states.shape[1]):
            a, b = states[0, k], states[1, k]
            score = 2 * (a * pull_real + b * pull_imag) + own * (a * a + b * b)
            if score > best:
                best, real, imag, unmoved = score, a, b, 0
        if not states.size:
            size = np.sqrt(pull_real * pull_real + pull_imag * pull_imag)
            if size > 0:
                real, imag, unmoved = pull_real / size, pull_imag / size, 0
        if unmoved == 0:
            total += _move(form, vector, product, entry, real, imag)
        elif unmoved >= free:
            break
        entry = entry + 1 if entry + 1 < free else 0
    return total


@compiled
def _nearest(states: Real, real: float, imag: float) -> int:
    best, nearest = np.inf, 0
    for k in range(states.shape[1]):
        distance = (states[0, k] - real) ** 2 + (states[1, k] - imag) ** 2
        if distance < best:
            best, nearest = distance, k
    return nearest


@compiled
def search(
    form: Real, vector: Real, free: int, states: Real, restarts: int, rng: np.random.Generator
) -> None:
    """Improve an allowed `vector` by single-entry moves, for any Hermitian U.

    Each restart shakes the best vector so far, or turns all its phases together, and settles it.
    """
    product = np.empty_like(vector)
    value = form_product(form, vector, product)
    value += _settle(form, vector, product, free, states, 0)
    count = states.shape[1]
    if not count:
        return
    trial, trial_product = np.empty_like(vector), np.empty_like(vector)
    for restart in range(min(restarts * 4 // max(count, 4), free * 2)):
        _copy(vector.ravel(), trial.ravel())
        _copy(product.ravel(), trial_product.ravel())
        trial_value = value
        if restart % 4 == 3:
            # Turning the direction U v tries the same beam on another rounding of its phases.
            angle = 2 * np.pi * rng.random()
            cosine, sine = np.cos(angle), np.sin(angle)
            for i in range(free):
                a = product[0, i] - form[0, i, i] * vector[0, i]
                b = product[1, i] - form[0, i, i] * vector[1, i]
                size = np.sqrt(a * a + b * b) + 1e-30
                k = _nearest(states, (a * cosine - b * sine) / size, (a * sine + b * cosine) / size)
                trial[0, i], trial[1, i] = states[0, k], states[1, k]
            trial_value = form_product(form, trial, trial_product)
        else:
            for _ in range(2 + int(rng.random() * free / 3)):
                i, k = int(rng.random() * free), int(rng.random() * count)
                trial_value += _move(form, trial, trial_product, i, states[0, k], states[1, k])
        trial_value += _settle(form, trial, trial_product, free, states, int(rng.random() * free))
        if trial_value > value:
            value = trial_value
            _copy(trial.ravel(), vector.ravel())
            _copy(trial_product.ravel(), product.ravel())


@compiled
def maximise(
    form: Real,
    vector: Real,
    free: int,
    states: Real,
    turn: int,
    effort: Effort,
    rng: np.random.Generator | None,
) -> None:
    """Take one turn at maximising v^H U v, for a semidefinite `form`, (2, N, N), in place.

    `rng` is None for hardware without states, and then their search is not even compiled.
    """
    if not states.size or turn <= effort.relaxed:
        ascend(form, vector, free, effort.steps)
    if rng is not None and states.size and turn >= effort.relaxed:
        for i in range(free):
            k = _nearest(states, vector[0, i], vector[1, i])
            vector[0, i], vector[1, i] = states[0, k], states[1, k]
        search(form, vector, free, states, effort.restarts, rng)
