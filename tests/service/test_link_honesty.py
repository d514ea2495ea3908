"""A link claims no accuracy that it lacks, and says what is wrong with its frames."""

import numpy as np
import pytest

from rispilot import Local, RispilotWarning
from rispilot.core.hardware import Hardware
from tests.support.cases import (
    cdl_kernel,
    gaussian_channels,
    nmse_db,
    normal,
    radio,
    radio_gains,
    site_path,
)
from tests.support.links import through_client

pytestmark = pytest.mark.filterwarnings("ignore::rispilot.RispilotWarning")
GEOMETRY, HARDWARE = {"antennas": 2, "elements": (5, 5)}, Hardware(2, 25, (5, 5))
KERNEL = cdl_kernel(2, (5, 5), "CDL-D")


@pytest.fixture
def new_link():
    with Local() as local:
        yield lambda **settings: local.create_link(f"l{len(local.links())}", **GEOMETRY | settings)


def told(score, words, frames=slice(None)):
    return np.mean([any(words in each for each in frame) for frame in score.warnings[frames]])


@pytest.mark.parametrize("moving", [False, True])
def test_a_fade_is_predicted(new_link, rng, moving):
    channels = gaussian_channels(rng, KERNEL, 2, 90)
    channels = site_path("a", 1, 0.02 * np.arange(90), 2, (5, 5)) if moving else channels
    channels[60:] *= 0.1
    score = through_client(new_link(noise_variance=0.1), channels, 12, 0.1, rng)
    assert -6 < score.hope_db(slice(60, 70)) < 3 and -6 < score.hope_db(slice(70, None)) < 3
    assert score.warned < 0.05


def test_what_fixed_patterns_never_see_counts_as_error(new_link, rng):
    # Few strong directions, none of them a plane wave: the pilots are easy to explain.
    channels = np.tensordot(normal(rng, 60, 2), normal(rng, 2, 2, 25), 1) / 2**0.5
    fixed = HARDWARE.draw(12, rng)
    score = through_client(new_link(noise_variance=1e-3), channels, 12, 1e-3, rng, lambda _: fixed)
    assert abs(score.hope_db(slice(30, None))) < 3
    with Local() as local:
        patterns = {"combiners": fixed.combiners[:, 0], "phase_shifts": fixed.phase_shifts}
        at_once = local.estimate(None, radio(fixed, channels, 1e-3, rng), **patterns, **GEOMETRY)
    assert at_once.predicted_nmse_db == pytest.approx(nmse_db(at_once.channel, channels), abs=3)


def test_fixed_patterns_that_hide_a_sharp_kernel_are_named(new_link, rng):
    channels, fixed = gaussian_channels(rng, KERNEL, 2, 30), HARDWARE.draw(20, rng)
    score = through_client(new_link(noise_variance=0.1), channels, 20, 0.1, rng, lambda _: fixed)
    assert told(score, "unobserved", slice(15, None)) == 1


def test_patterns_that_cover_the_channel_in_turn_are_trusted(new_link, rng):
    book, channels = (
        [HARDWARE.draw(20, rng) for _ in range(4)],
        gaussian_channels(rng, KERNEL, 2, 70),
    )
    score = through_client(
        new_link(noise_variance=0.1), channels, 20, 0.1, rng, lambda n: book[n % 4]
    )
    assert -6 < score.hope_db(slice(40, None)) < 3 and score.nmse_db(slice(40, None)) < -15
    assert not score.warned


@pytest.mark.parametrize(("noise_variance", "antennas"), [(0.01, 1), (None, 1), (None, 2)])
def test_a_new_phase_on_each_pilot_is_named(new_link, rng, noise_variance, antennas):
    link = new_link(
        antennas=antennas, elements=(4, 4), direct_path=True, noise_variance=noise_variance
    )
    channels = np.tile(normal(rng, antennas, 17) * np.append([0.3] * 16, 60), (6, 1, 1))

    def scrambled(_, received):
        return {"received": received * np.exp(2j * np.pi * rng.random(32))}

    score = through_client(link, channels, 32, 0.01, rng, spoil=scrambled)
    assert told(score, "new phase on each pilot") == 1 and score.claimed.min() > 0.1


