"""What each of the learner's components, rules and tuned constants earns, in process."""

from concurrent.futures import ProcessPoolExecutor
from dataclasses import fields, replace
from multiprocessing import get_context

import numpy as np

from benchmarks.harness import NOISE
from rispilot.core.channel import Hop, PlanarArray, Scenario
from rispilot.core.hardware import Hardware
from rispilot.core.learners import AutoLearner, LinkModel
from rispilot.core.learners.components import blank_components
from rispilot.core.learners.tuning import RULES, Tuning
from tests.support.cases import (
    band,
    covariance,
    gaussian_channels,
    normal,
    plain_scenario,
    radio_gains,
    site_path,
    site_users,
)
from tests.support.links import in_process

# Smaller arrays than the learner was tuned on, with other models, bearings, users and speeds.
HARDWARE, FRAMES = Hardware(2, 36, (6, 6)), 90
LATE, DRAWS = slice(60, FRAMES), 2
# A share is halved as a distance from one.
SHARES = {"fade", "forgetting", "flattening"}
BAND = replace(HARDWARE, frequencies=band(16))
OF_A_BAND = ["delay_spectra", "delay_step_rows", "joint_rows", "tested_rows"]


def cases(rng):
    """Return each case's channels and pilots."""

    def scenario(model, spacing=0.3, coupled=False):
        hop = Hop(model, azimuth_deg=rng.uniform(-40, 40))
        bs = PlanarArray("dipole", (1, 2), spacing, coupled, coupled)
        return Scenario(bs, PlanarArray("patch", (6, 6), spacing, coupled, coupled), hop, hop)

    def path(site, distances):
        return site_path(site, rng.integers(160), distances, 2, (6, 6))

    steps, gains = np.arange(FRAMES), radio_gains(rng, FRAMES)
    before, after = scenario("CDL-E").channels(50, rng), scenario("CDL-C").channels(40, rng)
    return {
        "independent": (scenario("CDL-C").channels(FRAMES, rng), 20),
        "uncalibrated": (
            scenario("CDL-C").channels(FRAMES, rng) * np.exp(0.6 * normal(rng, 36)),
            20,
        ),
        "coupled": (scenario("CDL-B", 0.2, True).channels(FRAMES, rng), 24),
        "no structure": (gaussian_channels(rng, covariance(rng, 72, 6), 2, FRAMES), 20),
        "new users": (np.concatenate([path("b", [0.0]) for _ in steps]), 8),
        "a change": (np.concatenate([before, after]), 20),
        "moving": (path("b", 0.05 * steps), 3),
        "moving, gains": (scenario("CDL-C").channels(FRAMES, rng, 0.03) * gains, 6),
        "still": (normal(rng, 1, 2, 36) * gains, 12),
    }


def band_cases(rng):
    """Return the same over a band."""
    scenario = plain_scenario(2, (6, 6), "CDL-C", 0.3, rng.uniform(-40, 40), BAND.frequencies)
    users = site_users("b", rng.permutation(160)[:FRAMES], 2, (6, 6), BAND.frequencies)
    return {"independent": (scenario.channels(FRAMES, rng), 10), "new users": (users, 8)}


def scores(job):
    """Return each case's NMSE, and how hopeful the link was at worst."""
    hardware, drawn, tuning, seed, draw = job
    found = []
    for channels, pilots in drawn(np.random.default_rng([seed, draw])).values():
        learner = AutoLearner(LinkModel(hardware, NOISE, tuning=tuning))
        score = in_process(learner, channels, pilots, NOISE, np.random.default_rng(draw))
        found.append((score.nmse_db(LATE), score.hope_range_db()[1]))
    return found


def variants(parts, constants):
    """Yield each name with its tuning: without a component or rule, or with a constant moved."""
    for name in parts:
        yield f"without {name}", Tuning(without=frozenset({name}))
    for field in fields(Tuning):
        for factor in (0.5, 2) if field.name in constants else ():
            value = (
                field.default * factor**3
                if field.name.endswith("floor")
                else field.default * factor
            )
            value = 1 - (1 - field.default) * factor if field.name in SHARES else value
            value = type(field.default)(value)
            yield f"{field.name} {value:.3g}", Tuning(**{field.name: value})


def one_subcarrier(bench):
    parts = *blank_components(LinkModel(HARDWARE)), *RULES
    constants = {field.name for field in fields(Tuning)} - {"without", "dense_entries", *OF_A_BAND}
    _table(bench, HARDWARE, cases, variants(parts, constants))


def over_a_band(bench):
    _table(bench, BAND, band_cases, variants(["delayed waves", "fixed hop"], OF_A_BAND))


def _table(bench, hardware, drawn, changed):
    names, tunings = zip(("as released", Tuning()), *changed, strict=True)
    title = f"Ablation, {hardware.subcarriers} x 2 x 6 x 6, frames 61 to 90, {DRAWS} draws"
    columns = "Variant", *drawn(bench.rng()), "Worst", "Most hopeful"
    bench.table(f"{title}: NMSE in dB, then dB lost", *columns)
    jobs = [(hardware, drawn, each, bench.seed, draw) for each in tunings for draw in range(DRAWS)]
    with ProcessPoolExecutor(mp_context=get_context("spawn")) as pool:
        results, released = pool.map(scores, jobs), None
        for name in names:
            errors, hopes = np.mean([next(results) for _ in range(DRAWS)], axis=0).T
            shown = errors if released is None else errors - released
            released = errors if released is None else released
            worst = "" if shown is errors else shown.max()
            bench.row(name, *shown, worst, f"{hopes.max():+.1f}")


PARTS = one_subcarrier, over_a_band
