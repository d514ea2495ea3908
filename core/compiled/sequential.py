"""Compiled loops that choose one pilot at a time against a packed posterior.

A pilot is x = w (x) v with v = conj(phase shifts). `combiners`, (Q, 2, M), and `shifts`, (Q, 2, N),
hold the starts and receive the result.
"""

import numpy as np

from rispilot.core.arrays import Real
from rispilot.core.compiled.jit import compiled
from rispilot.core.compiled.packed import (
    add_outer,
    antenna_form,
    form_product,
    multiply,
    surface_form,
)
from rispilot.core.compiled.solver import Effort, maximise, search


@compiled
def fill(
    posterior: Real,
    combiners: Real,
    shifts: Real,
    free: int,
    combiner_states: Real,
    shift_states: Real,
    noise: float,
    effort: Effort,
    rng: np.random.Generator | None,
) -> float:
    """Give each pilot in turn the largest x^H P x, and return the last pilot's."""
    antennas, size, dtype = len(posterior), posterior.shape[2], posterior.dtype
    scratch, product = np.empty((size, size), dtype), np.empty((2, antennas, size), dtype)
    by_surface, by_antenna = (
        np.empty((2, size, size), dtype),
        np.empty((2, antennas, antennas), dtype),
    )
    value = 0.0
    for pilot in range(len(combiners)):
        w, v = combiners[pilot], shifts[pilot]
        for turn in range(effort.rounds):
            if turn == 0 or antennas > 1:
                surface_form(posterior, w, scratch, by_surface)
            maximise(by_surface, v, free, shift_states, turn, effort, rng)
            if antennas > 1:
                antenna_form(posterior, v, scratch, by_antenna)
                maximise(by_antenna, w, antennas, combiner_states, turn, effort, rng)
        value = max(multiply(posterior, w, v, product), 0.0)
        add_outer(posterior, product, -1 / (value + noise))
    return value


@compiled
def condition(posterior: Real, squared: Real, w: Real, v: Real, noise: float) -> None:
    """Update P and S = P^2 for one more pilot x; a negative `noise` takes the pilot out.

    With u = P x, s = x^H u + noise and c = S x - u (x^H S x) / 2s, P loses u u^H / s, and S loses
    (u c^H + c u^H) / s.
    """
    shape = (2, len(posterior), posterior.shape[2])
    first, second = np.empty(shape), np.empty(shape)
    variance = multiply(posterior, w, v, first) + noise
    share = multiply(squared, w, v, second) / (2 * variance)
    add_outer(posterior, first, -1 / variance)
    u, c, u_energy, c_energy = first.ravel(), second.ravel(), 0.0, 1e-300
    for i in range(len(u)):
        c[i] -= share * u[i]
        u_energy, c_energy = u_energy + u[i] ** 2, c_energy + c[i] ** 2
    # u c^H + c u^H is a difference of two squares, best conditioned when u and c weigh the same.
    balance = (u_energy / c_energy) ** 0.25 + 1e-100
    for i in range(len(u)):
        u[i], c[i] = c[i] * balance + u[i] / balance, c[i] * balance - u[i] / balance
    add_outer(squared, first, -0.5 / variance)
    add_outer(squared, second, 0.5 / variance)


@compiled
def raise_ratio(
    forms: Real,
    vector: Real,
    free: int,
    states: Real,
    noise: float,
    restarts: int,
    rng: np.random.Generator,
) -> None:
    """Raise v^H A v / (v^H B v + noise), for `forms` A and B, by raising A - ratio B."""
    numerator, denominator = forms[0], forms[1]
    product, form = np.empty_like(vector), np.empty_like(numerator)
    top, bottom, flat = numerator.ravel(), denominator.ravel(), form.ravel()
    for _ in range(2):
        variance = max(form_product(denominator, vector, product), 0.0) + noise
        ratio = form_product(numerator, vector, product) / variance
        for i in range(len(flat)):
            flat[i] = top[i] - ratio * bottom[i]
        search(form, vector, free, states, restarts // 2, rng)
