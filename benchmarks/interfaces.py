"""What each interface adds to the numerics."""

import http.client
import itertools
import subprocess
import sys
from functools import partial

import httpx
import numpy as np
import orjson
from threadpoolctl import threadpool_limits

from benchmarks.harness import timed
from rispilot import Local
from rispilot.codec import decode_array, dumps, encode_array
from tests.support.cases import gaussian_channels, normal, radio
from tests.support.servers import COMMAND, clean_environment


def alternating(works, repeats):
    """Return each work's median time, taking turns so that all see the same machine."""
    return np.median([[timed(work)[1] for work in works] for _ in range(repeats)], axis=0)


def one_frame(bench):
    columns = (
        "`/healthz`, ms",
        "`/estimate`, ms",
        "Ratio (3x)",
        "Python client against raw httpx (1.2x)",
    )
    bench.table("One frame of 200 pilots by `design_id`", "Case", *columns)
    # The standard library's client is the leanest, so it hides least of the server's time.
    connection = http.client.HTTPConnection("127.0.0.1", bench.server.port)

    def lean(method, path, body=None):
        connection.request(method, path, body)
        assert (response := connection.getresponse()).read() and response.status == 200

    with httpx.Client(headers={"Content-Type": "application/json"}) as raw:
        for case in bench.cases[::2]:
            design = bench.design(case, 1, pilots=200)[0]
            channel = gaussian_channels(bench.rng(), case.kernel, case.antennas, 1)[0]
            received = radio(design, channel, design.noise_variance, bench.rng(1))

            def body(design=design, received=received):
                return dumps(
                    {
                        "design_id": design.design_id,
                        "received": encode_array(received),
                        "encoding": "base64",
                    }
                )

            def by_hand(body=body):
                decode_array(
                    orjson.loads(raw.post(f"{bench.server.url}/estimate", content=body()).content)[
                        "channel"
                    ]
                )

            fixed = body()
            health, estimate = alternating(
                [lambda: lean("GET", "/healthz"), lambda b=fixed: lean("POST", "/estimate", b)],
                1000,
            )
            bare, wrapped = alternating(
                [by_hand, lambda d=design, y=received: bench.client.estimate(d, y)], 1000
            )
            ratios = (
                bench.at_most(estimate / health, 3, "{:.1f}x"),
                bench.at_most(wrapped / bare, 1.2, "{:.2f}x"),
            )
            bench.row(case, 1e3 * health, 1e3 * estimate, *ratios)
    connection.close()


def stream(bench):
    columns = (
        "Frames a second",
        "Share of NumPy's in complex64 (0.25)",
        "In complex128",
        "One pilot, ms",
    )
    bench.table("The stream, 200 pilots, 256 frames a binary message", "Case", *columns)
    for case in bench.cases[::2]:
        design = bench.design(case, 1, pilots=200)[0]
        frames, gain = normal(bench.rng(), 256, 200), normal(bench.rng(1), 200, len(case.kernel))
        single, single_gain = frames.astype(np.complex64), gain.astype(np.complex64)
        with bench.client.stream(design) as opened:
            _, served = timed(lambda: opened.send_frames(single), 300)  # noqa: B023
            _, pilot = timed(lambda: opened.send(1j), 600)
        bare = [
            timed(lambda a=a, b=b: a @ b, 300)[1]
            for a, b in ((single, single_gain), (frames, gain))
        ]
        share = bench.at_least(bare[0] / served, 0.25, "{:.2f}")
        bench.row(case, f"{256 / served:,.0f}", share, bare[1] / served, 1e3 * pilot)


def in_process(bench):
    columns = "Pilots", "BLAS threads", "5,000 frames, ms", "Against NumPy's product (2x)"
    more = "One frame, ms", "Against HTTP (0.33x)", "A design, ms"
    bench.table("`Local`, whatever the caller's BLAS threads", "Case", *columns, *more)
    local = bench.enter_context(Local())
    for case, pilots, threads in itertools.product(bench.cases[::2], (45, 200), (1, 2)):
        fields = {"kernel": case.kernel, "pilots": pilots, "snr_db": 10, **case.geometry}
        design, served, rng = local.design(**fields), bench.client.design(**fields), bench.rng()
        channels = gaussian_channels(rng, case.kernel, case.antennas, 5000)
        frames = radio(design, channels) + 0.1**0.5 * normal(rng, 5000, pilots)
        gain = normal(rng, pilots, len(case.kernel))
        with threadpool_limits(threads):
            many, bare = alternating(
                [partial(local.estimate, design, frames), partial(np.matmul, frames, gain)], 15
            )
            one, remote = (
                timed(partial(each.estimate, own, frames[0]), 1000)[1]
                for each, own in ((local, design), (bench.client, served))
            )
            _, designing = timed(partial(local.design, **fields), 3)
        bench.row(
            *(case, pilots, threads, 1e3 * many, bench.at_most(many / bare, 2, "{:.2f}x")),
            *(1e3 * one, bench.at_most(one / remote, 1 / 3, "{:.2f}x"), 1e3 * designing),
        )


def start_up(bench):
    bench.table("Start-up, in seconds", "What", "The first time", "With compiled code cached")
    design = (
        "import rispilot; rispilot.Local().design(1, antennas=1, elements=1, pilots=1, snr_db=0)"
    )
    for name, command in {
        "`rispilot --help`": [COMMAND, "--help"],
        "a script that makes one design with `Local`": [sys.executable, "-c", design],
    }.items():
        fresh = clean_environment(NUMBA_CACHE_DIR=bench.folder / "compiled-local")
        run = partial(subprocess.run, command, env=fresh, capture_output=True, check=True)
        bench.row(name, timed(run)[1], timed(run, 3)[1])
    server, seconds = bench.new_server(NUMBA_CACHE_DIR=bench.folder / "compiled-served"), []
    for _ in range(2):
        seconds.append(timed(server.start)[1])
        server.kill()
    bench.row("`rispilot serve`, until ready", *seconds)


PARTS = one_frame, stream, in_process, start_up
