"""Each operation that may be heavy, from a request's bytes to its answer's."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from app.http.problems import Answer, explain
from app.schemas import requests
from app.schemas.replies import Reply
from app.schemas.wire import parse, render
from app.services import Service, scenarios


class Job(NamedTuple):
    """An operation's name, its JSON body, and the link in its path if it has one."""

    operation: str
    body: bytes
    link: str = ""


_OPERATIONS: dict[str, tuple[type[requests.Encoded], Callable[[Service, Any], Reply]]] = {
    "design": (requests.DesignRequest, Service.design),
    "estimate": (requests.EstimateRequest, Service.estimate),
    "beamform": (requests.BeamRequest, Service.beamform),
    "update": (requests.UpdateRequest, Service.update),
    "link_kernel": (
        requests.LinkQuery,
        lambda service, query: service.link_kernel(query.link, query.encoding),
    ),
    "scenario_kernel": (
        requests.ScenarioRequest,
        lambda service, request: scenarios.scenario_kernel(request, service.limits),
    ),
    "scenario_channels": (
        requests.ChannelsRequest,
        lambda service, request: scenarios.scenario_channels(request, service.limits),
    ),
}


def perform(service: Service, job: Job) -> Answer:
    """Decode, call and encode. Overflow is caught in the results, not warned of on the way."""
    try:
        with np.errstate(all="ignore"):
            if job.operation == "put_link":
                settings = parse(requests.LinkRequest, job.body, service.limits)
                reply, created = service.links.put(job.link, settings)
                return Answer(201 if created else 200, render(reply))
            model, call = _OPERATIONS[job.operation]
            request = parse(model, job.body, service.limits)
            return Answer(200, render(call(service, request), request.encoding))
    except Exception as error:
        return explain(error)
