"""Slow drift of the carrier's phase across a frame, as a cubic that is zero at mid-frame."""

from typing import NamedTuple

import numpy as np

from rispilot.core.arrays import Complex, Real, complex_normal, power
from rispilot.core.estimators.mmse import Posterior

_MOST_STEPS = 12
_SETTLED = 1e-4
_PREDICTION_DRAWS, _PREDICTION_SAMPLES = 32, 8192


class Steadied(NamedTuple):
    """Samples without their drift, (k, n), its terms, (k, 3), and the error that it still adds."""

    samples: Complex
    terms: Real
    added_error: float


def remove_drift(
    model: Posterior, samples: Complex, basis: Real | None, expected: Real | None = None
) -> Steadied:
    """Turn each row of `samples`, (k, n), back by its most probable drift.

    Gauss-Newton on |innovations(exp(-j B a) y)|^2 + |a - expected|^2 / 2, for the `basis` B,
    (n, 3), or None where there is no drift. The drift is three real numbers whatever M is, so it
    costs far fewer pilots than it would as a term of the kernel.
    """
    expected = np.zeros((len(samples), 3)) if expected is None else expected
    if basis is None:
        return Steadied(samples, expected, 0.0)
    terms, steadied = expected.copy(), samples * np.exp(-1j * (expected @ basis.T))
    for _ in range(_MOST_STEPS):
        slopes, covariance = _linearise(model, steadied, basis)
        white = model.innovations(steadied)
        pull = 2 * (slopes.conj() @ white[:, :, None]).real - (terms - expected)[:, :, None]
        step = covariance @ pull
        terms += step[:, :, 0]
        steadied = samples * np.exp(-1j * (terms @ basis.T))
        if (step * pull).sum(axis=1).max() < _SETTLED:
            break
    return Steadied(steadied, terms, _added_error(model, slopes, covariance))


def expected_nmse(model: Posterior, basis: Real | None) -> float:
    """Return the NMSE of whole frames before any is received, with the drift's share of it."""
    if basis is None:
        return model.error / model.prior
    frames = model.samples(complex_normal(np.random.default_rng(0), _draws(len(basis)), len(basis)))
    added = _added_error(model, *_linearise(model, frames, basis))
    return (model.error + added) / model.prior


def _linearise(model: Posterior, samples: Complex, basis: Real) -> tuple[Complex, Real]:
    """Return the innovations' slopes by the terms, (k, 3, n), and the terms' covariance."""
    turned = 1j * samples[:, None, :] * basis.T
    slopes = model.innovations(turned.reshape(-1, len(basis))).reshape(turned.shape)
    values, vectors = np.linalg.eigh(2 * (slopes.conj() @ slopes.transpose(0, 2, 1)).real)
    return slopes, (vectors / (values.clip(0) + 1)[:, None, :]) @ vectors.transpose(0, 2, 1)


def _added_error(model: Posterior, slopes: Complex, covariance: Real) -> float:
    # A sample of the frames is enough for a mean, and spares a product three times the estimate's.
    slopes, covariance = (each[: _draws(slopes.shape[2])] for each in (slopes, covariance))
    values, vectors = np.linalg.eigh(covariance)
    spread = (vectors * np.sqrt(values.clip(0))[:, None, :]).transpose(0, 2, 1) @ slopes
    moved = model.channels(spread.reshape(-1, spread.shape[2]))[..., : model.elements]
    return 3 * float(power(moved).sum()) / len(moved)


def _draws(samples: int) -> int:
    return min(max(_PREDICTION_SAMPLES // samples, 2), _PREDICTION_DRAWS)
