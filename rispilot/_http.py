"""The transport to a server: HTTP, sent again where that may help, and the WebSocket stream."""

import time
import weakref
from collections.abc import Callable, Mapping
from contextlib import ExitStack
from typing import Any
from urllib.parse import quote

import httpx
import numpy as np
import orjson
from numpy.typing import NDArray
from websockets.exceptions import InvalidStatus, WebSocketException
from websockets.sync.client import connect

from rispilot._errors import InputError, ServiceError, TimedOutError, UnreachableError, refusal
from rispilot._proxies import is_this_machine
from rispilot._transport import Connection, Fields, Transport
from rispilot.codec import dumps, encode_array, unpack_array
from rispilot.packing import MEDIA_TYPE, Bytes, gathered, packed, unpacked

_PASSING = (502, 503)
_PIECE, _PACKED_BYTES = 2**19, 2**17
_FIRST_PAUSE, _LONGEST_PAUSE = 0.1, 10.0
# Far below the service's limit on a message, and small enough to stay in the cache.
_MESSAGE_BYTES = 2**19


class HttpTransport(Transport):
    """Every call is safe to repeat: an update has a frame id, and no other acts twice."""

    def __init__(self, http: httpx.Client, retries: int) -> None:
        self._http, self._retries = http, retries
        self._base = str(http.base_url).rstrip("/")
        weakref.finalize(self, http.close)

    def call(self, route: str, fields: Fields) -> dict[str, Any]:
        if self._http.is_closed:
            raise UnreachableError("This Client has been closed. Make another.")
        method, path = route.split()
        fields = dict(fields)
        if "{link}" in path:
            link = str(fields.pop("link"))
            if not link or "/" in link:
                raise InputError("A link's id may be neither empty nor hold a slash.", 422, "link")
            # Dots too, so that no id can step out of its place in the path.
            path = path.format(link=quote(link, safe="").replace(".", "%2E"))
        if method == "POST":
            fields["encoding"] = "base64"
        elif route in ("GET /links/{link}/kernel", "GET /links/{link}/profile"):
            path += "?encoding=base64"
        response, body = self._send(
            method, path, _sent(fields) if method in ("POST", "PUT") else {}
        )
        try:
            if response.headers.get("content-type") == MEDIA_TYPE:
                return dict(unpacked(body))
            return dict(_decoded(orjson.loads(body or b"{}")))
        except ValueError, TypeError:
            raise ServiceError(
                "The answer is not rispilot's. Check the address.", response.status_code
            ) from None

    def open_stream(self, design_id: str) -> Connection:
        return _Socket(self._http, design_id)

    def close(self) -> None:
        self._http.close()

    def _send(self, method: str, path: str, sent: dict[str, Any]) -> tuple[httpx.Response, Bytes]:
        attempt = 0
        while True:
            pause = _FIRST_PAUSE * 2**attempt
            try:
                with self._http.stream(method, self._base + path, **sent) as response:
                    length = response.headers.get("content-length", "")
                    body = gathered(response.iter_bytes(), int(length) if length.isdecimal() else 0)
            except httpx.ReadTimeout as error:
                # The same work would only take as long again.
                raise TimedOutError(
                    f"The request timed out after {self._http.timeout.read:g} s, and the service "
                    "drops it. Give Client a longer timeout. An update may have been counted; "
                    "with a frame id of your own it is safe to send again."
                ) from error
            except httpx.TransportError as error:
                if attempt == self._retries or isinstance(error, httpx.UnsupportedProtocol):
                    address = self._http.base_url.copy_with(username=None, password=None)
                    raise UnreachableError(
                        f"No answer from {address} ({error or type(error).__name__}). "
                        "Is the service running?"
                    ) from error
            else:
                if response.is_success:
                    return response, body
                if response.status_code not in _PASSING or attempt == self._retries:
                    raise _refusal(response.status_code, bytes(body))
                asked = response.headers.get("retry-after", "")
                pause = max(pause, int(asked) if asked.isdecimal() else 0)
            time.sleep(min(pause, _LONGEST_PAUSE))
            attempt += 1


