"""What a request is estimated to cost before it starts, against what it then takes."""

import ctypes
import re
import sys
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path

import numpy as np

from benchmarks.harness import NOISE, timed
from rispilot import Local
from rispilot.app.settings import OwnLimits
from rispilot.core.warmup import warm_up
from tests.support.cases import cdl_kernel, gaussian_channels, normal, radio, site_path
from tests.support.links import through_client

# Below these a cost decides nothing, and the interpreter's own shows.
LEAST_SECONDS, LEAST_MIB = 0.2, 100


def scenario(antennas, side, pilots, **fields):
    def job(local, rng):
        turned = {"azimuth_deg": rng.uniform(-30, 30)}
        kernel = {"scenario": {"model": "CDL-C", "user_ris": turned, "ris_bs": turned}}
        geometry = {"antennas": antennas, "elements": (side, side)}
        return lambda: local.design(kernel, pilots=pilots, snr_db=10, **geometry, **fields)

    return job


def given(form, antennas, side, pilots, **fields):
    def job(local, rng):
        def kernel(antennas, side):
            return cdl_kernel(antennas, (side, side), "CDL-C", turn=rng.uniform(-30, 30))

        value = {
            "dense": lambda: kernel(antennas, side),
            "kronecker": lambda: {"bs": kernel(antennas, 1), "ris": kernel(1, side)},
            "samples": lambda: gaussian_channels(rng, kernel(antennas, side), antennas, 300),
        }[form]()
        geometry = {"antennas": antennas, "elements": (side, side)}
        return lambda: local.design({form: value}, pilots=pilots, snr_db=10, **geometry, **fields)

    return job


def estimates(estimator, frames):
    def job(local, rng):
        fields = {"antennas": 4, "elements": (8, 8), "pilots": 200, "snr_db": 10}
        design = local.design(cdl_kernel(), method="random", **fields)
        received = radio(design, gaussian_channels(rng, cdl_kernel(), 4, frames), NOISE, rng)
        local.estimate(design, received[0], estimator=estimator)
        return lambda: local.estimate(design, received, estimator=estimator)

    return job


def frame(antennas, side, pilots):
    def job(local, rng):
        geometry = {"antennas": antennas, "elements": (side, side)}
        link = local.create_link("a", noise_variance=NOISE, window=8, **geometry)
        channels = site_path("b", rng.integers(160), 0.02 * np.arange(6), antennas, (side, side))
        if pilots is None:
            link.update(channel=channels[0])
            return lambda: link.update(channel=channels[1])
        design = through_client(link, channels[1:], pilots, NOISE, rng).updates[-1].next_design
        return lambda: link.update(design, radio(design, channels[0]) + normal(rng, pilots))

    return job


def draws(antennas, side, frames):
    geometry = {"antennas": antennas, "elements": (side, side)}
    return lambda local, _: lambda: local.scenario_channels(frames=frames, **geometry)


JOBS = {
    "`scenario`, 16 x 32 x 32, 256 pilots": scenario(16, 32, 256),
    "`scenario`, 8 x 24 x 24, 1,024 pilots": scenario(8, 24, 1024),
    "`scenario`, 8 x 16 x 16, 512 pilots": scenario(8, 16, 512),
    "`scenario`, 4 x 64 x 64, 64 pilots": scenario(4, 64, 64),
    "`scenario`, 4 x 24 x 24, 128 pilots, `armo`": scenario(4, 24, 128, method="armo"),
    "`scenario`, 4 x 8 x 8, 32 pilots, 32 subcarriers": scenario(
        4, 8, 32, frequencies=625e3 * np.arange(32)
    ),
    "`kronecker`, 16 x 32 x 32, 1,024 pilots": given("kronecker", 16, 32, 1024),
    "dense, 4 x 16 x 16, 400 pilots": given("dense", 4, 16, 400),
    "dense, 4 x 16 x 16, 200 pilots, 1-bit": given("dense", 4, 16, 200, phase_bits=1),
    "dense, 8 x 16 x 16, 200 pilots": given("dense", 8, 16, 200),
    "dense, 4 x 8 x 8, 2,000 pilots": given("dense", 4, 8, 2000),
    "`samples`, 8 x 10 x 10, 64 pilots": given("samples", 8, 10, 64),
    "`mmse`, 50,000 frames": estimates("mmse", 50_000),
    "`omp`, 1,000 frames": estimates("omp", 1000),
    "a frame at 4 x 16 x 16, 45 pilots": frame(4, 16, 45),
    "a frame at 4 x 32 x 32, 64 pilots": frame(4, 32, 64),
    "a `channel` frame at 8 x 10 x 10": frame(8, 10, None),
    "2,000 channels at 4 x 32 x 32": draws(4, 32, 2000),
}


def _mib(field):
    return int(re.search(rf"{field}:\s*(\d+)", Path("/proc/self/status").read_text())[1]) / 1024


def measure(name, seed):
    """Return the seconds and MiB, estimated and then measured. Each job has a new process."""
    warm_up()
    before, stages = _mib("VmRSS"), {}

    def note(_, cost, field):
        # A reader may price its stage again as it learns more.
        stages[sys._getframe(1).f_code.co_name] = cost

    with Local() as local:
        work = JOBS[name](local, np.random.default_rng(seed))
        OwnLimits.afford = note
        ctypes.CDLL(None).malloc_trim(0)
        Path("/proc/self/clear_refs").write_text("5")
        seconds = timed(work)[1]
    stages.pop("_with_kernels", None)  # That is only a floor, for a quick refusal.
    estimated = sum(cost.seconds for cost in stages.values())
    most = max(cost.memory for cost in stages.values()) / 2**20
    return (estimated, seconds), (most, _mib("VmHWM") - before)


def estimated_and_measured(bench):
    columns = (
        "Estimated, s",
        "Measured, s",
        "Factor (2)",
        "Estimated, MiB",
        "Measured, MiB",
        "Factor (2)",
    )
    bench.table("Costs in `Local`", "Job", *columns)
    with ProcessPoolExecutor(1, get_context("spawn"), max_tasks_per_child=1) as pool:
        for name in JOBS:
            cells, found = [], pool.submit(measure, name, bench.seed).result()
            for pair, least in zip(found, (LEAST_SECONDS, LEAST_MIB), strict=True):
                low, high = sorted(max(each, least) for each in pair)
                cells += [*pair, bench.at_most(high / low, 2, "{:.1f}")]
            bench.row(name, *cells)


PARTS = (estimated_and_measured,)
