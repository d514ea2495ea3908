"""Links and designs at the sizes that people build, through HTTP."""

from functools import partial

import numpy as np

from benchmarks.harness import NOISE, Case, paper, timed
from benchmarks.interfaces import alternating
from rispilot import Client, Local
from tests.support.cases import gaussian_channels, outside, plain_scenario, radio, site_path
from tests.support.links import copy_link, through_client
from tests.support.servers import Redis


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
    columns = "Seconds", "In long designs (2)", "dB above the bound", "Peak memory, MiB"
    bench.table("Large designs", "Job", *columns)
    long, rng = paper(Case(), 200).seconds, bench.rng(11)
    case, turned = (
        Case(8, (10, 10), "CDL-C", turn=rng.uniform(-45, 45)),
        {"azimuth_deg": rng.uniform(-30, 30)},
    )
    samples = {"samples": gaussian_channels(rng, case.kernel, case.antennas, 300)}
    scenario = {"scenario": {"user_ris": turned, "ris_bs": turned}}
    for name, kernel, antennas, side, pilots in (
        ("300 `samples`", samples, 8, 10, 64),
        ("a `scenario`", scenario, 16, 32, 256),
        ("a `scenario`", scenario, 4, 64, 64),
    ):
        fields = {"antennas": antennas, "elements": (side, side), "pilots": pilots, "snr_db": 10}
        with bench.new_server() as server, Client(server.url) as client:
            design, seconds = timed(partial(client.design, kernel, **fields))
            ratio = bench.at_most(seconds / long, 2) if side < 64 else seconds / long
            gap = design.predicted_nmse_db - design.bound_nmse_db
            job = f"{name} at {antennas} x {side} x {side}, {pilots} pilots"
            bench.row(job, seconds, ratio, gap, f"{server.peak_mib():.0f}")
    link = bench.client.create_link("bench", antennas=4, elements=(40, 40))
    channel = site_path("b", rng.integers(160), [0.0], 4, (40, 40))[0]
    _, seconds = timed(lambda: link.update(channel=channel))
    link.delete()
    bench.row("one `channel` frame at 4 x 40 x 40", seconds, seconds / long, "", "")


def _standard(bench, client, frames):
    channels = gaussian_channels(bench.rng(2), Case().kernel, 4, frames)
    link = client.create_link("standard", noise_variance=NOISE, **Case().geometry)
    return link, channels


def frames(bench):
    columns = "Frames", "NMSE, dB", "Mean, ms", "Median, ms", "Baseline, ms", "Times faster"
    bench.table("A link's frame, with its next design", "Link", *columns)
    link, independent = _standard(bench, bench.client, 300)
    moving, peer = plain_scenario().channels(300, bench.rng(5), 0.02), outside("reference")
    theirs = timed(lambda: peer.track(moving[:80], 8, NOISE))[1] / 80 if peer else np.nan
    short = np.median([paper.__wrapped__(Case(), 45).seconds for _ in range(3)])
    for name, channels, pilots, baseline, target, spans in (
        ("standard, 45 pilots; a short design (20x)", independent, 45, short, 20, (100, 160, 300)),
        ("moving, 8 pilots; the peer's frame (5x)", moving, 8, theirs, 5, (0, 80, 160, 300)),
    ):
        link.delete()
        link, _ = _standard(bench, bench.client, 1)
        score = through_client(link, channels, pilots, NOISE, bench.rng(1))
        for span in map(slice, spans, spans[1:], strict=False):
            seconds = score.seconds[span]
            times = (f"{1e3 * each:.0f}" for each in (seconds.mean(), np.median(seconds), baseline))
            ratio = bench.at_least(baseline / seconds.mean(), target, "{:.1f}x")
            bench.row(name, f"{span.start + 1} to {span.stop}", score.nmse_db(span), *times, ratio)
    link.delete()


def stored_bytes(bench):
    bench.table("Sent to Redis for each frame of the standard link", "KiB (300)")
    with (
        Redis(bench.folder / "counted") as redis,
        bench.new_server(REDIS_URL=redis.url) as server,
        Client(server.url) as client,
    ):
        link, channels = _standard(bench, client, 64)
        through_client(link, channels, 45, NOISE, bench.rng(1))
        sent = redis.call("INFO", "stats")["total_net_input_bytes"]
    bench.row(bench.at_most(sent / len(channels) / 1024, 300, "{:.0f}"))


def many_links(bench):
    columns = "One link, ms", "100 links, ms", "Ratio (1.1x)", "Service memory, MiB"
    bench.table("Standard links that take turns, over the same 24 frames", *columns)
    with bench.new_server() as server, Client(server.url) as client:
        first, channels = _standard(bench, client, 165)
        through_client(first, channels[:140], 45, NOISE, bench.rng(1))
        copy_link(server.folder, first.id, map(str, range(104)))
        links = [client.link(str(name)) for name in range(104)]
        designs = {link: link.design(45) for link in links}

        def send(link, number):
            received = radio(designs[link], channels[number], NOISE, bench.rng(1, number))
            update, seconds = timed(partial(link.update, designs[link], received, next_pilots=45))
            designs[link] = update.next_design
            return seconds

        alone, together = [], []
        for number in range(140, 164):
            together += [send(link, number) for link in links[:100]]
            if number % 6 == 0:
                alone += [send(links[100 + number % 24 // 6], each) for each in range(140, 164)]
        ratio = bench.at_most(np.mean(together) / np.mean(alone), 1.1, "{:.2f}x")
        bench.row(1e3 * np.mean(alone), 1e3 * np.mean(together), ratio, server.memory() // 2**20)


def many_frames(bench):
    bench.table("Estimates by `design_id`, 200 pilots", "Job", "`Local`, ms", "HTTP, ms", "Target")
    case, local, rng = bench.cases[1], bench.enter_context(Local()), bench.rng(12)
    fields = {
        "kernel": case.kernel,
        "pilots": 200,
        "snr_db": 10,
        "method": "random",
        **case.geometry,
    }
    design = [each.design(**fields) for each in (local, bench.client)][1]
    received = radio(design, gaussian_channels(rng, case.kernel, 4, 10_000), NOISE, rng)
    for name, count in ("mmse", 10_000), ("omp", 100):
        works = [
            partial(each.estimate, design, received[:count], estimator=name)
            for each in (local, bench.client)
        ]
        own, served = alternating(works, 9)
        target = (
            bench.at_most(served / own, 3, "{:.1f}x `Local` (3x)")
            if name == "mmse"
            else bench.at_most(served, 0.08, "{:.2f} s (0.08)")
        )
        bench.row(f"`{name}`, {count:,} frames", 1e3 * own, 1e3 * served, target)


PARTS = frames, stored_bytes, many_links, many_frames, large_links, large_jobs
