"""Answers as they leave for a client."""

import traceback
from collections.abc import Sequence
from http import HTTPStatus
from typing import NamedTuple

from starlette.responses import Response

from rispilot.app.http.logs import log
from rispilot.app.schemas.replies import ProblemDocument
from rispilot.app.schemas.wire import render
from rispilot.app.statuses import refusal_of
from rispilot.packing import MEDIA_TYPE, Bytes

_HEADERS = {401: {"WWW-Authenticate": "Bearer"}, 503: {"Retry-After": "1"}}


class Answer(NamedTuple):
    """A status and a body, which is JSON unless it is `packed`.

    A packed one's `arrays` follow its body, and are not copied to join it.
    """

    status: int
    body: Bytes
    packed: bool = False
    arrays: Sequence[Bytes] = ()

    def response(self) -> Response:
        """Return it as Starlette sends it."""
        kind = "application/problem+json" if self.status >= 400 else "application/json"
        kind = MEDIA_TYPE if self.packed else kind
        body = b"".join([self.body, *self.arrays]) if self.arrays else self.body
        return Response(body, self.status, _HEADERS.get(self.status), kind if self.body else None)


class RefusedError(Exception):
    """A refusal that a pool process has already put into words."""

    def __init__(self, answer: Answer) -> None:
        self.answer = answer


def problem(status: int, detail: str, field: str = "") -> Answer:
    """Return an RFC 9457 problem document."""
    # A caller's text may hold lone surrogates, which JSON cannot carry.
    detail, field = (text.encode(errors="replace").decode() for text in (detail, field))
    title = HTTPStatus(status).phrase
    return Answer(
        status, render(ProblemDocument(status=status, title=title, detail=detail, field=field))
    )


def explain(error: Exception) -> Answer:
    """Return the problem document for any error."""
    if isinstance(error, RefusedError):
        return error.answer
    if (refusal := refusal_of(error)) is not None:
        return problem(*refusal)
    # Only places are logged, since an error's own text may hold a caller's numbers.
    places = [
        f"{frame.filename}:{frame.lineno}" for frame in traceback.extract_tb(error.__traceback__)
    ]
    log("failure", error=type(error).__name__, stack=places)
    return problem(500, "The service failed, and stored nothing. Its log has the details.")
