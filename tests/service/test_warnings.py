"""Requests that are valid in form and wrong in substance."""

import contextlib
import warnings

import numpy as np
import pytest

from rispilot import InputError, NotFoundError, RispilotWarning
from tests.support.cases import cdl_kernel, gaussian_channels, normal, plain_scenario, radio
from tests.support.extremes import Extremes
from tests.support.marks import long_on_http

GEOMETRY, KERNEL = {"antennas": 2, "elements": (4, 5)}, cdl_kernel(2, (4, 5))
ROW = {"antennas": 1, "elements": 4, "kernel": np.eye(4), "snr_db": 10}
BITS = np.array([[0, 1, 1, 0], [1, 1, 0, 0]])
LOSSY = 0.56 * np.exp(1j * np.radians([0, 150]))

pytestmark = pytest.mark.filterwarnings("ignore::rispilot.RispilotWarning")


@pytest.mark.parametrize(
    ("fields", "remedy"),
    [
        ({"phase_shifts": 180 * BITS}, r"degrees: send exp"),
        ({"phase_shifts": np.pi * BITS}, r"radians: send exp"),
        ({"phase_shifts": np.pi * (BITS - 0.5)}, r"radians: send exp"),
        ({"phase_shifts": np.pi * BITS, "phase_bits": 1}, r"exp\(j angle\) or.*state_indices"),
        ({"phase_shifts": BITS, "phase_bits": 1}, "bits.*state_indices"),
        ({"phase_shifts": BITS + 1, "phase_bits": 2}, "bits.*state_indices"),
        ({"phase_shifts": BITS, "ris_states": LOSSY}, "bits.*state_indices"),
        ({"phase_shifts": 1j**BITS, "phase_bits": 1}, "measured ones as ris_states"),
        ({"pilots": 2, "ris_states": [0, 180]}, "degrees"),
        ({"pilots": 2, "ris_states": [-5.2, -4.8]}, "dB"),
        (
            {
                "antennas": 2,
                "elements": 2,
                "combiner_bits": 1,
                "phase_shifts": [1, 1],
                "combiners": [0, 180],
            },
            "combiners is off",
        ),
    ],
)
def test_angles_and_bits_are_no_coefficients(client, fields, remedy):
    with pytest.raises(InputError, match=remedy):
        client.design(**ROW | fields)


@pytest.mark.parametrize(
    "fields",
    [
        {"phase_shifts": BITS},
        {"phase_shifts": BITS, "ris_states": [0, 1]},
        {"phase_shifts": 1.1 - 2 * BITS},
        {"phase_shifts": LOSSY[BITS], "phase_bits": 1},
        {"phase_shifts": (1 - 2 * BITS) * [1, 1, 1, 0], "phase_bits": 1},
        {"phase_shifts": 3 * LOSSY[BITS]},
    ],
)
def test_on_off_and_measured_coefficients_are_used_as_given(client, fields):
    assert np.array_equal(client.design(**ROW | fields).phase_shifts, fields["phase_shifts"])


def test_real_values_are_warned_of_everywhere(client, link_id):
    design, rssi = client.design(**ROW, pilots=3), np.array([-41.0, -38.5, -44.0])
    link = client.create_link(link_id, antennas=1, elements=4)
    with client.stream(design) as stream:
        for send in (
            lambda y: client.estimate(design, y, estimator="ls"),
            lambda y: link.update(design, y),
            stream.send,
            stream.send_frames,
        ):
            with pytest.warns(RispilotWarning, match="Every received value is real"):
                send(rssi)
            with warnings.catch_warnings(action="error"):
                send(rssi + 1j * np.eye(3)[2])
                warnings.filterwarnings("ignore", "received holds exact zeros")
                send(0 * rssi)


def rows_of(kind, rng, count=32):
    """Channels that share a kernel, and fade together more or less."""
    if kind == "independent":
        return plain_scenario(2, (4, 5)).channels(count, rng)
    taps = {"still": 1, "narrow band": 3, "wide band": 12}[kind]
    turns = np.exp(2j * np.pi * np.outer(rng.permutation(count), rng.random(taps)) / count * taps)
    # One hop's power is common to all the subcarriers.
    common = rng.gamma(4, 1 / 4) ** 0.5 / taps**0.5
    return common * np.tensordot(turns, gaussian_channels(rng, KERNEL, 2, taps), 1)


def warned(client, design, channels, rng, **fields):
    clean = radio(design, channels)
    return client.estimate(design, clean + 0.1**0.5 * normal(rng, *clean.shape), **fields).warnings


@pytest.mark.parametrize("kind", ["independent", "still", "narrow band", "wide band"])
@long_on_http
def test_fit_seldom_warns_of_a_correct_request(client, rng, kind):
    design = client.design(KERNEL, pilots=16, snr_db=10, **GEOMETRY)
    assert sum(bool(warned(client, design, rows_of(kind, rng), rng)) for _ in range(200)) < 4


ENTRIES = np.arange(40).reshape(2, 4, 5)


@pytest.mark.parametrize(
    ("order", "named"),
    [
        (None, "transposed"),
        (ENTRIES.transpose(1, 2, 0), "column-major: "),
        (ENTRIES.transpose(0, 2, 1), "elements numbered by column"),
        (ENTRIES.T, "column-major, with elements by column"),
    ],
)
@pytest.mark.parametrize("direct", [{}, {"direct_path": True, "direct_kernel": 1e6}])
def test_fit_names_a_kernel_in_the_wrong_order(client, rng, order, named, direct):
    wrong = KERNEL.T if order is None else KERNEL[np.ix_(order.ravel(), order.ravel())]
    design = client.design(wrong, pilots=24, snr_db=10, **GEOMETRY, **direct)
    channels = gaussian_channels(rng, KERNEL, 2, 200)
    if direct:
        channels = np.dstack([channels, 1e3 * normal(rng, 200, 2, 1)])
    (warning,) = warned(client, design, channels, rng)
    assert named in warning and "noise variance" not in warning


def test_fit_names_only_the_causes_that_the_request_allows(client, link_id, rng):
    channels = gaussian_channels(rng, KERNEL, 2, 300)
    plain = {"scenario": {"element_patterns": False, "coupling": False}}
    design = client.design(plain, pilots=10, snr_db=10, **GEOMETRY)
    (strong,), (weak,) = (warned(client, design, gain * channels, rng) for gain in (3, 0.3))
    assert "scenario" in strong and "too low" in strong and "direct path" in strong
    assert "too high" in weak and "direct path" not in weak and "transposed" not in strong + weak
    client.create_link(link_id, **GEOMETRY).update(channel=channels)
    (warning,) = warned(client, design, 3 * channels, rng, link=link_id)
    assert "not learned yet" in warning and "noise variance" not in warning
    with pytest.warns(RispilotWarning) as caught:
        warned(client, design, channels, rng, noise_variance=100)
    assert ["far from the 0.1" in str(w.message) for w in caught] == [True, False]
    assert caught[0].filename == __file__


@pytest.mark.parametrize("first", range(0, 60, 20))
@long_on_http
def test_extreme_scales_are_served_or_refused_and_never_fail(client, link_id, first):
    served = 0
    for seed in range(first, first + 20):
        for call in Extremes(seed).calls(client, link_id):
            with contextlib.suppress(InputError, NotFoundError):
                call()
                served += 1
    assert served > 100
