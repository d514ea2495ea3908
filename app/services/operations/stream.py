"""One stream of pilots under one design."""

from functools import cached_property

import numpy as np

from rispilot.app.errors import InputError
from rispilot.app.schemas.replies import StreamReply
from rispilot.app.schemas.requests import StreamMessage
from rispilot.app.services.operations import advice
from rispilot.app.services.reading.stream import read_next_pilots, read_whole_frames
from rispilot.app.settings import Limits
from rispilot.codec import all_finite
from rispilot.core.estimators import Estimator, Received, SequentialEstimator, estimate_cost
from rispilot.core.kernels import Footprint

WIRE = np.dtype("<c8")


class Stream:
    """A message that is refused leaves the frame in progress as it was."""

    def __init__(self, estimator: Estimator, limits: Limits) -> None:
        self._estimator, self._limits, self._whole = estimator, limits, estimator.whole
        self.pilots = len(estimator.patterns)
        # The pilots of this frame that have come, or were marked as not sent.
        self._passed = np.zeros(self.pilots, bool)
        turns = 20 if estimator.hardware.phase_drift else 1
        self.products_per_frame = self._whole.loadings.size * turns

    @cached_property
    def _frame(self) -> SequentialEstimator:
        return SequentialEstimator(self._whole, self._estimator.hardware.phase_drift)

    @cached_property
    def _wire_gain(self) -> np.ndarray:
        return self._whole.gain.astype(WIRE)

    def add(self, message: StreamMessage) -> StreamReply:
        """Take the next pilots of the frame, and return the estimate so far."""
        frame = self._frame
        if (pilots := read_next_pilots(message, self._passed)) is not None:
            assert pilots.indices is not None
            sent = slice(None) if pilots.symbols is None else pilots.symbols[0] != 0
            frame.add(pilots.indices[sent], pilots.demodulated()[0, sent])
            self._passed[pilots.indices] = True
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

    def estimate_frames(self, frames: np.ndarray) -> np.ndarray:
        """Return the flattened channels of whole frames, (F, Q); both are complex64."""
        estimator, limits = self._estimator, self._limits
        hardware = estimator.hardware
        limits.require("frames", len(frames), "frames", "received")
        limits.afford(estimate_cost(hardware, Footprint(), Received(frames)), "received")
        if not (hardware.direct_path or hardware.phase_drift):
            # The wire has already rounded the pilots as much as this product does.
            channels: np.ndarray = frames @ self._wire_gain
            if all_finite(channels):
                return channels
        received = read_whole_frames(frames)
        limits.afford(estimate_cost(hardware, estimator.kernel().footprint, received), "received")
        channels = estimator.mmse(received).channels.astype(WIRE).reshape(len(frames), -1)
        if not all_finite(channels):
            raise InputError(
                "These channels overflow complex64. Scale kernel and pilots down, or send text.",
                "received",
            )
        return channels
