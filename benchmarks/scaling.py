"""Designs and estimates through each interface, at the usual size and at about ten times that."""

import numpy as np

from benchmarks.harness import Case, timed
from rispilot import Local
from tests.support.cases import gaussian_channels, normal, radio

USUAL, WIDE = Case(model="CDL-C", turn=17), Case(4, (16, 16), "CDL-C", turn=17)


def _ms(work):
    _, first = timed(work)
    return f"{1e3 * (first if first > 0.5 else timed(work, 3)[1]):,.1f}"


def _command(bench, line):
    return _ms(lambda: bench.command(*line.split()))


def designs(bench):
    bench.table("Designs, in ms", "Job", "`Local`", "HTTP", "Command line")
    local, client = bench.enter_context(Local()), bench.client
    for case, fields in (
        (USUAL, {"pilots": 45}),
        (USUAL, {"pilots": 200}),
        (USUAL, {"pilots": 2000}),
        (USUAL, {"pilots": 200, "phase_bits": 1}),
        (USUAL, {"pilots": 200, "method": "ice-filling"}),
        (USUAL, {"target_nmse_db": -20}),
        (WIDE, {"pilots": 200}),
        (WIDE, {"pilots": 200, "phase_bits": 1}),
    ):
        np.save(bench.folder / "kernel.npy", case.kernel)
        every = {
            "kernel": case.kernel,
            "antennas": case.antennas,
            "elements": list(case.shape),
            "snr_db": 10,
        } | fields
        options = " ".join(f"--{name.replace('_', '-')} {value}" for name, value in fields.items())
        rows, cols = case.shape
        line = f"design --kernel kernel.npy --antennas 4 --elements {rows}x{cols} --snr-db 10"
        bench.row(
            f"{case}, `{options}`",
            _ms(lambda every=every: local.design(**every)),
            _ms(lambda every=every: client.design(**every)),
            _command(bench, f"{line} {options} --out design.npz"),
        )


def estimates(bench):
    bench.table(
        f"Estimates for {USUAL} with 200 pilots, in ms",
        "Job",
        "`Local`",
        "HTTP",
        "Stream",
        "Command line",
    )
    local, client, rng = bench.enter_context(Local()), bench.client, bench.rng()
    fields = {
        "kernel": USUAL.kernel,
        "antennas": 4,
        "elements": [8, 8],
        "snr_db": 10,
        "pilots": 200,
        "method": "random",
    }
    design = client.design(**fields)
    design_id = local.design(**fields).design_id
    saved = {"combiners": design.combiners, "phase_shifts": design.phase_shifts, "elements": [8, 8]}
    np.savez(bench.folder / "design.npz", kernel=USUAL.kernel, noise_variance=0.1, **saved)
    for estimator, frames in (
        ("mmse", 1),
        ("mmse", 1000),
        ("mmse", 10_000),
        ("ls", 1000),
        ("omp", 10),
        ("omp", 100),
    ):
        received = radio(design, gaussian_channels(rng, USUAL.kernel, 4, frames)) + 0.3 * normal(
            rng, frames, 200
        )
        np.save(bench.folder / "received.npy", received)
        streamed = "-"
        if estimator == "mmse":
            with client.stream(design) as stream:
                streamed = _ms(lambda y=received, stream=stream: stream.send_frames(y))
        bench.row(
            f"`{estimator}`, {frames:,} frames",
            _ms(lambda y=received, name=estimator: local.estimate(design_id, y, estimator=name)),
            _ms(lambda y=received, name=estimator: client.estimate(design, y, estimator=name)),
            streamed,
            _command(
                bench,
                "estimate --design design.npz --received received.npy "
                f"--estimator {estimator} --out h.npy",
            ),
        )


def the_rest(bench):
    bench.table("Other jobs through HTTP, in ms", "Job", "Usual", "Ten times the size")
    client, rng, geometry = bench.client, bench.rng(), USUAL.geometry
    channels = gaussian_channels(rng, USUAL.kernel, 4, 2000)
    design = client.design(USUAL.kernel, pilots=45, snr_db=10, method="random", **geometry)
    received, patterns = (
        radio(design, channels),
        {"combiners": design.combiners, "phase_shifts": design.phase_shifts},
    )
    link = client.create_link("scaling", window=4, **geometry)
    jobs = {
        "`samples` kernel: 200 samples": lambda k: client.design(
            {"samples": channels[: 200 * k]}, pilots=45, snr_db=10, **geometry
        ),
        "estimate with no kernel: 200 frames": lambda k: client.estimate(
            None, received[: 200 * k], **patterns, **geometry
        ),
        "link update: 64 subcarriers": lambda k: link.update(design, received[: 64 * k]),
        "link update: 1 channel": lambda k: link.update(channel=channels[:k]),
        "1-bit beam: 4 x 100": lambda k: client.beamform(
            normal(rng, 4, 100 * k), antennas=4, elements=100 * k, phase_bits=1
        ),
        "scenario channels: 500": lambda k: client.scenario_channels(frames=500 * k, **geometry),
        "scenario kernel: 1 x 10 x 10": lambda k: client.scenario_kernel(
            antennas=1, elements=(10, 10 * k)
        ),
    }
    for name, job in jobs.items():
        bench.row(name, *(_ms(lambda k=k, job=job: job(k)) for k in (1, 10)))
    link.delete()
    large = {"antennas": 16, "elements": (32, 32), "pilots": 256, "snr_db": 10}
    bench.row(
        "design: 16 x 32 x 32 `scenario`, 256 pilots",
        _ms(lambda: client.design({"scenario": {}}, **large)),
        "-",
    )


PARTS = designs, estimates, the_rest
