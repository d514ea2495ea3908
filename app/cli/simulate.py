"""`rispilot simulate`."""

import multiprocessing
import signal
from argparse import Namespace
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor, as_completed
from typing import Any, NamedTuple

import numpy as np

from rispilot.app.cli import report
from rispilot.app.cli.inputs import Inputs
from rispilot.app.cli.progress import progress
from rispilot.app.errors import InputError
from rispilot.app.files import Files
from rispilot.app.machine import cores
from rispilot.app.schemas.kernels import ScenarioSpec
from rispilot.app.schemas.wire import validated
from rispilot.app.services.reading.learnable import require_learnable
from rispilot.app.services.stored.scenarios import build_scenario
from rispilot.app.settings import Limits, OwnLimits
from rispilot.core.designs.methods import objection
from rispilot.core.hardware import Hardware
from rispilot.core.learners import ChannelFrame, LinkModel, learn_batch
from rispilot.core.simulation import LEARNERS, SCHEMES, Experiment, User, evaluate, method_of, train
from rispilot.core.warmup import warm_up


class _Plan(NamedTuple):
    snr_sweep: list[float]
    pilot_sweep: list[int]
    trials: int
    training_frames: int
    curves: int


_FULL = _Plan(
    [-20, -15, -10, -5, 0, 5, 10, 15, 20],
    [4, 7, 10, 15, 20, 30, 45, 60, 80, 100, 125, 150, 175, 200, 225, 240, 256],
    trials=300,
    training_frames=100,
    curves=6,
)
_QUICK = _Plan(
    [-10, 0, 10], [5, 15, 30, 60, 120, 200, 256], trials=60, training_frames=20, curves=2
)


def simulate(options: Namespace) -> None:
    """Run both sweeps and the learning curve on all cores, and report them."""
    limits, usual = OwnLimits.of_this_machine(), _QUICK if options.quick else _FULL
    plan = _Plan(
        *(getattr(options, name, None) or value for name, value in usual._asdict().items())
    )
    _require_sane(options, plan, limits)
    inputs = Inputs(options, Files(limits), assumed={"antennas": 4, "elements": [8, 8]})
    schemes = _schemes(options, inputs.hardware)
    if LEARNERS.keys() & schemes or options.channels is not None:
        require_learnable(inputs.hardware, limits, "elements")
    with progress("preparing"):
        experiment = Experiment(inputs.hardware, _users(inputs, plan, limits), options.seed)
        warm_up()  # Compiled once here, and loaded from the cache by each process.
    options.out.mkdir(parents=True, exist_ok=True)
    by_snr = [
        (scheme, options.pilots, float(snr)) for scheme in schemes for snr in sorted(plan.snr_sweep)
    ]
    by_pilots = [
        (scheme, count, options.snr_db) for scheme in schemes for count in sorted(plan.pilot_sweep)
    ]
    # The slowest go first, so that no core is left alone at the end.
    points = sorted({*by_snr, *by_pilots}, key=lambda job: (job[0] != "armo-trained", -job[1], job))
    jobs: dict[Any, tuple[Callable[..., Any], tuple[Any, ...]]] = {
        job: (evaluate, job) for job in points
    }
    learners = [scheme for scheme in schemes if scheme in LEARNERS]
    for scheme in learners:
        for run in range(plan.curves):
            jobs[scheme, run] = _curve, (scheme, options.curve_pilots, options.snr_db, run)
    jobs["known"] = evaluate, ("armo", options.curve_pilots, options.snr_db)
    done = _run(experiment, jobs, options.jobs or cores())
    report.sweeps(options.out, [done[job] for job in by_snr], [done[job] for job in by_pilots])
    if learners:
        curves = {
            name: np.mean([done[name, run] for run in range(plan.curves)], axis=0)
            for name in learners
        }
        report.learning_curve(options.out, curves, done["known"])
    print(report.pilot_table([done[job] for job in by_pilots]))
    print(f"Figures and tables are in {options.out}")


