"""`frequencies`, as a caller meets them."""

import numpy as np
import pytest

from rispilot import InputError, Local
from tests.support.cases import (
    band,
    band_covariance,
    cdl_kernel,
    covariance,
    nmse_db,
    normal,
    radio,
    random_taps,
    sensing,
    tap_channels,
    textbook_gain,
)

FREQUENCIES = np.delete(band(8, 5e6), 4)[[3, 0, 6, 1, 5, 2, 4]]
GEOMETRY = {"antennas": 2, "elements": (2, 3), "frequencies": FREQUENCIES}
TAPS = random_taps(np.random.default_rng(0), 12, [0.0, 1.3e-7, 4e-7])


def textbook(design, received, sent=None, noise=0.1):
    rows = np.kron(np.eye(7), sensing(design))
    rows = rows if sent is None else rows * np.ravel(sent)[:, None]
    gain = textbook_gain(band_covariance(TAPS, FREQUENCIES), rows, noise)
    return (received.reshape(-1, len(rows)) @ gain.T).reshape(-1, 7, 2, 6)


@pytest.fixture(scope="module")
def design(client):
    return client.design({"taps": TAPS}, pilots=4, noise_variance=0.1, **GEOMETRY)


def test_a_design_by_taps_estimates_the_band_jointly(client, design, rng):
    channels = tap_channels(rng, TAPS, FREQUENCIES, 2, 2000)
    received = radio(design, channels, 0.1, rng)
    found = client.estimate(design, received)
    assert design.subcarriers == 7 and np.allclose(found.channel, textbook(design, received))
    assert nmse_db(found.channel, channels) == pytest.approx(design.predicted_nmse_db, abs=0.2)
    assert client.estimate(design, received[0]).channel.shape == (7, 2, 6)
    assert client.estimate(design.design_id, received[:1]).channel.shape == (1, 7, 2, 6)


@pytest.mark.parametrize("by", ["symbols", "shared symbols", "nan"])
def test_combs_and_a_subcarrier_that_was_never_sent(client, design, by, rng):
    sent = (np.add.outer(np.arange(7), np.arange(4)) % 2 == 0) * (np.arange(7) != 2)[:, None]
    received = radio(design, tap_channels(rng, TAPS, FREQUENCIES, 2, 3), 0.1, rng)
    fields = {
        "symbols": {"received": 1j * received, "pilot_symbols": np.array([1j * sent] * 3)},
        "shared symbols": {"received": received, "pilot_symbols": 1.0 * sent},
        "nan": {"received": np.where(sent, received, np.nan)},
    }
    found = client.estimate(design, **fields[by]).channel
    assert np.allclose(found, textbook(design, received * sent, sent)) and found[:, 2].all()


def test_the_stream_takes_a_pilot_on_all_its_subcarriers(client, design, rng):
    received = radio(design, tap_channels(rng, TAPS, FREQUENCIES, 2, 3), 0.1, rng)
    with client.stream(design) as stream:
        half = stream.send(received[0, :, :2])
        stream.send(received[0, :, 2])
        whole, frames = stream.send(received[0, :, 3]), stream.send_frames(received)
    early = np.tile(np.arange(4) < 2, (7, 1))
    assert np.allclose(half.channel, textbook(design, received[0] * early, early)[0])
    assert whole.frame_complete and whole.predicted_nmse_db == pytest.approx(
        design.predicted_nmse_db
    )
    assert np.allclose(frames, textbook(design, received), atol=1e-5)
    assert np.allclose(whole.channel, frames[0], atol=1e-5)


@pytest.mark.filterwarnings("ignore:fit is")
@pytest.mark.parametrize("estimator", ["mmse", "ls"])
def test_a_kernel_with_no_delays_is_each_subcarriers(client, estimator, rng):
    kernel, frequencies = cdl_kernel(2, (2, 3)), band(16, 2e6)
    plain = {"antennas": 2, "elements": (2, 3), "pilots": 12, "snr_db": 40, "method": "dft"}
    narrow, wide = (
        client.design(kernel, **plain),
        client.design(kernel, **plain, frequencies=frequencies),
    )
    channel = tap_channels(rng, [{"delay": 2e-7, "kernel": kernel}], frequencies, 2, 1)[0]
    received = radio(wide, channel, 1e-4, rng)
    received[5] = np.nan
    apart, found = (
        client.estimate(d, received, estimator=estimator).channel for d in (narrow, wide)
    )
    assert wide.predicted_nmse_db == narrow.predicted_nmse_db and not apart[5].any()
    assert np.allclose(np.delete(found, 5, 0), np.delete(apart, 5, 0))
    assert nmse_db(found[5], channel[5]) < -25


