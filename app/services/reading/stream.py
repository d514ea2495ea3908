"""Read a stream's messages."""

from dataclasses import replace

import numpy as np

from rispilot.app.errors import InputError
from rispilot.app.schemas.requests import StreamMessage
from rispilot.app.schemas.shapes import refuse_beside, shaped
from rispilot.app.services.reading.pilots import (
    band_axis,
    chain_axis,
    lost_pilots,
    read_indices,
    read_samples,
    without_missing,
)
from rispilot.codec import CodecError, checked
from rispilot.core.hardware import Hardware
from rispilot.core.observation import Observation
from rispilot.core.patterns import Patterns


def read_next_pilots(
    message: StreamMessage, patterns: Patterns, hardware: Hardware, passed: np.ndarray
) -> Observation | None:
    """Return a message's pilots, if it has any, for a frame that has `passed` some, (Q,)."""
    if (given := read_samples(message)) is None:
        if not message.end_frame:
            raise InputError("A message needs received, or end_frame.", "received")
        refuse_beside(message, ("pilot_indices", "pilot_symbols", "missing"), "it needs received")
        return None
    indices = read_indices(message, len(passed))
    band, count = band_axis(hardware), None if indices is None else len(indices)
    values = shaped(given, message.samples_field, **band, Q=count, **chain_axis(patterns.chains))
    values = values.reshape(hardware.subcarriers, -1, patterns.chains)
    count = values.shape[1]
    if indices is None:
        start = int(np.flatnonzero(passed)[-1]) + 1 if passed.any() else 0
        if start + count > len(passed):
            raise InputError(
                f"received holds {count} pilots, but only {len(passed) - start} follow "
                'the last one sent. Use pilot_indices for gaps, or send "end_frame": true.',
                "received",
            )
        indices = np.arange(start, start + count)
    elif passed[indices].any():
        raise InputError(
            "pilot_indices names a pilot that this frame already has.", "pilot_indices"
        )
    symbols = message.pilot_symbols
    if symbols is not None:
        shared = {} if symbols.size == count else band
        symbols = shaped(symbols, "pilot_symbols", **shared, Q=count).reshape(-1, count)
        if ((np.abs(np.abs(symbols) - 1) > 1e-4) & (symbols != 0)).any():
            raise InputError(
                "A stream's pilot_symbols have modulus one or zero. Use POST /estimate for others.",
                "pilot_symbols",
            )
    symbols = without_missing(message, symbols, len(values), count)
    pilots = Observation.of_frames(patterns, values, indices, symbols, len(values))
    return replace(pilots, power_only=message.power_db is not None)


def read_whole_frames(frames: np.ndarray, patterns: Patterns, subcarriers: int) -> Observation:
    """Return whole frames, (F S, Q R), in which NaN marks a missing pilot."""
    missing = np.isnan(frames)
    try:
        values = checked(np.where(missing, 0, frames))
    except CodecError as error:
        raise InputError(f"The binary message {error}.", "received") from None
    lost = lost_pilots(missing.reshape(len(frames), len(patterns), -1))
    return Observation.of_frames(
        patterns, values, None, 1.0 - lost if lost.any() else None, subcarriers
    )
