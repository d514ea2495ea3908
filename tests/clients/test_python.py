import gc
import json
import pickle

import httpx
import numpy as np
import pytest

from rispilot import BusyError, Client, InputError, ServiceError, UnreachableError
from tests.support.drills import SMALL, small_frame


def test_a_retry_after_a_lost_answer_counts_once(server, link_id):
    sent = []

    def lossy(request):
        response = httpx.request(request.method, request.url, content=request.content)
        if request.url.path == "/kernel/update":
            sent.append(json.loads(request.content)["frame"])
            if len(sent) == 1:
                raise httpx.ReadError("the answer was lost")
        return response

    with Client(server.url, transport=httpx.MockTransport(lossy)) as client:
        update = client.create_link(link_id, **SMALL).update(**small_frame(0) | {"frame": None})
    assert (update.frames, update.duplicate, sent[0]) == (1, True, sent[1])


@pytest.mark.parametrize(
    ("response", "error", "attempts"),
    [
        (httpx.Response(503, json={"detail": "busy"}), BusyError, 3),
        (httpx.Response(422, json={"detail": "wrong", "field": "pilots"}), InputError, 1),
        (httpx.Response(200, text="<html>"), ServiceError, 1),
        (httpx.ConnectError("refused"), UnreachableError, 3),
    ],
)
def test_failures_are_typed_and_only_passing_ones_are_retried(response, error, attempts):
    calls = []

    def answer(request):
        calls.append(request)
        if isinstance(response, Exception):
            raise response
        return response

    with (
        Client(retries=2, transport=httpx.MockTransport(answer)) as client,
        pytest.raises(error) as caught,
    ):
        client.links()
    assert len(calls) == attempts
    assert vars(pickle.loads(pickle.dumps(caught.value))) == vars(caught.value)


def test_a_forgotten_client_closes_its_connections_once_its_links_are_gone(server, link_id):
    class Connections(httpx.HTTPTransport):
        closed = False

        def close(self):
            self.closed = True
            super().close()

    connections = Connections()
    link = Client(server.url, transport=connections).create_link(link_id, **SMALL)
    gc.collect()
    assert link.info().frames == 0
    assert not connections.closed
    del link
    gc.collect()
    assert connections.closed


def test_numpy_values_go_anywhere_and_a_batch_keeps_its_axis(client):
    design = client.design(
        np.eye(4, dtype=np.float32),
        antennas=np.int64(1),
        elements=np.array([2, 2]),
        pilots=3,
        snr_db=np.float32(0),
    )
    shapes = [
        client.estimate(design, np.full(shape, 2j)).channel.shape
        for shape in [(3,), (1, 3), (2, 3)]
    ]
    assert shapes == [(1, 4), (1, 1, 4), (2, 1, 4)]
    with pytest.raises(InputError, match="finite"):
        client.estimate(design, [1, 2, 3], noise_variance=np.nan)


@pytest.mark.parametrize("name", ["../links", "a?b", "a b", ".."])
def test_a_link_id_stays_text(client, name):
    with pytest.raises(ServiceError) as caught:
        client.link(name).info()
    assert caught.value.status in (404, 422)