def _schemes(options: Namespace, hardware: Hardware) -> list[str]:
    asked = [name for item in options.schemes or SCHEMES for name in item.split(",")]
    if unknown := set(asked) - set(SCHEMES):
        raise InputError(f"There is no scheme {min(unknown)!r}. Choose from {', '.join(SCHEMES)}.")
    reasons = {scheme: objection(method_of(scheme), hardware, 1) for scheme in asked}
    if options.schemes and (reason := next(filter(None, reasons.values()), None)):
        raise InputError(reason)
    return [scheme for scheme in SCHEMES if scheme in asked and not reasons[scheme]]


def _require_sane(options: Namespace, plan: _Plan, limits: Limits) -> None:
    limits.require("pilots", max(options.pilots, options.curve_pilots, *plan.pilot_sweep), "pilots")
    limits.require("frames", plan.trials + plan.training_frames, "trials and training frames")
    if not all(abs(snr) <= 200 for snr in (options.snr_db, *plan.snr_sweep)) or options.seed < 0:
        raise InputError("Each SNR must lie within +-200 dB, and --seed cannot be negative.")


def _users(inputs: Inputs, plan: _Plan, limits: Limits) -> list[User]:
    options, hardware, scenarios = inputs.options, inputs.hardware, inputs.scenarios()
    if options.channels is not None:
        if scenarios:
            raise InputError("Give --channels or a scenario, not both.")
        files = map(inputs.files.open, options.channels)
        replayed = [inputs.channels(file, "channels", hardware.columns) for file in files]
        inputs.report()
        return [
            _replay(_by_frame(each, hardware), hardware, plan, options.seed) for each in replayed
        ]
    inputs.report()
    if hardware.direct_path:
        raise InputError(
            "A scenario has no direct path. Replay channels that have one with --channels."
        )
    rng, users = np.random.default_rng(options.seed), []
    for scenario in scenarios or [{}]:
        model = build_scenario(validated(ScenarioSpec, scenario), hardware)
        frames = plan.trials + plan.training_frames
        limits.afford(model.kernel_cost + model.channels_cost(frames), "elements")
        trials, training = (
            model.channels(count, rng) for count in (plan.trials, plan.training_frames)
        )
        users.append(User(model.kernel, _by_frame(training, hardware), _by_frame(trials, hardware)))
    return users


def _by_frame(channels: np.ndarray, hardware: Hardware) -> np.ndarray:
    return channels.reshape(-1, hardware.subcarriers, *channels.shape[-2:])


def _replay(channels: np.ndarray, hardware: Hardware, plan: _Plan, seed: int) -> User:
    """One random half gives the known kernel and the training; the other half is scored."""
    channels = np.random.default_rng(seed).permutation(
        channels[channels[..., : hardware.elements].any(axis=(1, 2, 3))]
    )
    known, trials = np.array_split(channels, 2)
    problem = (
        learn_batch(LinkModel(hardware), ChannelFrame(np.concatenate(known)))
        if len(trials) > 1
        else None
    )
    if problem is None:
        raise InputError("--channels needs at least 4 channels that are not all zero.")
    return User(problem.kernel, known[: plan.training_frames], trials[: plan.trials])


def _curve(experiment: Experiment, scheme: str, pilots: int, snr_db: float, run: int) -> np.ndarray:
    rng, users = np.random.default_rng([experiment.seed, run]), experiment.users
    frames = min(len(user.training) for user in users)
    drawn = [
        rng.permutation(np.concatenate([user.training, user.trials]))[:frames] for user in users
    ]
    return train(experiment, scheme, pilots, snr_db, np.stack(drawn, axis=1))[1]


def _run(
    experiment: Experiment,
    jobs: dict[Any, tuple[Callable[..., Any], tuple[Any, ...]]],
    processes: int,
) -> dict[Any, Any]:
    pool = ProcessPoolExecutor(
        processes,
        multiprocessing.get_context("spawn"),
        signal.signal,
        (signal.SIGINT, signal.SIG_IGN),
    )
    try:
        with progress("simulating", len(jobs), "point") as bar:
            futures = {
                pool.submit(call, experiment, *arguments): key
                for key, (call, arguments) in jobs.items()
            }
            done = {}
            for future in as_completed(futures):
                done[futures[future]] = future.result()
                bar.update()
        return done
    except KeyboardInterrupt:
        for child in multiprocessing.active_children():
            child.terminate()
        raise
    finally:
        pool.shutdown(cancel_futures=True)
