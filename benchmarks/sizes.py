"""Links and designs at the sizes that people build, through HTTP."""

import numpy as np

from benchmarks.harness import NOISE, Case, paper, timed
from rispilot import Client, LimitError
from tests.support.cases import gaussian_channels, site_path
from tests.support.links import through_client


def large_links(bench):
    title = "A user who moves 0.02 λ a frame, 64 pilots, frames 16 to 20"
    columns = "NMSE, dB (-10)", "Measured less predicted", "A frame, s", "In long designs (0.5)"
    bench.table(title, "Link", "Site", *columns, "Peak memory of all processes, MiB (1,024)")
    long, late = paper(Case(), 200).seconds, slice(15, 20)
    for antennas, shape, site in (4, (32, 32), "a"), (4, (32, 32), "b"), (2, (40, 40), "b"):
        user = bench.rng(10).integers(160)
        channels = site_path(site, user, 0.02 * np.arange(20), antennas, shape)
        with bench.new_server() as server, Client(server.url) as client:
            geometry = {"antennas": antennas, "elements": shape}
            link = client.create_link("bench", noise_variance=NOISE, **geometry)
            score = through_client(link, channels, 64, NOISE, bench.rng(1))
            peak = bench.at_most(server.peak_mib(), 1024, "{:.0f}")
        seconds = float(score.seconds[10:].mean())
        bench.row(
            f"{antennas} x {shape[0]} x {shape[1]}",
            site,
            bench.at_most(score.nmse_db(late), -10),
            score.hope_db(late),
            seconds,
            bench.at_most(seconds / long, 0.5),
            peak,
        )


def large_jobs(bench):
    bench.table("Other large jobs", "Job", "Seconds", "In long designs")
    client, long, rng = bench.client, paper(Case(), 200).seconds, bench.rng(11)
    case = Case(8, (10, 10), "CDL-C", turn=rng.uniform(-45, 45))
    samples = gaussian_channels(rng, case.kernel, case.antennas, 300)
    job, fields = "a design from 300 `samples` at 8 x 10 x 10", {"pilots": 64, "snr_db": 10}
    try:
        _, seconds = timed(lambda: client.design({"samples": samples}, **fields, **case.geometry))
    except LimitError:
        seconds = np.inf
    bench.row(job, "refused" if np.isinf(seconds) else seconds, bench.at_most(seconds / long, 2))
    link = client.create_link("bench", antennas=4, elements=(40, 40))
    channel = site_path("b", rng.integers(160), [0.0], 4, (40, 40))[0]
    _, seconds = timed(lambda: link.update(channel=channel))
    link.delete()
    bench.row("one `channel` frame at 4 x 40 x 40", seconds, seconds / long)


PARTS = large_links, large_jobs
