"""What happens around every request: an id, the guard, a log line and metrics."""

import asyncio
import re
import secrets
import time

from starlette.types import ASGIApp, Message, Receive, Scope, Send

from rispilot.app.http import metrics
from rispilot.app.http.guard import refusal
from rispilot.app.http.logs import log, request_id
from rispilot.app.http.problems import problem
from rispilot.app.settings import Settings

_SAFE_ID = re.compile(rb"[\w.:-]{1,64}")
_METHODS = frozenset({"GET", "POST", "PUT", "DELETE"})


class Gate:
    """Plain ASGI, since Starlette's request middleware would double the cost of a quick answer."""

    def __init__(self, app: ASGIApp, settings: Settings) -> None:
        self._app, self._settings = app, settings

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] == "lifespan":
            return await self._app(scope, _ending_when_cancelled(receive), send)
        started, status, headers = time.perf_counter(), 0, dict(scope["headers"])
        offered = headers.get(b"x-request-id", b"")
        identifier = offered if _SAFE_ID.fullmatch(offered) else secrets.token_hex(8).encode()
        request_id.set(identifier.decode())

        async def noting(message: Message) -> None:
            nonlocal status
            if message["type"].endswith(("response.start", "accept")):
                status = message.get("status", 101)
                message["headers"] = [*message.get("headers", []), (b"x-request-id", identifier)]
            await send(message)

        metrics.IN_FLIGHT.inc()
        try:
            refused = refusal(scope["path"], headers, self._settings)
            await (self._app if refused is None else refused.response())(scope, receive, noting)
        except asyncio.CancelledError:
            # Only a forced stop cancels a request.
            if scope["type"] == "http" and not status:
                stopped = problem(503, "The service was stopped before it could answer.")
                await stopped.response()(scope, receive, noting)
        finally:
            metrics.IN_FLIGHT.dec()
            status = status or 500
            # A route's template is ours, where a path or a method is the caller's own text.
            route, method = getattr(scope.get("route"), "path", "other"), scope.get("method", "GET")
            method, seconds = (
                method if method in _METHODS else "other",
                time.perf_counter() - started,
            )
            metrics.REQUESTS.labels(route, method, status).inc()
            metrics.SECONDS.labels(route).observe(seconds)
            log("request", method=method, route=route, status=status, ms=round(1000 * seconds, 2))


def _ending_when_cancelled(receive: Receive) -> Receive:
    """A second Ctrl-C cancels the lifespan in place of ending it, which would skip its clean-up."""

    async def next_message() -> Message:
        try:
            return await receive()
        except asyncio.CancelledError:
            return {"type": "lifespan.shutdown"}

    return next_message
