import json

import numpy as np
import pytest

from rispilot import InputError, NotFoundError
from tests.support.cases import (
    cdl_kernel,
    covariance,
    gaussian_channels,
    nmse_db,
    normal,
    radio,
    sensing,
    textbook_gain,
    textbook_nmse_db,
)

GEOMETRY, KERNEL = {"antennas": 2, "elements": (3, 4)}, cdl_kernel(2, (3, 4))
TINY = {"antennas": 1, "elements": 2, "kernel": [[1, 0], [0, 1]], "snr_db": 10, "pilots": 2}


@pytest.fixture(scope="module")
def design(client):
    return client.design(KERNEL, pilots=10, snr_db=10, **GEOMETRY)


def test_the_main_job_in_plain_lists(http, rng):
    kernel = {"re": KERNEL.real.tolist(), "im": KERNEL.imag.tolist()}
    request = {"kernel": kernel, "pilots": 10, "noise_variance": 0.1, **GEOMETRY}
    design = http.post("/design", json=request).json()
    assert design == http.post("/design", json=request).json()
    assert (design["method"], design["pilots"], "state_indices" in design) == (
        "armo-joint",
        10,
        False,
    )
    w, v = (
        np.array(design[k]["re"]) + 1j * np.array(design[k]["im"])
        for k in ("combiners", "phase_shifts")
    )
    received = rng.standard_normal(10)
    expected = (
        textbook_gain(KERNEL, np.einsum("qm,qn->qmn", w.conj(), v).reshape(10, -1), 0.1) @ received
    )
    for shape in [(10,), (1, 10), (10, 1), (1, 1, 10)]:
        body = {"design_id": design["design_id"], "received": received.reshape(shape).tolist()}
        channel = http.post("/estimate", json=body).json()["channel"]
        np.testing.assert_allclose(
            np.array(channel["re"]) + 1j * np.array(channel["im"]), expected.reshape(2, 12)
        )


@pytest.mark.filterwarnings("ignore:fit is")
def test_every_kernel_form_gives_the_same_score(client, design, rng):
    bs, ris, factor = covariance(rng, 2), covariance(rng, 12), normal(rng, 24, 3)
    forms = [
        ({"dense": KERNEL}, KERNEL),
        ({"factor": factor}, factor @ factor.conj().T),
        ({"kronecker": {"bs": bs, "ris": ris}}, np.kron(bs, ris)),
        ({"hops": {"ris_bs": KERNEL, "user_ris": ris}}, KERNEL * np.kron(np.ones((2, 2)), ris)),
        ({"scenario": {"element_patterns": False, "coupling": False}}, KERNEL),
    ]
    patterns, received = (
        {"combiners": design.combiners, "phase_shifts": design.phase_shifts},
        normal(rng, 10),
    )
    for form, matrix in forms:
        given = client.design(form, noise_variance=0.2, **patterns, **GEOMETRY)
        assert given.method == "given"
        assert given.predicted_nmse_db == pytest.approx(textbook_nmse_db(matrix, design, 0.2))
        expected = textbook_gain(matrix, sensing(design), 0.2) @ received
        stored = client.estimate(given, received)
        assert np.allclose(stored.channel.ravel(), expected)
        unstored = client.estimate(
            None, received, kernel=form, noise_variance=0.2, **patterns, **GEOMETRY
        )
        assert np.allclose(unstored.channel, stored.channel)


def test_a_scalar_stands_for_one_by_one(http):
    design = http.post(
        "/design", json={"antennas": 1, "elements": 1, "kernel": 4, "snr_db": 0, "pilots": 1.0}
    ).json()
    assert design["noise_variance"] == 4
    assert design["predicted_nmse_db"] == pytest.approx(-3.0103) == design["bound_nmse_db"]
    assert design["mutual_information_bits"] == pytest.approx(1)
    channel = http.post("/estimate", json={"design_id": design["design_id"], "received": 2}).json()[
        "channel"
    ]
    assert abs(complex(channel["re"][0][0], channel["im"][0][0])) == pytest.approx(1)


