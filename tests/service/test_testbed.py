"""Radios that keep no phase, as a caller meets them."""

import shutil
from dataclasses import replace

import numpy as np
import pytest

from rispilot import InputError, Local
from rispilot.core.learners import AutoLearner
from rispilot.core.learners.belief import Belief
from tests.support.cases import (
    DATA,
    band,
    cdl_kernel,
    gaussian_channels,
    nmse_db,
    normal,
    radio,
    random_taps,
    tap_channels,
)
from tests.support.testbed import LOSSY, OPPOSITE, Radio, best_gain_db, gain_db, run_link

pytestmark = pytest.mark.filterwarnings("ignore::rispilot.RispilotWarning")

SHAPE, RSSI = (8, 8), Radio(step_db=0.5, dropped=0.05)
CSI = Radio(2, band(12), packets=True, dropped=0.05)
GEOMETRY, KERNEL = {"antennas": 2, "elements": (4, 4)}, cdl_kernel(2, (4, 4), "CDL-C")


@pytest.fixture
def local():
    with Local() as opened:
        yield opened


def staying(kind, site, direct_db, frames):
    return kind.channels(site, 11, direct_db, shape=SHAPE).repeat(frames + 1, axis=0)


def in_phase(found, wanted):
    """Turn each frame to the phase that suits it best."""
    axes = tuple(range(1, found.ndim))
    return found * np.sign((found.conj() * wanted).sum(axis=axes, keepdims=True))


def phases(rng, *shape):
    return np.exp(2j * np.pi * rng.random(shape))


@pytest.mark.parametrize("case", [1, 5])
def test_a_strong_direct_path_is_met_in_phase_from_the_second_frame(local, case):
    """Here tracking begins late, and the drift hides the noise of the first repeats."""
    kind, rng = Radio(carrier_deg=85), np.random.default_rng([15, 9, case])
    channels = kind.channels("b", rng.integers(160), 50).repeat(9, axis=0)
    link = local.create_link("tile", **kind.settings(OPPOSITE))
    trial = run_link(link, kind, channels, OPPOSITE, 32, rng)
    assert trial.lost[1:].max() < 1 and trial.lost[-2:].max() < 0.3
    assert all(update.predicted_nmse_db < -5 for update in trial.updates[-2:])


def test_a_forecast_whose_power_strays_is_not_vouched_for(local, monkeypatch, rng):
    asked, vouches = [], AutoLearner.vouches
    monkeypatch.setattr(AutoLearner, "vouches", lambda own, *_, **__: asked.append(own))
    kind = Radio(carrier_deg=85)
    link = local.create_link("tile", **kind.settings(OPPOSITE, SHAPE))
    run_link(link, kind, staying(kind, "b", 25, 36), OPPOSITE, 12, rng)
    model, state = asked[-1].model, asked[-1].state
    for stray_db, vouched in (0, True), (1.3, False), (-1.3, False):
        seen = replace(state, powers=state.powers * 10 ** (stray_db / 10))
        assert vouches(AutoLearner(model, Belief(model, seen)), None) == vouched


@pytest.mark.parametrize(
    ("kind", "site", "direct_db", "states"),
    [
        (RSSI, "b", 30, OPPOSITE),
        (RSSI, "b", 0, LOSSY),
        (Radio(step_db=1.0), "a", 40, LOSSY),
        (Radio(2, band(3), step_db=0.25), "b", 25, OPPOSITE),
        (Radio(packets=True), "a", 10, OPPOSITE),
        (CSI, "b", 20, LOSSY),
        (Radio(carrier_deg=-88), "b", 30, LOSSY),
    ],
)
def test_a_new_link_finds_the_best_beam_and_claims_no_more(
    local, kind, site, direct_db, states, rng
):
    link = local.create_link("tile", **kind.settings(states, SHAPE))
    trial = run_link(link, kind, staying(kind, site, direct_db, 10), states, 16, rng)
    assert trial.lost[-1] < 0.3 and not trial.warned[-1] and trial.warned[0]
    assert np.abs(trial.overclaimed[~trial.warned]).max() < 1
    assert not any(update.warnings for update in trial.updates[4:])


