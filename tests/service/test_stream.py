import json

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from websockets.sync.client import connect

from rispilot import InputError, NotFoundError
from tests.support.cases import cdl_kernel, normal, sensing, textbook_gain
from tests.support.fuzz import ANY_ARRAY, ANY_JSON, assert_finite_json

KERNEL = cdl_kernel(2, (2, 3))


@pytest.fixture(scope="module")
def design(client):
    return client.design(KERNEL, antennas=2, elements=(2, 3), pilots=4, snr_db=10)


def expected(design, indices, values):
    return (textbook_gain(KERNEL, sensing(design)[indices], 0.1) @ values).reshape(2, 6)


def test_frames_pilot_by_pilot(client, design, rng):
    with client.stream(design) as stream:
        for values in normal(rng, 2, 4):
            for count in range(1, 5):
                answer = stream.send(values[count - 1])
                assert (answer.pilots_received, answer.frame_complete) == (count, count == 4)
                assert np.allclose(answer.channel, expected(design, range(count), values[:count]))
        assert answer.predicted_nmse_db == pytest.approx(design.predicted_nmse_db)


def test_a_bad_message_changes_nothing(client, design):
    with client.stream(design) as stream:
        stream.send([1j], pilot_indices=[1])
        for bad in (
            {"received": [1, 2, 3]},
            {"received": [5, 1], "pilot_indices": [0, 1]},
            {"received": [np.inf]},
        ):
            with pytest.raises(InputError):
                stream.send(**bad)
        with pytest.raises(InputError, match=r"NaN or infinity at \[0, 2\]"):
            stream.send_frames([1j, 1, np.inf, 1])
        answer = stream.send([-2], pilot_symbols=[-1], end_frame=True)
        assert np.allclose(answer.channel, expected(design, [1, 2], [1j, 2]))
        assert answer.frame_complete and stream.send([1]).pilots_received == 1


def test_binary_frames(client, design, rng):
    frames = normal(rng, 40_000, 4)
    with client.stream(design) as stream:
        assert np.allclose(
            stream.send_frames(frames)[-1], expected(design, range(4), frames[-1]), atol=1e-5
        )


def test_an_unknown_design_is_refused(client):
    with pytest.raises(NotFoundError):
        client.stream("nothing")


MESSAGES = st.fixed_dictionaries(
    {},
    optional={
        "received": ANY_ARRAY,
        "pilot_indices": ANY_ARRAY,
        "pilot_symbols": ANY_ARRAY,
        "end_frame": ANY_JSON,
    },
)


@given(
    st.lists(
        (MESSAGES | ANY_JSON).map(json.dumps) | st.text() | st.binary(min_size=32, max_size=33),
        max_size=6,
    ),
    st.integers(0, 2),
)
def test_any_messages_leave_the_stream_working(server, http, messages, opening):
    request = {"antennas": 1, "elements": 2, "kernel": [[1, 0], [0, 1]], "pilots": 4, "snr_db": 0}
    design_id = http.post("/design", json=request).json()["design_id"]
    messages = [
        *messages[:opening],
        json.dumps({"design_id": design_id}),
        *messages[opening:],
    ]
    with connect(server.url.replace("http", "ws") + "/estimate/stream") as socket:
        for message in [*messages, '{"end_frame": true}', '{"received": 1}']:
            socket.send(message)
            if isinstance(answer := socket.recv(), bytes):
                assert np.isfinite(np.frombuffer(answer, "<c8")).all()
            else:
                assert assert_finite_json(answer).get("status", 422) == 422
    assert json.loads(answer)["pilots_received"] == 1
