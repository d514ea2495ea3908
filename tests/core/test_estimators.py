import numpy as np
import pytest

from rispilot.core.designs import Problem, design
from rispilot.core.estimators import Calibration, Estimator, SequentialEstimator
from rispilot.core.estimators.mmse import posterior
from rispilot.core.hardware import Hardware, uniform_states
from rispilot.core.kernels import DenseKernel, FactorKernel, JoinedKernel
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
    textbook_gain,
)

HARDWARE = Hardware(2, 12, (3, 4))


def estimator_for(matrix, patterns, noise=0.1, hardware=HARDWARE):
    return Estimator(lambda: DenseKernel(matrix, hardware.antennas), hardware, patterns, noise)


def test_the_model_is_equation_1_of_the_paper(rng):
    hop, user, patterns = normal(rng, 12, 2), normal(rng, 12), HARDWARE.draw(5, rng)
    printed = [
        w.conj() @ hop.conj().T @ np.diag(theta) @ user
        for w, theta in zip(patterns.combiners[:, 0], patterns.phase_shifts, strict=True)
    ]
    channel = hop.conj().T * user
    assert np.allclose(patterns.observe(channel)[:, 0], printed)
    assert np.allclose(patterns.rows() @ channel.ravel(), printed)


def test_monte_carlo_error_matches_the_prediction(rng):
    matrix, patterns = covariance(rng, 24), HARDWARE.draw(9, rng)
    channels = gaussian_channels(rng, matrix, 2, 20_000)
    received = radio(patterns, channels) + 0.1**0.5 * normal(rng, 20_000, 9)
    estimator = estimator_for(matrix, patterns)
    estimate, rows = estimator.mmse(Observation.of_frames(patterns, received)), sensing(patterns)
    assert nmse_db(estimate.channels, channels) == pytest.approx(estimate.nmse_db, abs=0.1)
    assert estimate.fit == pytest.approx(1, abs=0.02)
    determinant = np.linalg.det(np.eye(9) + rows @ matrix @ rows.conj().T / 0.1).real
    assert estimator.whole.information_bits == pytest.approx(np.log2(determinant))


def test_a_singular_kernel_at_120_db_matches_the_information_form(rng):
    factor, patterns, noise = normal(rng, 24, 4), HARDWARE.draw(40, rng), 1e-12
    seen = sensing(patterns) @ factor
    remaining = np.linalg.inv(seen.conj().T @ seen / noise + np.eye(4))
    exact = (factor @ remaining @ factor.conj().T).trace().real
    channel = (factor @ normal(rng, 4)).reshape(1, 2, 12)
    for kernel in (FactorKernel(factor, 2), DenseKernel(factor @ factor.conj().T, 2)):
        model = posterior(kernel, patterns, noise, 12)
        assert model.error == pytest.approx(exact, rel=1e-3, abs=0)
        assert nmse_db(model.estimate(patterns.observe(channel)[..., 0]), channel) < -200


@pytest.mark.parametrize("factored", [False, True])
@pytest.mark.parametrize("symbols", ["none", "phases", "moduli", "per frame"])
def test_missing_pilots_and_symbols_match_the_textbook(rng, symbols, factored):
    matrix, patterns, indices = covariance(rng, 24), HARDWARE.draw(9, rng), np.array([7, 0, 3, 4])
    sent = {
        "none": None,
        "phases": np.exp(1j * rng.random((3, 4))),
        "moduli": normal(rng, 1, 4) * [1, 0, 1, 1],
        "per frame": normal(rng, 3, 4),
    }[symbols]
    values, estimator = normal(rng, 3, 4), estimator_for(matrix, patterns)
    assert not factored or estimator.whole.error > 0
    estimate = estimator.mmse(Observation.of_frames(patterns, values, indices, sent))
    for frame, own in enumerate(np.broadcast_to(1 if sent is None else sent, (3, 4))):
        gain = textbook_gain(matrix, own[:, None] * sensing(patterns)[indices], 0.1)
        assert np.allclose(estimate.channels[frame].ravel(), gain @ values[frame])