def test_a_young_link_does_not_vouch_for_a_beam_far_from_those_that_it_tried(local):
    # In this draw the tried beams come as expected, while new ones fall up to 3.8 dB short.
    rng, kind = np.random.default_rng([26, 9, 27]), Radio(step_db=0.25)
    channels = kind.channels("b", rng.integers(160), 30, 0.01 * np.arange(2001))[:13]
    link = local.create_link("tile", **kind.settings(LOSSY))
    trial = run_link(link, kind, channels, LOSSY, 16, rng)
    assert trial.warned[trial.overclaimed > 1].all()


def test_a_link_keeps_up_with_people_and_recovers_from_a_sudden_change(local, rng):
    walks = [RSSI.channels("b", user, 25, 0.01 * np.arange(40), SHAPE) for user in (3, 90)]
    link = local.create_link("tile", **RSSI.settings(OPPOSITE, SHAPE))
    trial = run_link(link, RSSI, np.concatenate(walks), OPPOSITE, 16, rng)
    assert trial.lost[16:39].max() < 1 and trial.lost[55:].max() < 1
    assert trial.warned[40] and "not as the link expected" in trial.updates[40].warnings[0]


@pytest.mark.parametrize("kind", [RSSI, CSI])
def test_a_link_goes_on_as_it_would_have_after_a_restart(kind, tmp_path):
    def frames(folder, first, count):
        with Local(tmp_path / folder) as local:
            link = local.create_link("tile", window=3, **kind.settings(LOSSY, SHAPE))
            for number in range(first, first + count):
                design = link.design(12)
                heard = kind.hear(channel, design.phase_shifts, np.random.default_rng(number))
                update = link.update(design, **heard, time=0.1 * number)
        return update

    channel = staying(kind, "a", 30, 0)[0]
    frames("stopped", 0, 4)
    again, unbroken = frames("stopped", 4, 2), frames("unbroken", 0, 6)
    assert np.allclose(again.channel, unbroken.channel) and again.known_up_to[0] == "phase"


def test_a_link_says_once_what_power_cannot_tell(client, link_id, rng):
    link = client.create_link(link_id, **RSSI.settings(OPPOSITE, SHAPE))
    channel = staying(RSSI, "a", 30, 0)[0]

    def measure(design):
        return RSSI.hear(channel, design.phase_shifts, rng)["power_db"] - 90

    first, second = link.track(measure, pilots=48, frames=2, power_db=True)
    assert "conjugate" in first.warnings[0] and not second.warnings
    assert second.known_up_to == ["phase", "conjugate"] and second.predicted_nmse_db > -3.1
    beam = link.beamform()
    assert beam.gain_db == pytest.approx(gain_db(channel, beam.phase_shifts) - 90, abs=1)


def test_frames_that_hold_nothing_leave_a_link_usable(local, rng):
    link = local.create_link("tile", window=2, **RSSI.settings(OPPOSITE, SHAPE))
    design = link.design(8)
    for levels in (-40.0, np.nan, np.nan, np.nan, -40.0, -40.0):
        update = link.update(design, power_db=np.full(8, levels), next_pilots=8)
        design = update.next_design
    assert update.frames == 6 and link.beamform().gain_db == pytest.approx(-40, abs=0.5)


def test_frames_of_the_wrong_kind_are_refused(local, rng):
    coherent = local.create_link("coherent", **GEOMETRY)
    packets = local.create_link("packets", packet_offsets=True, **GEOMETRY)
    design = coherent.design(4)
    coherent.update(design, normal(rng, 4))
    for call, field, words in (
        (lambda: coherent.update(design, power_db=np.ones(4)), "power_db", "new link"),
        (lambda: packets.update(channel=np.ones((2, 16))), "channel", "from packets"),
        (lambda: local.estimate(design, np.ones(4), power_db=np.ones(4)), "received", "its place"),
        (lambda: local.estimate(design, power_db=normal(rng, 4)), "power_db", "real"),
        (lambda: local.estimate(design, power_db=np.full(4, 4e3)), "power_db", "decibels"),
        (lambda: local.estimate(design, power_db=np.ones(5)), "power_db", "shape"),
        (
            lambda: local.create_link("p", learner="paper", packet_offsets=True, **GEOMETRY),
            "learner",
            "paper",
        ),
    ):
        with pytest.raises(InputError, match=words) as refusal:
            call()
        assert refusal.value.field == field
    assert coherent.info().frames == 1


