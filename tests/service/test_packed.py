"""Bodies whose arrays travel as their own bytes, written here from the manual alone."""

import json
import struct

import numpy as np
import pytest

from rispilot.packing import gathered, unpacked
from tests.support.cases import normal

PACKED = {"Content-Type": "application/vnd.rispilot.packed"}


def body(document, arrays=b""):
    header = json.dumps(document).encode()
    return struct.pack("<I", len(header)) + header + arrays


def test_a_packed_request_is_answered_in_kind(http):
    channel = np.array([[3, 4j]], "<c8")
    document = {"antennas": 1, "elements": 2, "channel": {"$array": ["<c8", [1, 2], 0]}}
    answer = http.post("/beamform", content=body(document, channel.tobytes()), headers=PACKED)
    assert answer.headers["content-type"] == PACKED["Content-Type"]
    start = 4 + struct.unpack_from("<I", answer.content)[0]
    reply = json.loads(answer.content[4:start])
    dtype, shape, offset = reply["phase_shifts"]["$array"]
    shifts = np.frombuffer(answer.content, dtype, shape[0], start + offset)
    assert abs(channel @ shifts) == pytest.approx(7) == 10 ** (reply["gain_db"] / 20)


@pytest.mark.parametrize(
    ("sent", "cause"),
    [
        (b"", "ends before"),
        (b'{"antennas": 1}', "ends before"),
        (body([]), "JSON object"),
        (body({"channel": {"$array": ["<c16", [2], 0]}}, bytes(16)), "pass its end"),
        (body({"channel": {"$array": ["<c16", [1], 10**30]}}, bytes(16)), "pass its end"),
        (body({"kernels": [{"$array": ["<f8", [2], 0]}] * 2}, bytes(16)), "pass its end"),
        (body({"channel": {"$array": ["<c16", [1], 0]}}, bytes(32)), "16 of its bytes"),
        (body({"channel": {"$array": ["O", [1], 0]}}, bytes(16)), "dtype, shape, offset"),
        (body({"channel": {"$array": ["<f8", [-1], 0]}}, bytes(16)), "dtype, shape, offset"),
        (body({"channel": {"$array": ["<f8", [1], 0]}}, struct.pack("<d", np.nan)), "NaN"),
        (body({"link": {"$array": ["<f8", [2], 0]}}, bytes(16)), "link"),
    ],
)
def test_a_bad_one_is_refused_with_its_cause(http, sent, cause):
    for route in ("/beamform", "/estimate"):
        answer = http.post(route, content=sent, headers=PACKED)
        assert answer.status_code == 422
        assert cause in answer.json()["detail"] or (route, cause) == ("/estimate", "NaN")


def test_many_frames_give_what_each_would_alone(client, rng):
    design = client.design(np.eye(12), antennas=2, elements=6, pilots=8, snr_db=0, phase_bits=1)
    received = 7**0.5 * normal(rng, 3000, 8)
    many = client.estimate(design, received).channel
    assert np.allclose(many[-20:], client.estimate(design, received[-20:]).channel)
    many[0] = 0


def test_a_large_kernel_gives_a_design_with_states(client):
    design = client.design(np.eye(200), antennas=2, elements=100, pilots=2, snr_db=0, phase_bits=1)
    assert np.allclose(design.phase_shifts, 1 - 2 * design.state_indices)


@pytest.mark.parametrize("expected", [0, 5, 3 * 2**20, 2**40])
def test_pieces_are_gathered_whatever_was_expected(rng, expected):
    pieces = [rng.bytes(size) for size in (0, 7, 2**19, 2**18 if expected > 2**30 else 2**21)]
    assert gathered(pieces, expected) == b"".join(pieces)


def test_arrays_share_the_bodys_memory():
    sent = bytearray(body({"x": {"$array": ["|u1", [1], 0]}}, b"a"))
    array, sent[-1] = unpacked(memoryview(sent))["x"], 9
    assert array == 9
