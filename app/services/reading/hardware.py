"""Hardware from a request."""

import math

import numpy as np

from rispilot.app.errors import InputError
from rispilot.app.schemas.hardware import HARDWARE_FIELDS, HardwareSpec
from rispilot.app.schemas.shapes import integers, real, refuse_beside, shaped
from rispilot.app.services.reading.coefficients import in_range, refuse_angles
from rispilot.app.services.stored.forms import stored_hardware
from rispilot.app.settings import Limits
from rispilot.app.store.records import Tree
from rispilot.core.hardware import Hardware

_MOST_STATES = 256
_HIGHEST_HERTZ = 1e13
_STATE_RANGE = 1e-6, 1e6


def read_hardware(request: HardwareSpec, limits: Limits) -> tuple[Hardware, Tree]:
    """Return the request's hardware, and its fields in the one form in which they are stored."""
    tree = {name: getattr(request, name) for name in HARDWARE_FIELDS}
    for field in ("antennas", "elements"):
        if tree[field] is None:
            raise InputError(
                f"{field} is required: state the geometry, or name a link or design.", field
            )
    shape = tree["elements"] if isinstance(tree["elements"], list) else [tree["elements"]]
    limits.require("antennas", tree["antennas"], "antennas", "antennas")
    limits.require("elements", math.prod(shape), "elements", "elements")
    tree["rf_chains"] = _chains(request, tree["antennas"])
    tree["frequencies"] = _frequencies(request, limits)
    tree["ris_states"] = _states(request)
    if request.groups is not None:
        tree["groups"] = _groups(request.groups, shape)
    tree["direct_path"] = bool(request.direct_path)
    if request.phase_drift is None:
        tree["phase_drift"] = tree["direct_path"]
    # Offsets take in any drift. Without them the hardware is stored as it always was.
    tree["packet_offsets"] = request.packet_offsets or None
    tree["phase_drift"] &= not request.packet_offsets
    return stored_hardware(tree), tree


def _chains(request: HardwareSpec, antennas: int) -> int | None:
    """One chain is stored as none, so that a link is the same whether it was stated or not."""
    chains = request.rf_chains or 1
    if chains > antennas:
        raise InputError(
            f"rf_chains is {chains}, but there are only {antennas} antennas.", "rf_chains"
        )
    if chains == antennas > 1:
        refuse_beside(request, ["combiner_bits"], "a digital receiver has no combiners")
    return chains if chains > 1 else None


def _frequencies(request: HardwareSpec, limits: Limits) -> np.ndarray | None:
    if request.frequencies is None:
        return None
    frequencies = real(shaped(request.frequencies, "frequencies", S=None), "frequencies")
    limits.require("subcarriers", len(frequencies), "subcarriers", "frequencies")
    gaps, highest = np.diff(np.sort(frequencies)), np.abs(frequencies).max()
    if highest > _HIGHEST_HERTZ:
        raise InputError("frequencies are offsets from the carrier, in hertz.", "frequencies")
    if len(gaps) and gaps.min() <= max(1e-12 * highest, 1e-9):
        raise InputError("frequencies names a subcarrier twice; each may come once.", "frequencies")
    return frequencies + 0.0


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


def _groups(groups: np.ndarray, shape: list[int]) -> np.ndarray:
    on_grid = list(groups.shape) == shape
    return integers(
        groups.ravel() if on_grid else shaped(groups, "groups", N=math.prod(shape)), "groups"
    )
