"""Answers as they leave for a client, and the one mapping from errors to statuses."""

import traceback
from http import HTTPStatus
from typing import NamedTuple

from starlette.responses import Response

from app import errors
from app.http.logs import log
from app.schemas.replies import Problem
from app.schemas.wire import render

_STATUSES: list[tuple[type[Exception], int]] = [
    (errors.InputError, 422),
    (errors.NotFoundError, 404),
    (errors.ConflictError, 409),
    (errors.RecordError, 409),
    (errors.TooLargeError, 413),
    (errors.BusyError, 503),
    (errors.StoreSetupError, 503),
    (errors.StoreFullError, 507),
]
_HEADERS = {401: {"WWW-Authenticate": "Bearer"}, 503: {"Retry-After": "1"}}


class Answer(NamedTuple):
    """A status and a JSON body."""

    status: int
    body: bytes

    def response(self) -> Response:
        """Return it as Starlette sends it."""
        kind = "application/problem+json" if self.status >= 400 else "application/json"
        return Response(
            self.body, self.status, _HEADERS.get(self.status), kind if self.body else None
        )


def problem(status: int, detail: str, field: str = "") -> Answer:
    """Return an RFC 9457 problem document."""
    # A caller's text may hold lone surrogates, which JSON cannot carry.
    detail, field = (text.encode(errors="replace").decode() for text in (detail, field))
    title = HTTPStatus(status).phrase
    return Answer(status, render(Problem(status=status, title=title, detail=detail, field=field)))


def explain(error: Exception) -> Answer:
    """Return the problem document for any error."""
    for kind, status in _STATUSES:
        if isinstance(error, kind):
            return problem(status, str(error), getattr(error, "field", ""))
    if isinstance(error, MemoryError):
        return problem(413, "The request needs more memory than the service has. Send less.")
    # Only places are logged, since an error's own text may hold a caller's numbers.
    places = [
        f"{frame.filename}:{frame.lineno}" for frame in traceback.extract_tb(error.__traceback__)
    ]
    log("failure", error=type(error).__name__, stack=places)
    return problem(500, "The service failed, and stored nothing. Its log has the details.")
