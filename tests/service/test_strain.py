"""Callers who leave, wait or stop reading, against real processes."""

import asyncio
import json
import signal
import socket
import time
from concurrent.futures import ThreadPoolExecutor

import httpx
import numpy as np
import psutil
import pytest
from websockets.client import ClientProtocol
from websockets.uri import parse_uri

from rispilot import Client, LimitError, Local, TimedOutError
from rispilot.app.cli.progress import progress
from rispilot.app.errors import TooLargeError
from rispilot.app.http import process
from rispilot.app.http.jobs import Job
from rispilot.app.http.pool import Pool
from rispilot.app.schemas.requests import BeamRequest
from rispilot.app.settings import Limits
from tests.support.cases import normal
from tests.support.servers import Server, wait_until

pytestmark = pytest.mark.filterwarnings("ignore::rispilot.RispilotWarning")

# This takes half a minute or so.
LONG = {"antennas": 4, "elements": (12, 12), "snr_db": 10, "pilots": 300, "method": "armo-paper"}
TINY = {"antennas": 1, "elements": 4}

# A pool process whose jobs say how long to take, and whether they commit first.
SLEEPER = """
import sys, time
from rispilot.app.http.worker import COMMITTING, HEADER
def say(status):
    sys.stdout.buffer.write(HEADER.pack(status, 0, 0)), sys.stdout.buffer.flush()
while say(200) or (header := sys.stdin.buffer.read(HEADER.size)):
    _, label, size = HEADER.unpack(header)
    seconds, *commits = sys.stdin.buffer.read(label + size)[label:].split()
    commits and say(COMMITTING)
    time.sleep(float(seconds))
"""


@pytest.fixture(scope="module")
def single(tmp_path_factory):
    with Server(tmp_path_factory.mktemp("single"), RISPILOT_POOL_SIZE=1) as running:
        yield running


def events(server, name):
    return server.log.read_text().count(f'"event":"{name}"')


def in_flight(server, count):
    return f"rispilot_requests_in_flight {count + 1}" in httpx.get(f"{server.url}/metrics").text


def test_jobs_end_with_their_callers(single):
    def give_up(_):
        with Client(single.url, timeout=1) as client, pytest.raises(TimedOutError, match="1 s"):
            client.design({"scenario": {}}, **LONG)

    def designs():
        return single.log.read_text().count('"route":"/design"')

    abandoned, requests = events(single, "job_abandoned"), designs()
    with ThreadPoolExecutor(4) as callers:
        list(callers.map(give_up, range(4)))
    with Client(single.url, timeout=15, retries=0) as client:
        assert client.design(np.eye(4), pilots=2, snr_db=0, **TINY).pilots == 2
    wait_until(lambda: events(single, "job_abandoned") > abandoned, 5)
    assert designs() <= requests + 5 and httpx.get(f"{single.url}/readyz").is_success


def test_a_links_estimates_pass_a_long_design(single, rng):
    with Client(single.url, timeout=15) as client, Client(single.url, timeout=8) as other:
        link = client.create_link("passing", kernel=np.eye(4), noise_variance=0.1, **TINY)
        design = link.design(4)
        with ThreadPoolExecutor(1) as caller:
            long = caller.submit(other.design, {"scenario": {}}, **LONG)
            wait_until(lambda: in_flight(single, 1))
            assert client.estimate(design, normal(rng, 4)).channel.shape == (1, 4)
            with client.stream(design) as stream:
                assert stream.send(normal(rng, 4)).frame_complete
            assert not long.done()


@pytest.mark.parametrize("commits", [False, True])
def test_running_work_is_stopped_unless_it_is_committing(monkeypatch, commits):
    job = Job(BeamRequest, b"2 commits" if commits else b"2")

    async def survivors(pool):
        before = set(psutil.Process().children())
        pool.start()
        try:
            await pool.run(Job(BeamRequest, b"0"))
            (first,) = set(psutil.Process().children()) - before
            if commits:
                assert (await pool.run(job)).status == 200
            else:
                with pytest.raises(TooLargeError, match="stopped at the limit of 1 seconds"):
                    await pool.run(job)
            await pool.run(Job(BeamRequest, b"0"))
            (second,) = set(psutil.Process().children()) - before
            with pytest.raises(TimeoutError):
                await asyncio.wait_for(pool.run(Job(BeamRequest, b"1.2" + job.body[1:])), 0.2)
            await pool.run(Job(BeamRequest, b"0"))
            return [first.is_running(), second.is_running()]
        finally:
            await pool.stop()

    monkeypatch.setattr(process, "_PROGRAM", SLEEPER)
    assert asyncio.run(survivors(Pool(1, Limits(seconds=1)))) == [commits, commits]


