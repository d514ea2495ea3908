"""Links whose user moves, through HTTP, beside two independent trackers where those are at hand."""

import time

import numpy as np

from benchmarks.harness import NOISE, Case
from benchmarks.learning import HONESTY, honesty
from rispilot.core.hardware import Hardware
from tests.support.cases import SHARED, nmse_db, outside, plain_scenario, radio_gains, site_path
from tests.support.links import through_client

FRAMES, LATE = 80, slice(50, 80)


def moving_cases(bench):
    """Yield a name, the channels and the pilots. The seed picks the draw and the sites' users."""
    for travel in (0.005, 0.02, 0.1):
        yield f"standard, {travel}", plain_scenario().channels(FRAMES, bench.rng(5), travel), 8
    for name in "ab":
        for user in bench.rng(6).choice(160, 2, replace=False):
            for travel in (0.02, 0.1):
                channels = site_path(name, user, travel * np.arange(FRAMES))
                yield f"site {name}, user {user}, {travel}", channels, 4


def _link(bench, channels, pilots, noise=NOISE, geometry=None, **options):
    link = bench.client.create_link("bench", noise_variance=noise, **geometry or Case().geometry)
    score = through_client(link, channels, pilots, noise, bench.rng(1), **options)
    link.delete()
    return score


def moving(bench):
    title = "Moving users, frames 51 to 80: NMSE in dB. The peer never meets the gains"
    columns = "Peer", "Link (+0)", "A gain for each frame (+3)", *HONESTY, "Peer, ms", "Link, ms"
    bench.table(title, "Channel, λ a frame", "Pilots", *columns)
    peer = outside("reference")
    for name, channels, pilots in moving_cases(bench):
        theirs, start = np.nan, time.perf_counter()
        if peer is not None:
            theirs = nmse_db(peer.track(channels, pilots, NOISE)[LATE], channels[LATE])
        seconds = (time.perf_counter() - start) / FRAMES
        steady, gained = (
            _link(bench, channels * gains, pilots)
            for gains in (1, radio_gains(bench.rng(7), FRAMES))
        )
        ours = steady.nmse_db(LATE), gained.nmse_db(LATE)
        if peer is not None:
            ours = bench.at_most(ours[0], theirs), bench.at_most(ours[1], theirs + 3)
        times = (f"{1e3 * each:.0f}" for each in (seconds, steady.seconds.mean()))
        bench.row(name, pilots, theirs, *ours, *honesty(bench, steady), *times)


def without_plane_waves(bench):
    if (peer := outside("reference")) is None:
        return
    title = "32 entries with no plane waves, 16 pilots, frames 101 to 200: NMSE in dB"
    columns = (
        "The better peer",
        "Link (+0)",
        "On random patterns",
        "A gain for each frame",
        *HONESTY,
    )
    bench.table(title, "Channel", *columns)
    late, geometry, rng = slice(100, 200), {"antennas": 1, "elements": (4, 8)}, bench.rng(8)
    for name in ("slow_turn", "slow_fade"):
        with np.load(SHARED / "inputs" / f"{name}.npz") as saved:
            channels = saved["channels"].astype(complex)[:, None]
        peers = peer.follow(channels, 16, 0.01), peer.track(channels, 16, 0.01, (4, 8), span=12)
        theirs = min(nmse_db(each[late], channels[late]) for each in peers)
        own = _link(bench, channels, 16, 0.01, geometry)
        drawn = _link(
            bench, channels, 16, 0.01, geometry, patterns=lambda _: Hardware(1, 32).draw(16, rng)
        )
        gained = _link(bench, channels * radio_gains(rng, 200), 16, 0.01, geometry)
        ours = bench.at_most(own.nmse_db(late), min(theirs, drawn.nmse_db(late)))
        bench.row(
            name, theirs, ours, drawn.nmse_db(late), gained.nmse_db(late), *honesty(bench, own)
        )


def beams(bench):
    title = "The next frame's beam at 0.1 λ a frame, frames 51 to 80: dB lost to the best"
    bench.table(
        title, "Channel", "Predicted channel", "Last estimate", "Claimed less delivered", "ms"
    )
    client = bench.client
    for name, channels, pilots in moving_cases(bench):
        if not name.endswith("0.1"):
            continue
        link = client.create_link("bench", noise_variance=NOISE, **Case().geometry)
        through_client(link, channels[: LATE.start - 1], pilots, NOISE, bench.rng(1))
        powers, seconds = [], []
        for before, channel in zip(channels[LATE.start - 1 :], channels[LATE], strict=False):
            last = through_client(link, before[None], pilots, NOISE, bench.rng(1, len(powers)))
            start = time.perf_counter()
            predicted = link.beamform()
            seconds.append(time.perf_counter() - start)
            stale, best = (
                client.beamform(each, link=link) for each in (last.estimates[0], channel)
            )
            powers.append(
                [
                    abs(b.combiner.conj() @ channel @ b.phase_shifts) ** 2
                    for b in (best, predicted, stale)
                ]
                + [10 ** (predicted.gain_db / 10)]
            )
        link.delete()
        best, predicted, stale, claimed = 10 * np.log10(np.mean(powers, axis=0))
        losses = (f"{each:.3f}" for each in (best - predicted, best - stale, claimed - predicted))
        bench.row(name, *losses, f"{1e3 * np.median(seconds):.0f}")


PARTS = moving, without_plane_waves, beams
