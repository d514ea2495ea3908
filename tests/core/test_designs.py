import itertools
from functools import partial
from typing import get_args

import numpy as np
import pytest
from hypothesis import assume, given
from hypothesis import strategies as st
from scipy.optimize import minimize

from rispilot.core.designs import Method, Problem, beamform, design, fewest_pilots, refine
from rispilot.core.designs.bound import bound_db
from rispilot.core.designs.refine import LogError
from rispilot.core.designs.users import Users
from rispilot.core.errors import InputError
from rispilot.core.hardware import Hardware, uniform_states
from rispilot.core.kernels import DenseKernel, FactorKernel, JoinedKernel, KroneckerKernel, base
from rispilot.core.patterns import Patterns
from tests.support.cases import (
    cdl_kernel,
    covariance,
    gaussian_channels,
    nmse_db,
    noise_covariance,
    normal,
    plain_scenario,
    radio,
    sensing,
    textbook_gain,
    textbook_nmse_db,
)
from tests.support.fuzz import LOSSY, hardware_of_any_kind

STANDARD = Hardware(4, 64, (8, 8))


def standard(noise=0.1, hardware=STANDARD, scale=1.0):
    return Problem(DenseKernel(scale * cdl_kernel(), 4), hardware, noise * scale)


def assert_obeys(patterns, hardware):
    sides = (
        (patterns.combiners * hardware.antennas**0.5, hardware.combiner_states),
        (patterns.phase_shifts, hardware.ris_states),
    )
    for values, states in sides[hardware.digital :]:
        distance = (
            np.abs(values) - 1
            if states is None
            else np.abs(values[..., None] - states).min(axis=-1)
        )
        assert np.abs(distance).max() < 1e-12
    assert hardware.antennas > 1 or (patterns.combiners == 1).all()
    for label in () if hardware.groups is None else hardware.groups:
        shared = patterns.phase_shifts[:, hardware.groups == label]
        assert (shared == shared[:, :1]).all()


@pytest.mark.parametrize("method", get_args(Method))
@pytest.mark.parametrize("large", [False, True])
@given(
    hardware=hardware_of_any_kind(),
    pilots=st.integers(1, 20),
    snr_db=st.sampled_from([-30, 10, 60, 120]),
    rank=st.sampled_from([1, 3, None]),
    correlated=st.booleans(),
)
def test_every_design_obeys_its_hardware_and_the_bound(
    method, large, hardware, pilots, snr_db, rank, correlated
):
    rng, antennas = np.random.default_rng(pilots), hardware.antennas
    assume(not (method == "armo-paper" and hardware.rf_chains > 1))
    assume(not (method == "ice-filling" and hardware.digital))
    if hardware.direct_path and not correlated:
        cascaded = DenseKernel(covariance(rng, antennas * hardware.elements, rank), antennas)
        kernel = JoinedKernel(cascaded, DenseKernel(1e6 * covariance(rng, antennas), antennas))
    else:
        kernel = DenseKernel(covariance(rng, antennas * hardware.columns, rank), antennas)
    problem = Problem(kernel, hardware, 10 ** (-snr_db / 10))
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(base, "SMALL_SIZE", 0 if large else base.SMALL_SIZE)
        made = design(problem, pilots, method)
    assert made.patterns.phase_shifts.shape == (pilots, hardware.elements)
    assert_obeys(made.patterns, hardware)
    assert problem.bound_db(pilots) - 0.05 <= made.nmse_db
    if snr_db <= 10 and not hardware.phase_drift:
        rows = sensing(made.patterns, hardware.direct_path)
        noise = problem.noise_variance * (
            noise_covariance(made.patterns) + 1e-7 * np.eye(len(rows))
        )
        matrix, wanted = kernel.dense(), np.arange(kernel.size) % kernel.columns < hardware.elements
        remaining = matrix - textbook_gain(matrix, rows, noise) @ rows @ matrix
        ratio = remaining.diagonal()[wanted].sum().real / matrix.diagonal()[wanted].sum().real
        assert made.nmse_db == pytest.approx(10 * np.log10(ratio), abs=0.01)


def test_the_bound_is_the_best_split_of_the_energy():
    values = np.array([5.0, 2.0, 0.3, 0.01, 0.005])

    def error(shares):
        return np.sum(1 / (1 / values[:4] + shares / 0.5)) + values[4]

    budget = {"type": "eq", "fun": lambda shares: shares.sum() - 6}
    best = minimize(error, np.full(4, 1.5), bounds=[(0, 6)] * 4, constraints=budget, tol=1e-12)
    assert bound_db(values, values.sum(), 4, 6, 0.5) == pytest.approx(
        10 * np.log10(best.fun / values.sum())
    )


@pytest.mark.parametrize("pilots", [16, 45])
def test_the_standard_case_is_near_the_bound_and_beats_the_baselines(pilots):
    problem = standard()
    reached = {
        m: textbook_nmse_db(cdl_kernel(), design(problem, pilots, m).patterns, 0.1)
        for m in get_args(Method)
    }
    assert reached["armo-joint"] < problem.bound_db(pilots) + 0.3
    assert (
        reached["armo"] < reached["armo-paper"] + 0.1 < reached["ice-filling"] < reached["random"]
    )
    for bits, allowed in ((1, 1), (2, 0)):
        discrete = standard(hardware=Hardware(4, 64, (8, 8), uniform_states(bits)))
        assert design(discrete, pilots).nmse_db < reached["armo-paper"] + allowed


