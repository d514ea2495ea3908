"""Spend a pilot now and then on what a learned kernel cannot tell about itself."""

from collections.abc import Sequence

import numpy as np

from rispilot.core.designs import Design, Method, Problem, design, score
from rispilot.core.learners.base import Learner, Probes
from rispilot.core.learners.noise import NoiseTrack
from rispilot.core.learners.tuning import Tuning

_FEWEST_FRAMES_APART = 4


def probes_due(
    frames: int, pilots: int, noise: NoiseTrack | None, comb: int, tuning: Tuning
) -> Probes:
    """Return the probes that follow `frames` learned from; `noise` is None if it was given.

    Designed pilots look only where the kernel expects energy, so every few frames one is random
    and measures what they miss. They are also nearly orthogonal, which makes noise look like
    channel; while the noise is being learned, one sometimes repeats another, `comb` before
    it, so that a subcarrier sees both.
    """
    period = max(tuning.probe_pilots // pilots, _FEWEST_FRAMES_APART)
    repeat = noise is not None and frames > 0 and (noise.wanting or frames % (2 * period) == 1)
    return Probes(comb if repeat else 0, not repeat and frames % period == period - 1, frames)


def next_design(
    learners: Sequence[Learner],
    pilots: int,
    method: Method = "armo-joint",
    seed: int = 0,
    problems: Sequence[Problem] | None = None,
) -> Design:
    """Design the next frame of links that share their patterns, with the probes that any asks.

    `problems` are what the links have left `unknown`, if that is at hand or is for another time.
    """
    problems = problems or [learner.unknown() for learner in learners]
    if method not in ("armo-joint", "armo"):
        return design(problems, pilots, method, seed)
    back, random, turn = map(max, zip(*(each.probes(pilots) for each in learners), strict=True))
    repeat, seed = 0 < back < pilots, seed + turn
    random = random and pilots > back + repeat
    hardware, rng = problems[0].hardware, np.random.default_rng([seed, 1])
    patterns = hardware.draw(int(random), rng)
    if aimed := pilots - repeat - random:
        designed = design(problems, aimed, method, seed)
        made = designed.patterns
        for learner in learners:
            made = learner.anchored(made, rng)
        if aimed == pilots and made is designed.patterns:
            return designed
        again = made.select(slice(aimed - back, aimed - back + repeat))
        patterns = made.followed_by(again).followed_by(patterns)
    return score(problems, patterns)
