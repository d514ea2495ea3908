import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from rispilot.core.angular import AngularGrid
from rispilot.core.designs import Problem, design
from rispilot.core.hardware import Hardware, uniform_states
from rispilot.core.kernels import DenseKernel
from rispilot.core.learners import (
    AutoLearner,
    ChannelFrame,
    LinkModel,
    PaperLearner,
    learn_batch,
    next_design,
)
from rispilot.core.learners.belief import Belief
from rispilot.core.learners.tuning import Tuning
from rispilot.core.observation import Observation
from tests.support.cases import (
    cdl_kernel,
    covariance,
    drift,
    gaussian_channels,
    nmse_db,
    normal,
    radio,
    sensing,
    site,
)
from tests.support.fuzz import hardware_of_any_kind
from tests.support.links import in_process

SMALL, KERNEL = Hardware(2, 36, (6, 6)), cdl_kernel(2, (6, 6))


def run(learner, channels, pilots, noise=0.1, spoil=lambda frame, received: received):
    """Close the loop; return the last learner, the estimates, the predictions and the frames."""
    rng, estimates, frames = np.random.default_rng(3), [], []
    for number, channel in enumerate(channels):
        patterns = next_design([learner], pilots).patterns
        received = radio(patterns, channel[None]) + noise**0.5 * normal(rng, pilots)
        frames.append(Observation.of_frames(patterns, spoil(number, received)).as_one_frame())
        learner, estimate = learner.learn(frames[-1])
        estimates.append(estimate)
    return (
        learner,
        np.array([e.channels[0] for e in estimates]),
        [e.nmse_db for e in estimates],
        frames,
    )


def known_db(pilots, kernel=KERNEL):
    return design(Problem(DenseKernel(kernel, 2), SMALL, 0.1), pilots, "armo-paper").nmse_db


def true_nmse_db(problem, kernel, pilots):
    """The error on the true `kernel` of a design and an estimator made for `problem`."""
    made = design(problem, pilots)
    gain = made.estimators[0].whole.gain.T
    missed = np.eye(len(kernel)) - gain @ sensing(made.patterns)
    error = (missed @ kernel @ missed.conj().T).trace().real + 0.1 * np.sum(np.abs(gain) ** 2)
    return 10 * np.log10(error / kernel.trace().real)


def test_the_grid_matches_its_atoms(rng):
    grid = AngularGrid((2, 3, 2), (2, 2, 3))
    atoms, spectrum = np.array([grid.atom(k) for k in range(grid.atoms)]), rng.random(grid.points)
    matrix = covariance(rng, 12)
    assert np.allclose(grid.covariance(spectrum), (atoms.T * spectrum.ravel()) @ atoms.conj())
    assert np.allclose(
        grid.spectrum(np.tril(matrix)).ravel(), np.sum(atoms.conj() @ matrix * atoms, axis=1)
    )
    assert np.allclose(grid.analyse(matrix[0]).ravel(), atoms.conj() @ matrix[0])


@pytest.mark.parametrize(
    ("hardware", "noise_variance", "scale"),
    [(SMALL, 0.1, 1), (SMALL, None, 1e-8), (Hardware(2, 36), None, 1e5)],
    ids=["plain", "noise learned, faint", "shape unknown, loud"],
)
def test_a_link_comes_close_to_the_known_kernel(rng, hardware, noise_variance, scale):
    channels = scale * gaussian_channels(rng, KERNEL, 2, 130)
    learner, estimates, predicted, _ = run(
        AutoLearner(LinkModel(hardware, noise_variance)), channels, 24, 0.1 * scale**2
    )
    measured = nmse_db(estimates[80:], channels[80:])
    assert measured < known_db(24) + 1.8
    assert np.mean(predicted[100:]) == pytest.approx(measured, abs=3)
    assert np.mean(predicted[:6]) > nmse_db(estimates[:6], channels[:6]) - 3
    assert 0.04 < learner.problem.noise_variance / scale**2 < 0.25


