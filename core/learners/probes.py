"""Spend a pilot now and then on what a learned kernel cannot tell about itself."""

import numpy as np

from rispilot.core.designs import Design, Method, Problem, design, score
from rispilot.core.patterns import Patterns

_FEWEST_PILOTS = 8
_PROBE_PERIOD, _REPEAT_PERIOD, _FIRST_REPEATS = 4, 8, 4


def with_probes(
    problem: Problem, pilots: int, method: Method, seed: int, frames: int, noise_known: bool
) -> Design:
    """Design a link's next frame, after `frames` learned from.

    Designed pilots look only where the kernel expects energy, so every few frames one is random
    and measures what they miss. They are also nearly orthogonal, which makes noise look like
    channel; while the noise is being learned, one sometimes repeats its neighbour.
    """
    repeat = not noise_known and (0 < frames <= _FIRST_REPEATS or frames % _REPEAT_PERIOD == 1)
    probe = frames % _PROBE_PERIOD == _PROBE_PERIOD - 1
    # A fresh seed keeps the pilots moving while the kernel is still too flat to steer them.
    seed += frames
    if pilots < _FEWEST_PILOTS or not (repeat or probe):
        return design(problem, pilots, method, seed)
    patterns = design(problem, pilots - 1, method, seed).patterns
    if repeat:
        return score(problem, patterns.select(np.minimum(np.arange(pilots), pilots - 2)))
    extra = problem.hardware.draw(1, np.random.default_rng([seed, 1]))
    combiners = np.vstack([patterns.combiners, extra.combiners])
    return score(
        problem, Patterns(combiners, np.vstack([patterns.phase_shifts, extra.phase_shifts]))
    )
