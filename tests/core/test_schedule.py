"""A link that has settled fits its model less often, and wakes when it must."""

import gc
import tracemalloc
from dataclasses import replace

import numpy as np
import pytest

from rispilot.core.hardware import Hardware
from rispilot.core.learners import AutoLearner, LinkModel, next_design
from rispilot.core.learners.cost import held_bytes
from rispilot.core.learners.tuning import Tuning
from rispilot.core.observation import Observation
from tests.support.cases import (
    cdl_kernel,
    gaussian_channels,
    normal,
    plain_scenario,
    radio,
    radio_gains,
)
from tests.support.links import in_process

HARDWARE, EARLY = Hardware(2, 16, (4, 4)), Tuning(settling_frames=40)


def run(channels, pilots, tuning=EARLY):
    learner = AutoLearner(LinkModel(HARDWARE, 0.1, tuning=tuning))
    return in_process(learner, channels, pilots, 0.1, np.random.default_rng(1))


@pytest.mark.parametrize("moving", [False, True])
def test_resting_saves_most_lessons_and_little_is_lost(rng, moving):
    channels, pilots = gaussian_channels(rng, cdl_kernel(2, (4, 4)), 2, 120), 12
    if moving:
        channels, pilots = plain_scenario(2, (4, 4)).channels(120, rng, 0.02), 4
    rested, eager = run(channels, pilots), run(channels, pilots, Tuning(longest_span=1))
    # A calm link has 11 after its first 40 frames, and each chance surprise adds about 14.
    assert rested.learner.state.schedule.lessons < 40 + 80 / 2
    assert rested.nmse_db(slice(60, None)) < eager.nmse_db(slice(60, None)) + 1.5
    assert rested.hope_range_db()[1] < 3


@pytest.mark.sweep
def test_a_resting_link_follows_a_change_as_well_as_an_eager_one():
    kernels, losses, lessons = (
        [cdl_kernel(2, (4, 4), "CDL-D", 0.5, turn) for turn in (-40, 40)],
        [],
        [],
    )
    for rng in map(np.random.default_rng, (0, 2)):
        channels = np.concatenate([gaussian_channels(rng, k, 2, 72) for k in kernels])[:92]
        rested, eager = run(channels, 12), run(channels, 12, Tuning(longest_span=1))
        losses.append(rested.nmse_db(slice(77, None)) - eager.nmse_db(slice(77, None)))
        lessons.append(rested.learner.state.schedule.lessons)
    assert min(lessons) < 80 and max(losses) < 1.5


def test_a_resting_link_resumes_exactly(rng):
    model, frames = LinkModel(HARDWARE, 0.1, 9, tuning=Tuning(settling_frames=10)), []
    learner, channel, rested = AutoLearner(model), normal(rng, 1, 2, 16), 0
    for number in range(24):
        patterns = next_design([learner], 6).patterns
        received = radio(patterns, channel * np.exp(0.1j * number), 0.1, rng)
        frames.append(Observation.of_frames(patterns, received).as_one_frame())
        resumed = AutoLearner(model).resume(learner.checkpoint(), frames[-10:-1])
        learner, estimate = learner.learn(frames[-1])
        assert np.array_equal(resumed.learn(frames[-1])[1].channels, estimate.channels)
        rested += learner.state.schedule.rested > 0
    assert rested > 5


def test_a_followed_user_who_jumps_elsewhere_gets_a_fresh_start(rng):
    before, after = (plain_scenario(2, (4, 4), turn=t).channels(50, rng, 0.01) for t in (0, 50))
    before, after = (each / np.mean(np.abs(each) ** 2) ** 0.5 for each in (before, after))
    jumped = in_process(run(before, 6).learner, after[:20], 6, 0.1, rng)
    assert "changed" in jumped.warnings[0] and not any(jumped.warnings[5:])
    assert jumped.nmse_db(slice(10, None)) < run(after[:20], 6).nmse_db(slice(10, None)) + 2.5


@pytest.mark.parametrize(
    ("changes", "dense_entries"),
    [
        ({}, 8),
        ({"frequencies": 1e6 * np.arange(4)}, 1280),
        ({"direct_path": True, "phase_drift": True}, 1280),
        ({"rf_chains": 2}, 1280),
    ],
)
def test_every_kind_of_link_can_rest(rng, changes, dense_entries):
    hardware = replace(HARDWARE, **changes)
    channels = plain_scenario(2, (4, 4), frequencies=hardware.frequencies).channels(36, rng, 0.005)
    if hardware.direct_path:
        channels = np.dstack([channels, np.full((36, 2, 1), 10.0)])
    tuning = Tuning(settling_frames=20, quiet_lessons=0, dense_entries=dense_entries)
    score = in_process(AutoLearner(LinkModel(hardware, 0.1, tuning=tuning)), channels, 10, 0.1, rng)
    assert score.learner.state.schedule.lessons < 32
    assert score.nmse_db(slice(24, None)) < -18 and score.hope_db(slice(24, None)) < 3


@pytest.mark.parametrize("drop_db", [20, 40, 60])
def test_a_blocked_link_does_not_claim_what_it_knew_before(rng, drop_db):
    channels = np.exp(1j * np.arange(32)).reshape(1, 2, 16) * np.ones((32, 1, 1))
    channels[20:] *= 10 ** (-drop_db / 20)
    score, blocked = run(channels, 8), slice(20, None)
    assert min(score.nmse_db(blocked), 0) < 10 * np.log10(score.claimed[blocked].mean()) + 3
    assert drop_db > 20 or score.claimed[-1] < 0.03


def test_a_small_followed_link_is_counted_at_no_less_than_the_memory_that_it_holds(rng):
    channels = plain_scenario(2, (4, 4)).channels(34, rng, 0.005) * radio_gains(rng, 34)
    tracemalloc.start()
    try:
        learner = run(channels, 8).learner
        learner.unknown(), learner.expected_channels()
        counted, held = held_bytes(learner, []), tracemalloc.get_traced_memory()[0]
        del learner
        gc.collect()
        held -= tracemalloc.get_traced_memory()[0]
    finally:
        tracemalloc.stop()
    assert 1 < counted / held < 3


def test_a_resting_link_goes_on_from_a_checkpoint_to_the_last_bit(rng):
    learner, frames, compared = AutoLearner(LinkModel(HARDWARE, 0.1, tuning=EARLY)), [], 0
    for channel in plain_scenario(2, (4, 4)).channels(60, rng, 0.02):
        patterns = next_design([learner], 4).patterns
        frame = Observation.of_frames(patterns, radio(patterns, channel[None], 0.1, rng))
        before, (learner, estimate) = learner, learner.learn(frame)
        if before.state.schedule.rested:
            resumed = AutoLearner(before.model).resume(before.checkpoint(), frames)
            assert np.array_equal(resumed.learn(frame)[1].channels, estimate.channels)
            compared += 1
        frames.append(frame)
    assert compared >= 5