def test_a_given_kernel_helps_from_the_first_frame(rng):
    kernel = covariance(rng, 72, 8)
    channels = gaussian_channels(rng, kernel, 2, 12)
    estimates = run(
        AutoLearner(LinkModel(SMALL, 0.1, kernel=DenseKernel(kernel, 2))), channels, 12
    )[1]
    assert nmse_db(estimates, channels) < known_db(12, kernel) + 3


def test_unequal_element_gains_are_learned(rng):
    gains = np.tile(np.exp(0.7 * normal(rng, 36)), 2)
    kernel = KERNEL * np.outer(gains, gains.conj())
    channels = gaussian_channels(rng, kernel, 2, 90)
    assert (
        nmse_db(run(AutoLearner(LinkModel(SMALL, 0.1)), channels, 24)[1][60:], channels[60:])
        < known_db(24, kernel) + 2
    )


def test_a_ray_traced_site_is_learned_beneath_its_direct_path():
    cascaded, direct = site("b_area", 50)
    noise = 0.1 * np.mean(np.abs(cascaded) ** 2)
    hardware = Hardware(4, 64, (8, 8), uniform_states(1), direct_path=True, phase_drift=True)
    model, channels = LinkModel(hardware, noise), np.dstack([cascaded, direct])
    estimates = run(
        AutoLearner(model), channels, 28, noise, lambda _, received: received * drift(2, 28)
    )[1]
    assert nmse_db(estimates[35:, :, :-1], cascaded[35:]) < -23


def test_a_channel_that_stays_is_accumulated(rng):
    channels = gaussian_channels(rng, KERNEL, 2, 1) * np.exp(2j * np.pi * rng.random((40, 1, 1)))
    assert (
        nmse_db(run(AutoLearner(LinkModel(SMALL, 0.1)), channels, 8)[1][30:], channels[30:]) < -22
    )


def test_an_abrupt_change_is_followed(rng):
    before, after = (
        gaussian_channels(rng, cdl_kernel(2, (6, 6), "CDL-D", 0.25, 60.0), 2, 50),
        gaussian_channels(rng, KERNEL, 2, 35),
    )
    fresh, changed = (
        run(AutoLearner(LinkModel(SMALL, 0.1)), c, 24)[1][-20:] for c in (after, [*before, *after])
    )
    assert nmse_db(changed, after[-20:]) < nmse_db(fresh, after[-20:]) + 1


@pytest.mark.parametrize("noise_variance", [0.1, None])
@pytest.mark.parametrize(("when", "gain"), [(0, 0), (0, 1e3), (25, 0), (25, 1e3)])
def test_a_stray_frame_does_no_lasting_harm(rng, noise_variance, when, gain):
    channels, model = gaussian_channels(rng, KERNEL, 2, 45), LinkModel(SMALL, noise_variance)
    learner, estimates, predicted, _ = run(
        AutoLearner(model), channels, 24, spoil=lambda n, y: y * (gain if n == when else 1)
    )
    assert np.isfinite(estimates).all() and np.isfinite(predicted).all()
    assert nmse_db(estimates[28:], channels[28:]) < known_db(24) + 2.2
    assert 0.5 < learner.problem.kernel.power(36) / 72 < 2
    assert 0.02 < learner.problem.noise_variance < 0.5


@pytest.mark.parametrize("kind", [AutoLearner, PaperLearner])
def test_a_resumed_learner_goes_on_exactly(rng, kind):
    hardware = Hardware(2, 36, (6, 6), direct_path=True, phase_drift=True)
    model, channels = LinkModel(hardware, window=5), normal(rng, 9, 2, 37)
    learner, _, _, frames = run(kind(model), channels[:8], 10, spoil=lambda n, y: y * (n != 6))
    resumed = kind(model).resume(learner.checkpoint(), frames[-5:])
    assert np.array_equal(
        *(run(start, channels[8:], 10)[0].problem.kernel.dense() for start in (learner, resumed))
    )