def test_algorithm_1_and_the_bound_give_the_figures_of_an_independent_implementation():
    assert design(standard(), 16, "armo-paper").nmse_db == pytest.approx(-5.26376, abs=1e-3)
    assert standard().bound_db(200) == pytest.approx(-29.938276)


@pytest.mark.parametrize(
    "limits",
    [
        {"ris_states": uniform_states(1)},
        {"ris_states": LOSSY, "combiner_states": uniform_states(2)},
        {"groups": np.arange(64) // 2},
        {"groups": np.arange(64) // 2, "ris_states": uniform_states(2)},
    ],
    ids=["1-bit", "lossy", "grouped", "grouped 2-bit"],
)
def test_the_searches_for_large_arrays_are_nearly_as_good_on_limited_hardware(limits, monkeypatch):
    problem = standard(hardware=Hardware(4, 64, (8, 8), **limits))

    def reached(method):
        return textbook_nmse_db(cdl_kernel(), design(problem, 32, method).patterns, 0.1)

    small, rounded = reached("armo-joint"), reached("armo-paper")
    assert small < reached("armo") - 0.03
    monkeypatch.setattr(base, "SMALL_SIZE", 0)
    assert reached("armo-joint") < min(small + 0.3, rounded - 0.1)
    assert reached("armo") < small + 0.6


@pytest.mark.parametrize("scale", [1e-16, 1e10])
def test_nothing_depends_on_scale(scale):
    assert design(standard(scale=scale), 30).nmse_db == pytest.approx(
        design(standard(), 30).nmse_db, abs=0.01
    )


@given(hardware=hardware_of_any_kind())
def test_the_gradient_matches_finite_differences(hardware):
    rng = np.random.default_rng(1)
    size, antennas = hardware.size, hardware.antennas
    kernels = [
        DenseKernel(covariance(rng, size), antennas),
        FactorKernel(normal(rng, size, 3), antennas),
    ]
    sides = (covariance(rng, count)[None] for count in (antennas, hardware.columns))
    users = Users.of(
        [Problem(kernel, hardware, 0.3) for kernel in [*kernels, KroneckerKernel(*sides)]]
    )
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(refine, "_SINGLE_RANGE", 0)
        cost = LogError(users, hardware.draw(5, rng), False)
    point, step = (
        cost.start + 0.05 * rng.random(len(cost.start)),
        1e-6 * rng.standard_normal(len(cost.start)),
    )
    numeric = (cost(point + step)[0] - cost(point - step)[0]) / 2
    assert cost(point)[1] @ step == pytest.approx(numeric, rel=1e-4, abs=1e-12)


def every_pattern(hardware):
    combiners = itertools.product(hardware.combiner_states, repeat=hardware.antennas - 1)
    pairs = itertools.product(
        combiners, itertools.product(hardware.ris_states, repeat=hardware.elements)
    )
    w, v = zip(*(((1, *w), v) for w, v in pairs), strict=True)
    return Patterns(np.array(w)[:, None] / hardware.antennas**0.5, np.array(v))


@pytest.mark.parametrize("seed", range(6))
@pytest.mark.parametrize("states", [uniform_states(1), LOSSY[:2]], ids=["1-bit", "lossy"])
def test_a_discrete_design_is_as_good_as_exhaustive_search(seed, states):
    matrix, hardware = (
        covariance(np.random.default_rng(seed), 8),
        Hardware(2, 4, None, states, uniform_states(1)),
    )
    choices = every_pattern(hardware)
    pairs = itertools.combinations_with_replacement(range(len(choices)), 2)
    best = min(textbook_nmse_db(matrix, choices.select(list(pair)), 0.1) for pair in pairs)
    assert (
        best - 1e-9
        <= design(Problem(DenseKernel(matrix, 2), hardware, 0.1), 2).nmse_db
        <= best + 0.1
    )


@pytest.mark.parametrize("seed", range(8))
@pytest.mark.parametrize(("states", "direct"), [(uniform_states(1), False), (LOSSY, True)])
def test_a_discrete_beam_is_the_one_that_exhaustive_search_finds(seed, states, direct):
    hardware = Hardware(3, 6, None, states, uniform_states(2), direct_path=direct)
    channels = normal(np.random.default_rng(seed), 1 + seed % 3, 3, 6 + direct)
    best = np.mean(np.abs(every_pattern(hardware).observe(channels)) ** 2, axis=0).max()
    beam = beamform(channels, hardware)
    assert_obeys(Patterns(beam.combiners[None], beam.phase_shifts[None]), hardware)
    assert beam.gain_db == pytest.approx(10 * np.log10(best))


def test_a_continuous_beam_for_one_antenna_aligns_every_path(rng):
    channel = normal(rng, 1, 1, 41) * np.append(np.ones(40), 1e3) * 1e-8
    beam = beamform(channel, Hardware(1, 40, direct_path=True))
    assert beam.gain_db == pytest.approx(20 * np.log10(np.abs(channel).sum()))
    assert beam.direct_gain_db == pytest.approx(20 * np.log10(abs(channel[0, 0, -1])))


@pytest.mark.parametrize("method", ["armo-joint", "random"])
def test_the_fewest_pilots_reach_the_target_and_one_fewer_does_not(method):
    made = fewest_pilots(standard(), -8, 500, partial(design, standard(), method=method))
    assert made.nmse_db <= -8 < design(standard(), len(made.patterns) - 1, method).nmse_db


def test_a_target_out_of_reach_names_the_best_figure():
    with pytest.raises(InputError, match=f"{standard().bound_db(20):.2f} dB"):
        fewest_pilots(standard(), -30, 20, partial(design, standard()))
    with pytest.raises(InputError, match="method reaches -3"):
        fewest_pilots(standard(), -5, 20, partial(design, standard(), method="random"))


def test_dft_patterns_are_orthogonal_and_set_a_direct_path_apart():
    hardware = Hardware(2, 12, (3, 4), direct_path=True)
    patterns = design(Problem(DenseKernel(np.eye(26), 2), hardware, 0.1), 26, "dft").patterns
    rows = patterns.rows()[:24]
    assert np.allclose(rows @ rows.conj().T, 12 * np.eye(24))
    assert np.allclose(rows[0], 0.5**0.5)
    assert np.linalg.matrix_rank(patterns.padded(13).rows()) == 26


@pytest.mark.parametrize("form", ["kronecker", "sum", "factor"])
def test_large_kernels_are_designed_without_their_matrix(form, rng, monkeypatch):
    bs, ris = (
        np.array([cdl_kernel(*size, model) for model in ("CDL-A", "CDL-C")])
        for size in ((8, (1, 1)), (1, (14, 14)))
    )
    kernel = {
        "kronecker": KroneckerKernel(bs[:1], ris[:1]),
        "sum": KroneckerKernel(bs, ris),
        "factor": FactorKernel(np.kron(normal(rng, 8, 3), normal(rng, 196, 12)), 8),
    }[form]
    monkeypatch.setattr(type(kernel), "dense", None)
    problem = Problem(kernel, Hardware(8, 196, (14, 14)), 0.1)
    for method in ("armo-joint", "armo"):
        assert 0 < design(problem, 12, method).nmse_db - problem.bound_db(12) < 0.6


@pytest.mark.parametrize("chains", [1, 2, 8])
def test_large_users_share_a_schedule_without_their_matrices(chains, monkeypatch):
    hardware = Hardware(8, 196, (14, 14), rf_chains=chains)
    sides = [
        (cdl_kernel(8, (1, 1), model), cdl_kernel(1, (14, 14), model))
        for model in ("CDL-A", "CDL-C")
    ]
    users = [Problem(KroneckerKernel(bs[None], ris[None]), hardware, 0.1) for bs, ris in sides]
    dense = KroneckerKernel.dense
    monkeypatch.setattr(
        KroneckerKernel, "dense", lambda self: dense(self) if self.antennas == 1 else None
    )
    joint, greedy, drawn = (
        design(users, 12, method).nmse_db for method in ("armo-joint", "armo", "random")
    )
    assert joint < greedy < drawn - 0.3


def test_modes_design_a_digital_receiver_as_well_as_its_matrix_does():
    hardware = Hardware(8, 36, (6, 6), rf_chains=8)
    kernel = KroneckerKernel(cdl_kernel(8, (1, 1))[None], cdl_kernel(1, (6, 6))[None])
    apart, whole = (
        design(Problem(form, hardware, 1.0), 10)
        for form in (kernel, DenseKernel(kernel.dense(), 8))
    )
    assert apart.nmse_db == pytest.approx(textbook_nmse_db(kernel.dense(), apart.patterns, 1.0))
    assert apart.nmse_db < whole.nmse_db + 0.1


@pytest.mark.parametrize("method", get_args(Method))
def test_one_antenna_gets_the_predicted_nmse_with_no_combiner(method, rng):
    matrix = cdl_kernel(1, (5, 5))
    problem = Problem(DenseKernel(matrix, 1), Hardware(1, 25, (5, 5)), 0.1)
    made, channels = design(problem, 12, method), gaussian_channels(rng, matrix, 1, 4000)
    received = radio(made.patterns, channels) + 0.1**0.5 * normal(rng, 4000, 12)
    measured = nmse_db(made.estimators[0].whole.estimate(received), channels)
    assert measured == pytest.approx(made.nmse_db, abs=0.2)
    assert method != "armo-joint" or measured < problem.bound_db(12) + 0.4


def test_a_design_does_not_depend_on_those_made_before_it():
    problem = Problem(plain_scenario(6, (15, 15)).kernel, Hardware(6, 225, (15, 15)), 0.1)
    first, _, again = (design(problem, pilots).patterns for pilots in (8, 48, 8))
    assert np.array_equal(first.phase_shifts, again.phase_shifts)
