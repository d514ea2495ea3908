"""Each kind of radio through each interface, on a small surface and a large one."""

import json
from itertools import product
from typing import NamedTuple

import numpy as np

from benchmarks.harness import NOISE, timed
from rispilot import Local
from tests.support.cases import band, normal, radio

DIRECT_POWER = 1e3
TILE = {"phase_bits": 1, "direct_path": True, "packet_offsets": True}
SURFACES, ESTIMATED, LEARNED = ((8, 8), (16, 16)), 20, 12


class Kind(NamedTuple):
    name: str
    hardware: dict
    pilots: int = 32
    power: bool = False

    def channels(self, bench, scenario, shape, frames, travel=None):
        """Return (F, [S,] M, N), and a column for any direct path."""
        known = {k: v for k, v in self.hardware.items() if k in ("antennas", "frequencies")}
        drawn = bench.client.scenario_channels(
            scenario=scenario,
            elements=shape,
            frames=frames,
            travel=travel,
            seed=bench.seed,
            **known,
        )
        if not self.hardware.get("direct_path"):
            return drawn
        direct = DIRECT_POWER**0.5 * normal(bench.rng(1), drawn.shape[-2], 1)
        return np.concatenate([drawn, np.broadcast_to(direct, (*drawn.shape[:-1], 1))], axis=-1)

    def hear(self, design, channels, rng):
        """Return the name of what the radio reports, and the frames of it."""
        received = radio(design, channels, NOISE, rng)
        if self.power:
            return "power_db", 20 * np.log10(np.abs(received))
        if self.hardware.get("packet_offsets"):
            received = received * np.exp(2j * np.pi * rng.random((*received.shape[:-1], 1)))
        return "received", received


KINDS = (
    Kind("2 chains", {"antennas": 4, "rf_chains": 2}),
    Kind("digital", {"antennas": 4, "rf_chains": 4}),
    Kind("32 subcarriers", {"antennas": 4, "frequencies": band()}, 16),
    Kind("packets", {"antennas": 2, "rf_chains": 2} | TILE, 64),
    Kind("power", {"antennas": 1} | TILE, 64, power=True),
)


def _scenarios(bench, stream):
    """Yield new bearings, so that no interface has seen the kernel."""
    rng = bench.rng(stream)
    while True:
        hop = {"azimuth_deg": rng.uniform(-45, 45)}
        yield {"model": "CDL-C", "user_ris": hop, "ris_bs": hop}


def _options(bench, fields):
    """Yield the command line's words for a request's fields."""
    for name, value in fields.items():
        yield f"--{name.replace('_', '-')}"
        if isinstance(value, np.ndarray):
            np.save(bench.folder / f"{name}.npy", value)
            yield f"{name}.npy"
        elif value is not True:
            yield "x".join(map(str, value)) if name == "elements" else str(value)


def _row(bench, name, shape, seconds):
    bench.row(name, "{} x {}".format(*shape), *(f"{1e3 * each:,.1f}" for each in seconds))


def _designed(bench, local, fields, scenarios):
    """Return the design and its time for each interface. The command's is in design.npz."""
    client, kernels = bench.client, [{"scenario": each} for each in scenarios]
    given = {"kernels": kernels} if kernels[1:] else {"kernel": kernels[0]}
    fields = fields | {"noise_variance": NOISE}
    if fields.get("direct_path"):
        fields["direct_kernel"] = DIRECT_POWER
    words = "--scenarios" if kernels[1:] else "--scenario", *map(json.dumps, scenarios)
    words = *words, *_options(bench, fields), "--out", "design.npz"
    return (
        timed(lambda: local.design(**given, **fields)),
        timed(lambda: client.design(**given, **fields)),
        timed(lambda: bench.command("design", *words)),
    )