@pytest.mark.parametrize("chains", [1, 2, 3])
@pytest.mark.parametrize("drifting", [False, True])
def test_pilot_by_pilot_equals_the_batch_in_any_order(rng, drifting, chains):
    hardware = Hardware(3, 8, phase_drift=drifting, rf_chains=chains)
    estimator = estimator_for(covariance(rng, 24), hardware.draw(8, rng), 0.1, hardware)
    frame = SequentialEstimator(estimator)
    for order in ([0, 1, 2, 3, 4, 5, 6, 7], [0, 1, 5, 2, 7], [0, 1, 2, 3]):
        order, values = np.array(order), normal(rng, len(order), chains)
        for count in range(1, len(order) + 1):
            last = slice(count - 1, count)
            frame.add(Observation.of_frames(estimator.patterns, values[None, last], order[last]))
            batch = estimator.mmse(
                Observation.of_frames(estimator.patterns, values[None, :count], order[:count])
            )
            channel, predicted = frame.estimate()
            assert np.allclose(channel, batch.channels[0])
            assert predicted == pytest.approx(batch.nmse_db)
        frame.restart()


def test_least_squares_is_the_pseudo_inverse(rng):
    patterns, values = HARDWARE.draw(9, rng), normal(rng, 2, 9)
    channels = estimator_for(None, patterns).classical(
        Observation.of_frames(patterns, values), "ls"
    )
    assert np.allclose(channels.reshape(2, -1), values @ np.linalg.pinv(sensing(patterns)).T)


def test_omp_recovers_plane_waves_from_few_pilots(rng):
    hardware, (m, r, c) = Hardware(4, 64, (8, 8)), np.indices((4, 8, 8))
    channel = sum(
        np.exp(2j * np.pi * (k * m / 16 + 3 * k * r / 32 - k * c / 32)) / k for k in (2, 9)
    )
    patterns, channel = hardware.draw(48, rng), channel.reshape(1, 4, 64)
    received = Observation.of_frames(patterns, radio(patterns, channel) + 0.01 * normal(rng, 48))
    assert (
        nmse_db(estimator_for(None, patterns, 1e-4, hardware).classical(received, "omp"), channel)
        < -25
    )


