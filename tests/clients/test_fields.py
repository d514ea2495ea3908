"""The client mirrors the schemas so that it needs no pydantic, and these tests hold it to them."""

import dataclasses
import inspect
import typing

import pytest

import rispilot
from rispilot import _api, _arguments
from rispilot.app.http.routes import router
from rispilot.app.in_process import ROUTES
from rispilot.app.schemas import replies, requests
from rispilot.app.schemas.hardware import HARDWARE_FIELDS


def keywords(method):
    hints, names = typing.get_type_hints(method), set()
    for name, parameter in inspect.signature(method).parameters.items():
        if parameter.kind is parameter.VAR_KEYWORD:
            names |= typing.get_args(hints[name])[0].__optional_keys__
        else:
            names.add("design_id" if name == "design" else name)
    return names - {"self"}


@pytest.mark.parametrize(
    ("method", "request_type", "implied"),
    [
        (_api.Api.design, requests.DesignRequest, set()),
        (_api.Api.estimate, requests.EstimateRequest, set()),
        (_api.Api.beamform, requests.BeamRequest, set()),
        (_api.Api.create_link, requests.PutLinkRequest, set()),
        (_api.Api.scenario_kernel, requests.ScenarioRequest, set()),
        (_api.Api.scenario_channels, requests.ChannelsRequest, set()),
        (rispilot.Link.update, requests.UpdateRequest, {"link"}),
        (rispilot.Stream.send, requests.StreamMessage, {"missing"}),
    ],
)
def test_a_method_takes_its_requests_fields(method, request_type, implied):
    assert keywords(method) | implied == set(request_type.model_fields) - {"encoding"}


@pytest.mark.parametrize(
    ("result", "reply"),
    [
        (rispilot.Design, replies.DesignReply),
        (rispilot.Estimate, replies.EstimateReply),
        (rispilot.StreamEstimate, replies.StreamReply),
        (rispilot.Update, replies.UpdateReply),
        (rispilot.Beam, replies.BeamReply),
        (rispilot.LinkInfo, replies.LinkReply),
    ],
)
def test_a_result_has_its_replys_fields(result, reply):
    names = {field.name for field in dataclasses.fields(result)}
    if "hardware" in names:
        names = names - {"hardware"} | _arguments.Hardware.__optional_keys__
    assert names == set(reply.model_fields)
    assert _arguments.Hardware.__optional_keys__ == set(HARDWARE_FIELDS)


def test_local_has_every_route_but_those_that_watch_a_server():
    served = {
        f"{min(route.methods)} {route.path}".replace("{id}", "{link}") for route in router.routes
    }
    assert served - set(ROUTES) == {"GET /healthz", "GET /readyz", "GET /metrics"}
