"""The step on packets' offsets, against a plain linearisation, and the search for a carrier's."""

import numpy as np
import pytest

from rispilot.core import offsets
from rispilot.core.estimators.carrier import carrier_turns
from rispilot.core.offsets import Layout, Modes
from tests.support.cases import covariance, normal

FREQUENCIES = np.array([3.0, -2, 0, 1, 2, -3, -1, 5]) * 1e6


def test_a_step_solves_the_linearised_problem(rng):
    layout, samples = Layout(2, FREQUENCIES), 30 * normal(rng, 1, 10, 8)
    modes = Modes.of(normal(rng, 20, 8))
    precisions = [covariance(rng, 10) for _ in modes.counts(8)]
    change = np.tan(offsets.step(samples, layout, modes, precisions).change[0])

    def cost(change):
        linear = samples * (1 - 1j * (change @ layout.ramps).repeat(2, axis=0))
        pairs = zip(modes.split(linear), precisions, strict=True)
        return sum(np.vdot(part, precision @ part).real for part, precision in pairs)

    for nudge in 1e-3 * rng.standard_normal((20, 5, 2)):
        assert cost(change + nudge - nudge.mean(axis=0)) > cost(change)
    assert cost(change) < 0.99 * cost(0 * change)


def test_modes_split_and_join(rng):
    modes, samples = Modes.of(normal(rng, 20, 8)), normal(rng, 3, 4, 8)
    parts = modes.split(samples)
    assert modes.counts(8) == [1, 1, 3, 3] and np.allclose(modes.joined(parts), samples)
    assert sum(np.vdot(each, each) for each in parts) == pytest.approx(np.vdot(samples, samples))


def test_phase_and_timing_are_found_against_a_reference(rng):
    layout, reference = Layout(2, FREQUENCIES), normal(rng, 1, 12, 8)
    phases = rng.uniform(0, 6, (6, 1)) + 2 * np.pi * np.outer(
        rng.uniform(-3e-7, 3e-7, 6), FREQUENCIES
    )
    samples = reference * np.exp(1j * phases.repeat(2, axis=0))
    found = layout.against(samples, reference)
    assert np.allclose(samples * layout.turns(found), reference, atol=0.02)


@pytest.mark.parametrize("turn", [0.0, 0.1, -np.pi / 2, 2.9])
def test_a_carrier_offset_is_found_beside_a_direct_path(turn, rng):
    pilots = np.delete(np.arange(40), [3, 17, 18])
    samples = (10 + normal(rng, 5, 1, 37)) * np.exp(1j * turn * pilots)
    whitener = np.linalg.inv(np.linalg.cholesky(np.eye(37) + 100))
    found = carrier_turns(samples, whitener, pilots)
    assert found == pytest.approx(np.full(5, turn), abs=0.005) and (turn or not found.any())
