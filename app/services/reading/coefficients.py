"""Tell reflection coefficients from the angles and bits that are sent in their place."""

import numpy as np

from rispilot.app.errors import InputError
from rispilot.core.hardware import nearest_states

_RANGE = 1e-12, 1e12
_ROUNDING = 1e-17
# A passive element reflects at most 1, and a quarter turn in radians is already above this.
_LARGEST_REAL = 1.5
# As a share of the largest state. States 5 dB down and 30 degrees off are nearer; zero is not.
_NEAR = 2 / 3


def in_range(values: np.ndarray, field: str) -> np.ndarray:
    """Return `values` as complex numbers, unless their scale would defeat double precision."""
    moduli = np.abs(values)
    peak = moduli.max()
    if not _RANGE[0] <= peak <= _RANGE[1]:
        found = "is all zero" if peak == 0 else f"peaks at {peak:.3g}"
        raise InputError(
            f"{field} {found}; its largest modulus must lie between {_RANGE[0]:g} "
            f"and {_RANGE[1]:g}.",
            field,
        )
    # What rounding would hide in any sum is zero, so that nothing is ever divided by it.
    return np.where(moduli < _ROUNDING * peak, 0j, values)


def refuse_angles(values: np.ndarray, field: str) -> None:
    """Refuse real values far above 1."""
    if not values.imag.any() and (peak := np.abs(values).max()) > _LARGEST_REAL:
        raise InputError(
            f"{field} is real and reaches {peak:.4g}, but holds linear reflection coefficients. "
            f"{_likely_mistake(values, field)} For a surface that amplifies, divide by its gain.",
            field,
        )


def require_near(values: np.ndarray, states: np.ndarray, field: str) -> None:
    """Refuse values that are plainly none of the declared `states`."""
    nearest = nearest_states(values, states)
    far = np.abs(values - states[nearest]) > _NEAR * np.abs(states).max()
    if far.any() and len(np.unique(nearest[~far])) > 1:
        far &= values != 0  # Beside two states in use, zero is an element turned off, not a bit.
    if far.any():
        place = np.unravel_index(far.argmax(), far.shape)
        raise InputError(
            f"{field} is off the declared states, first at {[int(k) for k in place]}. "
            f"{_likely_mistake(values, field)}",
            field,
        )


def _likely_mistake(values: np.ndarray, field: str) -> str:
    if values.imag.any() or (np.abs(values).max() < 1 and field != "ris_states"):
        if field == "combiners":
            return "Check combiner_bits, or drop it."
        return "If the states are not ideal, give the measured ones as ris_states."
    peak, whole = np.abs(values).max(), (values.real % 1 == 0).all()
    unit = "degrees" if peak > 2 * np.pi + 0.1 else "radians"
    remedy = "exp(j angle)" if unit == "radians" else "exp(j angle pi / 180)"
    if field == "ris_states":
        return f"If they are angles in {unit}, send {remedy}; if gains in dB, 10^(gain / 20)."
    if field == "phase_shifts" and whole and peak < 90 and values.real.min() >= 0:
        return (
            "If they are bits or the numbers of states, send them as state_indices, counted from "
            "0, with phase_bits or ris_states; if angles, send exp(j angle)."
        )
    indices = " or, with states, state_indices" if field == "phase_shifts" else ""
    return f"They look like angles in {unit}: send {remedy}{indices}."
