"""Links that have frequencies."""

from dataclasses import replace

import numpy as np
import pytest

from rispilot.core.designs import Problem, design
from rispilot.core.hardware import Hardware
from rispilot.core.learners import AutoLearner, ChannelFrame, LinkModel, learn_batch, next_design
from rispilot.core.observation import Observation
from tests.support.cases import band, nmse_db, normal, plain_scenario, radio, site_path, site_users
from tests.support.links import in_process

FREQUENCIES = band(16)
SMALL = Hardware(2, 16, (4, 4), frequencies=FREQUENCIES)
LATE = slice(-12, None)


def scores(channels, pilots, rng, hardware=SMALL):
    """Return those of a link that has the frequencies, and of one that has not."""
    return [
        in_process(AutoLearner(LinkModel(each, 0.1)), channels, pilots, 0.1, rng)
        for each in (hardware, hardware.narrowband)
    ]


def test_a_link_learns_the_angles_of_each_delay(rng):
    channels = plain_scenario(2, (4, 4), frequencies=FREQUENCIES).channels(36, rng)
    ours, unrelated = scores(channels, 5, rng)
    assert ours.nmse_db(LATE) < unrelated.nmse_db(LATE) - 0.5
    assert -3 < ours.hope_db(LATE) < 2 and not any(ours.warnings[LATE])


def test_a_link_learns_a_fixed_hop_that_has_delays(rng):
    channels = site_users("b", rng.permutation(160)[:36], 4, (4, 4), FREQUENCIES)
    ours, unrelated = scores(channels, 6, rng, replace(SMALL, antennas=4))
    assert ours.nmse_db(LATE) < min(unrelated.nmse_db(LATE) - 4, -19)
    assert -6 < ours.hope_db(LATE) < 3


@pytest.mark.parametrize("chains", [1, pytest.param(2, marks=pytest.mark.sweep)])
def test_a_moving_user_is_followed_no_worse_than_on_one_subcarrier(chains, rng):
    hardware, hopes = replace(SMALL, rf_chains=chains), []
    for site, user in (("b", 9), ("b", 30), ("a", 9)):
        channels = site_path(site, user, 0.02 * np.arange(36), 2, (4, 4), FREQUENCIES)
        ours = in_process(AutoLearner(LinkModel(hardware, 0.1)), channels, 3, 0.1, rng)
        narrow = AutoLearner(LinkModel(hardware.narrowband, 0.1))
        one = in_process(narrow, channels[:, 8], 3, 0.1, rng)
        assert ours.nmse_db(LATE) < one.nmse_db(LATE) + 0.5
        hopes.append(ours.hope_db(LATE))
    # Twelve frames of one user hold a single random pilot, so the claim is judged over all three.
    assert -6 < np.mean(hopes) < 3 and max(hopes) < 4


@pytest.mark.parametrize("direct", [False, True])
def test_combs_and_null_subcarriers_are_learned_from_and_filled_in(direct, rng):
    frequencies = rng.permutation(band(96, 10e6))
    hardware = replace(SMALL, frequencies=frequencies, direct_path=direct)
    channels = site_users("a", range(14), 2, (4, 4), frequencies)
    if direct:
        path = (
            1e3 * normal(rng, 14, 1, 2, 1) * np.exp(2j * np.pi * 2e-7 * frequencies)[:, None, None]
        )
        channels = np.concatenate([channels, path], axis=3)
    place, learner = np.argsort(np.argsort(frequencies))[:, None], AutoLearner(LinkModel(hardware))
    symbols = ((place + np.arange(16)) % 2 == 0) * (np.abs(place - 48) > 1) * (place > 1)
    for channel in channels:
        patterns = next_design([learner], 16).patterns
        received = radio(patterns, channel, 0.1, rng) * symbols
        learner, found = learner.learn(
            Observation(patterns, received[None, ..., None], None, symbols[None] + 0j)
        )
    nulls = ~symbols.any(axis=1)
    assert nmse_db(found.channels[nulls, :, :16], channel[nulls, :, :16]) < -12
    assert nmse_db(found.channels[..., :16], channel[..., :16]) < min(found.nmse_db + 4, -17)
    assert not direct or nmse_db(found.channels[nulls], channel[nulls]) < -30
    assert learner.statistics.noise_variance == pytest.approx(0.1, rel=0.5)


