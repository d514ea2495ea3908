"""Patterns, received pilots and channels from a request."""

from dataclasses import replace

import numpy as np

from rispilot.app.errors import InputError
from rispilot.app.schemas.requests import EstimateRequest, PatternSpec, ReceivedSpec, UpdateRequest
from rispilot.app.schemas.shapes import integers, real, refuse_beside, shaped
from rispilot.app.services.reading.coefficients import in_range, refuse_angles, require_near
from rispilot.app.services.stored.catalogue import Catalogue
from rispilot.app.services.stored.links import Link
from rispilot.app.settings import Limits
from rispilot.core.arrays import Integers
from rispilot.core.hardware import Hardware
from rispilot.core.observation import Observation
from rispilot.core.patterns import Patterns

PATTERN_FIELDS = tuple(PatternSpec.model_fields)
_POWER_RANGE_DB = 250


def chain_axis(chains: int) -> dict[str, int]:
    """Return the axis R, which a caller's arrays have only with several chains."""
    return {"R": chains} if chains > 1 else {}


def band_axis(hardware: Hardware) -> dict[str, int]:
    """Return the axis S, which a caller's arrays have only with frequencies."""
    return {} if hardware.frequencies is None else {"S": hardware.subcarriers}


def as_sent(channels: np.ndarray, hardware: Hardware) -> np.ndarray:
    """Return channels, (F S, M, columns), with the axes of a reply. One frame has no axis F."""
    frames = channels.reshape(-1, *band_axis(hardware).values(), *channels.shape[1:])
    return frames[0] if len(frames) == 1 else frames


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
    if hardware.digital:
        refuse_beside(request, ["combiners"], "a digital receiver samples the antennas themselves")
        return Patterns.at_antennas(shifts, hardware.antennas)
    axes = {"Q": len(shifts), **chain_axis(hardware.rf_chains), "M": hardware.antennas}
    if request.combiners is not None:
        if hardware.rf_chains == 1 and request.combiners.squeeze().ndim == 3:
            raise InputError("combiners has three axes, as Q x R x M; give rf_chains.", "rf_chains")
        combiners = shaped(request.combiners, "combiners", **axes)
    elif hardware.antennas == 1:
        combiners = np.ones((len(shifts), 1))
    else:
        raise InputError(
            f"combiners, {' x '.join(axes)}, is required with more than one antenna. "
            f"For a digital receiver give rf_chains {hardware.antennas} instead.",
            "combiners",
        )
    combiners = in_range(combiners, "combiners")
    if hardware.combiner_states is not None and hardware.antennas > 1:
        # A combiner may come at any scale.
        require_near(combiners / np.abs(combiners).max(), hardware.combiner_states, "combiners")
    return Patterns(combiners.reshape(len(shifts), hardware.rf_chains, -1), shifts)


def read_link_patterns(
    request: EstimateRequest | UpdateRequest, link: Link, stored: Catalogue
) -> Patterns:
    """Return the patterns of a frame of `link`, given outright or by a design's id."""
    ours = link.model.hardware
    if request.design_id is None:
        return read_patterns(request, ours, stored.limits)
    refuse_beside(request, PATTERN_FIELDS, "design_id already names the patterns")
    patterns, theirs = stored.design(request.design_id, link)
    # An unknown shape matches any of its size.
    shapes = {ours.shape, theirs.shape} - {None}
    if (ours.antennas, ours.elements) != (theirs.antennas, theirs.elements) or len(shapes) > 1:
        raise InputError(
            f"The design is for antennas, rows and columns {theirs.grid}, but link {link.id} "
            f"has {ours.grid}. Design for the link.",
            "design_id",
        )
    if ours.rf_chains != theirs.rf_chains:
        raise InputError(
            f"The design is for rf_chains {theirs.rf_chains}, but link {link.id} has "
            f"{ours.rf_chains}. Design for the link.",
            "design_id",
        )
    return patterns


def read_indices(request: ReceivedSpec, pilots: int) -> Integers | None:
    """Return `pilot_indices`, checked against a frame of `pilots`."""
    if request.pilot_indices is None:
        return None
    listed = shaped(request.pilot_indices, "pilot_indices", Q=None)
    indices = integers(listed, "pilot_indices", pilots)
    if len(np.unique(indices)) < len(indices):
        raise InputError("pilot_indices names a pilot twice; each may come once.", "pilot_indices")
    return indices


