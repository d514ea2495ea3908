"""Crashes, races and overload, all on loopback."""

import os
import resource
import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

import httpx
import numpy as np

from benchmarks.harness import Case, timed
from rispilot import BusyError, Client, RispilotError
from rispilot._http import upload
from rispilot.codec import dumps, encode_array
from tests.support.cases import gaussian_channels, normal, radio
from tests.support.drills import kill_while_writing, race
from tests.support.servers import Redis

KILLS, LINKS = int(os.environ.get("KILLS", 50)), 200
SOAK_SECONDS = int(os.environ.get("SOAK_SECONDS", 600))


def crashes(bench):
    bench.table(
        f"SIGKILL at random moments, {KILLS} times",
        "Victim",
        "Frames answered",
        "Lost (0)",
        "Counted twice (0)",
    )
    one = {"RISPILOT_POOL_SIZE": 1}

    def drill(name, server, victim):
        answered, *faults = kill_while_writing(server.url, victim, KILLS, bench.seed)
        bench.row(name, answered, *(bench.at_most(count, 0, "{}") for count in faults))

    with bench.new_server(**one) as server:
        drill("the service, on SQLite", server, server)
    with (
        Redis(bench.folder / "killed") as redis,
        bench.new_server(REDIS_URL=redis.url, **one) as server,
    ):
        drill("Redis", server, redis)
        drill("the service, on Redis", server, server)


def racing(bench):
    bench.table(
        "8 writers on one link across two replicas, each frame sent twice",
        "Frames",
        "Counted",
        "Miscounted (0)",
    )
    with Redis(bench.folder / "raced") as redis:
        options = {"REDIS_URL": redis.url, "RISPILOT_POOL_SIZE": 1}
        with bench.new_server(**options) as first, bench.new_server(**options) as second:
            total, firsts = race([first.url, second.url], 8, 100)
    bench.row(
        400, total, bench.at_most(len(set(firsts) ^ set(range(1, 401))) + abs(total - 400), 0, "{}")
    )


def busy_pool(bench):
    bench.table(
        "Single-frame estimates while designs fill the pool",
        "Idle median, ms",
        "Busy 99th percentile, ms",
        "Ratio (10x)",
    )
    case, client, stop = Case(), bench.client, threading.Event()
    design = bench.design(case, 1, pilots=200)[0]
    received = radio(design, gaussian_channels(bench.rng(), case.kernel, 4, 1)[0])
    # Encoded beforehand, so that these threads take no time from the one that measures.
    heavy = dumps(
        {
            "kernel": encode_array(case.kernel),
            "pilots": 200,
            "snr_db": 10,
            "encoding": "base64",
            **case.geometry,
        }
    )

    def keep_designing():
        with httpx.Client(timeout=60) as own:
            while not stop.is_set():
                own.post(f"{bench.server.url}/design", content=heavy).raise_for_status()

    def times():
        return [timed(lambda: client.estimate(design, received))[1] for _ in range(5000)]

    idle = np.median(times())
    with ThreadPoolExecutor(6) as pool:
        designers = [pool.submit(keep_designing) for _ in range(6)]
        try:
            time.sleep(0.5)
            busy = np.quantile(times(), 0.99)
        finally:
            stop.set()
    for designer in designers:
        designer.result()
    bench.row(1e3 * idle, 1e3 * busy, bench.at_most(busy / idle, 10, "{:.1f}x"))


def oversized(bench):
    bench.table(
        "Bad requests, with each process capped at 1 GiB", "Request", "Status", "Seconds (1)"
    )
    bodies = {
        "200 MB": b" " * 200_000_000,
        "120 MB of empty lists": b"[" + b"[]," * 40_000_000,
        "120 MB of numbers": b"[" + b"1.5," * 30_000_000,
        "a million lists deep": b"[" * 10**6,
        "a kernel that declares 16 TB": dumps(
            {"kernel": {"dtype": "complex128", "shape": [10**6] * 2, "base64": "AAAA"}}
        ),
        "a 256 x 64 x 64 scenario": dumps(
            {
                "kernel": {"scenario": {}},
                "antennas": 256,
                "elements": [64, 64],
                "snr_db": 0,
                "pilots": 9,
            }
        ),
    }
    with bench.new_server() as server, httpx.Client() as own:
        for process in server.processes():
            process.rlimit(resource.RLIMIT_AS, (2**30, 2**30))
        for name, body in bodies.items():
            response, seconds = timed(
                lambda body=body: own.post(f"{server.url}/design", **upload(body))
            )
            bench.row(
                name,
                response.status_code,
                bench.at_most(seconds if response.status_code in (413, 422) else np.inf, 1),
            )


def soak(bench):
    title = f"{LINKS} links of 2 x 6 x 6 on Redis for {SOAK_SECONDS} s, 16 writers"
    bench.table(
        title, "Seconds", "Frames so far", "Busy answers", "Failures (0)", "Service memory, MiB"
    )
    case, counts, stop = Case(2, (6, 6)), [Counter() for _ in range(16)], threading.Event()
    with Redis(bench.folder / "soaked") as redis, bench.new_server(REDIS_URL=redis.url) as server:

        def write(writer):
            rng, count = bench.rng(writer), counts[writer]
            channels = gaussian_channels(rng, case.kernel, 2, 500)
            with Client(server.url, retries=0) as own:
                links = [
                    own.create_link(f"user{n}", window=20, **case.geometry)
                    for n in range(writer, LINKS, 16)
                ]
                designs = {link: link.design(16, warn=False) for link in links}
                while not stop.is_set():
                    link = links[count["sent"] % len(links)]
                    count["sent"] += 1
                    received = radio(designs[link], rng.choice(channels)) + 0.3 * normal(rng, 16)
                    try:
                        designs[link] = link.update(
                            designs[link], received, next_pilots=16
                        ).next_design
                    except RispilotError as error:
                        count["busy" if isinstance(error, BusyError) else "failed"] += 1

        with ThreadPoolExecutor(16) as pool:
            writers = [pool.submit(write, writer) for writer in range(16)]
            try:
                for part in range(1, 5):
                    time.sleep(SOAK_SECONDS / 4)
                    total = sum(counts, Counter())
                    failed = bench.at_most(total["failed"], 0, "{}")
                    bench.row(
                        SOAK_SECONDS * part // 4,
                        total["sent"],
                        total["busy"],
                        failed,
                        server.memory() // 2**20,
                    )
            finally:
                stop.set()
        for writer in writers:
            writer.result()


PARTS = busy_pool, oversized, racing, crashes, soak
