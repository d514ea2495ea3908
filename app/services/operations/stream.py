"""One stream of pilots under one design."""

from functools import cached_property

import numpy as np

from rispilot.app.errors import InputError
from rispilot.app.schemas.replies import StreamReply
from rispilot.app.schemas.requests import StreamMessage
from rispilot.app.services.operations import advice
from rispilot.app.services.reading.pilots import as_sent
from rispilot.app.services.reading.stream import read_next_pilots, read_whole_frames
from rispilot.app.settings import Limits
from rispilot.codec import all_finite
from rispilot.core.cost import Cost
from rispilot.core.estimators import Estimator, SequentialEstimator, estimate_cost
from rispilot.core.observation import Observation

WIRE = np.dtype("<c8")
# About how many plain estimates a search for offsets costs.
_OFFSET_PRODUCTS = 10**4


class Stream:
    """A message that is refused leaves the frame in progress as it was."""

    def __init__(self, estimator: Estimator, limits: Limits) -> None:
        self._estimator, self._limits, hardware = estimator, limits, estimator.hardware
        self.pilots, self.chains = len(estimator.patterns), hardware.rf_chains
        self.subcarriers = None if hardware.frequencies is None else hardware.subcarriers
        # The pilots of this frame that have come, or were marked as not sent.
        self._passed = np.zeros(self.pilots, bool)
        turns = (20 if hardware.phase_drift else 1) * hardware.subcarriers
        turns *= _OFFSET_PRODUCTS if hardware.packet_offsets else 1
        turns *= max(estimator.kernel().footprint.taps, 1)
        self.products_per_frame = self.pilots * self.chains * hardware.size * turns
        self.answer_bytes = hardware.subcarriers * hardware.size * WIRE.itemsize
        self._gain = estimator.plain_gain(WIRE)

    @cached_property
    def _frame(self) -> SequentialEstimator:
        return SequentialEstimator(self._estimator)

    def add(self, message: StreamMessage) -> StreamReply:
        """Take the next pilots of the frame, and return the estimate so far."""
        frame, hardware = self._frame, self._estimator.hardware
        pilots = read_next_pilots(message, self._estimator.patterns, hardware, self._passed)
        if pilots is not None:
            frame.add(pilots)
            self._passed[pilots.indices] = True
        channels, nmse_db = frame.estimate()
        count, complete = frame.count, message.end_frame or bool(self._passed.all())
        unknowable = hardware.unknowable(frame.power_only)
        warnings = advice.about_samples(frame.values, frame.power_only, unknowable) * complete
        if complete:
            frame.restart()
            self._passed[:] = False
        return StreamReply(
            channel=as_sent(channels, hardware),
            predicted_nmse_db=nmse_db,
            pilots_received=count,
            frame_complete=complete,
            known_up_to=unknowable or None,
            warnings=warnings,
        )

    def check_frames(self, frames: np.ndarray) -> None:
        """Refuse now what `estimate_frames` would refuse of any part of `frames`."""
        estimator, hardware = self._estimator, self._estimator.hardware
        self._limits.require("frames", len(frames), "frames", "received")
        rows = frames.reshape(-1, self.pilots * self.chains)
        received = read_whole_frames(rows, estimator.patterns, hardware.subcarriers)
        cost = estimate_cost(hardware, estimator.kernel().footprint, received)
        self._limits.afford(Cost(cost.seconds), "received")

    def estimate_frames(self, frames: np.ndarray) -> np.ndarray:
        """Return the flattened channels of whole frames, (F, S Q R); both are complex64."""
        estimator, limits = self._estimator, self._limits
        hardware = estimator.hardware
        limits.require("frames", len(frames), "frames", "received")
        frames = frames.reshape(-1, self.pilots * self.chains)
        # Whole frames find the kernel factored.
        footprint = estimator.kernel().footprint._replace(entries=0, products=0)
        whole = Observation.of_frames(estimator.patterns, frames, None, None, hardware.subcarriers)
        limits.afford(estimate_cost(hardware, footprint, whole), "received")
        if self._gain is not None:
            # The wire has already rounded the pilots as much as this product does.
            channels: np.ndarray = frames @ self._gain
            if all_finite(channels):
                return channels
        received = read_whole_frames(frames, estimator.patterns, hardware.subcarriers)
        limits.afford(estimate_cost(hardware, estimator.kernel().footprint, received), "received")
        channels = estimator.mmse(received).channels.astype(WIRE).reshape(len(frames), -1)
        if not all_finite(channels):
            raise InputError(
                "These channels overflow complex64. Scale kernel and pilots down, or send text.",
                "received",
            )
        return channels
