"""Slow drift of the carrier's phase across a frame, as a cubic that is zero at mid-frame."""

from typing import NamedTuple

import numpy as np

from rispilot.core.arrays import Complex, Real, complex_normal, decibels, power
from rispilot.core.estimators.mmse import Posterior

# Prior deviations, at the frame's edge, of the linear, quadratic and cubic terms.
_DEVIATIONS = np.radians([3.0, 1.0, 0.5])
_MOST_STEPS = 12
_SETTLED = 1e-4
_PREDICTION_DRAWS = 32


class Steadied(NamedTuple):
    """Pilots without their drift, (F, Q), its terms, (F, 3), and the error that it still adds."""

    received: Complex
    terms: Real
    added_error: float


def drift_basis(pilots: int) -> Real:
    """Return B, (Q, 3), such that the phase in radians is B @ a for standard normal a."""
    time = (2 * np.arange(pilots) - (pilots - 1)) / max(pilots - 1, 1)
    return np.asarray(time[:, None] ** np.arange(1, 4) * _DEVIATIONS)


def turned_back(received: Complex, terms: Real, basis: Real) -> Complex:
    """Return `received`, (F, Q), without the drift that has these `terms`, (F, 3)."""
    return np.asarray(received * np.exp(-1j * (terms @ basis.T)))


def remove_drift(model: Posterior, received: Complex, basis: Real) -> Steadied:
    """Turn each frame of `received`, (F, Q), back by its most probable drift.

    Gauss-Newton on |whitener (exp(-j B a) y)|^2 + |a|^2 / 2. The drift is three real numbers
    whatever M is, so it costs far fewer pilots than it would as a term of the kernel.
    `basis` holds the rows of `drift_basis` for the pilots received.
    """
    terms = np.zeros((len(received), basis.shape[1]))
    steadied = received
    for _ in range(_MOST_STEPS):
        slopes, covariance = _linearise(model, steadied, basis)
        white = steadied @ model.whitener.T
        pull = 2 * (slopes.conj() @ white[:, :, None]).real - terms[:, :, None]
        step = covariance @ pull
        terms += step[:, :, 0]
        steadied = turned_back(received, terms, basis)
        if (step * pull).sum(axis=1).max() < _SETTLED:
            break
    return Steadied(steadied, terms, _added_error(model, slopes, covariance))


def expected_nmse_db(model: Posterior, drift: bool) -> float:
    """Return the NMSE of whole frames before any is received, allowing for drift if asked."""
    if not drift:
        return model.nmse_db
    pilots = len(model.mixing)
    frames = complex_normal(np.random.default_rng(0), _PREDICTION_DRAWS, pilots) @ model.mixing.T
    added = _added_error(model, *_linearise(model, frames, drift_basis(pilots)))
    return decibels((model.error + added) / model.prior)


def _linearise(model: Posterior, received: Complex, basis: Real) -> tuple[Complex, Real]:
    """Return the innovations' slopes by the terms, (F, 3, Q), and the terms' covariance."""
    turned = 1j * received[:, None, :] * basis.T
    slopes = (turned.reshape(-1, len(basis)) @ model.whitener.T).reshape(turned.shape)
    values, vectors = np.linalg.eigh(2 * (slopes.conj() @ slopes.transpose(0, 2, 1)).real)
    return slopes, (vectors / (values.clip(0) + 1)[:, None, :]) @ vectors.transpose(0, 2, 1)


def _added_error(model: Posterior, slopes: Complex, covariance: Real) -> float:
    # A sample of the frames is enough for a mean, and spares a product three times the estimate's.
    slopes, covariance = slopes[:_PREDICTION_DRAWS], covariance[:_PREDICTION_DRAWS]
    values, vectors = np.linalg.eigh(covariance)
    spread = (vectors * np.sqrt(values.clip(0))[:, None, :]).transpose(0, 2, 1) @ slopes
    moved = np.tensordot(spread, model.loadings, 1)[..., : model.elements]
    return float(power(moved).sum()) / len(slopes)