def test_phases_that_begin_to_jump_are_noticed(new_link, rng):
    def scrambled(number, received):
        return {"received": received * np.exp(2j * np.pi * rng.random(12) * (number >= 40))}

    channels = site_path("b", 2, 0.02 * np.arange(70), 2, (5, 5))
    score = through_client(new_link(noise_variance=0.1), channels, 12, 0.1, rng, spoil=scrambled)
    assert told(score, "new phase on each pilot", slice(40, 41)) == 1
    assert score.claimed[40:45].mean() > 0.2 and score.claimed[45:].mean() > 0.2


def test_zeros_for_dropped_packets_are_left_out_and_named(new_link, rng):
    channels, lost = site_path("b", 2, 0.02 * np.arange(40), 2, (5, 5)), rng.random((40, 12)) < 0.15
    zeroed, marked = (
        through_client(
            new_link(noise_variance=0.1), channels, 12, 0.1, np.random.default_rng(0),
            spoil=lambda n, y, value=value: {"received": np.where(lost[n], value, y)},
        )
        for value in (0, np.nan)
    )  # fmt: skip
    assert np.allclose(zeroed.estimates, marked.estimates) and marked.nmse_db(slice(30, None)) < -20
    assert told(zeroed, "dropped packets") == lost.any(axis=1).mean()
    assert not told(marked, "dropped packets")


@pytest.mark.parametrize("alike", [True, False], ids=["subcarriers", "independent rows"])
def test_a_transposed_frame_is_named(new_link, rng, alike):
    channels = gaussian_channels(rng, KERNEL, 2, 24 * 12).reshape(24, 12, 2, 25)
    if alike:
        channels = channels[:, :1] * np.exp(0.2j * np.arange(12))[:, None, None]
    score = through_client(
        new_link(noise_variance=0.1), channels, 12, 0.1, rng,
        spoil=lambda n, y: {"received": y.T if n == 20 else y},
    )  # fmt: skip
    assert told(score, "seems to be transposed", slice(20, 21)) == 1
    assert not told(score, "transposed", slice(20))


NOISES = {
    "a zero symbol": lambda n, y: {
        "received": y,
        "pilot_symbols": np.arange(16) != (n == 1) * 16 - 1,
    },
    "noise-free frames": None,
    "a coarse ADC": lambda n, y: {"received": 4 * np.round(y / 4) if n < 6 else y},
}


@pytest.mark.parametrize("own", [True, False], ids=["own patterns", "random patterns"])
@pytest.mark.parametrize("trouble", NOISES)
def test_learned_noise_recovers(new_link, rng, trouble, own):
    noise = np.where((np.arange(50) < 5) & (NOISES[trouble] is None), 0, 0.1)
    patterns = None if own else lambda _: HARDWARE.draw(16, rng)
    channels = gaussian_channels(rng, KERNEL, 2, 50)
    score = through_client(new_link(), channels, 16, noise, rng, patterns, NOISES[trouble])
    assert 0.03 < score.updates[-1].noise_variance < 0.4
    assert -8 < score.hope_db(slice(30, None)) < 3 and score.nmse_db(slice(30, None)) < -18


@pytest.mark.parametrize("factor", [30, 1 / 30])
def test_learned_noise_follows_a_step(new_link, rng, factor):
    noise, channels = 0.1 * factor ** (np.arange(70) >= 40), gaussian_channels(rng, KERNEL, 2, 70)
    updates = through_client(new_link(), channels, 16, noise, rng).updates
    assert 1 / 3 < updates[39].noise_variance / 0.1 < 3
    assert 1 / 3 < updates[-1].noise_variance / noise[-1] < 3


def test_a_design_for_a_target_has_room_for_a_repeat(rng):
    with Local() as local:
        link, repeats = local.create_link("target", **GEOMETRY), 0
        design = link.design(8, warn=False)
        for channel in gaussian_channels(rng, KERNEL, 2, 25):
            update = link.update(design, radio(design, channel, 0.01, rng))
            design = link.design(target_nmse_db=-3)
            repeats += len(np.unique(design.phase_shifts, axis=0)) < design.pilots
    assert repeats >= 3 and 0.002 < update.noise_variance < 0.05


