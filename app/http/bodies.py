"""Read a request's body, within the limit on one and on all that are held at once."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from starlette.requests import ClientDisconnect, Request

from rispilot.app.errors import BusyError
from rispilot.app.settings import Limits
from rispilot.packing import Bytes, Gathering

_BODIES_AT_ONCE = 3


class Bodies:
    """Counts the bytes of the bodies being served."""

    def __init__(self, limits: Limits) -> None:
        self._limits, self._held = limits, 0

    @asynccontextmanager
    async def of(self, request: Request) -> AsyncIterator[Bytes]:
        """Hold the body while it is served; one that declares too great a length is never read."""
        declared = request.headers.get("content-length", "")
        expected = int(declared) if declared.isdecimal() else 0
        self._limits.require("body_bytes", expected, "body bytes")
        body, size = Gathering(expected), 0
        try:
            async for chunk in request.stream():
                body.add(chunk)
                size, self._held = size + len(chunk), self._held + len(chunk)
                self._limits.require("body_bytes", size, "body bytes")
                if self._held > _BODIES_AT_ONCE * self._limits.body_bytes and size > 2**16:
                    raise BusyError("Too many large requests are waiting. Try again shortly.")
            async with while_attended(request):
                yield body.whole
        finally:
            self._held -= size


@asynccontextmanager
async def while_attended(request: Request) -> AsyncIterator[None]:
    """Cancel the block's work if the caller goes away. Any body must have been read."""

    async def watch() -> None:
        while (await request.receive())["type"] != "http.disconnect":
            pass
        scope.reschedule(0)

    try:
        async with asyncio.timeout(None) as scope:
            watcher = asyncio.create_task(watch())
            try:
                yield
            finally:
                watcher.cancel()
    except TimeoutError:
        raise ClientDisconnect from None
