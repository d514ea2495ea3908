"""Cases, clocks, a running service, and tables that mark each miss."""

import subprocess
import tempfile
import time
from contextlib import ExitStack
from functools import cache, cached_property
from pathlib import Path
from typing import NamedTuple

import numpy as np
from threadpoolctl import threadpool_info

from rispilot import Client
from rispilot.core.designs import Problem, score
from rispilot.core.designs.paper import algorithm_1
from rispilot.core.hardware import Hardware
from rispilot.core.kernels import DenseKernel
from rispilot.core.warmup import warm_up
from tests.support.cases import cdl_kernel
from tests.support.servers import COMMAND, Server

NOISE = 0.1


class Case(NamedTuple):
    antennas: int = 4
    shape: tuple = (8, 8)
    model: str = "CDL-A"
    spacing: float = 0.25
    turn: float = 0.0

    def __str__(self):
        if self == Case():
            return "standard"
        wide = f", {self.spacing} λ" * (self.spacing != 0.25)
        return f"{self.antennas} x {self.shape[0]} x {self.shape[1]}, {self.model}{wide}"

    @property
    def kernel(self):
        return cdl_kernel(*self)

    @property
    def geometry(self):
        return {"antennas": self.antennas, "elements": self.shape}

    def problem(self):
        hardware = Hardware(self.antennas, self.shape[0] * self.shape[1], self.shape)
        return Problem(DenseKernel(self.kernel, self.antennas), hardware, NOISE)


class Baseline(NamedTuple):
    nmse_db: float
    seconds: float


def timed(work, repeats=1):
    """Return the last result of `work`, and its median time."""
    times = []
    for _ in range(repeats):
        start = time.perf_counter()
        result = work()
        times.append(time.perf_counter() - start)
    return result, float(np.median(times))


@cache
def paper(case, pilots):
    """Algorithm 1 in this process: the patterns alone, with no scoring, parsing or storing."""
    problem = case.problem()
    patterns, seconds = timed(lambda: algorithm_1(problem, pilots, np.random.default_rng(0)))
    return Baseline(score(problem, patterns).nmse_db, seconds)


class Bench(ExitStack):
    def __init__(self, seed):
        super().__init__()
        self.seed, self.met, self.checked, self._servers = seed, 0, 0, 0
        self.folder = Path(self.enter_context(tempfile.TemporaryDirectory()))
        self.scales = np.random.default_rng()
        warm_up()
        blas = threadpool_info()[0]
        print(f"Seed {seed}; {blas['internal_api']} {blas['architecture']}, one thread.")

    def rng(self, *stream):
        return np.random.default_rng([self.seed, *stream])

    @cached_property
    def cases(self):
        """The standard case, then others whose orientation the seed picks."""
        others = [
            (4, (8, 8), "CDL-B", 0.25),
            (4, (8, 8), "CDL-D", 0.25),
            (2, (8, 12), "CDL-C", 0.5),
            (8, (6, 6), "CDL-E", 0.25),
            (1, (12, 12), "CDL-C", 0.25),
        ]
        return [
            Case(),
            *(Case(*other, round(self.rng(n).uniform(-45, 45))) for n, other in enumerate(others)),
        ]

    def new_server(self, *arguments, **variables):
        self._servers += 1
        return Server(self.folder / f"server{self._servers}", *arguments, **variables)

    @cached_property
    def server(self):
        return self.enter_context(self.new_server())

    @cached_property
    def client(self):
        return self.enter_context(Client(self.server.url))

    def command(self, *words):
        subprocess.run([COMMAND, *words], cwd=self.folder, check=True, capture_output=True)

    def design(self, case, repeats=3, **fields):
        """Time a design through HTTP. Each call has a new scale, so no kernel was seen before."""
        scales = list(self.scales.uniform(1, 2, repeats))
        kernels, client = [case.kernel * scale for scale in scales], self.client
        return timed(
            lambda: client.design(kernels.pop(), snr_db=10, **case.geometry, **fields), repeats
        )

    def table(self, title, *columns):
        print(f"\n### {title}\n")
        self.row(*columns)
        print("|" + "---|" * len(columns))

    def row(self, *cells):
        print(
            "| " + " | ".join(f"{c:.2f}" if isinstance(c, float) else str(c) for c in cells) + " |",
            flush=True,
        )

    def at_most(self, value, target, form="{:.2f}"):
        return self._judged(value <= target, form.format(value))

    def at_least(self, value, target, form="{:.0f}x"):
        return self._judged(value >= target, form.format(value))

    def _judged(self, met, text):
        self.met, self.checked = self.met + bool(met), self.checked + 1
        return text if met else f"**{text} miss**"
