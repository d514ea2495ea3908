"""Links that learn their kernel, through HTTP, beside equation 24 and OMP."""

import sqlite3
import time
from contextlib import closing

import numpy as np

from benchmarks.harness import NOISE, Case, paper
from rispilot import Client
from rispilot.core.hardware import Hardware
from rispilot.core.learners import LinkModel, PaperLearner, next_design
from rispilot.core.observation import Observation
from tests.support.cases import gaussian_channels, nmse_db, normal, radio, site

LOADINGS = (0.03, 0.3, 3.0)
LATE, EARLY = slice(100, 160), slice(10, 30)
BASELINES = "Eq. 24", "With best loading", "OMP"


class Run:
    """One link's estimates, predictions and round-trip times over `channels`."""

    def __init__(self, bench, case, channels, pilots, client=None, keep=False, **settings):
        self.channels, rng = channels, bench.rng(1)
        noise = NOISE * np.mean(np.abs(channels[:160]) ** 2)
        link = (client or bench.client).create_link(
            "bench", **{"noise_variance": noise} | settings, **case.geometry
        )
        design, updates, self.seconds = link.design(pilots, warn=False), [], []
        for channel in channels:
            received = radio(design, channel) + noise**0.5 * normal(rng, pilots)
            start = time.perf_counter()
            updates.append(link.update(design, received, next_pilots=pilots))
            self.seconds.append(time.perf_counter() - start)
            design = updates[-1].next_design
        if not keep:
            link.delete()
        self.estimates = np.array([update.channel for update in updates])
        self.predicted = 10 ** (np.array([update.predicted_nmse_db for update in updates]) / 10)

    def nmse_db(self, frames):
        return nmse_db(self.estimates[frames], self.channels[frames])

    def hope_db(self, frames):
        """How far the prediction lies below the measured error."""
        return self.nmse_db(frames) - 10 * np.log10(self.predicted[frames].mean())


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
    honesty = (
        "Measured less predicted (±3)",
        "Round trip, ms",
        "Against one Algorithm 1 design (5x)",
    )
    bench.table("CDL channels, 45 pilots: NMSE in dB", "Case", *columns, *BASELINES, *honesty)
    for case in bench.cases[:4]:
        channels, known = _draw(bench, case, 160), paper(case, 45)
        run, blind = (
            Run(bench, case, channels, 45, **noise) for noise in ({}, {"noise_variance": None})
        )
        late, seconds = run.nmse_db(LATE), np.mean(run.seconds[LATE])
        bench.row(
            case,
            known.nmse_db,
            bench.at_most(late, known.nmse_db + 1),
            bench.at_most(run.nmse_db(EARLY), known.nmse_db + 2.5),
            bench.at_most(blind.nmse_db(LATE), late + 1),
            *baselines(bench, case, channels, 45, LATE),
            bench.at_most(abs(run.hope_db(LATE)), 3, f"{run.hope_db(LATE):.2f}"),
            f"{1e3 * seconds:.0f}",
            bench.at_least(known.seconds / seconds, 5, "{:.1f}x"),
        )


def sites(bench):
    columns = "Target", "Link", "Noise learned (+1)", *BASELINES, "Measured less predicted"
    bench.table("Ray-traced sites, 16 pilots, frames 101 to 160: NMSE in dB", "Site", *columns)
    for name, target in {"a_area": -29, "b_area": -24.5, "a_walk": -29, "b_walk": -21}.items():
        channels = site(name)[0]
        run, blind = (
            Run(bench, Case(), channels, 16, **noise) for noise in ({}, {"noise_variance": None})
        )
        late = run.nmse_db(LATE)
        judged = bench.at_most(late, target), bench.at_most(blind.nmse_db(LATE), late + 1)
        bench.row(
            name, target, *judged, *baselines(bench, Case(), channels, 16, LATE), run.hope_db(LATE)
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
            Run(bench, case, channels, 16).nmse_db(slice(30, 40)),
            baselines(bench, case, channels, 16, slice(30, 40)),
        )
        bench.row(
            f"fixed, {case}, 16 pilots, frames 31 to 40", -25, bench.at_most(reached, -25), *others
        )
    for before, after in ((bench.cases[1], Case()), (Case(), Case(model="CDL-C", turn=50))):
        new = _draw(bench, after, 24, 1)
        channels = np.concatenate([_draw(bench, before, 100), new])
        target = Run(bench, after, new, 45).nmse_db(slice(14, 24)) + 1
        reached, others = (
            Run(bench, after, channels, 45).nmse_db(slice(114, 124)),
            baselines(bench, after, channels, 45, slice(114, 124)),
        )
        bench.row(
            f"{before.model} to {after.model}, 45 pilots, 15 to 24 frames on",
            target,
            bench.at_most(reached, target),
            *others,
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
            run, known = Run(bench, case, _draw(bench, case, 124), 45, client), paper(case, 45)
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
            run = Run(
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


PARTS = cdl, sites, still_and_changing, large_surfaces, long_run