def test_a_large_stored_design_is_factored_in_the_pool(tmp_path, rng):
    fields = {"antennas": 8, "elements": (16, 16), "pilots": 96, "snr_db": 10, "method": "random"}
    with Local(tmp_path) as local:
        design, received = local.design({"scenario": {}}, **fields), 16 * normal(rng, 96)
        expected = local.estimate(design, received, estimator="mmse").channel

    def ask(streaming):
        with Client(server.url) as client:
            if not streaming:
                return client.estimate(design, received).channel
            with client.stream(design) as stream:
                return stream.send_frames(received)[0]

    with Server(tmp_path, RISPILOT_POOL_SIZE=1) as server, ThreadPoolExecutor(4) as callers:
        before = [each.cpu_times().user for each in server.processes()]
        for found in callers.map(ask, [False, True] * 2):
            assert np.allclose(found, expected, atol=1e-3)
        listener, worker = np.subtract(
            [each.cpu_times().user for each in server.processes()], before
        )
        assert listener < worker


def stalled_stream(server, design, message):
    """Send a message on a new stream, and read nothing of its answer."""
    protocol = ClientProtocol(parse_uri(f"ws://127.0.0.1:{server.port}/estimate/stream"))
    connection = socket.create_connection(("127.0.0.1", server.port))
    protocol.send_request(protocol.connect())
    connection.sendall(b"".join(protocol.data_to_send()))
    protocol.receive_data(connection.recv(4096))
    protocol.send_text(json.dumps({"design_id": design.design_id}).encode())
    protocol.send_binary(message)
    connection.sendall(b"".join(protocol.data_to_send()))
    return connection


def test_streams_that_stop_reading_hold_little_and_are_dropped(tmp_path, rng):
    with Server(tmp_path, RISPILOT_POOL_SIZE=1) as server, Client(server.url) as client:
        design = client.design(np.eye(512), antennas=2, elements=256, pilots=8, snr_db=0)
        frames = normal(rng, 60_000, 8).astype(np.complex64)
        with client.stream(design) as stream:  # An answer of many pieces is still one message.
            expected = client.estimate(design, frames[:2000]).channel
            assert np.allclose(stream.send_frames(frames[:2000]), expected, atol=1e-5)
        listener = psutil.Process(server.process.pid)
        before = listener.memory_info().rss
        # Each answer would be 234 MiB.
        stalled = [stalled_stream(server, design, frames.tobytes()) for _ in range(4)]
        time.sleep(2)
        assert listener.memory_info().rss - before < 120 * 2**20
        wait_until(lambda: events(server, "stream_stalled") == 4, 40)
        stalled.append(stalled_stream(server, design, frames.tobytes()))
        time.sleep(1)
        server.signal(signal.SIGTERM)
        server.process.wait(8)
        for connection in stalled:
            connection.close()
    assert "Traceback" not in server.log.read_text()


def test_a_refusal_names_what_drives_the_cost(server):
    huge = {"antennas": 256, "elements": (64, 64), "snr_db": 0}
    with Client(server.url) as client:
        for fields, field in (
            (huge | {"pilots": 4}, "elements"),
            ({"antennas": 16, "elements": (32, 32), "snr_db": 0, "pilots": 4096}, "pilots"),
        ):
            with pytest.raises(LimitError, match=f"cost comes from {field}") as refusal:
                client.design({"scenario": {}}, **fields)
            assert refusal.value.field == field and "Send less" not in refusal.value.detail


def test_only_a_long_step_shows_progress(capsys):
    with progress("quick"):
        pass
    with progress("slow", 3, "frame"):
        time.sleep(2.4)
    shown = capsys.readouterr().err
    assert "quick" not in shown and "slow" in shown and "0/3" in shown
