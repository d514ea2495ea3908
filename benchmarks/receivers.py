"""Several chains and several users, through HTTP, beside L-BFGS in double precision."""

import itertools

import numpy as np

from benchmarks.harness import NOISE, Case, paper, timed
from benchmarks.learning import LATE
from rispilot import Client
from rispilot.core.designs import Problem, score
from rispilot.core.hardware import Hardware
from rispilot.core.kernels import DenseKernel
from rispilot.core.patterns import Patterns
from tests.support.cases import cdl_kernel, gaussian_channels, nmse_db, outside, radio

PILOTS = 8, 16, 32, 64


def users_of(bench, case, count):
    """Users on other models and bearings, which the seed picks."""
    turns = bench.rng(7).uniform(-60, 60, count).round()
    return [case._replace(model=f"CDL-{'DCEAB'[n % 5]}", turn=turn) for n, turn in enumerate(turns)]


def against_the_peer(bench, cases, chains, pilots, times):
    """Return a cell of our NMSE less the peer's and our speed over its; and our seconds."""
    antennas, kernels = cases[0].antennas, [case.kernel for case in cases]
    peer = outside("reference").shared_design
    theirs, slow = timed(lambda: peer(kernels, antennas, pilots, NOISE, chains), 3)
    hardware = Hardware(antennas, len(kernels[0]) // antennas, rf_chains=chains)
    problems = [Problem(DenseKernel(kernel, antennas), hardware, NOISE) for kernel in kernels]
    # Each call has a new scale, so no kernel was seen before.
    fresh = [[kernel * scale for kernel in kernels] for scale in bench.scales.uniform(1, 2, 5)]
    fields = {"pilots": pilots, "rf_chains": chains, "snr_db": 10, **cases[0].geometry}
    ours, seconds = timed(lambda: bench.client.design(kernels=fresh.pop(), **fields), 5)
    loss = ours.predicted_nmse_db - score(problems, Patterns(*theirs)).nmse_db
    return (
        f"{bench.at_most(loss, 0.1)}, {bench.at_least(slow / seconds, times, '{:.1f}x')}",
        seconds,
    )


def chains(bench):
    if outside("reference") is None:
        return
    title = "Several chains: dB above the peer (0.1), and speed against it (5x)"
    bench.table(title, "Case", "Chains", *(f"{q} pilots" for q in PILOTS))
    for case in bench.cases[:5]:
        for count in sorted({2, case.antennas}):
            bench.row(
                case, count, *(against_the_peer(bench, [case], count, q, 5)[0] for q in PILOTS)
            )


def users(bench):
    if outside("reference") is None:
        return
    title = "Several users: dB above the peer (0.1), speed against it (4x), and ms a user"
    bench.table(title, "Arrays", "Chains", "Pilots", *(f"{count} users" for count in (2, 4, 8)))
    for case, count, pilots in (
        (Case(), 1, 16),
        (Case(), 1, 32),
        (Case(), 1, 64),
        (Case(), 4, 16),
        (bench.cases[4], 1, 32),
    ):
        cells = []
        for number in (2, 4, 8):
            cell, seconds = against_the_peer(bench, users_of(bench, case, number), count, pilots, 4)
            cells.append(f"{cell}, {1e3 * seconds / number:.0f}")
        bench.row(" x ".join(map(str, (case.antennas, *case.shape))), count, pilots, *cells)


def prediction(bench):
    levels = -10, 0, 10, 20, 30
    title = "Measured less predicted NMSE, 16 pilots, noise at the antennas (0.3 dB)"
    bench.table(title, "Case", "Chains", *(f"{level} dB" for level in levels))
    for case in bench.cases[:5:2]:
        channels = gaussian_channels(bench.rng(), case.kernel, case.antennas, 4000)
        for count in (2, case.antennas):
            cells = []
            for snr_db in levels:
                design = bench.client.design(
                    case.kernel, pilots=16, rf_chains=count, snr_db=snr_db, **case.geometry
                )
                received = radio(design, channels, design.noise_variance, bench.rng(1))
                measured = nmse_db(bench.client.estimate(design, received).channel, channels)
                cells.append(bench.at_most(abs(measured - design.predicted_nmse_db), 0.3))
            bench.row(case, count, *cells)


def links(bench):
    title = "Links, frames 101 to 160: dB above the same channels with known kernels (1.5)"
    bench.table(title, "Case", "Chains", "Pilots", "Each user", "A frame of all, ms")
    digital = [([case], case.antennas, 16) for case in bench.cases[:5]]
    shared = [(users_of(bench, case, 4), 1, 32) for case in (Case(), bench.cases[4])]
    for cases, count, pilots in digital + shared:
        client, rng, hardware = bench.client, bench.rng(), {"rf_chains": count, **cases[0].geometry}
        channels = np.stack(
            [gaussian_channels(rng, case.kernel, case.antennas, 160) for case in cases]
        )
        made = [
            client.create_link(f"u{n}", noise_variance=NOISE, **hardware) for n in range(len(cases))
        ]
        frames = iter(channels.swapaxes(0, 1))
        found = []

        def frame(made=made, frames=frames, found=found, pilots=pilots, rng=rng):
            design = bench.client.design(links=made, pilots=pilots)
            pairs = zip(made, next(frames), strict=True)
            found.append(
                [link.update(design, radio(design, own, NOISE, rng)).channel for link, own in pairs]
            )

        _, seconds = timed(frame, 160)
        known = client.design(
            kernels=[case.kernel for case in cases], noise_variance=NOISE, pilots=pilots, **hardware
        )
        gaps = []
        for link, user, own, learned in zip(
            made, known.users, channels[:, LATE], np.swapaxes(found, 0, 1), strict=True
        ):
            ideal = client.estimate(user, radio(user, own, NOISE, rng)).channel
            gaps.append(bench.at_most(nmse_db(learned[LATE], own) - nmse_db(ideal, own), 1.5))
            link.delete()
        name = cases[0] if len(cases) == 1 else f"{cases[0].antennas} antennas, four users"
        bench.row(name, count, pilots, ", ".join(gaps), round(1e3 * seconds))


def large_array(bench):
    bench.table(
        "64 digital antennas, 16 x 16 elements, `kronecker`, 64 pilots",
        *(
            "Model",
            "SNR, dB",
            "NMSE, dB",
            "With random patterns",
            "Seconds",
            "Algorithm 1, standard, 200 pilots, s",
        ),
        "Peak memory of all processes, MiB (1,024)",
    )
    slow = paper(Case(), 200).seconds
    for model, snr_db in itertools.product(("CDL-A", "CDL-C"), (-10, 10)):
        kernel = {
            "kronecker": {
                "bs": cdl_kernel(64, (1, 1), model),
                "ris": cdl_kernel(1, (16, 16), model),
            }
        }
        fields = {
            "antennas": 64,
            "rf_chains": 64,
            "elements": (16, 16),
            "pilots": 64,
            "snr_db": snr_db,
        }
        with bench.new_server() as server, Client(server.url) as client:
            design, seconds = timed(lambda: client.design(kernel, **fields))  # noqa: B023
            client.estimate(design, np.full((10, 64, 64), 1j))
            drawn = client.design(kernel, method="random", **fields)
            memory = bench.at_most(server.peak_mib(), 1024, "{:.0f}")
        figures = design.predicted_nmse_db, drawn.predicted_nmse_db
        bench.row(model, snr_db, *figures, bench.at_most(seconds, slow), slow, memory)


PARTS = chains, users, prediction, links, large_array
