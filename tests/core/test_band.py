"""Kernels with delays, and the joint estimate, against the textbook on whole matrices."""

from dataclasses import replace

import numpy as np
import pytest

from rispilot.core.band import Band, Piece, interpolated
from rispilot.core.channel import Hop
from rispilot.core.designs import Problem, design
from rispilot.core.estimators import SequentialEstimator, wide
from rispilot.core.hardware import Hardware
from rispilot.core.kernels import DenseKernel, JoinedKernel, Listed, WideKernel
from rispilot.core.observation import Observation
from tests.support.cases import (
    band,
    band_covariance,
    covariance,
    drift,
    nmse_db,
    noise_covariance,
    normal,
    outside,
    plain_scenario,
    radio,
    random_taps,
    sensing,
    tap_channels,
    textbook_gain,
)


def wide_kernel(taps, frequencies, antennas):
    kernels = Listed([DenseKernel(tap["kernel"], antennas) for tap in taps])
    return WideKernel.of_taps(frequencies, np.array([tap["delay"] for tap in taps]), kernels)


def observed(patterns, received, symbols=None):
    return Observation(patterns, received.reshape(*received.shape[:3], -1), None, symbols)


@pytest.mark.parametrize("seed", range(24))
def test_the_joint_estimate_is_the_textbook_one(seed):
    rng = np.random.default_rng(seed)
    antennas, elements, pilots = rng.integers(1, 4), rng.integers(1, 5), rng.integers(1, 6)
    count, noise, direct = rng.choice([1, 2, 7, 24]), 10 ** rng.uniform(-4, 1), seed % 3
    frequencies = rng.permutation(band(32))[:count] if seed % 2 else rng.uniform(-9e6, 9e6, count)
    hardware = Hardware(antennas, elements, rf_chains=rng.integers(1, antennas + 1))
    hardware = replace(hardware, frequencies=frequencies, direct_path=direct > 0)
    # The direct path is absent, in the taps, or new on each subcarrier.
    size = antennas * (elements + (direct == 1))
    taps = random_taps(rng, size, rng.uniform(-1e-7, 4e-7, rng.choice([1, 3, 60])))
    kernel, whole = wide_kernel(taps, frequencies, antennas), band_covariance(taps, frequencies)
    cascaded = np.tile(np.arange(hardware.columns) < elements, count * antennas)
    if direct == 2:
        path = 1e3 * covariance(rng, antennas)
        kernel, part, whole = (
            JoinedKernel(kernel, DenseKernel(path, antennas)),
            whole,
            np.zeros((len(cascaded),) * 2, complex),
        )
        whole[np.ix_(cascaded, cascaded)] = part
        whole[np.ix_(~cascaded, ~cascaded)] = np.kron(np.eye(count), path)
    patterns, symbols = hardware.draw(pilots, rng), np.ones((count, pilots), complex)
    if seed % 4 > 1:
        symbols = normal(rng, count, pilots) * (rng.random((count, pilots)) < 0.7)
        symbols[0, 0] = 1
    rows = np.kron(np.eye(count), sensing(patterns, direct > 0))
    rows *= symbols.repeat(hardware.rf_chains)[:, None]
    gain = textbook_gain(whole, rows, noise * np.kron(np.eye(count), noise_covariance(patterns)))
    received = normal(rng, 2, count, pilots, hardware.rf_chains)
    estimator = Problem(kernel, hardware, noise).estimator(patterns)
    found = estimator.mmse(Observation(patterns, received, None, np.array([symbols] * 2)))
    errors = (whole - gain @ rows @ whole).diagonal().real[cascaded]
    assert found.nmse_db == pytest.approx(
        10 * np.log10(errors.sum() / whole.diagonal().real[cascaded].sum()), abs=0.05
    )
    truth = (whole @ rows.conj().T @ normal(rng, len(rows))).reshape(1, count, antennas, -1)
    clean = (rows @ truth.ravel()).reshape(1, count, pilots, -1)
    found = estimator.mmse(Observation(patterns, clean, None, symbols[None]))
    assert nmse_db(found.channels.ravel()[cascaded], (gain @ clean.ravel())[cascaded]) < -35


