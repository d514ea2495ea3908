import numpy as np
import pytest

from rispilot import InputError
from tests.support.cases import (
    cdl_kernel,
    gaussian_channels,
    nmse_db,
    normal,
    radio,
    sensing,
    textbook_gain,
)

GEOMETRY, KERNEL = {"antennas": 2, "elements": (3, 4)}, cdl_kernel(2, (3, 4))


@pytest.fixture(scope="module")
def design(client):
    return client.design(KERNEL, pilots=8, snr_db=10, **GEOMETRY)


def noisy(design, rng, frames):
    channels = gaussian_channels(rng, KERNEL, 2, frames)
    return radio(design, channels) + 0.1**0.5 * normal(rng, frames, design.pilots)


def textbook(design, values, lost):
    rows = sensing(design)
    flat = [
        textbook_gain(KERNEL, rows[~gone], 0.1) @ y[~gone]
        for y, gone in zip(values, lost, strict=True)
    ]
    return np.reshape(flat, (-1, 2, 12))


def test_masked_and_nan_pilots_are_missing_ones(client, design, rng):
    values, lost = noisy(design, rng, 4), rng.random((4, 8)) < 0.3
    lost[0, -1] = lost[3] = True
    expected, holed = textbook(design, values, lost), np.where(lost, np.nan, values)
    masked = np.ma.array(np.where(lost, 1e6, values), mask=lost)
    for given in (
        masked,
        holed,
        list(masked),
        [list(row) for row in masked],
        {"re": masked.real, "im": masked.imag},
    ):
        assert np.allclose(client.estimate(design, given).channel, expected)
    symbols = np.exp(1j * rng.random(8))
    assert np.allclose(
        client.estimate(design, masked * symbols, pilot_symbols=symbols).channel, expected
    )
    assert client.estimate(design, masked[3]).predicted_nmse_db == 0
    with client.stream(design) as stream:
        assert np.allclose(stream.send_frames(masked), expected, atol=1e-5)
        *_, last = (stream.send(value) for value in holed[0])
        assert (last.frame_complete, last.pilots_received) == (True, (~lost[0]).sum())
        assert np.allclose(last.channel, expected[0])


def test_fit_counts_only_the_pilots_that_came(client, design, rng):
    lost = np.arange(8) < rng.integers(2, 7, (2000, 1))
    received = np.ma.array(noisy(design, rng, 2000), mask=lost)
    assert client.estimate(design, received).fit == pytest.approx(1, abs=0.05)


def test_parts_that_are_views_are_sent(client, design, rng):
    values = noisy(design, rng, 1)
    parts = client.estimate(design, {"re": values.real, "im": values.imag})
    assert np.array_equal(parts.channel, client.estimate(design, values).channel)


def test_a_mask_anywhere_else_is_refused(client):
    with pytest.raises(InputError, match=r"kernel holds NaN or infinity at \[0, 1\]"):
        client.design(np.ma.masked_equal(np.eye(2), 0), antennas=1, elements=2, pilots=1, snr_db=0)


def test_a_tracked_link_learns_through_dropped_packets(client, link_id, rng):
    channels = gaussian_channels(rng, KERNEL, 2, 60)
    frames = iter(enumerate(channels))

    def measure(design):
        number, channel = next(frames)
        lost = rng.random(24) < (1 if number in (0, 9) else 0.2)
        return np.where(lost, np.nan, radio(design, channel) + 0.1**0.5 * normal(rng, 24))

    link = client.create_link(link_id, **GEOMETRY)
    with pytest.warns(UserWarning, match="no frames yet"):
        updates = list(link.track(measure, pilots=24, frames=60))
    assert updates[9].predicted_nmse_db == 0
    assert 0.02 < updates[-1].noise_variance < 0.4
    assert nmse_db(np.array([update.channel for update in updates[40:]]), channels[40:]) < -10
