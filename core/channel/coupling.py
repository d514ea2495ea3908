"""Mutual coupling as a matrix C that turns an uncoupled response a into C a."""

import numpy as np
from scipy.linalg import inv
from scipy.special import gamma, jv, sici

from rispilot.core.arrays import Complex, Real

# A patch's power pattern is cos^q of the angle from its normal.
PATCH_EXPONENT = 1.0
_PATCH_LOSS = 0.05


def dipole_impedance(distance: Real) -> Complex:
    """Return the induced-EMF impedance, in ohms, of side-by-side half-wave dipoles.

    Z = 30 (2 E(d) - E(r + 1/2) - E(r - 1/2)), with r = sqrt(d^2 + 1/4) and
    E(x) = Ci(2 pi x) - j Si(2 pi x). `distance` d, of any shape, is in wavelengths; zero gives
    the self impedance, 73.1 + 42.5j.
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
    """Return the overlap of two patches' patterns, their mutual resistance over their own.

    It is Gamma(v + 1) (2 / x)^v J_v(x), with v = (PATCH_EXPONENT + 1) / 2 and x = 2 pi d.
    `distance` d, of any shape, is in wavelengths; zero gives one.
    """
    order, angle = (PATCH_EXPONENT + 1) / 2, 2 * np.pi * np.where(distance > 0, distance, 1.0)
    return np.where(distance > 0, gamma(order + 1) * (2 / angle) ** order * jv(order, angle), 1.0)


def patch_impedance(distance: Real) -> Real:
    """Return that of resonant, slightly lossy patches, over the resistance of a lossless one."""
    return np.asarray(patch_overlap(distance) + _PATCH_LOSS * (distance == 0))


def scattering_coupling(s_parameters: Complex) -> Complex:
    """Return C = I - S, (ports, ports), for ports loaded with the reference impedance of S.

    This is the coupling up to a factor.
    """
    return np.asarray(np.eye(len(s_parameters)) - s_parameters)


def under_matched_loads(impedance: Complex) -> Complex:
    """Return C = 2 Re(z) (Z + conj(z) I)^-1, for like elements' `impedance` Z; z = Z[0, 0]."""
    own, loaded = impedance[0, 0], impedance.copy()
    loaded.ravel()[:: len(loaded) + 1] += np.conj(own)
    coupling = inv(loaded.T, overwrite_a=True, check_finite=False).T
    coupling *= 2 * own.real
    return np.asarray(coupling)