@pytest.mark.parametrize("options", [{}, {"fixed_seed": 3}])
def test_a_scenario_predicts_what_its_own_draws_give(options, rng):
    frequencies = np.delete(band(16, 10e6), 8)
    scenario = replace(plain_scenario(2, (3, 4), "CDL-C", frequencies=frequencies), **options)
    scenario = replace(scenario, user_ris=Hop("CDL-E", delay_spread=30e-9))
    made = design(
        Problem(scenario.kernel, Hardware(2, 12, (3, 4), frequencies=frequencies), 0.3), 5
    )
    channels = scenario.channels(3000, rng)
    found = made.estimators[0].mmse(
        observed(made.patterns, radio(made.patterns, channels, 0.3, rng))
    )
    assert np.mean(np.abs(channels) ** 2) == pytest.approx(1, abs=0.05)
    assert nmse_db(found.channels.reshape(channels.shape), channels) == pytest.approx(
        made.nmse_db, abs=0.2
    )
    assert found.fit == pytest.approx(1, abs=0.05)


@pytest.mark.parametrize("model", ["CDL-A", "CDL-B", "CDL-C", "CDL-D", "CDL-E"])
def test_each_model_has_the_delay_spread_that_it_is_given(model):
    powers, delays = np.array([each[:2] for each in Hop(model, delay_spread=3e-7).clusters()]).T
    assert (powers @ delays**2 - (powers @ delays) ** 2) ** 0.5 == pytest.approx(3e-7, rel=0.01)


def test_a_scenario_is_the_independent_one(rng):
    if (peer := outside("wide")) is None:
        pytest.skip("no independent implementation lies beside the checkout")
    frequencies, hardware = band(8, 5e6), Hardware(2, 6, (2, 3), frequencies=band(8, 5e6))
    patterns, kernel = (
        hardware.draw(4, rng),
        plain_scenario(2, (2, 3), "CDL-D", frequencies=frequencies).kernel,
    )
    taps = peer.cdl_taps(2, (2, 3), user="CDL-D", bs="CDL-D")
    exact = peer.wideband_nmse_db(taps, frequencies, sensing(patterns), 0.01)
    assert Problem(kernel, hardware, 0.01).estimator(patterns).nmse_db == pytest.approx(
        exact, abs=1e-3
    )


def test_a_design_for_the_band_beats_one_for_its_mean_kernel():
    frequencies = band(16)
    kernel, hardware = (
        plain_scenario(2, (6, 6), frequencies=frequencies).kernel,
        Hardware(2, 36, (6, 6)),
    )
    problem = Problem(kernel, replace(hardware, frequencies=frequencies), 0.1)
    narrow, made = design(Problem(kernel.mean, hardware, 0.1), 10), design(problem, 10)
    assert made.nmse_db < problem.estimator(narrow.patterns).nmse_db - 0.7 < narrow.nmse_db - 2
    assert problem.bound_db(10) < made.nmse_db


def test_the_nodes_stop_growing_with_the_subcarriers(rng):
    frequencies = band(2048)
    taps = random_taps(rng, 4, np.linspace(0, 5e-7, 80))
    hardware = Hardware(1, 4, frequencies=frequencies)
    made = design(Problem(wide_kernel(taps, frequencies, 1), hardware, 1.0), 3)
    assert made.estimators[0].kernel().footprint.nodes < 30
    channels = tap_channels(rng, taps, frequencies, 1, 200)
    found = made.estimators[0].mmse(
        observed(made.patterns, radio(made.patterns, channels, 1.0, rng))
    )
    assert nmse_db(found.channels.reshape(channels.shape), channels) == pytest.approx(
        made.nmse_db, abs=0.4
    )


def test_a_band_that_is_cut_into_parts_predicts_its_own_error(rng, monkeypatch):
    frequencies, taps = band(24), random_taps(rng, 64, rng.uniform(0, 1e-6, 30))
    problem = Problem(
        wide_kernel(taps, frequencies, 1), Hardware(1, 64, frequencies=frequencies), 1.0
    )
    patterns, channels = (
        problem.hardware.draw(10, rng),
        tap_channels(rng, taps, frequencies, 1, 300),
    )
    whole = problem.estimator(patterns).nmse_db
    monkeypatch.setattr(wide, "MOST_ROWS", (80, 80))
    monkeypatch.setattr("rispilot.core.estimators.sub_band.EXACT_PRODUCTS", 0)
    symbols = np.ones((300, 24, 10)) * (np.abs(np.arange(24) - 12) > 2)[:, None]
    for sent in (None, symbols):
        estimator = problem.estimator(patterns)
        found = estimator.mmse(observed(patterns, radio(patterns, channels, 1.0, rng), sent))
        measured = nmse_db(found.channels.reshape(channels.shape), channels)
        assert whole < measured == pytest.approx(found.nmse_db, abs=0.3)
    assert len(estimator.whole.parts) == 3


