"""The client's side of the estimate stream."""

from typing import Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from rispilot._errors import InputError
from rispilot._fields import numbers, plain
from rispilot._results import StreamEstimate, result, warn_caller
from rispilot._transport import Connection
from rispilot.codec import ALL_REAL, all_real


class Stream:
    """Estimates pilot by pilot, or many whole frames at a time."""

    def __init__(self, connection: Connection) -> None:
        self._connection, self.pilots = connection, connection.pilots
        # An empty frame costs nothing, and tells the shape that binary answers lack.
        self._shape = self.end_frame().channel.shape

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        """End the stream."""
        self._connection.close()

    def send(
        self,
        received: ArrayLike | None = None,
        *,
        power_db: ArrayLike | None = None,
        pilot_indices: ArrayLike | None = None,
        pilot_symbols: ArrayLike | None = None,
        end_frame: bool = False,
    ) -> StreamEstimate:
        """Add the frame's next pilots, or those in `pilot_indices`."""
        sent = plain(
            received=received,
            power_db=power_db,
            pilot_indices=pilot_indices,
            pilot_symbols=pilot_symbols,
            end_frame=end_frame,
        )
        return result(StreamEstimate, self._connection.ask(sent))

    def end_frame(self) -> StreamEstimate:
        """End the frame with the pilots that it has."""
        return result(StreamEstimate, self._connection.ask({"end_frame": True}))

    def send_frames(self, received: ArrayLike) -> NDArray[np.complex64]:
        """Return the channels, (F, [S,] M, N), of whole frames (F, [S,] Q [, R]), as complex64."""
        chains, subcarriers = self._connection.chains, self._connection.subcarriers
        frame = tuple(filter(None, (subcarriers, self.pilots, chains if chains > 1 else None)))
        frames = np.array(numbers("received", received), "<c8", copy=None, ndmin=1 + len(frame))
        if frames.shape[1:] != frame:
            wanted = " x ".join(map(str, frame))
            message = f"received has shape {list(frames.shape)}, but must be F x {wanted}."
            raise InputError(message, 422, "received")
        if not len(frames):
            return np.zeros((0, *self._shape), np.complex64)
        if all_real(frames):
            warn_caller(ALL_REAL)  # A binary answer has no room for it.
        return self._connection.estimate_frames(frames).reshape(len(frames), *self._shape)
