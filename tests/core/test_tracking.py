"""The learner's model of time, against the textbook's Gaussian and against moving users."""

import itertools
from dataclasses import replace

import numpy as np
import pytest
from scipy.linalg import block_diag

from rispilot.core.channel import Hop, PlanarArray, Scenario
from rispilot.core.designs import Problem, design
from rispilot.core.hardware import Hardware
from rispilot.core.learners import AutoLearner, LinkModel
from rispilot.core.learners.blocks import Batch, Block
from rispilot.core.learners.diagnosis import is_transposed
from rispilot.core.learners.doppler import Doppler
from rispilot.core.learners.evidence import Part
from rispilot.core.learners.frame_gains import Gain, Jitter, fit_gain, refit_gains
from rispilot.core.learners.track import Track
from rispilot.core.learners.trial import Trial
from rispilot.core.learners.tuning import Tuning
from rispilot.core.observation import Observation
from rispilot.core.roots import hermitian
from tests.support.cases import (
    covariance,
    normal,
    outside,
    plain_scenario,
    radio_gains,
    site_path,
)
from tests.support.links import in_process

SMALL, LATE = Hardware(2, 36, (6, 6)), slice(40, None)
TIMES, SIZES, NOISE = np.array([0.0, 1.0, 2.5, 3.1]), np.array([2, 3, 1, 2]), 1e-7


@pytest.fixture
def model(rng):
    """A block of uneven frames at uneven times, its Doppler spectrum, and a kernel."""
    spectrum = rng.random(16) ** 8
    doppler = Doppler(spectrum / spectrum.sum())
    rows, noise = normal(rng, 8, 5), np.repeat(NOISE * np.arange(1, 5), SIZES)
    correlation = doppler.correlation(TIMES, TIMES)
    block = Block(rows, normal(rng, 8, 2), noise, SIZES, TIMES, correlation, np.ones(2))
    return block, doppler, covariance(rng, 5)


def joint(block, doppler, kernel, time):
    """The covariance of all the frames' channels and one more, and the rows that see them."""
    lags = np.subtract.outer(*[np.append(block.times, time)] * 2)
    tones = np.exp(2j * np.pi * lags[..., None] * np.fft.fftfreq(16))
    rows = block_diag(*np.split(block.rows, np.cumsum(block.sizes)[:-1]), np.zeros((0, 5)))
    return np.kron(tones @ doppler.spectrum, kernel), rows


def conditioned(block, doppler, kernel, time):
    prior, rows = joint(block, doppler, kernel, time)
    gain = (
        prior[-5:]
        @ rows.conj().T
        @ np.linalg.inv(rows @ prior @ rows.conj().T + np.diag(block.noise))
    )
    return gain, prior[-5:, -5:] - gain @ rows @ prior[:, -5:]


def log_likelihood(block, doppler, kernel):
    prior, rows = joint(block, doppler, kernel, 0)
    gram = rows @ prior @ rows.conj().T + np.diag(block.noise)
    quadratic = np.vdot(block.samples, np.linalg.solve(gram, block.samples)).real
    return -block.samples.shape[1] * np.linalg.slogdet(gram)[1] - quadratic


def test_a_forecast_is_the_conditional_gaussian(model):
    gain, remaining = conditioned(*model, 4.7)
    forecast = Track.of(*model).forecast(4.7)
    assert np.allclose(forecast.mean, gain @ model[0].samples)
    assert np.allclose(forecast.covariance, remaining)


def test_a_trial_has_each_kernels_error_and_the_means_slope(model, rng):
    block, doppler, kernel = model
    other, part = (
        covariance(rng, 5),
        Part(np.arange(2), normal(rng, 3, 5), b"", normal(rng, 3, 2), 1),
    )
    trial = Trial.after(Track.of(*model), part, 4.7, [kernel, other])
    gain, remaining = conditioned(*model, 4.7)
    assert np.allclose(trial.covariance([1, 0]), part.rows @ remaining @ part.rows.conj().T)
    prior, rows = joint(block, doppler, other, 4.7)
    missed = part.rows @ (np.eye(25)[-5:] - gain @ rows)
    assert np.allclose(trial.grams[1], missed @ prior @ missed.conj().T)
    moved = conditioned(block, doppler, kernel + 1e-7 * other, 4.7)[0]
    assert np.allclose(
        trial.slopes[1], part.rows @ (moved - gain) @ block.samples / 1e-7, rtol=1e-3
    )