def test_the_subcarriers_share_their_drift(rng):
    frequencies, taps = band(12), random_taps(rng, 8, [0, 8e-8, 3e-7])
    hardware = Hardware(1, 8, direct_path=True, phase_drift=True, frequencies=frequencies)
    kernel = JoinedKernel(
        wide_kernel(taps, frequencies, 1), DenseKernel(np.full((1, 1), 1e6 + 0j), 1)
    )
    made = design(Problem(kernel, hardware, 0.1), 8)
    cascaded = tap_channels(rng, taps, frequencies, 1, 200)
    channels = np.concatenate([cascaded, 1e3 * normal(rng, 200, 12, 1, 1)], axis=3)
    received = radio(made.patterns, channels, 0.1, rng) * drift(4, 8)
    found = made.estimators[0].mmse(observed(made.patterns, received)).channels
    assert nmse_db(found.reshape(channels.shape)[..., :8], cascaded) == pytest.approx(
        made.nmse_db, abs=0.7
    )
    assert made.nmse_db < -20


@pytest.mark.parametrize("order", [[0, 1, 2, 3], [2, 0, 3, 1]])
def test_pilot_by_pilot_is_the_estimate_from_those_pilots(order, rng):
    frequencies, taps = band(9), random_taps(rng, 6, [0, 1e-7, 2.2e-7])
    hardware = Hardware(3, 2, rf_chains=2, frequencies=frequencies)
    patterns, values = hardware.draw(4, rng), normal(rng, 1, 9, 4, 2)
    problem = Problem(wide_kernel(taps, frequencies, 3), hardware, 0.2)
    frame = SequentialEstimator(problem.estimator(patterns))
    for count, pilot in enumerate(order, 1):
        frame.add(Observation(patterns, values[:, :, [pilot]], np.array([pilot])))
        some = patterns.select(np.array(order[:count]))
        expected = problem.estimator(some).mmse(Observation(some, values[:, :, order[:count]]))
        channels, nmse = frame.estimate()
        assert np.allclose(channels, expected.channels) and nmse == pytest.approx(expected.nmse_db)


@pytest.mark.parametrize(("count", "offset"), [(32, 0), (600, 0), (600, -3e-6), (600, 9e-6)])
@pytest.mark.parametrize("gaps", ["null", "comb"])
def test_missing_subcarriers_follow_from_the_delays_that_the_rest_show(count, offset, gaps, rng):
    frequencies, delays = band(count), offset + np.array([0, 3.3e-8, 1.7e-7, 4.1e-7])
    values = np.exp(-2j * np.pi * np.outer(frequencies, delays)) @ normal(rng, 4, 12)
    sent = (
        np.arange(0, count, 2) if gaps == "comb" else np.delete(np.arange(count), [0, count // 2])
    )
    found = interpolated(frequencies, Piece(sent, values[sent] + 0.01 * normal(rng, len(sent), 12)))
    assert nmse_db(found, values) < -35


def test_a_band_widens_for_a_late_path_and_for_nothing_less(rng):
    frequencies, everything = band(512), np.arange(512)

    def piece(*delays):
        paths = np.exp(-2j * np.pi * np.outer(frequencies, delays)) @ normal(rng, len(delays), 8)
        return Piece(everything, paths + normal(rng, 512, 8))

    first = Band.covering(frequencies, piece(0, 2e-7))
    assert len(first.nodes) < 40 and first.widened(piece(1e-7, 6e-7)) is first
    assert first.widened(piece()) is first
    wider = first.widened(piece(0, 3e-6))
    assert wider.delays[0] < 0 and 3e-6 < wider.delays[-1] < 5e-6
    assert np.allclose(wider.bins.conj().T @ wider.bins, np.eye(len(wider.nodes)))


@pytest.mark.parametrize("seed", range(8))
def test_a_comb_that_steps_over_the_carrier_keeps_the_earliest_delays(seed):
    rng, frequencies, sent = (
        np.random.default_rng(seed),
        np.r_[-150:0, 1:151] * 15e3,
        np.arange(0, 300, 6),
    )
    values = np.exp(-2j * np.pi * np.outer(frequencies, rng.uniform(0, 2.3e-6, 5))) @ normal(
        rng, 5, 16
    )
    found = interpolated(frequencies, Piece(sent, values[sent] + 1e-3 * normal(rng, 50, 16)))
    assert nmse_db(found, values) < -30