def test_patterns_that_cannot_show_the_noise_are_named(new_link, rng):
    channels = normal(rng, 12, 2, 25)
    with pytest.warns(RispilotWarning, match="cannot tell noise from channel"):
        through_client(new_link(), channels, 12, 0.1, rng, lambda _: HARDWARE.draw(12, rng))
    assert not through_client(new_link(), channels, 12, 0.1, rng).warned


MUTED = {
    "a null subcarrier": lambda s, q: s != 3,
    "a comb": lambda s, q: (s + q) % 2 == 0,
    "one lost sample": lambda s, q: (s != 1) | (q != 2),
}


@pytest.mark.parametrize("muted", MUTED)
@pytest.mark.parametrize("moving", [False, True])
def test_muted_samples_leave_the_rest_to_be_learned(new_link, rng, muted, moving):
    symbols = MUTED[muted](*np.indices((6, 24))).astype(complex)
    channels = gaussian_channels(rng, KERNEL, 2, 180).reshape(30, 6, 2, 25)
    if moving:
        channels = site_path("b", 2, 0.02 * np.arange(30), 2, (5, 5))[:, None] * normal(
            rng, 6, 1, 1
        )

    def sent(_, received):
        return {"received": received * symbols + 0.3 * normal(rng, 6, 24), "pilot_symbols": symbols}

    score = through_client(new_link(noise_variance=0.09), channels, 24, 0, rng, spoil=sent)
    heard = symbols.any(axis=1)
    assert nmse_db(score.estimates[20:, heard], channels[20:, heard]) < -17
    assert score.hope_db(slice(20, None)) < 3 and score.warned < 0.1


def test_a_comb_still_gets_its_repeats(new_link, rng):
    symbols = MUTED["a comb"](*np.indices((4, 16))).astype(complex)

    def sent(_, received):
        return {"received": received * symbols + 0.3 * normal(rng, 4, 16), "pilot_symbols": symbols}

    channels = normal(rng, 20, 4, 2, 25)
    score = through_client(new_link(), channels, 16, 0, rng, spoil=sent)
    assert 0.03 < score.updates[-1].noise_variance < 0.25 and not score.warned


@pytest.mark.parametrize("lost", [np.s_[1], np.s_[:]], ids=["a subcarrier", "the frame"])
def test_silence_is_named_and_counts_as_error(new_link, rng, lost):
    def silenced(number, received):
        received[lost] *= number < 20
        return {"received": received}

    channels = gaussian_channels(rng, KERNEL, 2, 21 * 3).reshape(21, 3, 2, 25)
    score = through_client(new_link(noise_variance=0.1), channels, 12, 0.1, rng, spoil=silenced)
    assert told(score, "exact zeros", slice(20, None)) == 1
    assert score.claimed[-1] > 10 * np.median(score.claimed[10:])


def test_a_user_who_starts_to_move_is_not_claimed_as_still(new_link, rng):
    distances = 0.05 * (np.arange(70) - 50).clip(0)
    channels = site_path("b", 9, distances, 2, (5, 5)) * radio_gains(rng, 70)
    score = through_client(new_link(noise_variance=0.01), channels, 8, 0.01, rng)
    # Until the new Doppler spectrum is learned, the claim errs on the safe side by up to 8 dB.
    assert -9 < score.hope_db(slice(40, None)) < 3 and score.nmse_db(slice(40, None)) < -28


def test_the_beams_claim_holds_when_each_frame_has_a_gain(new_link, rng):
    still, gains = normal(rng, 4, 2, 25), radio_gains(rng, 120)
    link = new_link(noise_variance=0.01)
    through_client(link, still * gains[..., None], 8, 0.01, rng)
    beam = link.beamform()
    delivered = np.mean(np.abs(still @ beam.phase_shifts @ beam.combiner.conj()) ** 2)
    assert beam.gain_db == pytest.approx(
        10 * np.log10(delivered * np.mean(np.abs(gains) ** 2)), abs=1
    )
