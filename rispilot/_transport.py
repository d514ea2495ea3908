"""Send a request, and send it again where that may help."""

import time
from collections.abc import Mapping
from typing import Any

import httpx
import orjson

from rispilot._errors import ServiceError, UnreachableError, refusal
from rispilot._fields import body

_PASSING = (502, 503, 504)
_PIECE = 2**21
_FIRST_PAUSE, _LONGEST_PAUSE = 0.1, 10.0


class Transport:
    """Every call is safe to repeat: an update has a frame id, and no other acts twice."""

    def __init__(self, http: httpx.Client, retries: int) -> None:
        self.http, self._retries = http, retries
        self._base = str(http.base_url).rstrip("/")

    def call(
        self, method: str, path: str, fields: Mapping[str, object] | None = None
    ) -> dict[str, Any]:
        """Return the parsed reply, or raise the service's refusal."""
        content = None if fields is None else body(fields)
        attempt = 0
        while True:
            pause = _FIRST_PAUSE * 2**attempt
            try:
                response = self.http.request(method, self._base + path, **upload(content))
            except httpx.TransportError as error:
                if attempt == self._retries or isinstance(error, httpx.UnsupportedProtocol):
                    address = self.http.base_url.copy_with(username=None, password=None)
                    raise UnreachableError(
                        f"No answer from {address} ({error or type(error).__name__}). "
                        "Is the service running?"
                    ) from error
            else:
                if response.is_success:
                    return _parsed(response)
                if response.status_code not in _PASSING or attempt == self._retries:
                    raise refusal(response.status_code, response.content)
                asked = response.headers.get("retry-after", "")
                pause = max(pause, int(asked) if asked.isdecimal() else 0)
            time.sleep(min(pause, _LONGEST_PAUSE))
            attempt += 1


def upload(content: bytes | None) -> dict[str, Any]:
    """Return a body as httpx's arguments; it sends one large piece in quadratic time."""
    if content is None or len(content) <= _PIECE:
        return {"content": content}
    pieces = (content[start : start + _PIECE] for start in range(0, len(content), _PIECE))
    return {"content": pieces, "headers": {"Content-Length": str(len(content))}}


def _parsed(response: httpx.Response) -> dict[str, Any]:
    try:
        return dict(orjson.loads(response.content or b"{}"))
    except (ValueError, TypeError):
        raise ServiceError(
            "The answer is not rispilot's. Check the address.", response.status_code
        ) from None
