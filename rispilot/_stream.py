"""The client's side of the estimate stream."""

from collections.abc import Mapping
from contextlib import ExitStack
from typing import Any, Self

import httpx
import numpy as np
import orjson
from numpy.typing import ArrayLike, NDArray
from websockets.exceptions import InvalidStatus, WebSocketException
from websockets.sync.client import connect

from rispilot._errors import InputError, UnreachableError, refusal
from rispilot._fields import body, numbers
from rispilot._proxies import is_this_machine
from rispilot._results import StreamEstimate, result, warn_caller
from rispilot.codec import ALL_REAL, all_real

# Far below the service's limit on a message, and small enough to stay in the cache.
_MESSAGE_BYTES = 2**19


class Stream:
    """Estimates pilot by pilot, or many whole frames at a time."""

    def __init__(self, http: httpx.Client, design: Mapping[str, str]) -> None:
        address = str(http.base_url).rstrip("/").replace("http", "ws", 1) + "/estimate/stream"
        key = {name: value for name, value in http.headers.items() if name == "authorization"}
        self._timeout = http.timeout.read
        with ExitStack() as opened:
            try:
                connection = connect(
                    address,
                    additional_headers=key,
                    compression=None,
                    max_size=None,
                    proxy=None if is_this_machine(http.base_url.host) else True,
                )
                self._socket = opened.enter_context(connection)
            except InvalidStatus as error:
                raise refusal(error.response.status_code, bytes(error.response.body)) from None
            except (OSError, WebSocketException) as error:
                raise UnreachableError(f"The stream could not be opened ({error}).") from error
            self.pilots: int = self._ask({**design, "encoding": "base64"})["pilots"]
            # An empty frame costs nothing, and tells the shape that binary answers lack.
            self._shape = self.end_frame().channel.shape
            self._opened = opened.pop_all()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        """Close the connection."""
        self._opened.close()

    def send(
        self,
        received: ArrayLike,
        *,
        pilot_indices: ArrayLike | None = None,
        pilot_symbols: ArrayLike | None = None,
        end_frame: bool = False,
    ) -> StreamEstimate:
        """Add the frame's next pilots, or those in `pilot_indices`."""
        fields = {
            "received": received,
            "pilot_indices": pilot_indices,
            "pilot_symbols": pilot_symbols,
        }
        return result(StreamEstimate, self._ask(fields | {"end_frame": end_frame}))

    def end_frame(self) -> StreamEstimate:
        """End the frame with the pilots that it has."""
        return result(StreamEstimate, self._ask({"end_frame": True}))

    def send_frames(self, received: ArrayLike) -> NDArray[np.complex64]:
        """Return the channels, (F, M, N), of whole frames (F, Q), in single precision."""
        frames = np.atleast_2d(numbers("received", received).astype("<c8", copy=False))
        if frames.shape[1:] != (self.pilots,):
            message = f"received has shape {list(frames.shape)}, but must be F x {self.pilots}."
            raise InputError(message, 422, "received")
        if all_real(frames):
            warn_caller(ALL_REAL)  # A binary answer has no room for it.
        channels, step = bytearray(), max(_MESSAGE_BYTES // (8 * self.pilots), 1)
        for start in range(0, len(frames), step):
            channels += self._exchange(frames[start : start + step].tobytes(), text=False)
        return np.frombuffer(channels, "<c8").reshape(len(frames), *self._shape)

    def _ask(self, fields: Mapping[str, object]) -> dict[str, Any]:
        return dict(self._exchange(body(fields), text=True))

    def _exchange(self, message: bytes, text: bool) -> Any:
        try:
            self._socket.send(message, text=text)
            answer = self._socket.recv(self._timeout)
        except (OSError, WebSocketException) as error:
            self._socket.close()  # A late answer would be taken for the next message's.
            raise UnreachableError(f"The stream has ended ({error}). Open another.") from error
        if isinstance(answer, bytes):
            return answer
        reply = orjson.loads(answer)
        if "detail" in reply:
            raise refusal(reply["status"], answer)
        return reply