def test_without_a_kernel_one_is_learned_from_the_pilots(client, rng):
    design = client.design(KERNEL, pilots=16, snr_db=10, method="random", **GEOMETRY)
    channels = gaussian_channels(rng, KERNEL, 2, 200)
    received = radio(design, channels) + 0.1**0.5 * normal(rng, 200, 16)
    patterns = {"combiners": design.combiners, "phase_shifts": design.phase_shifts, **GEOMETRY}
    with pytest.warns(match="leave part of the channel unobserved"):
        errors = {
            name: nmse_db(
                client.estimate(None, received, estimator=name, **patterns).channel, channels
            )
            for name in ("mmse", "ls", "omp")
        }
    assert errors["mmse"] < min(design.predicted_nmse_db + 2.5, errors["ls"] - 3, errors["omp"] - 2)


def test_states_groups_and_a_direct_path_go_through_every_route(client, rng):
    states, groups = np.array([0.5, 0.6j, -0.4]), np.arange(12) // 2
    hardware = {
        "ris_states": states,
        "groups": groups,
        "combiner_bits": 1,
        "direct_path": True,
        **GEOMETRY,
    }
    prior = {"direct_kernel": 1e6, "snr_db": 20, **hardware}
    design = client.design(KERNEL, pilots=20, **prior)
    assert np.array_equal(states[design.state_indices], design.phase_shifts)
    assert design.noise_variance == pytest.approx(0.01)
    channel = np.hstack([gaussian_channels(rng, KERNEL, 2, 1)[0], 1e3 * normal(rng, 2, 1)])
    received = radio(design, channel) + 0.1 * normal(rng, 20)
    estimate = client.estimate(design, received).channel
    applied = {"combiners": design.combiners, "state_indices": design.state_indices}
    assert np.allclose(
        client.estimate(None, received, kernel=KERNEL, **applied, **prior).channel, estimate
    )
    with client.stream(design) as stream:
        assert np.allclose(stream.send(received).channel, estimate)
        assert np.allclose(stream.send_frames(received)[0], estimate, atol=0.01)
    beam = client.beamform(estimate, design=design)
    assert np.array_equal(beam.state_indices[::2], beam.state_indices[1::2])
    power = abs(beam.combiner.conj() @ estimate @ np.append(states[beam.state_indices], 1)) ** 2
    assert beam.gain_db == pytest.approx(10 * np.log10(power))
    assert beam.gain_db > beam.direct_gain_db


def test_a_target_gives_the_fewest_pilots(client):
    design = client.design(KERNEL, target_nmse_db=-12, snr_db=10, **GEOMETRY)
    assert (
        design.predicted_nmse_db
        <= -12
        < client.design(KERNEL, pilots=design.pilots - 1, snr_db=10, **GEOMETRY).predicted_nmse_db
    )
    with pytest.raises(InputError, match=r"out of reach.*-\d\d\.\d\d dB"):
        client.design(KERNEL, target_nmse_db=-90, snr_db=10, **GEOMETRY)


def test_a_scenario_serves_its_kernel_and_channels(client, rng):
    coupling = {"bs": {"s_parameters": 0.2 * normal(rng, 2, 2)}, "ris": False}
    scenario = {
        "coupling": coupling,
        "ris_spacing": 0.5,
        "user_ris": {"model": "CDL-D"},
        "ris_bs": {"fixed": True},
    }
    kernel = client.scenario_kernel(scenario=scenario, phase_bits=1, **GEOMETRY)
    channels = client.scenario_channels(scenario=scenario, frames=3000, seed=4, **GEOMETRY).reshape(
        3000, -1
    )
    assert np.linalg.norm(channels.T @ channels.conj() / 3000 - kernel) < 0.05 * np.linalg.norm(
        kernel
    )


def test_a_large_scenario_is_stored_and_opened_again(client):
    geometry = {"antennas": 6, "elements": (15, 15)}
    design = client.design({"scenario": {"coupling": False}}, pilots=8, snr_db=10, **geometry)
    channels = client.scenario_channels(scenario={"coupling": False}, frames=4, **geometry)
    assert client.estimate(design, radio(design, channels)).predicted_nmse_db == pytest.approx(
        design.predicted_nmse_db
    )