def read_received(
    request: ReceivedSpec, patterns: Patterns, hardware: Hardware, limits: Limits
) -> Observation:
    """Return the received pilots. Without frequencies, each row is a frame."""
    given, field = read_samples(request), request.samples_field
    if given is None:
        raise InputError("received is required, or power_db.", "received")
    pilots, band = len(patterns), band_axis(hardware)
    indices = read_indices(request, pilots)
    count = pilots if indices is None else len(indices)
    try:
        values = shaped(given, field, F=None, **band, Q=count, **chain_axis(patterns.chains))
    except InputError as error:
        hint = " If pilots are missing, say which it holds in pilot_indices." * (indices is None)
        if band and band["S"] not in given.shape:
            hint = " It needs a row for each of frequencies, and no others."
        if not band and given.squeeze().ndim == 3 + (patterns.chains > 1):
            hint = " An axis over subcarriers needs frequencies."
        raise InputError(f"{error}{hint * ('transposed' not in str(error))}", field) from None
    limits.require("frames", len(values), "frames", field)
    symbols, shape = request.pilot_symbols, (len(values), hardware.subcarriers, count)
    if symbols is not None:
        symbols = _symbols(symbols, {"F": len(values), **band, "Q": count}, pilots, indices)
    symbols = without_missing(request, symbols, shape[0] * shape[1], count)
    values = values.reshape(-1, count, patterns.chains).astype(complex, copy=False)
    observed = Observation.of_frames(patterns, values, indices, symbols, hardware.subcarriers)
    if request.power_db is None:
        return observed
    return replace(observed, power_only=True).without_stand_ins()


def read_samples(request: ReceivedSpec) -> np.ndarray | None:
    """Return `received`, or the moduli that `power_db` stands for."""
    if request.power_db is None:
        return request.received
    refuse_beside(request, ["received"], "power_db stands in its place")
    levels = real(request.power_db, "power_db")
    if np.abs(levels).max() > _POWER_RANGE_DB:
        raise InputError(
            f"power_db reaches {levels.flat[np.abs(levels).argmax()]:.4g}, beyond "
            f"+-{_POWER_RANGE_DB} dB. Send decibels, and mark lost packets in missing.",
            "power_db",
        )
    return np.asarray(10 ** (levels / 20))


def _symbols(
    symbols: np.ndarray, axes: dict[str, int], pilots: int, indices: Integers | None
) -> np.ndarray:
    """Return `pilot_symbols` as (1, q), or with a row for each snapshot of these `axes`."""
    *leading, count = axes.values()
    column = symbols.shape == (leading[-1], 1)
    if column and leading[-1] in (count, pilots) and (symbols != symbols[0]).any():
        raise InputError(
            f"pilot_symbols could be one for each pilot, or one for each "
            f"{'subcarrier' if 'S' in axes else 'frame'}. Send them as one row, or as "
            f"{' x '.join(list(axes)[-2:])}.",
            "pilot_symbols",
        )
    if symbols.size == 1:
        symbols = np.full(count, symbols.item())
    elif indices is not None and symbols.size == pilots == max(symbols.shape):
        # One symbol for each pilot of the design, unless that is also the shape of `received`.
        symbols = symbols if pilots == count else symbols.ravel()[indices]
    elif column and leading[-1] != count:
        symbols = np.repeat(symbols, count, axis=1)
    # The frames may share them, and then so may the subcarriers.
    if symbols.size in (count, leading[-1] * count) and ("S" in axes or symbols.size == count):
        axes = axes | dict.fromkeys(list(axes)[: -1 - (symbols.size > count)], 1)
    symbols = shaped(symbols, "pilot_symbols", **axes).astype(complex, copy=False)
    if symbols.any():
        symbols = in_range(symbols, "pilot_symbols")
    return np.broadcast_to(
        symbols, (*leading, count) if symbols.size > count else symbols.shape
    ).reshape(-1, count)


def without_missing(
    request: ReceivedSpec, symbols: np.ndarray | None, frames: int, pilots: int
) -> np.ndarray | None:
    """Return `symbols`, (F or 1, q), with zero for each pilot that has lost any of its samples."""
    if request.missing is None or request.samples is None:
        return symbols
    if request.missing.squeeze().shape != request.samples.squeeze().shape:
        raise InputError(f"missing must be shaped as {request.samples_field}.", "missing")
    lost = lost_pilots(request.missing.reshape(frames, pilots, -1) != 0)
    return np.where(lost, 0j, 1 if symbols is None else symbols)


def lost_pilots(missing: np.ndarray) -> np.ndarray:
    """Return the pilots, (F, q), that have any sample marked in `missing`, (F, q, R)."""
    dead = missing.all(axis=(0, 1))
    if missing.shape[1] > 1 and dead.any() and not missing.all():
        raise InputError(
            f"Chain {dead.argmax()} is missing from every pilot, and a pilot counts only with all "
            "its chains. Send the others as a receiver with fewer rf_chains and their combiners; "
            "a digital receiver's are rows of the identity.",
            "received",
        )
    return np.asarray(missing.any(axis=2))


def read_channels(given: np.ndarray, field: str, hardware: Hardware, limits: Limits) -> np.ndarray:
    """Return the channels in `field` as (F S, M, columns)."""
    band = band_axis(hardware)
    axes = {"F" if band else "S": None, **band, "M": hardware.antennas}
    axes["N+1" if hardware.direct_path else "N"] = hardware.columns
    channels = shaped(given, field, **axes).astype(complex, copy=False)
    limits.require("frames", len(channels), "channels", field)
    return channels.reshape(-1, hardware.antennas, hardware.columns)