def test_each_wide_kernel_opens_again_from_the_store(tmp_path, rng):
    mixed = [
        {
            "delay": 0,
            "kernel": {"kronecker": {"bs": covariance(rng, 2), "ris": covariance(rng, 6)}},
        },
        {"delay": 1e-7, "kernel": {"scenario": {"model": "CDL-D"}}},
        {"delay": 2e-7, "kernel": np.zeros((12, 12))},
        {"delay": 3e-7, "kernel": {"factor": normal(rng, 12, 1)}},
    ]
    with Local(tmp_path) as local:
        scenario = local.scenario_kernel(
            scenario={"delay_spread": 3e-8, "ris_bs": {"fixed": True}}, **GEOMETRY
        )
        samples = local.scenario_channels(frames=12, scenario=scenario["scenario"], **GEOMETRY)
        kernels = [{"taps": mixed}, scenario, {"samples": samples}]
        made = local.design(kernels=kernels, pilots=3, snr_db=10, **GEOMETRY)
        received = radio(made, samples[0])
        with pytest.warns(match="fit is"):
            before = [local.estimate(user, 30 * received).channel for user in made.users]
    with Local(tmp_path) as local, pytest.warns(match="fit is"):
        after = [local.estimate(user, 30 * received).channel for user in made.users]
    assert samples.shape == (12, 7, 2, 6) and np.allclose(before, after, atol=1e-3)


@pytest.mark.filterwarnings("ignore:fit is")
def test_a_link_over_a_band(client, link_id, rng):
    hardware = GEOMETRY | {"rf_chains": 2}
    link = client.create_link(link_id, noise_variance=0.1, **hardware)
    channels = client.scenario_channels(frames=16, travel=0.02, **hardware)
    frames = iter(channels)
    *_, last = link.track(lambda made: radio(made, next(frames), 0.1, rng), pilots=3, frames=15)
    assert nmse_db(last.channel, channels[14]) < -12
    assert np.array_equal(link.info().frequencies, FREQUENCIES)
    beam, best = link.beamform(), client.beamform(channels[15], link=link)
    delivered = np.mean(np.sum(np.abs(channels[15] @ beam.phase_shifts) ** 2, axis=1))
    assert beam.combiner.shape == (7, 2) and 10 * np.log10(delivered) > best.gain_db - 0.5
    ahead = client.estimate(last.next_design, radio(last.next_design, channels[15], 0.1, rng))
    assert nmse_db(ahead.channel, channels[15]) < -10
    again = client.design(link.kernel(), pilots=4, noise_variance=0.1, **hardware)
    assert (
        nmse_db(client.estimate(again, radio(again, channels[15], 0.1, rng)).channel, channels[15])
        < -10
    )
    assert link.update(channel=channels[15]).channel.shape == (7, 2, 6)
    with pytest.raises(InputError, match="holds 2 frames"):
        link.update(channel=channels[:2])


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({"frequencies": None}, "taps needs frequencies"),
        ({"frequencies": [0, 1e6, 0]}, "a subcarrier twice"),
        ({"frequencies": [1j, 2]}, "must be real"),
        ({"kernel": {"taps": [{"delay": 130, "kernel": np.eye(12)}]}}, "Delays are in seconds"),
        ({"kernel": {"scenario": {"delay_spread": 100}}}, "Delays are in seconds"),
        ({"kernel": {"taps": [*TAPS, {"delay": 0, "kernel": np.eye(3)}]}}, "For tap 3"),
        ({"kernel": {"taps": [{"delay": 0, "kernel": {"taps": TAPS}}]}}, "not a known field"),
        ({"kernel": {"samples": np.ones((5, 2, 6))}}, "F x S x M x N"),
    ],
)
def test_a_wrong_band_is_refused_with_its_cause(client, fields, message):
    with pytest.raises(InputError, match=message):
        client.design(**{"kernel": {"taps": TAPS}, "pilots": 2, "snr_db": 0} | GEOMETRY | fields)


def test_a_transposed_frame_is_refused(client, design):
    with pytest.raises(InputError, match="only when transposed"):
        client.estimate(design, np.full((4, 7), 1j))