def designs(bench):
    columns = "Radio", "Surface", "`Local`", "HTTP", "Command line"
    bench.table("A design for a new `scenario`, in ms", *columns)
    local, scenarios = bench.enter_context(Local()), _scenarios(bench, 2)
    jobs = *((kind, 1) for kind in KINDS), (Kind("4 users", {"antennas": 4}), 4)
    for (kind, users), shape in product(jobs, SURFACES):
        fields = kind.hardware | {"elements": shape, "pilots": kind.pilots}
        made = _designed(bench, local, fields, [next(scenarios) for _ in range(users)])
        _row(bench, kind.name, shape, [seconds for _, seconds in made])


def _estimated(bench, local, kind, shape, scenario):
    """Return each interface's seconds. All but the command have the design factored already."""
    fields = kind.hardware | {"elements": shape, "pilots": kind.pilots}
    (near, _), (far, _), _ = _designed(bench, local, fields, [scenario])
    name, heard = kind.hear(far, kind.channels(bench, scenario, shape, ESTIMATED), bench.rng(3))
    words = "--design", "design.npz", *_options(bench, {name: heard}), "--out", "channel.npy"
    with bench.client.stream(far) as stream:
        calls = (
            lambda: local.estimate(near, **{name: heard}),
            lambda: bench.client.estimate(far, **{name: heard}),
            # Binary frames are complex samples, so readings of power go one frame at a time.
            lambda: (
                [stream.send(power_db=y) for y in heard]
                if kind.power
                else stream.send_frames(heard)
            ),
            lambda: bench.command("estimate", *words),
        )
        return [timed(call, 3)[1] for call in calls]


def estimates(bench):
    columns = "Radio", "Surface", "`Local`", "HTTP", "Stream", "Command line"
    bench.table(f"Estimates of {ESTIMATED} frames by a design, in ms", *columns)
    local, scenarios = bench.enter_context(Local()), _scenarios(bench, 4)
    for kind, shape in product(KINDS, SURFACES):
        _row(bench, kind.name, shape, _estimated(bench, local, kind, shape, next(scenarios)))


def _log(bench, local, kind, shape, scenario):
    """Record a link that designs its own frames, for a user who moves."""
    link, rng = local.create_link("logged", elements=shape, **kind.hardware), bench.rng(5)
    frames = []
    for channel in kind.channels(bench, scenario, shape, LEARNED, travel=0.01):
        design = link.design(kind.pilots, warn=False)
        name, heard = kind.hear(design, channel, rng)
        patterns = {"phase_shifts": design.phase_shifts, "combiners": design.combiners}
        frames.append({k: v for k, v in patterns.items() if v is not None} | {name: heard})
        link.update(**frames[-1])
    link.delete()
    return frames


def _learned(bench, local, fields, frames):
    """Return each interface's seconds for a frame."""

    def through(interface):
        link = interface.create_link("replayed", **fields)
        for frame in frames:
            link.update(**frame)
        link.delete()

    np.savez(bench.folder / "log.npz", **{k: [frame[k] for frame in frames] for k in frames[0]})
    words = "--log", "log.npz", *_options(bench, fields), "--out", "learned.npz"
    calls = (
        lambda: through(local),
        lambda: through(bench.client),
        lambda: bench.command("learn", *words),
    )
    return [timed(call)[1] / len(frames) for call in calls]


def links(bench):
    columns = "Radio", "Surface", "`Local`", "HTTP", "Command line"
    bench.table(f"A new link learns a log of {LEARNED} frames, in ms a frame", *columns)
    local, scenarios = bench.enter_context(Local()), _scenarios(bench, 6)
    one_chain = Kind("one chain", {"antennas": 4}, 16)
    for kind, shape in *product((one_chain, *KINDS), SURFACES), (one_chain, (32, 32)):
        frames = _log(bench, local, kind, shape, next(scenarios))
        _row(
            bench,
            kind.name,
            shape,
            _learned(bench, local, kind.hardware | {"elements": shape}, frames),
        )


PARTS = designs, estimates, links
