"""Compiled loops that choose one pilot at a time against a packed posterior.

A pilot is x = w (x) v with v = conj(phase shifts). `combiners`, (Q, 2, M), and `shifts`, (Q, 2, N),
hold the starts and receive the result.
"""

import numpy as np

from core.arrays import Real
from core.compiled.jit import compiled
from core.compiled.packed import add_outer, antenna_form, form_product, multiply, surface_form
from core.compiled.solver import Effort, maximise, search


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
    rng: np.random.Generator,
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
def _condition(posterior: Real, squared: Real, w: Real, v: Real, noise: float) -> None:
    """Update P and P^2 for one more pilot; a negative `noise` takes the pilot out."""
    shape = (2, len(posterior), posterior.shape[2])
    first, second = np.empty(shape), np.empty(shape)
    variance = multiply(posterior, w, v, first) + noise
    gain = multiply(squared, w, v, second)
    add_outer(posterior, first, -1 / variance)
    second -= first * (gain / (2 * variance))
    # u c^H + c u^H is a difference of two squares, best conditioned when u and c weigh the same.
    balance = ((first * first).sum() / ((second * second).sum() + 1e-300)) ** 0.25 + 1e-100
    add_outer(squared, second * balance + first / balance, -0.5 / variance)
    add_outer(squared, second * balance - first / balance, 0.5 / variance)


@compiled
def _raise_ratio(
    numerator: Real,
    denominator: Real,
    vector: Real,
    free: int,
    states: Real,
    noise: float,
    restarts: int,
    rng: np.random.Generator,
) -> None:
    """Raise v^H A v / (v^H B v + noise): whatever raises A - ratio B raises the ratio."""
    product, form = np.empty_like(vector), np.empty_like(numerator)
    top, bottom, flat = numerator.ravel(), denominator.ravel(), form.ravel()
    for _ in range(2):
        variance = max(form_product(denominator, vector, product), 0.0) + noise
        ratio = form_product(numerator, vector, product) / variance
        for i in range(len(flat)):
            flat[i] = top[i] - ratio * bottom[i]
        search(form, vector, free, states, restarts // 2, rng)


@compiled
def exchange(
    posterior: Real,
    squared: Real,
    combiners: Real,
    shifts: Real,
    free: int,
    combiner_states: Real,
    shift_states: Real,
    noise: float,
    restarts: int,
    rng: np.random.Generator,
) -> None:
    """Take each pilot out, raise its exact gain x^H P^2 x / (x^H P x + noise), and put it back."""
    antennas, size = len(posterior), posterior.shape[2]
    scratch = np.empty((size, size))
    by_surface, by_antenna = np.empty((2, 2, size, size)), np.empty((2, 2, antennas, antennas))
    for pilot in range(len(combiners)):
        w, v = combiners[pilot], shifts[pilot]
        _condition(posterior, squared, w, v, -noise)
        surface_form(squared, w, scratch, by_surface[0])
        surface_form(posterior, w, scratch, by_surface[1])
        _raise_ratio(by_surface[0], by_surface[1], v, free, shift_states, noise, restarts, rng)
        if antennas > 1:
            antenna_form(squared, v, scratch, by_antenna[0])
            antenna_form(posterior, v, scratch, by_antenna[1])
            _raise_ratio(by_antenna[0], by_antenna[1], w, antennas, combiner_states, noise, 8, rng)
        _condition(posterior, squared, w, v, noise)
