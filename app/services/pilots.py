"""Patterns, received pilots and channels from a request."""

import numpy as np

from app.errors import InputError
from app.schemas.requests import PatternSpec, ReceivedSpec
from app.services.coefficients import in_range, refuse_angles, require_near
from app.services.shapes import integers, shaped
from app.settings import Limits
from core.arrays import Integers
from core.estimators import Received
from core.hardware import Hardware, nearest_states
from core.patterns import Patterns

PATTERN_FIELDS = tuple(PatternSpec.model_fields)


def has_patterns(request: PatternSpec) -> bool:
    """Whether the caller brought any part of its own patterns."""
    return any(getattr(request, field) is not None for field in PATTERN_FIELDS)


def surface_patterns(request: PatternSpec, hardware: Hardware) -> np.ndarray:
    """Return the caller's phase shifts, (Q, N), which may come as the numbers of states."""
    states = hardware.ris_states
    if request.phase_shifts is not None and request.state_indices is not None:
        raise InputError("Give phase_shifts or state_indices, not both.", "state_indices")
    if request.phase_shifts is not None:
        shifts = shaped(request.phase_shifts, "phase_shifts", Q=None, N=hardware.elements)
        if states is None:
            refuse_angles(shifts, "phase_shifts")
        else:
            require_near(shifts, states, "phase_shifts")
    elif request.state_indices is None:
        raise InputError(
            "The patterns are missing: give phase_shifts or state_indices, or a design_id.",
            "phase_shifts",
        )
    elif states is None:
        raise InputError("state_indices needs phase_bits or ris_states.", "state_indices")
    else:
        indices = shaped(request.state_indices, "state_indices", Q=None, N=hardware.elements)
        shifts = states[integers(indices, "state_indices", len(states))]
    return in_range(shifts, "phase_shifts")


def read_patterns(request: PatternSpec, hardware: Hardware, limits: Limits) -> Patterns:
    """Return the caller's patterns as given."""
    shifts = surface_patterns(request, hardware)
    limits.require("pilots", len(shifts), "pilots", "phase_shifts")
    if request.combiners is not None:
        combiners = shaped(request.combiners, "combiners", Q=len(shifts), M=hardware.antennas)
    elif hardware.antennas == 1:
        combiners = np.ones((len(shifts), 1))
    else:
        raise InputError("combiners, Q x M, is required with more than one antenna.", "combiners")
    combiners = in_range(combiners, "combiners")
    if hardware.combiner_states is not None and hardware.antennas > 1:
        # A combiner may come at any scale.
        require_near(combiners / np.abs(combiners).max(), hardware.combiner_states, "combiners")
    return Patterns(combiners, shifts)


def state_indices(patterns: Patterns, hardware: Hardware) -> Integers | None:
    """Return each phase shift's state, unless there are no states or it is none of them."""
    if hardware.ris_states is None:
        return None
    indices = nearest_states(patterns.phase_shifts, hardware.ris_states)
    distance = np.abs(hardware.ris_states[indices] - patterns.phase_shifts).max()
    return indices if distance <= 1e-4 * np.abs(hardware.ris_states).max() else None


def read_indices(request: ReceivedSpec, pilots: int) -> Integers | None:
    """Return `pilot_indices`, checked against a frame of `pilots`."""
    if request.pilot_indices is None:
        return None
    listed = shaped(request.pilot_indices, "pilot_indices", Q=None)
    indices = integers(listed, "pilot_indices", pilots)
    if len(np.unique(indices)) < len(indices):
        raise InputError("pilot_indices names a pilot twice; each may come once.", "pilot_indices")
    return indices


def read_received(request: ReceivedSpec, pilots: int, limits: Limits) -> Received:
    """Return the received pilots of frames that have `pilots` patterns."""
    if request.received is None:
        raise InputError("received is required.", "received")
    indices = read_indices(request, pilots)
    count = pilots if indices is None else len(indices)
    try:
        values = shaped(request.received, "received", F=None, Q=count).astype(complex, copy=False)
    except InputError as error:
        hint = " If pilots are missing, say which it holds in pilot_indices." * (indices is None)
        raise InputError(f"{error}{hint}", "received") from None
    limits.require("frames", len(values), "frames", "received")
    symbols = request.pilot_symbols
    if symbols is not None:
        if symbols.size == 1:
            symbols = np.full(count, symbols.item())
        elif indices is not None and symbols.size == pilots == max(symbols.shape):
            # One symbol for each pilot of the design, unless that is also the shape of `received`.
            symbols = symbols if pilots == count else symbols.ravel()[indices]
        elif symbols.shape == (len(values), 1) != (count, 1):
            symbols = np.repeat(symbols, count, axis=1)
        frames = 1 if symbols.size == count else len(values)
        symbols = shaped(symbols, "pilot_symbols", F=frames, Q=count).astype(complex, copy=False)
        if symbols.any():
            symbols = in_range(symbols, "pilot_symbols")
    return Received(values, indices, symbols)


def read_channels(given: np.ndarray, hardware: Hardware, limits: Limits) -> np.ndarray:
    """Return `channel` as (S, M, columns)."""
    axes = {
        "S": None,
        "M": hardware.antennas,
        "N+1" if hardware.direct_path else "N": hardware.columns,
    }
    channels = shaped(given, "channel", **axes).astype(complex, copy=False)
    limits.require("frames", len(channels), "channels", "channel")
    return channels