class _Socket(Connection):
    def __init__(self, http: httpx.Client, design_id: str) -> None:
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
                raise _refusal(error.response.status_code, bytes(error.response.body)) from None
            except (OSError, WebSocketException) as error:
                raise UnreachableError(f"The stream could not be opened ({error}).") from error
            shape = self.ask({"design_id": design_id, "encoding": "base64"})
            self.pilots, self.chains = shape["pilots"], shape.get("rf_chains", 1)
            self.subcarriers = shape.get("subcarriers")
            self._opened = opened.pop_all()

    def ask(self, fields: Fields) -> dict[str, Any]:
        return dict(_decoded(self._exchange(_body(fields), text=True)))

    def estimate_frames(self, frames: NDArray[np.complex64]) -> NDArray[np.complex64]:
        channels, step = bytearray(), max(_MESSAGE_BYTES // frames[0].nbytes, 1)
        for start in range(0, len(frames), step):
            channels += self._exchange(frames[start : start + step].tobytes(), text=False)
        return np.frombuffer(channels, "<c8")

    def close(self) -> None:
        self._opened.close()

    def _exchange(self, message: bytes, text: bool) -> Any:
        try:
            self._socket.send(message, text=text)
            answer = self._socket.recv(self._timeout)
        except (OSError, WebSocketException) as error:
            self._socket.close()  # A late answer would be taken for the next message's.
            if isinstance(error, TimeoutError):
                raise TimedOutError("The stream timed out, and is closed. Open another.") from error
            raise UnreachableError(f"The stream has ended ({error}). Open another.") from error
        if isinstance(answer, bytes):
            return answer
        reply = orjson.loads(answer)
        if "detail" in reply:
            raise _refusal(reply["status"], answer)
        return reply


def upload(*parts: Bytes) -> dict[str, Any]:
    """Return a body as httpx's arguments; it sends one large piece in quadratic time."""
    pieces = tuple(
        memoryview(part)[start : start + _PIECE]
        for part in parts
        for start in range(0, len(part), _PIECE)
    )
    return {"content": pieces, "headers": {"Content-Length": str(sum(map(len, parts)))}}


def _sent(fields: Fields) -> dict[str, Any]:
    """Return a request's body as httpx's arguments: packed, if its arrays are large."""
    if _array_bytes(fields) < _PACKED_BYTES:
        return {"content": _body(fields)}
    sent = upload(*_written(packed, _with_arrays(fields, lambda array: np.asarray(array, complex))))
    sent["headers"]["Content-Type"] = MEDIA_TYPE
    return sent


def _body(fields: Fields) -> bytes:
    return _written(dumps, _with_arrays(fields, encode_array))


def _written[Written](write: Callable[[Any], Written], document: object) -> Written:
    try:
        return write(document)
    except TypeError as error:
        raise InputError(f"The request cannot be written as JSON: {error}.", 422) from None


def _with_arrays(value: object, convert: Callable[[NDArray[Any]], object]) -> object:
    if isinstance(value, Mapping):
        return {name: _with_arrays(item, convert) for name, item in value.items()}
    if isinstance(value, list):
        return [_with_arrays(item, convert) for item in value]
    return convert(value) if isinstance(value, np.ndarray) else value


def _array_bytes(value: object) -> int:
    if isinstance(value, Mapping | list):
        return sum(map(_array_bytes, value.values() if isinstance(value, Mapping) else value))
    return value.nbytes if isinstance(value, np.ndarray) else 0


def _decoded(value: Any) -> Any:
    if isinstance(value, list) and value and isinstance(value[0], dict):
        return [_decoded(item) for item in value]
    if not isinstance(value, dict):
        return value
    if value.keys() & {"re", "base64"}:
        return unpack_array(value)
    return {name: _decoded(item) for name, item in value.items()}


def _refusal(status: int, body: bytes | str) -> ServiceError:
    """Return the error for a problem document, or for whatever a proxy sent in its place."""
    try:
        problem = orjson.loads(body)
        return refusal(status, str(problem["detail"]), str(problem.get("field", "")))
    except ValueError, KeyError, TypeError:
        return refusal(status, f"The server answered with status {status} and no problem document.")
