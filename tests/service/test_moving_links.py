"""Times, predicted beams and travel, as a caller meets them."""

from contextlib import nullcontext

import numpy as np
import pytest

from rispilot import InputError, Local, RispilotWarning
from tests.support.cases import nmse_db, normal, radio
from tests.support.links import through_client
from tests.support.marks import long_on_http

GEOMETRY = {"antennas": 2, "elements": (4, 4)}
PLAIN = {"coupling": False, "element_patterns": False}


def delivered_db(beam, channel):
    shifts = np.append(beam.phase_shifts, [1] * (channel.shape[1] - len(beam.phase_shifts)))
    return 20 * np.log10(abs(beam.combiner.conj() @ channel @ shifts))


def test_travel_keeps_the_hop_and_turns_the_users_rays(client):
    walks = [
        client.scenario_channels(frames=3, travel=travel, seed=4, scenario=PLAIN, **GEOMETRY)
        for travel in (0, 0.1, 0.2)
    ]
    assert np.allclose(walks[0], walks[1][0]) and np.allclose(walks[1][2], walks[2][1])
    ratios = walks[1][2] / walks[1][0]
    assert np.allclose(ratios[0], ratios[1]) and not np.allclose(ratios, ratios[0, 0])


def test_walks_have_the_scenarios_kernel_and_no_more_than_the_users_doppler():
    with Local() as local:
        tiny = {"antennas": 2, "elements": (1, 2), "scenario": PLAIN}
        walks = [local.scenario_channels(frames=64, travel=0.1, seed=n, **tiny) for n in range(300)]
        kernel = local.scenario_kernel(**tiny)
    flat = np.reshape(walks, (-1, 4))
    assert np.linalg.norm(flat.T @ flat.conj() / len(flat) - kernel) < 0.2 * np.linalg.norm(kernel)
    tapered = np.array(walks)[:, :, 0, 0] * np.hanning(64)
    spectrum, speeds = np.mean(np.abs(np.fft.fft(tapered)) ** 2, axis=0), np.abs(np.fft.fftfreq(64))
    assert spectrum[speeds > 0.14].sum() < 1e-3 * spectrum.sum() < spectrum[speeds > 0.05].sum()


@pytest.mark.filterwarnings("ignore:fit is")
@long_on_http
def test_uneven_frames_are_followed_by_their_times(client, link_id, rng):
    times = np.cumsum(rng.choice([1.0, 1.0, 2.0, 3.5], 51)) * 1e-3
    tones = np.exp(2j * np.pi * np.outer(times[:50], [20, -13, 4]))
    channels, clock = np.tensordot(tones, normal(rng, 3, 2, 16), 1) / 3**0.5, 1.8e9 + times
    errors = []
    for name, timed in ((link_id, True), (f"{link_id}-even", False)):

        def stamped(number, received, timed=timed):
            stamps = {"time": clock[number], "next_time": clock[number + 1]}
            return {"received": received} | (stamps if timed else {})

        link = client.create_link(name, noise_variance=0.01, **GEOMETRY)
        errors.append(
            through_client(link, channels, 8, 0.01, rng, spoil=stamped).nmse_db(slice(30, None))
        )
    assert errors[0] < min(errors[1] - 3, -22)


@pytest.mark.parametrize("direct", [0.0, 8.0])
@long_on_http
def test_the_beam_for_a_later_time_beats_that_of_the_last_estimate(client, link_id, rng, direct):
    tones = np.exp(2j * np.pi * np.outer(np.arange(44), [0.06, -0.04, 0.11]))
    channels = np.tensordot(tones[:, :2], normal(rng, 2, 2, 16), 1)
    if direct:
        channels = np.dstack([channels, direct * np.outer(tones[:, 2], [1, 1j])])
    link = client.create_link(link_id, noise_variance=0.01, direct_path=bool(direct), **GEOMETRY)
    score = through_client(
        link, channels[:40], 12, 0.01, rng, spoil=lambda n, y: {"received": y, "time": 0.01 * n}
    )
    stale = client.beamform(score.estimates[-1], link=link)
    for later, beam in ((40, link.beamform()), (43, client.beamform(link=link, time=0.43))):
        best = client.beamform(channels[later], link=link).gain_db
        assert delivered_db(beam, channels[later]) > best - 0.3
        assert beam.gain_db == pytest.approx(best, abs=0.75)
    assert delivered_db(stale, channels[43]) < best - 2
    # Long after, only the statistics are left, and the link claims no more than they give.
    with pytest.warns(RispilotWarning, match="cannot yet vouch") if direct else nullcontext():
        assert link.beamform(time=1e3).gain_db < best + 1


def test_times_that_cannot_be_used_are_refused(client, link_id):
    link = client.create_link(link_id, noise_variance=0.1, antennas=1, elements=2)
    frame = {"phase_shifts": [[1, 1], [1, -1]], "received": [1j, 2]}
    with pytest.raises(InputError, match="expects no channel"):
        link.beamform()
    with pytest.raises(InputError, match="channel is required"):
        client.beamform(antennas=1, elements=2)
    link.update(**frame)
    for message, call in {
        "frames that came with a time": lambda: link.beamform(time=2),
        "next_pilots": lambda: link.update(**frame, time=1, next_time=2),
        "needs this frame's time": lambda: link.update(**frame, next_time=2, next_pilots=2),
        "channel is given": lambda: client.beamform([[1, 1]], link=link, time=1),
    }.items():
        with pytest.raises(InputError, match=message):
            call()
    assert [link.update(**frame, time=7, frame="a").duplicate for _ in range(2)] == [False, True]
    with pytest.raises(InputError, match="finer clock"):
        link.update(**frame, time=7)


def test_a_tracking_links_design_and_estimate_agree(client, link_id, rng):
    channels = client.scenario_channels(frames=41, travel=0.01, scenario=PLAIN, **GEOMETRY)
    link = client.create_link(link_id, noise_variance=0.1, **GEOMETRY)
    score = through_client(link, channels[:40], 5, 0.1, rng)
    design = link.design(5)
    estimate = client.estimate(design, radio(design, channels[40], 0.1, rng))
    reached = score.nmse_db(slice(30, None))
    assert design.predicted_nmse_db == pytest.approx(reached, abs=4)
    assert nmse_db(estimate.channel, channels[40]) < reached + 5 < -10