@pytest.mark.parametrize("change", ["none", "kernel", "rows"])
def test_a_track_made_from_the_frame_before_is_the_same(model, rng, change):
    block, doppler, kernel = model
    rows = np.concatenate([block.rows[-sum(SIZES[:-1]) :], normal(rng, SIZES[-1], 5)])
    rows[1] *= 1 + (change == "rows")
    later = replace(block, rows=rows), doppler, 2 * kernel if change == "kernel" else kernel
    track = Track.continued(*later, Track.continued(*model, None))
    assert np.allclose(track.cross, rows @ later[2])
    assert np.allclose(track.gram, rows @ later[2] @ rows.conj().T)


def test_a_trial_over_many_frames_has_the_error_of_the_forecast(rng):
    spectrum, times, kernel = rng.random(64) ** 8, np.arange(30.0), covariance(rng, 20)
    doppler, part = Doppler(spectrum / spectrum.sum()), normal(rng, 3, 20)
    over_time = np.full(30, 2), times, doppler.correlation(times, times), np.ones(1)
    block = Block(normal(rng, 60, 20), normal(rng, 60, 1), np.full(60, 0.1), *over_time)
    track = Track.of(block, doppler, kernel)
    trial = Trial.after(track, Part(np.arange(1), part, b"", normal(rng, 3, 1), 1), 30, [kernel])
    exact = part @ track.forecast(30).covariance @ part.conj().T
    assert np.linalg.norm(trial.covariance([1]) - exact) < 1e-3 * np.linalg.norm(exact)


def test_the_scatter_is_the_likelihoods_slope(model, rng):
    block, doppler, kernel = model
    batch, change = Batch([block]), covariance(rng, 5)
    (white,) = batch.whiten(batch.rows, kernel)
    unscaled = white._replace(innovations=white.whitener @ block.samples)
    seen, expected = map(hermitian, batch.scatter(batch.rows, [unscaled]))
    rise = log_likelihood(block, doppler, kernel + 1e-7 * change) - log_likelihood(*model)
    assert np.vdot(seen - expected, change).real == pytest.approx(rise / 1e-7, rel=1e-3)


def test_a_frames_gain_is_found_and_a_jump_believed(rng):
    mean, steady = normal(rng, 6, 1), replace(Jitter.blank(), amplitude=1e-8, phase=1e-8)
    samples = (2 - 1j) * mean + 0.01 * normal(rng, 6, 1)
    for jitter, jumped in ((Jitter.blank(), False), (steady, True)):
        gain = fit_gain(samples, mean, 1e-5 * np.eye(6), 1e-4, (1, jitter), 24)
        assert (gain.value, gain.jumped) == (pytest.approx(2 - 1j, abs=0.02), jumped)
    assert fit_gain(mean, mean, np.eye(6), 1e-4, (1, steady), 24).value == pytest.approx(
        1, abs=1e-3
    )


def test_a_blocks_gains_are_refitted(rng):
    rows, gains = normal(rng, 48, 4), np.exp(0.3 * normal(rng, 8))
    samples = (rows @ normal(rng, 4, 1)) * gains.repeat(6)[:, None]
    block = Block(
        rows, samples, np.full(48, 1e-3), np.full(8, 6), np.arange(8.0), np.ones((8, 8)), np.ones(1)
    )
    inverse, found = np.linalg.inv(rows @ rows.conj().T + 1e-3 * np.eye(48)), np.ones(8, complex)
    for _ in range(12):
        aligned = replace(block, samples=samples / found.repeat(6)[:, None])
        found *= refit_gains(aligned, inverse, [Gain(each, 1) for each in found], Jitter.blank())[0]
    assert np.allclose(found / found[0], gains / gains[0], atol=0.01)


def test_the_ray_traced_path_agrees_with_an_independent_one():
    if (wide := outside("wide")) is None:
        pytest.skip("the independent implementation is not beside the checkout")
    theirs = wide.site_channels("b", 3, travel=[0, 0.4])[:, 0]
    assert np.allclose(
        site_path("b", 3, [0, 0.4]), theirs / np.mean(np.abs(theirs) ** 2) ** 0.5, atol=1e-4
    )


