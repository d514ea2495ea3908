"""A request on its way to wherever it runs, and from its bytes to its answer's."""

import pickle
from typing import NamedTuple

from rispilot.app.http.problems import Answer, explain
from rispilot.app.schemas.fields import Model
from rispilot.app.schemas.replies import NewLinkReply
from rispilot.app.schemas.requests import StreamOpening
from rispilot.app.schemas.wire import parse, render, render_packed
from rispilot.app.services.service import Service
from rispilot.packing import Bytes


class Job(NamedTuple):
    """A request that has been parsed; or its kind, its body, and the link in its path.

    One that came `packed` is answered so.
    """

    request: Model | type[Model]
    body: Bytes = b""
    link: str = ""
    packed: bool = False


def perform(service: Service, job: Job) -> Answer:
    """Decode, call and encode. The answer to an opening is its estimator, for the listener."""
    request, path = job.request, {"link": job.link} if job.link else {}
    try:
        if isinstance(request, type):
            request = parse(request, job.body, service.limits, job.packed, **path)
        if isinstance(request, StreamOpening):
            source = service.source(request.design_id)
            return Answer(200, pickle.dumps((source.estimator.packed(), source.origin)))
        reply = service.perform(request)
        if reply is None:
            return Answer(204, b"")
        status = 201 if isinstance(reply, NewLinkReply) else 200
        if job.packed:
            length, header, *arrays = render_packed(reply)
            return Answer(status, b"".join([length, header]), True, arrays)
        return Answer(status, render(reply, getattr(request, "encoding", "lists")))
    except Exception as error:
        return explain(error)
