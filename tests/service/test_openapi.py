import json

import pytest
import schemathesis
from hypothesis import HealthCheck, Phase, given, settings
from hypothesis import strategies as st
from playwright.sync_api import expect

from rispilot.app.schemas.fields import ARRAY_SCHEMA
from tests.support.fuzz import ANY_ARRAY, ANY_JSON, NUMBER, assert_finite_json

LOOSE = settings(suppress_health_check=list(HealthCheck), phases=[Phase.generate])


@pytest.fixture(scope="module")
def examples(http):
    """Each documented call, in the order of the page."""
    return [
        (
            method,
            path.replace("{id}", "demo"),
            operation.get("requestBody", {})
            .get("content", {})
            .get("application/json", {})
            .get("example"),
        )
        for path, methods in http.get("/openapi.json").json()["paths"].items()
        for method, operation in methods.items()
    ]


def test_every_route_has_an_example_that_works(http, examples):
    assert len(examples) == 17
    for method, path, body in sorted(examples, key=lambda call: call[0] == "delete"):
        assert (body is not None) == (method in ("post", "put"))
        response = http.request(method, path, json=body)
        assert response.is_success, response.text


def test_every_field_of_a_reply_is_described(http):
    schemas = http.get("/openapi.json").json()["components"]["schemas"]
    replies = {
        name: schema for name, schema in schemas.items() if name.endswith(("Reply", "Document"))
    }
    generic = ARRAY_SCHEMA["description"]
    assert len(replies) >= 9
    for name, schema in replies.items():
        for field, about in schema["properties"].items():
            assert about.get("description", generic) != generic, f"{name}.{field}"


def test_schemathesis_finds_no_server_error(server, http):
    document = schemathesis.openapi.from_url(f"{server.url}/openapi.json")

    @settings(LOOSE, max_examples=12)
    @given(data=st.data())
    def probe(strategy, data):
        case = data.draw(strategy)
        response = http.request(
            case.method, case.formatted_path, params=case.query, content=_body(case)
        )
        assert response.status_code < 500
        assert not response.content or assert_finite_json(response.text)

    for operation in (result.ok() for result in document.get_all_operations()):
        if operation.path != "/metrics":
            modes = (
                operation.as_strategy(generation_mode=mode) for mode in schemathesis.GenerationMode
            )
            probe(st.one_of(*modes))


def _body(case):
    return case.body if isinstance(case.body, bytes) else json.dumps(case.body, default=str)


def _scaled(value, factor):
    if isinstance(value, dict):
        return {name: _scaled(item, factor) for name, item in value.items()}
    if isinstance(value, list):
        return [_scaled(item, factor) for item in value]
    return value * factor if isinstance(value, int | float) else value


EXTRAS = {
    "direct_path": st.booleans(),
    "phase_drift": st.booleans(),
    "direct_kernel": NUMBER,
    "estimator": st.sampled_from(["ls", "omp"]),
    "kernel": st.none(),
    "snr_db": st.none() | st.sampled_from([-200, 200]),
    "noise_variance": NUMBER,
    "pilot_symbols": st.lists(NUMBER, min_size=2, max_size=2),
    "ris_states": st.lists(NUMBER, min_size=2, max_size=2),
}


@settings(LOOSE, max_examples=400)
@given(data=st.data())
def test_a_working_request_with_odd_values_gets_no_server_error(http, examples, data):
    http.put("/links/demo", json={"antennas": 2, "elements": [2, 2]})
    _, path, body = data.draw(st.sampled_from([call for call in examples if call[0] == "post"]))
    body = dict(body)
    for name in data.draw(st.lists(st.sampled_from([*body, *EXTRAS]), max_size=3)):
        scaled = st.sampled_from([0, 1e-200, 1e-40, 1e-11, 1e11, 1e55]).map(
            lambda k, n=name: _scaled(body.get(n), k)
        )
        body[name] = data.draw(EXTRAS.get(name, scaled | scaled | ANY_ARRAY | ANY_JSON))
    response = http.post(path, content=json.dumps(body))
    assert response.status_code < 500, body
    assert_finite_json(response.text)


def test_try_it_out_works_with_no_internet(server, browser, tmp_path):
    with browser.new_page() as page:
        outside = []
        page.route(
            lambda url: not url.startswith(server.url),
            lambda route: (outside.append(route.request.url), route.abort()),
        )
        page.goto(f"{server.url}/docs")
        page.locator('[data-path="/design"]').click()
        page.get_by_role("button", name="Try it out").click()
        page.get_by_role("button", name="Execute").click()
        answer = page.locator(".live-responses-table")
        expect(answer).to_contain_text("predicted_nmse_db", timeout=30_000)
        expect(answer.locator("tbody .response-col_status")).to_have_text("200")
        page.screenshot(path=tmp_path / "docs.png", full_page=True)
    assert not outside