def test_a_link_makes_room_for_a_late_path_and_resumes_exactly(rng):
    frequencies = band(200)
    hardware, frames = Hardware(1, 9, (3, 3), frequencies=frequencies), []
    learner = AutoLearner(LinkModel(hardware, 0.01, window=10))
    for number in range(14):
        delays = [0, 1e-7, 2.5e-6] if number > 2 else [0, 1e-7]
        channel = np.exp(-2j * np.pi * np.outer(frequencies, delays)) @ normal(rng, len(delays), 9)
        patterns = hardware.draw(12, rng)
        received = radio(patterns, channel[:, None], 0.01, rng)
        frames.append(Observation.of_frames(patterns, received).as_one_frame())
        before, (learner, found) = learner, learner.learn(frames[-1])
        assert nmse_db(found.channels[:, 0], channel) < -20
    resumed = AutoLearner(before.model).resume(before.checkpoint(), frames[-11:-1])
    assert np.array_equal(resumed.learn(frames[-1])[1].channels, found.channels)


@pytest.mark.parametrize("travel", [0.0, 5.0])
def test_a_jump_in_timing_is_neither_lost_nor_claimed_to_be_followed(travel, rng):
    channels = site_path("a", 3, travel * np.arange(30), 2, (4, 4), FREQUENCIES)
    channels[20:] *= np.exp(-2j * np.pi * 3e-7 * FREQUENCIES)[:, None, None]
    score = in_process(AutoLearner(LinkModel(SMALL, 0.1)), channels, 8, 0.1, rng)
    assert score.hope_db(slice(20, 21)) < 6 and score.hope_db(slice(21, None)) < 3
    assert score.nmse_db(slice(20, 21)) < -6 and score.nmse_db(slice(25, None)) < -15


def test_a_hop_that_fits_anything_earns_no_weight(rng):
    channels = plain_scenario(2, (4, 4), frequencies=FREQUENCIES).channels(26, rng)
    score = in_process(AutoLearner(LinkModel(SMALL, 1e-3)), channels, 16, 1e-3, rng)
    assert score.nmse_db(slice(18, None)) < score.nmse_db(slice(8, 14)) and not any(
        score.warnings[8:]
    )


def test_noise_shows_across_the_band_with_no_repeats(rng):
    hardware = replace(SMALL, frequencies=band(48))
    learner = AutoLearner(LinkModel(hardware))
    for channel in site_users("b", range(12), 2, (4, 4), hardware.frequencies):
        patterns = hardware.draw(12, rng)
        frame = Observation.of_frames(patterns, radio(patterns, channel, 1.0, rng))
        learner, found = learner.learn(frame.as_one_frame())
    assert learner.statistics.noise_variance == pytest.approx(1, rel=0.2) and not found.doubts


def test_a_starting_kernel_with_delays_serves_from_the_first_frame(rng):
    scenario = plain_scenario(2, (4, 4), frequencies=FREQUENCIES)
    learner = AutoLearner(LinkModel(SMALL, 0.1, kernel=scenario.kernel))
    score = in_process(learner, scenario.channels(10, rng), 6, 0.1, rng)
    assert (
        score.nmse_db(slice(None)) < design(Problem(scenario.kernel, SMALL, 0.1), 6).nmse_db + 1.5
    )


def test_samples_over_a_band_teach_nearly_the_known_kernel(rng):
    scenario = plain_scenario(2, (4, 4), frequencies=FREQUENCIES)
    learned = learn_batch(
        LinkModel(SMALL), ChannelFrame(np.concatenate(scenario.channels(60, rng)))
    )
    made, channels = design(replace(learned, noise_variance=0.1), 5), scenario.channels(400, rng)
    received = radio(made.patterns, channels, 0.1, rng)[..., None]
    found = made.estimators[0].mmse(Observation(made.patterns, received)).channels
    measured = nmse_db(found.reshape(channels.shape), channels)
    assert measured < design(Problem(scenario.kernel, SMALL, 0.1), 5).nmse_db + 1.5
    assert -3 < measured - made.nmse_db < 1
