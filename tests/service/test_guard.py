import json
import re
import socket
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor

import httpx
import pytest
from websockets.exceptions import InvalidStatus
from websockets.sync.client import connect

from rispilot import AuthenticationError, Client, LimitError
from tests.support.servers import COMMAND, Server, clean_environment, wait_until

KEY = "correct-horse"
DESIGN = {"antennas": 4, "elements": [8, 8], "kernel": {"scenario": {}}, "snr_db": 10, "pilots": 4}


@pytest.fixture(scope="module")
def strict(tmp_path_factory):
    limits = {"RISPILOT_MAX_BODY_BYTES": 50_000, "RISPILOT_MAX_QUEUE": 1, "RISPILOT_MAX_LINKS": 1}
    with Server(
        tmp_path_factory.mktemp("strict"), RISPILOT_API_KEY=KEY, RISPILOT_POOL_SIZE=1, **limits
    ) as running:
        yield running


@pytest.fixture
def keyed(strict):
    with httpx.Client(
        base_url=strict.url, headers={"Authorization": f"Bearer {KEY}"}, timeout=60
    ) as connection:
        yield connection


@pytest.mark.parametrize(
    ("headers", "status"),
    [
        ({"Origin": "https://example.org"}, 403),
        ({"Origin": "null"}, 403),
        ({"Origin": "http://127.0.0.1:1"}, 403),
        ({"Host": "example.org"}, 403),
        ({"Host": "localhost.example.org", "Origin": "http://localhost.example.org"}, 403),
        ({"Host": "localhost:9", "Origin": "http://localhost:9"}, 200),
        ({"Host": "[::1]:9"}, 200),
    ],
)
def test_other_origins_and_hosts_are_refused(http, headers, status):
    assert http.get("/links", headers=headers).status_code == status


def test_a_stream_from_another_origin_is_refused(server):
    address = server.url.replace("http", "ws") + "/estimate/stream"
    with pytest.raises(InvalidStatus, match="403"), connect(address, origin="https://example.org"):
        pass


def test_the_key_guards_all_but_the_health_checks_and_is_never_logged(strict, keyed):
    paths = "/healthz", "/readyz", "/links", "/metrics", "/docs"
    assert [httpx.get(strict.url + path).status_code for path in paths] == [200, 200, 401, 401, 401]
    assert keyed.get("/links", headers={"Host": "lab.example"}).status_code == 200
    with Client(strict.url, api_key=KEY) as right, Client(strict.url, api_key=KEY + "x") as wrong:
        design = right.design(0.987654, antennas=1, elements=1, pilots=1, snr_db=0)
        right.stream(design).close()
        for call in (wrong.links, lambda: wrong.stream(design)):
            with pytest.raises(AuthenticationError):
                call()
    assert keyed.get("/links", headers={"X-Request-ID": "mine"}).headers["x-request-id"] == "mine"
    wait_until(lambda: '"mine"' in strict.log.read_text())
    log = strict.log.read_text()
    assert KEY not in log and "0.987654" not in log
    assert (
        json.loads(log.splitlines()[-1]).items()
        >= {"request_id": "mine", "route": "/links", "status": 200}.items()
    )


def test_listening_widely_needs_a_key(tmp_path):
    command, environment = (
        [COMMAND, "serve", "--host", "0.0.0.0"],
        clean_environment(RISPILOT_DATA_DIR=tmp_path),
    )
    done = subprocess.run(command, env=environment, capture_output=True, text=True, timeout=30)
    assert done.returncode == 1 and "--allow-no-key" in done.stderr


def test_metrics_count_by_route_and_never_hold_a_callers_text(http):
    http.get("/links/secret-name")
    http.get("/no/such/secret")
    text = http.get("/metrics").text
    assert re.search(
        r'rispilot_requests_total{method="GET",route="/links/{id}",status="404"} [1-9]', text
    )
    assert "secret" not in text


@pytest.mark.parametrize(
    ("path", "body"),
    [
        ("/design", DESIGN | {"pilots": 10**9}),
        ("/design", DESIGN | {"elements": [10**6, 10**6]}),
        ("/design", DESIGN | {"antennas": 256, "elements": [64, 64]}),
        ("/design", DESIGN | {"elements": [32, 32], "method": "armo-paper", "pilots": 500}),
        ("/scenario/kernel", {"antennas": 16, "elements": [32, 32]}),
        ("/scenario/channels", {"antennas": 16, "elements": [32, 32], "frames": 50_000}),
    ],
)
def test_a_request_past_a_limit_names_the_limit(http, path, body):
    response = http.post(path, json=body)
    assert response.status_code == 413
    assert "RISPILOT_MAX_" in response.json()["detail"]


@pytest.mark.parametrize(
    ("body", "status"),
    [
        (b"[" * 100_000, 422),
        (b'{"kernel":' * 5000, 422),
        (b"[" + b"[]," * 3_000_000, 413),
        (b"\xff", 422),
        (b"", 422),
    ],
    ids=["deep lists", "deep objects", "many lists", "not text", "empty"],
)
def test_a_malformed_body_is_refused(http, body, status):
    assert http.post("/estimate", content=body).json()["status"] == status


def test_a_body_past_the_limit_is_refused_unread_or_in_chunks(strict, keyed):
    with socket.create_connection(("127.0.0.1", strict.port)) as raw:
        raw.sendall(
            f"POST /design HTTP/1.1\r\nHost: x\r\nAuthorization: Bearer {KEY}\r\n"
            f"Content-Length: {10**12}\r\n\r\n".encode()
        )
        assert raw.recv(100).startswith(b"HTTP/1.1 413")
    assert keyed.post("/design", content=(b" " * 10_000 for _ in range(8))).status_code == 413


def test_the_number_of_links_is_limited(strict):
    with Client(strict.url, api_key=KEY) as client:
        for _ in range(2):
            client.create_link("first", antennas=1, elements=1)
        with pytest.raises(LimitError, match="RISPILOT_MAX_LINKS"):
            client.create_link("second", antennas=1, elements=1)


def test_a_full_pool_says_so_while_estimates_go_on(keyed):
    estimate = {
        "design_id": keyed.post("/design", json=DESIGN).json()["design_id"],
        "received": [1, 2, 3, 4],
    }
    with ThreadPoolExecutor(4) as pool:
        slow = [
            pool.submit(keyed.post, "/design", json=DESIGN | {"method": "armo-paper", "pilots": 60})
            for _ in range(4)
        ]
        while not any(future.done() for future in slow):
            time.sleep(0.01)
        assert (
            keyed.post("/estimate", json=estimate).status_code
            == keyed.get("/readyz").status_code
            == 200
        )
        assert not all(future.done() for future in slow)
    answers = sorted(
        (future.result().status_code, future.result().headers.get("retry-after")) for future in slow
    )
    assert answers == [(200, None)] * 2 + [(503, "1")] * 2
