"""A steady offset between the two oscillators, which turns each pilot by the same angle."""

import numpy as np

from rispilot.core.arrays import Complex, Integers, Real

_OVERSAMPLING = 8
# Chance makes some offset look this much likelier than none in few frames of a thousand.
_NATS = 8.0
# So many frames show whether there is an offset to look for in the others.
_TRIED = 32


def carrier_turns(samples: Complex, whitener: Complex, pilots: Integers) -> Real:
    """Return the radians a pilot that each frame of `samples`, (F, S, n), turns by; or zero.

    For the subcarriers y, a `whitener` W and the `pilots` p of the n rows, that is the w with the
    least sum of |W (y exp(-j w p))|^2. As a function of w this is a Fourier series over the lags.
    """
    lags = (pilots[:, None] - pilots).ravel()
    points = _OVERSAMPLING * 2 ** int(np.ptp(pilots)).bit_length()
    precision, turns = (whitener.conj().T @ whitener).ravel(), np.zeros(len(samples))
    for index, frame in enumerate(samples):
        if index == _TRIED and not turns.any():
            break
        terms = precision * (frame.conj().T @ frame).ravel()
        series = np.bincount(lags % points, terms.real, points)
        series = series + 1j * np.bincount(lags % points, terms.imag, points)
        costs = np.fft.fft(series.conj()).real
        best = int(costs.argmin())
        if costs[best] + _NATS * len(frame) ** 0.5 < costs[0]:
            left, middle, right = costs[[best - 1, best, (best + 1) % points]]
            place = best + (left - right) / (2 * (left - 2 * middle + right) or 1.0)
            turns[index] = np.angle(np.exp(2j * np.pi * place / points))
    return turns
