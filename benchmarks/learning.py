"""Links that learn their kernel, through HTTP, beside equation 24 and OMP."""

import sqlite3
from contextlib import closing

import numpy as np

from benchmarks.harness import NOISE, Case, paper
from rispilot import Client
from rispilot.core.channel.coupling import dipole_impedance, under_matched_loads
from rispilot.core.hardware import Hardware
from rispilot.core.learners import LinkModel, PaperLearner, next_design
from rispilot.core.observation import Observation
from tests.support.cases import gaussian_channels, nmse_db, normal, radio, site
from tests.support.links import through_client

LOADINGS = (0.03, 0.3, 3.0)
LATE, EARLY = slice(100, 160), slice(10, 30)
HONESTY = "Measured less predicted (-6 to +3)", "Warned (5%)"
BASELINES = "Eq. 24", "With best loading", "OMP"


def run_link(bench, case, channels, pilots, client=None, keep=False, **settings):
    """Return the score of one link over `channels`, through HTTP."""
    noise = NOISE * np.mean(np.abs(channels[:160]) ** 2)
    link = (client or bench.client).create_link(
        "bench", **{"noise_variance": noise} | settings, **case.geometry
    )
    score = through_client(link, channels, pilots, noise, bench.rng(1))
    if not keep:
        link.delete()
    return score


def honesty(bench, score):
    """The measured less the predicted NMSE over any 30 frames, and the frames with a warning."""
    least, most = score.hope_range_db()
    span = bench.at_least(least, -6, "{:+.1f}"), bench.at_most(most, 3, "{:+.1f}")
    return " to ".join(span), bench.at_most(100 * score.warned, 5, "{:.0f}%")


def baselines(bench, case, channels, pilots, frames):
    """The NMSE of equation 24, of it with its best diagonal loading, and of OMP."""
    level, rng = np.mean(np.abs(channels) ** 2), bench.rng(1)
    model = LinkModel(Hardware(case.antennas, channels.shape[2], case.shape), NOISE * level)

    def noisy(clean):
        return clean + (NOISE * level) ** 0.5 * normal(rng, *clean.shape)

    def loaded(loading):
        learner, estimates = PaperLearner(model, loading=loading), []
        for channel in channels[: frames.stop]:
            patterns = next_design([learner], pilots, "armo").patterns
            learner, estimate = learner.learn(
                Observation.of_frames(
                    patterns, noisy(radio(patterns, channel[None]))
                ).as_one_frame()
            )
            estimates.append(estimate.channels[0])
        return nmse_db(np.array(estimates[frames]), channels[frames])

    design = bench.client.design(
        level * np.eye(channels[0].size), snr_db=10, pilots=pilots, method="random", **case.geometry
    )
    pursued = bench.client.estimate(design, noisy(radio(design, channels[frames])), estimator="omp")
    return loaded(0.0), min(map(loaded, LOADINGS)), nmse_db(pursued.channel, channels[frames])


def _draw(bench, case, frames, stream=0):
    return gaussian_channels(bench.rng(2, stream), case.kernel, case.antennas, frames)


def cdl(bench):
    columns = (
        "Algorithm 1, kernel known",
        "Frames 101 to 160 (+1)",
        "11 to 30 (+2.5)",
        "Noise learned (+1)",
    )
    speed = "Round trip, ms", "Against one Algorithm 1 design (5x)"
    title = "CDL channels, 45 pilots: NMSE in dB"
    bench.table(title, "Case", *columns, *BASELINES, *HONESTY, *speed)
    for case in bench.cases[:4]:
        channels, known = _draw(bench, case, 160), paper(case, 45)
        run, blind = (
            run_link(bench, case, channels, 45, **noise) for noise in ({}, {"noise_variance": None})
        )
        late, seconds = run.nmse_db(LATE), np.mean(run.seconds[LATE])
        bench.row(
            case,
            known.nmse_db,
            bench.at_most(late, known.nmse_db + 1),
            bench.at_most(run.nmse_db(EARLY), known.nmse_db + 2.5),
            bench.at_most(blind.nmse_db(LATE), late + 1),
            *baselines(bench, case, channels, 45, LATE),
            *honesty(bench, run),
            f"{1e3 * seconds:.0f}",
            bench.at_least(known.seconds / seconds, 5, "{:.1f}x"),
        )


def sites(bench):
    columns = "Target", "Link", "Noise learned (+1)", *BASELINES, *HONESTY
    bench.table("Ray-traced sites, 16 pilots, frames 101 to 160: NMSE in dB", "Site", *columns)
    for name, target in {"a_area": -29, "b_area": -24.5, "a_walk": -29, "b_walk": -21}.items():
        channels = site(name)[0]
        run, blind = (
            run_link(bench, Case(), channels, 16, **noise)
            for noise in ({}, {"noise_variance": None})
        )
        late = run.nmse_db(LATE)
        judged = bench.at_most(late, target), bench.at_most(blind.nmse_db(LATE), late + 1)
        bench.row(
            name,
            target,
            *judged,
            *baselines(bench, Case(), channels, 16, LATE),
            *honesty(bench, run),
        )


