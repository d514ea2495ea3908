"""Hybrid and digital receivers, through both transports."""

from functools import partial

import numpy as np
import pytest

from rispilot import InputError
from tests.support.cases import (
    cdl_kernel,
    drift,
    gaussian_channels,
    nmse_db,
    noise_covariance,
    normal,
    radio,
    sensing,
    textbook_gain,
)
from tests.support.marks import long_on_http

KERNEL, GEOMETRY = cdl_kernel(3, (3, 4)), {"antennas": 3, "elements": (3, 4)}
SIDES = {"bs": cdl_kernel(3, (1, 1), "CDL-C"), "ris": cdl_kernel(1, (3, 4), "CDL-C")}
FORMS = {"dense": (KERNEL, KERNEL), "kronecker": ({"kronecker": SIDES}, np.kron(*SIDES.values()))}
pytestmark = pytest.mark.filterwarnings("ignore:This link has no kernel", "ignore:fit is")
both = pytest.mark.parametrize("chains", [2, 3], ids=["hybrid", "digital"])


def textbook(matrix, design, received, kept=slice(None)):
    rows = np.arange(received.size).reshape(received.shape)[kept].ravel()
    noise = design.noise_variance * noise_covariance(design)[np.ix_(rows, rows)]
    return (textbook_gain(matrix, sensing(design)[rows], noise) @ received[kept].ravel()).reshape(
        3, -1
    )


@both
@pytest.mark.parametrize("form", FORMS)
def test_every_way_to_estimate_is_the_textbooks(client, rng, chains, form):
    kernel, matrix = FORMS[form]
    design = client.design(kernel, pilots=5, snr_db=5, rf_chains=chains, **GEOMETRY)
    assert design.combiners is None if chains == 3 else design.combiners.shape == (5, 2, 3)
    channel = gaussian_channels(rng, matrix, 3, 1)[0]
    assert np.allclose(design.observe(channel), radio(design, channel))
    received = radio(design, channel, design.noise_variance, rng)
    whole, part = (
        textbook(matrix, design, received),
        textbook(matrix, design, received, [0, 1, 3, 4]),
    )
    lossy, symbols = received.copy(), np.exp(1j * np.arange(5))
    lossy[2, 1] = np.nan
    own = {"phase_shifts": design.phase_shifts, "combiners": design.combiners, "rf_chains": chains}
    assert np.allclose(client.estimate(design, received).channel, whole)
    assert client.estimate(design, received[None]).channel.shape == (1, 3, 12)
    assert np.allclose(
        client.estimate(None, received, kernel=kernel, snr_db=5, **own, **GEOMETRY).channel, whole
    )
    assert np.allclose(
        client.estimate(design, lossy * symbols[:, None], pilot_symbols=symbols).channel, part
    )
    assert np.allclose(
        client.estimate(design, received[[4, 0, 1, 3]], pilot_indices=[4, 0, 1, 3]).channel, part
    )
    with client.stream(design) as stream:
        assert np.allclose(stream.send_frames(received), whole, atol=1e-4)
        assert np.allclose(stream.send_frames([lossy, received]), [part, whole], atol=1e-4)
        last = [stream.send(pilot) for pilot in lossy][-1]
        assert np.allclose(last.channel, part) and (last.pilots_received, last.frame_complete) == (
            4,
            True,
        )


@both
@pytest.mark.parametrize("snr_db", [-10, 30])
def test_the_prediction_holds_with_noise_at_the_antennas(client, rng, chains, snr_db):
    fields = {"pilots": 6, "snr_db": snr_db, "rf_chains": chains, **GEOMETRY}
    design, channels = client.design(KERNEL, **fields), gaussian_channels(rng, KERNEL, 3, 4000)
    found = client.estimate(design, radio(design, channels, design.noise_variance, rng))
    assert nmse_db(found.channel, channels) == pytest.approx(design.predicted_nmse_db, abs=0.15)
    assert found.fit == pytest.approx(1, abs=0.03)
    for method in ("armo", "dft", "random"):
        rival = client.design(KERNEL, method=method, **fields)
        assert design.bound_nmse_db < design.predicted_nmse_db < rival.predicted_nmse_db


@both
@pytest.mark.parametrize("estimator", ["ls", "omp"])
def test_classical_estimators_recover_a_clean_channel(client, rng, chains, estimator):
    fields = {"rf_chains": chains, "direct_path": True, "phase_drift": False, "direct_kernel": 1e4}
    design = client.design(KERNEL, pilots=26, snr_db=100, method="random", **fields, **GEOMETRY)
    channel = np.dstack([normal(rng, 1, 3, 12), 100 * normal(rng, 1, 3, 1)])
    if estimator == "omp":
        channel[..., :12] = np.exp(0.5j * np.pi * np.arange(3))[:, None]
    found = client.estimate(design, radio(design, channel), estimator=estimator).channel
    assert np.allclose(found, channel, atol=1e-4)


@both
@pytest.mark.parametrize("form", FORMS)
def test_states_groups_a_direct_path_and_drift_together(client, rng, chains, form):
    kernel, matrix = FORMS[form]
    fields = {
        "phase_bits": 1,
        "groups": np.arange(12) % 9,
        "direct_path": True,
        "direct_kernel": 1e6,
    }
    design = client.design(kernel, pilots=24, snr_db=10, rf_chains=chains, **fields, **GEOMETRY)
    assert set(design.state_indices.ravel()) == {0, 1}
    assert (design.state_indices[:, :3] == design.state_indices[:, 9:]).all()
    cascaded = gaussian_channels(rng, matrix, 3, 1000)
    channels = np.dstack([cascaded, 1e3 * normal(rng, 1000, 3, 1)])
    received = radio(design, channels, design.noise_variance, rng) * drift(2, 24)[:, None]
    found = client.estimate(design, received).channel[..., :12]
    assert nmse_db(found, cascaded) == pytest.approx(design.predicted_nmse_db, abs=0.4)


