"""What the page costs a link that is being watched, and how it fares with many links."""

import shutil
import time

import numpy as np

from benchmarks.harness import NOISE, Case
from rispilot import Client
from tests.support.cases import gaussian_channels
from tests.support.drills import SMALL, small_frame
from tests.support.links import copy_link, through_client
from tests.support.servers import chromium

ROUNDS, FRAMES = 5, 360


def beside_frames(bench):
    columns = "First shown, s", "A frame alone, ms", "Watched, ms", "Slower by (5%)"
    bench.table("The standard link among 1,000, with a browser on the same cores", "View", *columns)
    rng, case = bench.rng(), Case()
    with (
        bench.new_server() as server,
        Client(server.url) as client,
        chromium(shutil.which("chromium")) as browser,
    ):
        other = client.create_link("other", window=2, **SMALL)
        for number in range(40):
            other.update(**small_frame(number))
        copy_link(server.folder, "other", (f"other-{n}" for n in range(998)))
        channels = gaussian_channels(rng, case.kernel, 4, 140 + FRAMES)
        first = client.create_link("first", noise_variance=NOISE, **case.geometry)
        through_client(first, channels[:140], 45, NOISE, rng)
        page = browser.new_page()

        def run(address=None, sign=None):
            """Every run is of the same frames on a new copy, so all do the same work."""
            copy_link(server.folder, "first", ["a"])
            (link := client.link("a")).design(45)
            start = time.monotonic()
            page.goto("about:blank" if sign is None else f"{server.url}/{address}")
            if sign is not None:
                page.wait_for_selector(sign)
            shown = time.monotonic() - start
            score = through_client(link, channels[140:], 45, NOISE, bench.rng(1))
            page.goto("about:blank")
            link.delete()
            return shown, score.seconds.mean()

        views = {"the table": ("", "tbody a"), "its own": ("#/links/a", ".hm")}
        rounds = np.array([[run(*view) for view in ((), *views.values())] for _ in range(ROUNDS)])
        alone = np.median(rounds[:, 0, 1])
        for place, name in enumerate(views, 1):
            shown, watched = np.median(rounds[:, place], axis=0)
            slower = 100 * (np.median(rounds[:, place, 1] / rounds[:, 0, 1]) - 1)
            bench.row(name, shown, 1e3 * alone, 1e3 * watched, bench.at_most(slower, 5, "{:.1f}%"))


PARTS = (beside_frames,)