@pytest.mark.parametrize(("travel", "gain_db"), [(0.01, 8), (0.1, 2)])
@pytest.mark.parametrize("steady", [True, False], ids=["steady radio", "a gain for each frame"])
def test_a_moving_user_beats_the_best_design_for_one_frame(rng, travel, gain_db, steady):
    scenario = plain_scenario(2, (6, 6))
    channels = scenario.channels(70, rng, travel) * (1 if steady else radio_gains(rng, 70))
    score = in_process(AutoLearner(LinkModel(SMALL, 0.1)), channels, 6, 0.1, rng)
    alone = design(Problem(scenario.kernel, SMALL, 0.1), 6).nmse_db
    assert score.nmse_db(LATE) < alone - gain_db
    assert -6 < score.hope_db(LATE) < 3 and score.warned < 0.05
    assert (score.learner.state.jitter.phase < 1e-3) == steady


def test_a_channel_with_no_plane_waves_is_tracked(rng):
    tones = np.exp(2j * np.pi * np.outer(np.arange(60), rng.uniform(-0.03, 0.03, 12)))
    channels = (tones @ normal(rng, 12, 24) / 12**0.5)[:, None]
    score = in_process(AutoLearner(LinkModel(Hardware(1, 24), 0.01)), channels, 10, 0.01, rng)
    assert score.nmse_db(LATE) < -22


def test_tracking_begins_when_independent_frames_end(rng):
    scenario = plain_scenario(2, (6, 6))
    moving = scenario.channels(60, rng, 0.01) * radio_gains(rng, 60)
    channels = np.concatenate([scenario.channels(30, rng), moving])
    score = in_process(AutoLearner(LinkModel(SMALL, 0.1)), channels, 10, 0.1, rng)
    assert score.nmse_db(slice(75, None)) < score.nmse_db(slice(15, 30)) - 8


def test_coupled_arrays_are_learned(rng):
    arrays = PlanarArray("dipole", (1, 2), 0.22), PlanarArray("patch", (6, 6), 0.22)
    scenario = Scenario(*arrays, Hop(azimuth_deg=15), Hop(azimuth_deg=15))
    channels, known = scenario.channels(90, rng), design(Problem(scenario.kernel, SMALL, 0.1), 24)
    with_it, without = (
        in_process(AutoLearner(LinkModel(SMALL, 0.1, tuning=tuning)), channels, 24, 0.1, rng)
        for tuning in (Tuning(), Tuning(without=frozenset({"coupled waves"})))
    )
    assert with_it.nmse_db(LATE) < min(known.nmse_db + 2.5, without.nmse_db(LATE) - 0.5)


@pytest.mark.sweep
def test_gains_that_take_up_a_second_path_do_not_hide_it():
    """Rounding moves a single run by 5 dB. With no doubt of the gains, these users lose 10."""
    reached = []
    for user, seed in itertools.product((50, 77), range(2)):
        rng, model = np.random.default_rng([user, seed]), LinkModel(Hardware(4, 64, (8, 8)), 0.1)
        channels = site_path("a", user, 0.1 * np.arange(70)) * radio_gains(rng, 70)
        reached.append(in_process(AutoLearner(model), channels, 4, 0.1, rng).nmse_db(slice(50, 70)))
    assert np.mean(reached) < -22.5


def test_a_strong_first_pilot_does_not_look_transposed(rng):
    patterns = Hardware(2, 16, (4, 4)).draw(12, rng)
    for _ in range(50):
        received = normal(rng, 12, 12) * np.r_[100, np.ones(11)]
        assert not is_transposed(Observation.of_frames(patterns, received).as_one_frame(), None)


def test_a_channel_that_stays_put_is_known_as_if_every_pilot_were_kept(rng):
    channel, frames, pilots = normal(rng, 2, 36), 60, 16
    channels = channel * np.exp(2j * np.pi * rng.random((frames, 1, 1)))
    score = in_process(AutoLearner(LinkModel(SMALL, 0.1)), channels, pilots, 0.1, rng)
    # Least squares on orthogonal pilots, each of which has the gain of 36 elements.
    best = 10 * np.log10(0.1 * 72 / (36 * pilots * (frames - 5)) / np.mean(np.abs(channel) ** 2))
    # Draws end 1.6 dB above that, give or take 0.5. One block's pilots alone would be 5.4 above.
    assert score.nmse_db(slice(-10, None)) < best + 3.5
    assert -6 < score.hope_db(slice(-30, None)) < 3