def test_a_chain_that_repeats_another_adds_nothing(client, rng):
    one = client.design(KERNEL, pilots=5, snr_db=5, **GEOMETRY)
    twice = np.repeat(one.combiners[:, None], 2, axis=1)
    two = client.design(
        KERNEL, combiners=twice, phase_shifts=one.phase_shifts, rf_chains=2, snr_db=5, **GEOMETRY
    )
    assert two.predicted_nmse_db == pytest.approx(one.predicted_nmse_db)


@both
@long_on_http
def test_a_link_learns(client, link_id, rng, chains):
    link = client.create_link(link_id, rf_chains=chains, **GEOMETRY)
    known = client.design(KERNEL, pilots=8, snr_db=10, rf_chains=chains, **GEOMETRY)
    channels = gaussian_channels(rng, KERNEL, 3, 70)
    frames = iter(channels)
    updates = link.track(lambda design: radio(design, next(frames), 0.1, rng), pilots=8, frames=70)
    found = np.array([update.channel for update in updates])
    assert nmse_db(found[30:], channels[30:]) < known.predicted_nmse_db + 2.5
    assert link.info().rf_chains == chains


def test_a_beam_gathers_every_antenna(client, rng):
    channels = normal(rng, 2, 3, 5)
    beam = client.beamform(channels, antennas=3, elements=5, rf_chains=2, phase_bits=1)
    choices = 1 - 2 * (np.arange(32)[:, None] >> np.arange(5) & 1)
    best = (np.abs(channels @ choices.T) ** 2).sum(axis=1).mean(axis=0).max()
    outputs = np.einsum("sm,smn,n->s", beam.combiner.conj(), channels, beam.phase_shifts)
    assert np.allclose([10 ** (beam.gain_db / 10), np.mean(np.abs(outputs) ** 2)], best)
    assert np.allclose(np.linalg.norm(beam.combiner, axis=1), 1)


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({"rf_chains": 4}, "only 3 antennas"),
        ({"rf_chains": 3, "combiner_bits": 1}, "has no combiners"),
        ({"rf_chains": 3, "method": "ice-filling"}, "has none"),
        ({"rf_chains": 2, "method": "armo-paper"}, "one RF chain"),
    ],
)
def test_what_has_no_meaning_says_so(client, fields, message):
    with pytest.raises(InputError, match=message):
        client.design(KERNEL, pilots=4, snr_db=0, **fields, **GEOMETRY)


def test_pilots_of_another_receiver_are_refused(client, link_id):
    design = client.design(KERNEL, pilots=4, snr_db=0, rf_chains=3, **GEOMETRY)
    with pytest.raises(InputError, match="only when transposed"):
        client.estimate(design, np.ones((3, 4)))
    with pytest.raises(InputError, match="is for rf_chains 3"):
        client.create_link(link_id, **GEOMETRY).update(design, np.ones(4))


def test_a_dead_chain_is_refused_and_the_remedy_works(client, rng):
    design = client.design(KERNEL, pilots=4, snr_db=10, rf_chains=3, **GEOMETRY)
    received = normal(rng, 4, 3) * [1, np.nan, 1]
    with client.stream(design) as stream:
        for estimate in (partial(client.estimate, design), stream.send_frames):
            with pytest.raises(InputError, match="Chain 1 is missing"):
                estimate(received)
    alive = {"combiners": np.tile(np.eye(3)[::2], (4, 1, 1)), "phase_shifts": design.phase_shifts}
    fewer = client.design(KERNEL, snr_db=10, rf_chains=2, **alive, **GEOMETRY)
    gain = textbook_gain(KERNEL, sensing(design)[np.arange(12) % 3 != 1], 0.1)
    found = client.estimate(fewer, received[:, ::2]).channel
    assert np.allclose(found.ravel(), gain @ received[:, ::2].ravel())


def test_a_column_of_symbols_is_refused_where_it_could_mean_either(client, rng):
    design = client.design(KERNEL, pilots=4, snr_db=10, **GEOMETRY)
    received, symbols = normal(rng, 4, 4), np.exp(1j * np.arange(4))[:, None]
    with pytest.raises(InputError, match="each pilot, or one for each frame"):
        client.estimate(design, received, pilot_symbols=symbols)
    found = client.estimate(design, (received * symbols)[:3], pilot_symbols=symbols[:3]).channel
    assert np.allclose(found, client.estimate(design, received[:3]).channel)


def test_a_large_digital_array_is_within_the_usual_limits(client, rng):
    sides = {"bs": cdl_kernel(64, (1, 1)), "ris": cdl_kernel(1, (16, 16))}
    fields = {"antennas": 64, "rf_chains": 64, "elements": 256, "pilots": 64, "snr_db": 0}
    design = client.design({"kronecker": sides}, **fields)
    left, right = (np.linalg.cholesky(side + 1e-9 * np.eye(len(side))) for side in sides.values())
    channels = left @ normal(rng, 20, 64, 256) @ right.T
    found = client.estimate(design, radio(design, channels, design.noise_variance, rng)).channel
    assert nmse_db(found, channels) == pytest.approx(design.predicted_nmse_db, abs=0.3)
