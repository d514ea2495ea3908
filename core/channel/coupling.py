"""Mutual coupling as a matrix C that turns an uncoupled response a into C a."""

import numpy as np
from scipy.special import gamma, jv, sici

from rispilot.core.arrays import Complex, Real

# A patch's power pattern is cos^q of the angle from its normal.
PATCH_EXPONENT = 1.0
_PATCH_LOSS = 0.05


def dipole_impedance(distance: Real) -> Complex:
    """Return the induced-EMF impedance, in ohms, of side-by-side half-wave dipoles.

    `distance` is in wavelengths; zero gives the self impedance.
    """
    apart = np.where(distance > 0, distance, 1.0)
    diagonal = np.hypot(apart, 0.5)
    # The last is diagonal - 0.5, in a form that does not cancel.
    lengths = np.array([apart, diagonal + 0.5, apart**2 / (diagonal + 0.5)])
    sine, cosine = sici(2 * np.pi * lengths)
    mutual = 30 * np.tensordot([2, -1, -1], cosine - 1j * sine, 1)
    sine, cosine = sici(2 * np.pi)
    own = 30 * (np.euler_gamma + np.log(2 * np.pi) - cosine + 1j * sine)
    return np.asarray(np.where(distance > 0, mutual, own))


def patch_overlap(distance: Real) -> Real:
    """Return the overlap of two patches' patterns, which is their mutual resistance."""
    order, angle = (PATCH_EXPONENT + 1) / 2, 2 * np.pi * np.where(distance > 0, distance, 1.0)
    return np.where(distance > 0, gamma(order + 1) * (2 / angle) ** order * jv(order, angle), 1.0)


def dipole_coupling(distances: Real) -> Complex:
    """Return C for dipoles with these distances between them, (M, M)."""
    return _under_matched_loads(dipole_impedance(distances))


def patch_coupling(distances: Real) -> Complex:
    """Return C for resonant, slightly lossy patches with these distances between them."""
    return _under_matched_loads(patch_overlap(distances) + _PATCH_LOSS * np.eye(len(distances)))


def scattering_coupling(s_parameters: Complex) -> Complex:
    """Return C, up to a factor, for ports loaded with the S-parameters' reference impedance."""
    return np.asarray(np.eye(len(s_parameters)) - s_parameters)


def _under_matched_loads(impedance: Complex) -> Complex:
    own = impedance[0, 0]
    loaded = impedance + np.conj(own) * np.eye(len(impedance))
    return np.asarray((own + np.conj(own)) * np.linalg.inv(loaded))