@pytest.mark.parametrize("chains", [1, 2])
def test_a_design_for_packets_delivers_what_it_predicts(local, chains, rng):
    fields = {"rf_chains": chains, "pilots": 64 // chains, "snr_db": 10, **GEOMETRY}
    design = local.design(KERNEL, packet_offsets=True, **fields)
    channels = gaussian_channels(rng, KERNEL, 2, 60)
    received = radio(design, channels, 0.1, rng)
    received *= phases(rng, 60, design.pilots, *[1] * (chains > 1))
    found = local.estimate(design, received)
    measured = nmse_db(in_phase(found.channel, channels), channels)
    assert measured < -8 and measured == pytest.approx(design.predicted_nmse_db, abs=2)
    assert found.known_up_to == ["phase"] and not found.warnings
    with local.stream(design) as stream:
        assert np.allclose(stream.send(received[0]).channel, found.channel[0], atol=0.05)


def test_packets_over_a_band_lose_their_timing_too(local, rng):
    frequencies, taps = band(16, 10e6), random_taps(rng, 12, [0.0, 1.5e-7])
    geometry = {"antennas": 2, "elements": (2, 3), "rf_chains": 2, "frequencies": frequencies}
    design = local.design({"taps": taps}, pilots=24, snr_db=20, packet_offsets=True, **geometry)
    channels = tap_channels(rng, taps, frequencies, 2, 12)
    late = np.exp(
        2j * np.pi * frequencies[:, None, None] * rng.uniform(-2e-7, 2e-7, (12, 1, 24, 1))
    )
    received = (
        radio(design, channels, design.noise_variance, rng) * late * phases(rng, 12, 1, 24, 1)
    )
    received[:, :, 5] = np.nan
    found = local.estimate(design, received)
    # Products of neighbouring entries have neither the common phase nor the common delay.
    forms = (each[..., None] * each[..., None, :].conj() for each in (found.channel, channels))
    assert nmse_db(*forms) < -15 and found.known_up_to == ["phase", "timing"]


@pytest.mark.parametrize("estimator", ["mmse", "ls"])
def test_power_gives_a_beam_with_no_kernel(client, estimator, rng):
    channel, states = staying(RSSI, "b", 32, 0)[0], rng.integers(2, size=(160, 64))
    fields = RSSI.settings(LOSSY, SHAPE)
    heard = Radio(step_db=0.25, dropped=0.05).hear(channel, LOSSY[states], rng)
    found = client.estimate(state_indices=states, estimator=estimator, **heard, **fields)
    beam = client.beamform(found.channel, **fields)
    assert gain_db(channel, beam.phase_shifts) > best_gain_db(channel, LOSSY) - 0.3
    assert "Power alone cannot tell" in found.warnings[0]


def test_the_stream_takes_power(client, rng):
    fields = {"antennas": 1, "elements": (4, 4), "direct_path": True, "direct_kernel": 1e3}
    design = client.design(np.eye(16), pilots=64, snr_db=20, method="random", **fields)
    channel = np.append(normal(rng, 16), 30)[None]
    levels = 20 * np.log10(np.abs(design.observe(channel)))
    with client.stream(design) as stream:
        stream.send(power_db=levels[:40])
        found = stream.send(power_db=levels[40:])
    assert found.frame_complete and found.known_up_to == ["phase"]
    assert nmse_db(in_phase(found.channel, channel)[:, :16], channel[:, :16]) < -20


@pytest.mark.parametrize("degrees", [0.4, 11, -90])
def test_a_steady_carrier_offset_costs_an_estimate_nothing(local, degrees, rng):
    design = local.design(
        KERNEL, pilots=40, snr_db=10, direct_path=True, direct_kernel=1e4, **GEOMETRY
    )
    channels = np.dstack([gaussian_channels(rng, KERNEL, 2, 50), 100 * normal(rng, 50, 2, 1)])
    received = design.observe(channels) * np.exp(1j * np.radians(degrees) * (np.arange(40) - 19.5))
    found = local.estimate(design, received + 0.1**0.5 * normal(rng, 50, 40))
    measured = nmse_db(found.channel[..., :16], channels[..., :16])
    assert measured < design.predicted_nmse_db + 1 and not found.warnings
    wandering = np.exp(1j * np.radians(30) * rng.standard_normal(40).cumsum())
    assert "packet_offsets" in local.estimate(design, received * wandering).warnings[0]


def test_a_reference_antenna_and_gain_steps_are_symbols(local, rng):
    kind = Radio(1, band(8))
    channel, fields = staying(kind, "b", 20, 0)[0], kind.settings(OPPOSITE, SHAPE)
    link = local.create_link("tile", phase_drift=False, **fields)
    for _ in range(4):
        design = link.design(40)
        late = np.exp(2j * np.pi * np.outer(kind.frequencies, rng.uniform(-1e-7, 1e-7, 40)))
        offsets, steps = phases(rng, 40) * late, 10 ** (rng.choice([-6, 0, 3], 40) / 20)
        received = design.observe(channel) * offsets * steps + 0.3 * normal(rng, 8, 40)
        reference = 100j * offsets + 0.3 * normal(rng, 8, 40)
        update = link.update(design, received, pilot_symbols=steps * reference / abs(reference))
    assert nmse_db(1j * update.channel, channel) < -20 and not update.warnings


def test_known_gain_steps_are_taken_out_of_power(local, rng):
    channel, states = staying(RSSI, "a", 30, 0)[0], rng.integers(2, size=(96, 64))
    steps_db, fields = rng.choice([-10, 0, 5], 96), RSSI.settings(OPPOSITE, SHAPE)
    levels = RSSI.hear(channel, OPPOSITE[states], rng)["power_db"] + steps_db
    found = local.estimate(
        power_db=levels, pilot_symbols=10 ** (steps_db / 20), state_indices=states, **fields
    )
    beam = local.beamform(found.channel, **fields)
    assert beam.gain_db == pytest.approx(best_gain_db(channel, OPPOSITE), abs=0.7)


def test_a_store_of_format_4_keeps_its_power_and_its_packets(tmp_path):
    shutil.copy(DATA / "format4.sqlite3", tmp_path / "rispilot.sqlite3")
    with Local(tmp_path) as local:
        # Both links saw the channel [1, -1, 1, 1] beside a direct path of 10, under all patterns.
        for name in ("power", "packets"):
            beam = local.link(name).beamform()
            assert beam.state_indices.tolist() == [0, 1, 0, 0]
            assert beam.gain_db == pytest.approx(20 * np.log10(14), abs=0.3)
        assert local.link("packets").info().packet_offsets


def test_csi_beside_a_very_strong_direct_path_stays_true(local, rng):
    kind = Radio(2, band(24), packets=True)
    channels = staying(kind, "b", 60, 16)
    link = local.create_link("tile", **kind.settings(OPPOSITE, SHAPE))
    last = run_link(link, kind, channels, OPPOSITE, 32, rng).updates[-1]
    cascaded, wanted = last.channel[..., :-1], channels[0, ..., :-1]
    measured = nmse_db(in_phase(cascaded, wanted), wanted)
    assert measured < -15 and measured < last.predicted_nmse_db + 3


def test_an_estimate_with_no_kernel_is_judged_by_packets_held_back(local, rng):
    channel, states = staying(RSSI, "b", 32, 0)[0], rng.integers(2, size=(160, 64))
    levels = RSSI.hear(channel, OPPOSITE[states], rng)["power_db"] - 60
    fields = {"state_indices": states, **RSSI.settings(OPPOSITE, SHAPE)}
    good, late = (local.estimate(power_db=x, **fields) for x in (levels, np.roll(levels, 1)))
    assert "held back" not in "".join(good.warnings) and "held back" in "".join(late.warnings)
    for stand_in in (-128, -np.inf):
        marked = local.estimate(power_db=np.nan_to_num(levels, nan=stand_in), **fields)
        assert np.allclose(marked.channel, good.channel)