@pytest.mark.parametrize(
    ("tile", "pilots"), [((1, 2), 40), ((2, 2), 40), ((1, 8), 40), ((1, 1), 2)]
)
def test_omp_is_no_worse_than_no_estimate_where_it_cannot_tell_waves_apart(rng, tile, pilots):
    m, r, c = np.indices((2, 8, 8))
    groups = (r[0] // tile[0] * 8 + c[0] // tile[1]).ravel()
    hardware, slopes = Hardware(2, 64, (8, 8), groups=groups), rng.random((100, 3, 3))
    waves = np.exp(2j * np.pi * np.tensordot(slopes, [m, r, c], 1))
    channels, patterns = waves.sum(axis=1).reshape(-1, 2, 64), hardware.draw(pilots, rng)
    received = Observation.of_frames(patterns, radio(patterns, channels, 0.01, rng))
    found = estimator_for(None, patterns, 0.01, hardware).classical(received, "omp")
    assert nmse_db(found, channels) < 0.1


@pytest.mark.parametrize("name", ["ls", "omp"])
def test_a_direct_path_does_not_leak_into_a_classical_estimate(rng, name):
    hardware = Hardware(2, 12, (3, 4), direct_path=True)
    patterns, channel = hardware.draw(10, rng), normal(rng, 1, 2, 13)
    estimator = estimator_for(None, patterns, 0.1, hardware)
    weak, strong = (
        estimator.classical(
            Observation.of_frames(
                patterns, radio(patterns, channel * np.append(np.ones(12), gain))
            ),
            name,
        )
        for gain in (1, 1e5)
    )
    assert np.allclose(weak[..., :12], strong[..., :12], atol=1e-6)


@pytest.mark.parametrize(("antennas", "direct"), [(1, 1e6), (3, 1e9)])
def test_drift_costs_little_and_the_channel_is_that_of_mid_frame(rng, antennas, direct):
    matrix = cdl_kernel(antennas, (6, 6))
    kernel = JoinedKernel(
        DenseKernel(matrix, antennas), DenseKernel(direct * np.eye(antennas), antennas)
    )
    cascaded = gaussian_channels(rng, matrix, antennas, 300)
    channels = np.dstack([cascaded, direct**0.5 * normal(rng, 300, antennas, 1)])

    def measured(allowed, degrees):
        hardware = Hardware(
            antennas, 36, (6, 6), uniform_states(1), direct_path=True, phase_drift=allowed
        )
        made = design(Problem(kernel, hardware, 0.1), 120)
        received = radio(made.patterns, channels) * drift(degrees, 120) + 0.1**0.5 * normal(
            rng, 300, 120
        )
        estimates = (
            Estimator(lambda: kernel, hardware, made.patterns, 0.1)
            .mmse(Observation.of_frames(made.patterns, received))
            .channels
        )
        return nmse_db(estimates[..., :-1], cascaded), made.nmse_db, nmse_db(estimates, channels)

    steady, ignored, allowed = measured(False, 0), measured(False, 2), measured(True, 2)
    assert ignored[0] > steady[0] + 10
    assert allowed[0] < steady[0] + 1
    assert allowed[0] == pytest.approx(allowed[1], abs=0.6)
    assert allowed[2] < -55


@pytest.mark.parametrize("chains", [1, 2, 4])
@pytest.mark.parametrize("scale", [1.0, 1e-25])
def test_omp_takes_the_atoms_that_a_search_of_them_all_would(rng, chains, scale):
    hardware = Hardware(4, 15, (3, 5), rf_chains=chains)
    patterns = hardware.draw(48 // chains, rng)
    axes = [np.exp(2j * np.pi * np.outer(range(n), range(4 * n)) / (4 * n)) for n in (4, 3, 5)]
    atoms = np.kron(axes[0], np.kron(axes[1], axes[2]))
    channel = (atoms[:, rng.choice(3840, 6)] @ normal(rng, 6)).reshape(1, 4, 15)
    values = radio(patterns, channel, 0.5, rng).reshape(1, -1, chains)
    estimator = estimator_for(None, patterns, 0.5 * scale**2, hardware)
    seen = estimator.measurement.rows.rows() @ atoms
    residual = samples = estimator.measurement.samples(values)[0]
    norms, chosen = np.sum(np.abs(seen) ** 2, axis=0), []
    while np.vdot(residual, residual).real > 48 * 0.5:
        scores = np.abs(residual.conj() @ seen) ** 2 / norms.clip(0.1 * norms.mean())
        chosen.append(scores.argmax())
        gains = np.linalg.lstsq(seen[:, chosen], samples)[0]
        residual = samples - seen[:, chosen] @ gains
    found = estimator.classical(Observation.of_frames(patterns, scale * values), "omp")
    assert len(chosen) >= 5 and np.allclose(found.ravel() / scale, atoms[:, chosen] @ gains)


@pytest.mark.parametrize("factor", [0.05, 0.9])
def test_a_hopeful_calibration_gains_nothing_where_no_pilot_looked(factor):
    calibration = Calibration(factor)
    assert calibration.nmse_db(1.0) == pytest.approx(0, abs=1e-9)
    assert calibration.nmse_db(1e-6) == pytest.approx(10 * np.log10(1e-6 * factor), abs=1e-3)
    assert Calibration(factor, share=0.01).nmse_db(1.0) == pytest.approx(-20)