@pytest.mark.parametrize("design_id", ["0" * 32, "nobody@abc", "{x}@é"])
def test_an_unknown_design_says_how_to_go_on(client, design_id):
    with pytest.raises(NotFoundError, match="send the patterns"):
        client.estimate(design_id, [1.0])


@pytest.mark.parametrize(
    ("change", "field", "cause"),
    [
        ({"kernel": [[1, 0], [0, float("nan")]]}, "kernel", "[1, 1]"),
        ({"kernel": [[1, 0], [0]]}, "kernel", "ragged"),
        ({"kernel": [[1, 0], [0, -1]]}, "kernel", "indefinite"),
        ({"kernel": {"factor": [0, 0]}}, "kernel", "all zero"),
        ({"kernel": {"samples": [0, 0]}}, "kernel.samples", "all zero"),
        ({"kernel": [1, 2, 3]}, "kernel", "MN = 2"),
        ({"kernel": {"dense": 1, "factor": 1}}, "kernel", "exactly one"),
        ({"kernel": {"scenario": {}}}, "elements", "[rows, cols]"),
        (
            {"kernel": {"scenario": {"coupling": {"bs": {"matrx": 1}}}}},
            "kernel.scenario.coupling.bs.matrx",
            "not a known",
        ),
        ({"kernel": None}, "kernel", "required"),
        ({"noise_variance": 0.1}, "noise_variance", "exactly one"),
        ({"snr_db": None, "noise_variance": 1e-40}, "noise_variance", "400 dB"),
        ({"snr_db": float("inf")}, "snr_db", "finite"),
        ({"pilots": 0}, "pilots", "1"),
        ({"pilots": True}, "pilots", "integer"),
        ({"target_nmse_db": -3}, "pilots", "exactly one"),
        ({"pilot": 3}, "pilot", "not a known field"),
        ({"elements": [1, 2, 1]}, "elements", "integer"),
        ({"method": "best"}, "method", "armo-joint"),
        ({"phase_bits": 1, "ris_states": [1, -1]}, "ris_states", "not both"),
        ({"groups": [0, 0.5]}, "groups", "whole"),
        ({"direct_path": True}, "kernel", "direct_kernel"),
        ({"direct_kernel": 5}, "direct_kernel", "direct_path"),
        ({"link": "a"}, "antennas", "the link supplies"),
        (
            {"pilots": None, "phase_bits": 1, "state_indices": [[1, 2]]},
            "state_indices",
            "count from 0",
        ),
    ],
)
def test_bad_input_gets_a_problem_document(http, change, field, cause):
    response = http.post("/design", content=json.dumps(TINY | change))
    problem = response.json()
    assert response.headers["content-type"] == "application/problem+json"
    assert (response.status_code, problem["status"], problem["field"]) == (422, 422, field)
    assert cause in problem["detail"]


@pytest.mark.parametrize(
    ("fields", "cause"),
    [
        ({"received": np.ones(9)}, "pilot_indices"),
        ({"received": np.ones((10, 3))}, "F x Q"),
        ({"received": np.ones(2), "pilot_indices": [1, 1]}, "twice"),
        ({"received": np.ones(2), "pilot_indices": [1, 10]}, "between 0 and 9"),
        ({"received": np.ones(10), "pilot_symbols": np.ones(3)}, "pilot_symbols has shape"),
        ({"received": np.ones(10), "kernel": KERNEL}, "the design supplies"),
    ],
)
def test_pilots_that_do_not_fit_the_design_are_refused(client, design, fields, cause):
    with pytest.raises(InputError, match=cause):
        client.estimate(design, **fields)


def test_an_error_never_echoes_an_array(http):
    for body in ({"kernel": [[0.123456] * 300] * 299 + [[None]]}, {"x" * 9000: [0.123456] * 9000}):
        response = http.post("/design", json=TINY | body)
        assert response.status_code == 422
        assert len(response.content) < 400 and b"0.123456" not in response.content