def still_and_changing(bench):
    bench.table(
        "Channels that stay, and statistics that change: NMSE in dB",
        "Data",
        "Target",
        "Link",
        *BASELINES,
    )
    for case in bench.cases[:2]:
        channels = _draw(bench, case, 1) * np.exp(2j * np.pi * bench.rng(3).random((40, 1, 1)))
        reached, others = (
            run_link(bench, case, channels, 16).nmse_db(slice(30, 40)),
            baselines(bench, case, channels, 16, slice(30, 40)),
        )
        bench.row(
            f"fixed, {case}, 16 pilots, frames 31 to 40", -25, bench.at_most(reached, -25), *others
        )
    for before, after in ((bench.cases[1], Case()), (Case(), Case(model="CDL-C", turn=50))):
        new = _draw(bench, after, 24, 1)
        channels = np.concatenate([_draw(bench, before, 100), new])
        target = run_link(bench, after, new, 45).nmse_db(slice(14, 24)) + 1
        reached, others = (
            run_link(bench, after, channels, 45).nmse_db(slice(114, 124)),
            baselines(bench, after, channels, 45, slice(114, 124)),
        )
        bench.row(
            f"{before.model} to {after.model}, 45 pilots, 15 to 24 frames on",
            target,
            bench.at_most(reached, target),
            *others,
        )


def coupled(bench):
    columns = "Kernel known", "Link (+3)", *HONESTY
    bench.table("Coupled arrays, 45 pilots, frames 101 to 160: NMSE in dB", "Scenario", *columns)
    client, case, turn = bench.client, Case(), round(bench.rng(4).uniform(-45, 45))
    turned = {"azimuth_deg": turn}
    # Dipoles on the surface couple by a law that the learner does not have.
    distances = 0.25 * np.hypot(
        *(np.subtract.outer(*[axis] * 2) for axis in np.divmod(np.arange(64), 8))
    )
    for name, scenario in {
        "the default": {},
        f"CDL-C, turned {turn}°": {"model": "CDL-C", "user_ris": turned, "ris_bs": turned},
        "0.18 λ": {"spacing": 0.18},
        "0.33 λ": {"spacing": 0.33},
        "another law": {
            "coupling": {"ris": {"matrix": under_matched_loads(dipole_impedance(distances))}}
        },
    }.items():
        channels = client.scenario_channels(
            frames=160, seed=bench.seed, scenario=scenario, **case.geometry
        )
        known = client.design({"scenario": scenario}, pilots=45, snr_db=10, **case.geometry)
        received = radio(known, channels[LATE], NOISE, bench.rng(1))
        ideal = nmse_db(client.estimate(known, received).channel, channels[LATE])
        score = run_link(bench, case, channels, 45, noise_variance=NOISE)
        bench.row(
            name, ideal, bench.at_most(score.nmse_db(LATE), ideal + 3), *honesty(bench, score)
        )


def large_surfaces(bench):
    columns = (
        "Algorithm 1, kernel known, dB",
        "Link, dB",
        "Round trip, ms",
        "Against Algorithm 1 (5x)",
    )
    bench.table(
        "16 x 16 surfaces, 45 pilots, window full", "Case", *columns, "Peak memory, MiB (1,024)"
    )
    for case in (Case(1, (16, 16)), Case(4, (16, 16))):
        with bench.new_server() as server, Client(server.url) as client:
            run, known = run_link(bench, case, _draw(bench, case, 124), 45, client), paper(case, 45)
            seconds, peak = (
                np.mean(run.seconds[100:]),
                bench.at_most(server.peak_mib(), 1024, "{:.0f}"),
            )
        ratio = bench.at_least(known.seconds / seconds, 5, "{:.1f}x")
        bench.row(
            case, known.nmse_db, run.nmse_db(slice(100, None)), f"{1e3 * seconds:.0f}", ratio, peak
        )


def long_run(bench):
    bench.table(
        "2,000 frames, standard case, 45 pilots",
        "Frames",
        "NMSE, dB",
        "Round trip, ms",
        "Stored, MiB",
    )
    with bench.new_server() as server, Client(server.url) as client:
        for part in range(5):
            run = run_link(
                bench,
                Case(),
                _draw(bench, Case(), 400, part),
                45,
                client,
                True,
                noise_variance=NOISE,
            )
            with closing(sqlite3.connect(server.folder / "rispilot.sqlite3")) as store:
                size = store.execute(
                    "SELECT page_count * page_size FROM pragma_page_count, pragma_page_size"
                ).fetchone()[0]
            last = slice(200, None)
            bench.row(
                f"{400 * part + 201} to {400 * part + 400}",
                run.nmse_db(last),
                f"{1e3 * np.mean(run.seconds[last]):.0f}",
                size / 2**20,
            )


PARTS = cdl, sites, still_and_changing, coupled, large_surfaces, long_run
