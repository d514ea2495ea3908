"""One stream of pilots under one design."""

from functools import cached_property

import numpy as np

from app.errors import InputError
from app.schemas.replies import StreamReply
from app.schemas.requests import StreamMessage
from app.services import advice, budget
from app.services.kernels import footprint
from app.services.pilots import read_indices
from app.services.shapes import refuse_beside, shaped
from app.settings import Limits
from core.estimators import Estimator, Received, SequentialEstimator
from rispilot.codec import CodecError, checked

_WIRE = np.dtype("<c8")


class Stream:
    """A message that is refused leaves the frame in progress as it was."""

    def __init__(self, estimator: Estimator, limits: Limits) -> None:
        self._estimator, self._limits, self._whole = estimator, limits, estimator.whole
        self.pilots, self._kernel = len(estimator.patterns), footprint(estimator.kernel())
        # The pilots of this frame that have come, or were marked as not sent.
        self._passed = np.zeros(self.pilots, bool)
        self.products_per_frame = self._whole.loadings.size * (
            20 if estimator.hardware.phase_drift else 1
        )

    @cached_property
    def _frame(self) -> SequentialEstimator:
        return SequentialEstimator(self._whole, self._estimator.hardware.phase_drift)

    @cached_property
    def _wire_gain(self) -> np.ndarray:
        return self._whole.gain.astype(_WIRE)

    def add(self, message: StreamMessage) -> StreamReply:
        """Take the next pilots of the frame, and return the estimate so far."""
        frame = self._frame
        if message.received is not None:
            indices, values, symbols = self._pilots(message, message.received)
            sent = symbols != 0
            frame.add(indices[sent], values[sent] / symbols[sent])
            self._passed[indices] = True
        elif message.end_frame:
            refuse_beside(message, ("pilot_indices", "pilot_symbols"), "it needs received")
        else:
            raise InputError("A message needs received, or end_frame.", "received")
        channel, nmse_db = frame.estimate()
        count, complete = frame.count, message.end_frame or bool(self._passed.all())
        warnings = advice.about_received(frame.values) if complete else []
        if complete:
            frame.restart()
            self._passed[:] = False
        return StreamReply(
            channel=channel,
            predicted_nmse_db=nmse_db,
            pilots_received=count,
            frame_complete=complete,
            warnings=warnings,
        )

    def estimate_frames(self, message: bytes) -> bytes:
        """Return the channels of whole frames; both are complex64, and NaN is a missing pilot."""
        frames, rest = divmod(len(message), self.pilots * _WIRE.itemsize)
        if rest or not frames:
            raise InputError(
                f"A binary message holds whole frames of {self.pilots} complex64 pilots, "
                f"{self.pilots * _WIRE.itemsize} bytes each; this one has {len(message)} bytes.",
                "received",
            )
        hardware, limits = self._estimator.hardware, self._limits
        limits.require("frames", frames, "frames", "received")
        budget.estimates(hardware, self.pilots, frames, "mmse").require(limits, "received")
        received = np.frombuffer(message, _WIRE).reshape(frames, -1)
        with np.errstate(all="ignore"):
            if not (hardware.direct_path or hardware.phase_drift):
                # The wire has already rounded the pilots as much as this product does.
                channels = received @ self._wire_gain
                if np.isfinite(channels.view("<f4")).all():
                    return bytes(channels.tobytes())
            missing = np.isnan(received)
            try:
                values = checked(np.where(missing, 0, received))
            except CodecError as error:
                raise InputError(f"The binary message {error}.", "received") from None
            pilots = Received(values, None, 1.0 - missing if missing.any() else None)
            budget.posteriors(hardware, self._kernel, pilots).require(limits, "received")
            channels = self._estimator.mmse(pilots).channels.astype(_WIRE)
        if not np.isfinite(channels).all():
            raise InputError(
                "These channels overflow complex64. Scale kernel and pilots down, or send text.",
                "received",
            )
        return bytes(channels.tobytes())

    def _pilots(
        self, message: StreamMessage, received: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        indices, had = read_indices(message, self.pilots), np.flatnonzero(self._passed)
        values = shaped(received, "received", Q=None if indices is None else len(indices))
        if indices is None:
            start = int(had.max()) + 1 if len(had) else 0
            if start + len(values) > self.pilots:
                raise InputError(
                    f"received holds {len(values)} pilots, but only {self.pilots - start} follow "
                    'the last one sent. Use pilot_indices for gaps, or send "end_frame": true.',
                    "received",
                )
            indices = np.arange(start, start + len(values))
        elif np.isin(indices, had).any():
            raise InputError(
                "pilot_indices names a pilot that this frame already has.", "pilot_indices"
            )
        if message.pilot_symbols is None:
            return indices, values, np.ones(len(values))
        symbols = shaped(message.pilot_symbols, "pilot_symbols", Q=len(values))
        if ((np.abs(np.abs(symbols) - 1) > 1e-4) & (symbols != 0)).any():
            raise InputError(
                "A stream's pilot_symbols have modulus one or zero. Use POST /estimate for others.",
                "pilot_symbols",
            )
        return indices, values, symbols