def test_a_tracking_learner_resumes_exactly(rng):
    hardware = Hardware(2, 36, (6, 6), direct_path=True)
    model, frames, channel = LinkModel(hardware, window=9), [], normal(rng, 3, 2, 37)
    learner, symbols = AutoLearner(model), (np.indices((1, 3, 8)).sum(axis=0) % 4 > 0) + 0j
    for number in range(14):
        patterns = next_design([learner], 8).patterns
        values = radio(patterns, channel * 1j**number, 0.01, rng)[None, :, :, None] * (number != 9)
        frames.append(Observation(patterns, values, None, symbols, 50 + number**1.1))
        before, (learner, estimate) = learner, learner.learn(frames[-1])
    resumed = AutoLearner(model).resume(before.checkpoint(), frames[-10:-1])
    assert Belief(model, before.state).window.tracking
    assert np.array_equal(resumed.learn(frames[-1])[1].channels, estimate.channels)


def test_a_hybrid_link_designs_far_above_the_noise(rng):
    learner = AutoLearner(LinkModel(Hardware(3, 7, rf_chains=2), 1e-12))
    channels = normal(rng, 3, 7) + normal(rng, 3, 7) * np.exp(0.1j * np.arange(25))[:, None, None]
    score = in_process(learner, channels, 20, 1e-12, rng)
    matrix = score.learner.unknown().kernel.dense()
    assert np.array_equal(matrix, matrix.conj().T) and score.nmse_db(slice(5, None)) < -60


def test_a_block_stays_small_when_the_frames_shrink(rng):
    learner, channel = AutoLearner(LinkModel(SMALL, 0.1)), normal(rng, 1, 2, 36)
    for pilots in [70] * 12 + [2]:
        learner = run(learner, channel, pilots)[0]
    window = Belief(learner.model, learner.state).window
    assert window.tracking and len(window.track(np.arange(1))) == 4


FRAMES = st.tuples(
    st.sampled_from(["pilots", "pilots", "same channel", "channel"]),
    st.sampled_from([1, 2, 9, 30]),
    st.sampled_from([1, 1, 4]),
    st.sampled_from([1, 1, 1, 0, 1e-6, 1e6]),
)


@pytest.mark.parametrize("kind", [AutoLearner, PaperLearner])
@settings(max_examples=24)
@given(
    hardware=hardware_of_any_kind(),
    frames=st.lists(FRAMES, min_size=8, max_size=20),
    window=st.sampled_from([1, 3, 100]),
    noise=st.sampled_from([0, 1e-12, 0.1, 1e3]),
    known=st.booleans(),
)
def test_any_frames_leave_a_usable_kernel(kind, hardware, frames, window, noise, known):
    rng, learner = (
        np.random.default_rng(0),
        kind(
            LinkModel(
                hardware,
                noise * known or None,
                window,
                tuning=Tuning(settling_frames=6, quiet_lessons=0),
            )
        ),
    )
    direct = np.append(np.ones(hardware.elements), [1e4] * hardware.direct_path)
    fixed = normal(rng, hardware.antennas, hardware.columns)
    for form, pilots, count, gain in frames:
        channels = (
            normal(rng, count, 1, 1) * fixed
            if form == "same channel"
            else normal(rng, count, *fixed.shape)
        )
        frame, patterns = (
            ChannelFrame(gain * direct * channels),
            next_design([learner], pilots).patterns,
        )
        if form != "channel":
            received = radio(patterns, frame.channels, gain**2 * noise, rng)
            frame = Observation.of_frames(patterns, received).as_one_frame()
        learner, estimate = learner.learn(frame)
        assert np.isfinite(estimate.channels).all() and np.isfinite(estimate.nmse_db)
        values = np.linalg.eigvalsh(learner.problem.cascaded.dense())
        assert values[0] > -1e-4 * values[-1] and learner.problem.noise_variance > 0


