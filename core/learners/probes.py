"""Spend a pilot now and then on what a learned kernel cannot tell about itself."""

from collections.abc import Sequence

import numpy as np

from rispilot.core.designs import Design, Method, design, score
from rispilot.core.learners.base import Learner, Probes

_FEWEST_PILOTS = 8
_PROBE_PERIOD, _REPEAT_PERIOD, _FIRST_REPEATS = 4, 8, 4


def probes_due(frames: int, noise_known: bool) -> Probes:
    """Return the probes that follow `frames` learned from.

    Designed pilots look only where the kernel expects energy, so every few frames one is random
    and measures what they miss. They are also nearly orthogonal, which makes noise look like
    channel; while the noise is being learned, one sometimes repeats its neighbour.
    """
    repeat = not noise_known and (0 < frames <= _FIRST_REPEATS or frames % _REPEAT_PERIOD == 1)
    return Probes(repeat, not repeat and frames % _PROBE_PERIOD == _PROBE_PERIOD - 1, frames)


def next_design(
    learners: Sequence[Learner], pilots: int, method: Method = "armo-joint", seed: int = 0
) -> Design:
    """Design the next frame of links that share their patterns, with the probes that any asks."""
    problems = [learner.problem for learner in learners]
    if method not in ("armo-joint", "armo"):
        return design(problems, pilots, method, seed)
    repeat, random, turn = map(max, zip(*(learner.probes for learner in learners), strict=True))
    seed += turn
    if pilots < _FEWEST_PILOTS or not (repeat or random):
        return design(problems, pilots, method, seed)
    patterns = design(problems, pilots - repeat - random, method, seed).patterns
    if repeat:
        patterns = patterns.followed_by(patterns.select(slice(-1, None)))
    if random:
        patterns = patterns.followed_by(
            problems[0].hardware.draw(1, np.random.default_rng([seed, 1]))
        )
    return score(problems, patterns)
