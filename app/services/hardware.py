"""Hardware from a request, and its stored form."""

import numpy as np

from app.errors import InputError
from app.schemas.requests import HardwareSpec
from app.services.coefficients import in_range, refuse_angles
from app.services.shapes import integers, shaped
from app.settings import Limits
from app.store.records import Tree
from core.hardware import Hardware, uniform_states

HARDWARE_FIELDS = tuple(HardwareSpec.model_fields)
_MOST_STATES = 256
_STATE_RANGE = 1e-6, 1e6


def describe_hardware(request: HardwareSpec, limits: Limits) -> Tree:
    """Return the request's geometry and hardware, checked, in the one form that is stored."""
    for field in ("antennas", "elements"):
        if getattr(request, field) is None:
            raise InputError(
                f"{field} is required: state the geometry, or name a link or design.", field
            )
    assert request.antennas is not None and request.elements is not None
    shape = request.elements if isinstance(request.elements, list) else None
    elements = shape[0] * shape[1] if shape else request.elements
    assert isinstance(elements, int)
    limits.require("antennas", request.antennas, "antennas", "antennas")
    limits.require("elements", elements, "elements", "elements")
    direct_path = bool(request.direct_path)
    return {
        "antennas": request.antennas,
        "elements": request.elements,
        "phase_bits": request.phase_bits,
        "ris_states": _states(request),
        "combiner_bits": request.combiner_bits,
        "groups": None if request.groups is None else _groups(request.groups, elements, shape),
        "direct_path": direct_path,
        "phase_drift": direct_path if request.phase_drift is None else request.phase_drift,
    }


def build_hardware(tree: Tree) -> Hardware:
    """Return the hardware that `describe_hardware` described."""
    elements, phase_bits, combiner_bits = map(tree.get, ("elements", "phase_bits", "combiner_bits"))
    shape = (elements[0], elements[1]) if isinstance(elements, list) else None
    return Hardware(
        tree["antennas"],
        shape[0] * shape[1] if shape else tree["elements"],
        shape,
        uniform_states(phase_bits) if phase_bits else tree.get("ris_states"),
        uniform_states(combiner_bits) if combiner_bits else None,
        tree.get("groups"),
        tree["direct_path"],
        tree["phase_drift"],
    )


def _states(request: HardwareSpec) -> np.ndarray | None:
    if request.ris_states is None:
        return None
    if request.phase_bits is not None:
        raise InputError("Give phase_bits or ris_states, not both.", "ris_states")
    states = shaped(request.ris_states, "ris_states", K=None).astype(complex)
    if len(states) > _MOST_STATES or (states == states[0]).all():
        raise InputError(
            f"ris_states needs between 2 and {_MOST_STATES} different values.", "ris_states"
        )
    refuse_angles(states, "ris_states")
    if not _STATE_RANGE[0] <= np.abs(states).max() <= _STATE_RANGE[1]:
        raise InputError(
            "ris_states are linear reflection coefficients; the largest modulus must lie between "
            f"{_STATE_RANGE[0]:g} and {_STATE_RANGE[1]:g}.",
            "ris_states",
        )
    return in_range(states, "ris_states")


def _groups(groups: np.ndarray, elements: int, shape: list[int] | None) -> np.ndarray:
    flat = groups.ravel() if list(groups.shape) == shape else shaped(groups, "groups", N=elements)
    return integers(flat, "groups")
