"""Read a stream's messages."""

import numpy as np

from rispilot.app.errors import InputError
from rispilot.app.schemas.requests import StreamMessage
from rispilot.app.schemas.shapes import refuse_beside, shaped
from rispilot.app.services.reading.pilots import read_indices
from rispilot.codec import CodecError, checked
from rispilot.core.estimators import Received


def read_next_pilots(message: StreamMessage, passed: np.ndarray) -> Received | None:
    """Return a message's pilots, if it has any, for a frame that has `passed` some, (Q,)."""
    if message.received is None:
        if not message.end_frame:
            raise InputError("A message needs received, or end_frame.", "received")
        refuse_beside(message, ("pilot_indices", "pilot_symbols"), "it needs received")
        return None
    indices = read_indices(message, len(passed))
    values = shaped(message.received, "received", Q=None if indices is None else len(indices))
    if indices is None:
        start = int(np.flatnonzero(passed)[-1]) + 1 if passed.any() else 0
        if start + len(values) > len(passed):
            raise InputError(
                f"received holds {len(values)} pilots, but only {len(passed) - start} follow "
                'the last one sent. Use pilot_indices for gaps, or send "end_frame": true.',
                "received",
            )
        indices = np.arange(start, start + len(values))
    elif passed[indices].any():
        raise InputError(
            "pilot_indices names a pilot that this frame already has.", "pilot_indices"
        )
    if message.pilot_symbols is None:
        return Received(values[None], indices)
    symbols = shaped(message.pilot_symbols, "pilot_symbols", Q=len(values))
    if ((np.abs(np.abs(symbols) - 1) > 1e-4) & (symbols != 0)).any():
        raise InputError(
            "A stream's pilot_symbols have modulus one or zero. Use POST /estimate for others.",
            "pilot_symbols",
        )
    return Received(values[None], indices, symbols[None])


def read_whole_frames(frames: np.ndarray) -> Received:
    """Return whole frames, (F, Q), in which NaN marks a missing pilot."""
    missing = np.isnan(frames)
    try:
        values = checked(np.where(missing, 0, frames))
    except CodecError as error:
        raise InputError(f"The binary message {error}.", "received") from None
    return Received(values, None, 1.0 - missing if missing.any() else None)
