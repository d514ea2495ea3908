"""The OpenAPI document. Routes take raw bodies, so their schemas and examples are added here."""

from typing import Any

from fastapi import FastAPI
from pydantic import BaseModel
from pydantic.json_schema import models_json_schema

from rispilot.app.schemas import requests
from rispilot.app.schemas.replies import ProblemDocument

_REFERENCE = "#/components/schemas/{model}"
_SMALL = {"antennas": 2, "elements": [2, 2]}
_PATTERNS = {
    "combiners": [[0.7071, 0.7071], [0.7071, -0.7071]],
    "phase_shifts": [[1, 1, 1, 1], [1, -1, 1, -1]],
}
_RECEIVED = {"received": {"re": [1.2, -0.3], "im": [0.4, 0.9]}}
_SCENARIO = {"scenario": {"model": "CDL-A"}}
EXAMPLE_LINK = "demo"

_EXAMPLES: dict[type[BaseModel], dict[str, Any]] = {
    requests.DesignRequest: {**_SMALL, "kernel": _SCENARIO, "snr_db": 10, "pilots": 2},
    requests.EstimateRequest: {
        **_SMALL,
        "kernel": _SCENARIO,
        "snr_db": 10,
        **_PATTERNS,
        **_RECEIVED,
    },
    requests.LinkRequest: {**_SMALL, "noise_variance": 0.1},
    requests.UpdateRequest: {"link": EXAMPLE_LINK, **_PATTERNS, **_RECEIVED, "next_pilots": 2},
    requests.BeamRequest: {
        **_SMALL,
        "phase_bits": 1,
        "channel": [[1, -2, 0.5, 1], [2, -1, 1, 0.5]],
    },
    requests.ScenarioRequest: {**_SMALL, **_SCENARIO},
    requests.ChannelsRequest: {**_SMALL, **_SCENARIO, "frames": 2},
}


def documented(request: type[BaseModel] | None, reply: type[BaseModel] | None) -> dict[str, Any]:
    """Return the route options that describe these bodies."""
    problem = {"application/problem+json": {"schema": _reference(ProblemDocument)}}
    refusals = {code: {"description": "A problem.", "content": problem} for code in ("4XX", "5XX")}
    options: dict[str, Any] = {"response_model": reply, "responses": refusals}
    if request is not None:
        content = {"schema": _reference(request), "example": _EXAMPLES[request]}
        body = {"required": True, "content": {"application/json": content}}
        options["openapi_extra"] = {"requestBody": body}
    return options


def complete(api: FastAPI) -> None:
    """Add the request schemas to the document, when it is first asked for."""
    generate = api.openapi

    def document() -> dict[str, Any]:
        if api.openapi_schema is None:
            models = [(model, "validation") for model in (*_EXAMPLES, ProblemDocument)]
            schemas = models_json_schema(models, ref_template=_REFERENCE)[1]["$defs"]  # type: ignore[arg-type]
            generate()["components"]["schemas"].update(schemas)
        return generate()

    api.openapi = document  # type: ignore[method-assign]


def _reference(model: type[BaseModel]) -> dict[str, str]:
    return {"$ref": _REFERENCE.format(model=model.__name__)}
