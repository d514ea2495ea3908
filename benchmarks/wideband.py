"""Designs, estimates and links over a band, through HTTP."""

import numpy as np

from benchmarks.harness import NOISE, Case, timed
from rispilot import Client, Local
from tests.support.cases import (
    band,
    nmse_db,
    outside,
    plain_scenario,
    radio,
    sensing,
    site_path,
    site_users,
)
from tests.support.links import through_client

GEOMETRY, LATE = Case().geometry, slice(40, 60)


def _scenario(model="CDL-A", turn=0):
    hop = {"azimuth_deg": turn}
    plain = {"coupling": False, "element_patterns": False}
    return {"scenario": {"model": model, "user_ris": hop, "ris_bs": hop} | plain}


def known(bench):
    title = "32 subcarriers, kernel known: NMSE in dB"
    columns = "Each subcarrier alone", "Predicted", "Measured", "The exact peer (0.3)", "Design, ms"
    bench.table(title, "Case", "Pilots", *columns)
    client, peer = bench.client, outside("wide")
    targets = {(Case(), 16): -9.2, (Case(), 32): -14.5}
    for case, pilots in [*targets, *((case, 16) for case in bench.cases[1:3])]:
        kernel, fields = (
            _scenario(case.model, case.turn),
            GEOMETRY | {"pilots": pilots, "snr_db": 10},
        )
        alone = client.design(kernel, **fields).predicted_nmse_db
        design, seconds = timed(
            lambda k=kernel, f=fields: client.design(k, frequencies=band(), **f)
        )
        channels = plain_scenario(*case, band()).channels(400, bench.rng(1))
        found = client.estimate(design, radio(design, channels, NOISE, bench.rng(2))).channel
        predicted, exact = design.predicted_nmse_db, ""
        if peer is not None:
            taps = peer.cdl_taps(user=case.model, bs=case.model, turn=case.turn)
            theirs = peer.wideband_nmse_db(taps, band(), sensing(design), NOISE)
            exact = bench.at_most(abs(predicted - theirs), 0.3, f"{theirs:.2f}")
        shown = bench.at_most(predicted, targets.get((case, pilots), alone))
        bench.row(
            case, pilots, alone, shown, nmse_db(found, channels), exact, f"{1e3 * seconds:.0f}"
        )


def _link(bench, channels, pilots=16, noise=NOISE, frequencies=None, client=None, **hardware):
    hardware = GEOMETRY | hardware | {"frequencies": frequencies}
    link = (client or bench.client).create_link("bench", noise_variance=noise, **hardware)
    score = through_client(link, channels, pilots, noise, bench.rng(1))
    link.delete()
    return score


def _new_users(bench, name, frequencies):
    if name == "standard":
        return plain_scenario(frequencies=frequencies).channels(60, bench.rng(3))
    return site_users(name[-1], bench.rng(4).permutation(160)[:60], frequencies=frequencies)


def links(bench):
    title = "A link on 32 subcarriers, 16 pilots, a new user each frame, frames 41 to 60"
    columns = "Target, dB", "Without frequencies", "With them", "Measured less predicted", "ms"
    bench.table(title, "Channels", "SNR, dB", *columns, "Against one subcarrier's (4x)")
    targets = {("site b", 10): -25, ("site a", 10): -29, ("standard", 10): -6.5}
    for (name, snr_db), target in (
        targets | {("site b", -20): -12.5, ("site a", -20): -17.5}
    ).items():
        channels, noise = _new_users(bench, name, band()), 10 ** (-snr_db / 10)
        ours, apart = (_link(bench, channels, 16, noise, each) for each in (band(), None))
        seconds, one = (
            each.seconds[LATE].mean() for each in (ours, _link(bench, channels[:, 16], 16, noise))
        )
        figures = apart.nmse_db(LATE), bench.at_most(ours.nmse_db(LATE), target), ours.hope_db(LATE)
        bench.row(
            name,
            snr_db,
            target,
            *figures,
            f"{1e3 * seconds:.0f}",
            bench.at_most(seconds / one, 4, "{:.1f}x"),
        )


def moving(bench):
    title = "A user moving 0.02 λ a frame, 4 pilots, frames 41 to 60: NMSE in dB"
    bench.table(
        title, "Channels", "One subcarrier", "32 (+0)", "Measured less predicted", "Times the time"
    )
    user, distances = bench.rng(6).integers(160), 0.02 * np.arange(60)
    cases = {f"site {name}": site_path(name, user, distances, frequencies=band()) for name in "ab"}
    cases["standard"] = plain_scenario(frequencies=band()).channels(60, bench.rng(5), 0.02)
    for name, channels in cases.items():
        ours, one = _link(bench, channels, 4, NOISE, band()), _link(bench, channels[:, 16], 4)
        slower = f"{ours.seconds[LATE].mean() / one.seconds[LATE].mean():.1f}"
        shown = bench.at_most(ours.nmse_db(LATE), one.nmse_db(LATE))
        bench.row(name, one.nmse_db(LATE), shown, ours.hope_db(LATE), slower)


def many_subcarriers(bench):
    title = "1,024 subcarriers against 32 over the same band, 16 pilots"
    bench.table(
        title, "Job", "32, ms", "1,024, ms", "Times (3)", "32, dB", "1,024, dB", "Peak MiB (1,024)"
    )
    for job in ("design", "standard", "site b"):
        seconds, errors = [], []
        with bench.new_server() as server, Client(server.url) as client:
            for frequencies in (band(), band(1024)):
                if job == "design":
                    fields = GEOMETRY | {"pilots": 16, "snr_db": 10, "frequencies": frequencies}
                    made, took = timed(lambda f=fields: client.design(_scenario(), **f))
                    error = made.predicted_nmse_db
                else:
                    score = _link(
                        bench, _new_users(bench, job, frequencies), 16, NOISE, frequencies, client
                    )
                    took, error = score.seconds[LATE].mean(), score.nmse_db(LATE)
                seconds, errors = [*seconds, took], [*errors, error]
            peak = bench.at_most(server.peak_mib(), 1024, "{:.0f}")
        times = bench.at_most(seconds[1] / seconds[0], 3, "{:.1f}")
        name = "a design" if job == "design" else f"a link's frame, {job}"
        bench.row(name, *(f"{1e3 * each:.0f}" for each in seconds), times, *errors, peak)


def interfaces(bench):
    bench.table(
        "Estimates by a design of 16 pilots, in ms",
        "Subcarriers",
        "Frames",
        "Local",
        "HTTP",
        "Stream",
    )
    with Local() as local:
        for count, frames in ((32, 1), (32, 100), (1024, 1)):
            fields = GEOMETRY | {"pilots": 16, "snr_db": 10, "frequencies": band(count)}
            near, far = (
                each.design(_scenario("CDL-C"), **fields) for each in (local, bench.client)
            )
            scenario = plain_scenario(model="CDL-C", frequencies=band(count))
            y = radio(far, scenario.channels(frames, bench.rng()), NOISE, bench.rng())
            with bench.client.stream(far) as stream:
                calls = (
                    lambda d=near, y=y: local.estimate(d, y),
                    lambda d=far, y=y: bench.client.estimate(d, y),
                    lambda y=y: stream.send_frames(y),
                )
                bench.row(count, frames, *(f"{1e3 * timed(call, 5)[1]:.1f}" for call in calls))


PARTS = known, links, moving, many_subcarriers, interfaces
