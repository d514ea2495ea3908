"""A request on its way to wherever it runs, and from its bytes to its answer's."""

import pickle
from typing import NamedTuple

from rispilot.app.http.problems import Answer, explain
from rispilot.app.schemas.fields import Model
from rispilot.app.schemas.replies import NewLinkReply
from rispilot.app.schemas.requests import StreamOpening
from rispilot.app.schemas.wire import parse, render
from rispilot.app.services.service import Service


class Job(NamedTuple):
    """A request that has been parsed; or its kind, its JSON body, and the link in its path."""

    request: Model | type[Model]
    body: bytes = b""
    link: str = ""


def perform(service: Service, job: Job) -> Answer:
    """Decode, call and encode. The answer to an opening is its estimator, for the listener."""
    request, path = job.request, {"link": job.link} if job.link else {}
    try:
        if isinstance(request, type):
            request = parse(request, job.body, service.limits, **path)
        if isinstance(request, StreamOpening):
            source = service.source(request.design_id)
            return Answer(200, pickle.dumps((source.estimator.packed(), source.origin)))
        reply = service.perform(request)
        if reply is None:
            return Answer(204, b"")
        status = 201 if isinstance(reply, NewLinkReply) else 200
        return Answer(status, render(reply, getattr(request, "encoding", "lists")))
    except Exception as error:
        return explain(error)