@pytest.mark.sweep
def test_a_walking_user_is_followed():
    channels = site("a_walk", 110)[0]
    noise = 0.1 * np.mean(np.abs(site("a_walk")[0]) ** 2)
    estimates = run(AutoLearner(LinkModel(Hardware(4, 64, (8, 8)), noise)), channels, 16, noise)[1]
    # Draws of the noise give -30 dB, give or take 1.2.
    assert nmse_db(estimates[80:], channels[80:]) < -26.5


def test_equation_24_stays_at_rank_one(rng):
    channels = gaussian_channels(rng, KERNEL, 2, 20)
    learner, estimates, _, _ = run(PaperLearner(LinkModel(SMALL, 0.1, window=10)), channels, 24)
    latest = estimates[-10:].reshape(10, -1)
    assert np.allclose(learner.problem.kernel.dense(), latest.T @ latest.conj() / 10)
    assert np.linalg.matrix_rank(latest, 1e-6) == 1
    assert nmse_db(estimates[1:], channels[1:]) > -1.5


def test_few_samples_beat_their_sample_covariance(rng):
    samples = gaussian_channels(rng, KERNEL, 2, 12)
    flat = samples.reshape(12, -1)
    learned, bare = (
        learn_batch(LinkModel(SMALL), ChannelFrame(samples)).kernel,
        DenseKernel(flat.T @ flat.conj() / 12, 2),
    )
    ours, theirs = (
        true_nmse_db(Problem(kernel, SMALL, 0.1), KERNEL, 24) for kernel in (learned, bare)
    )
    assert ours < min(theirs - 4, known_db(24) + 1.5)


def test_many_samples_teach_a_kernel_with_no_structure(rng):
    kernel = covariance(rng, 72, 20)
    samples = gaussian_channels(rng, kernel, 2, 500)
    samples[3], samples[7] = 0, 1e3 * samples[7]
    learned = learn_batch(LinkModel(SMALL), ChannelFrame(samples)).kernel
    assert true_nmse_db(Problem(learned, SMALL, 0.1), kernel, 12) < known_db(12, kernel) + 0.5
    assert 0.8 < learned.power(36) / 72 < 1.4


@pytest.mark.sweep
def test_a_digital_link_is_not_taken_in_by_a_fixed_hop(rng):
    kernel, hardware = cdl_kernel(), Hardware(4, 64, (8, 8), rf_chains=4)
    learner, estimates = AutoLearner(LinkModel(hardware, 0.1)), []
    channels = gaussian_channels(rng, kernel, 4, 90)
    for channel in channels:
        patterns = next_design([learner], 16).patterns
        received = radio(patterns, channel[None], 0.1, rng)
        learner, estimate = learner.learn(Observation.of_frames(patterns, received))
        estimates.append(estimate.channels[0])
    known = design(Problem(DenseKernel(kernel, 4), hardware, 0.1), 16).nmse_db
    assert nmse_db(np.array(estimates[50:]), channels[50:]) < known + 2.3


def test_many_samples_of_a_fixed_hop_claim_about_what_they_deliver(rng):
    factor = (normal(rng, 2, 36, 1) * normal(rng, 36, 4) / 2).reshape(72, 4)
    kernel = factor @ factor.conj().T
    learned = learn_batch(
        LinkModel(SMALL, 0.1), ChannelFrame(gaussian_channels(rng, kernel, 2, 200))
    )
    claimed, true = design(learned, 8).nmse_db, true_nmse_db(learned, kernel, 8)
    assert true < known_db(8, kernel) + 2 and claimed == pytest.approx(true, abs=3)


def test_samples_of_a_large_array_are_learned_from_a_sketch(rng):
    hardware, kernel = Hardware(4, 81, (9, 9)), cdl_kernel(4, (9, 9), "CDL-C")
    channels = ChannelFrame(gaussian_channels(rng, kernel, 4, 24))
    known = design(Problem(DenseKernel(kernel, 4), hardware, 0.1), 32).nmse_db
    assert true_nmse_db(learn_batch(LinkModel(hardware, 0.1), channels), kernel, 32) < known + 0.7
