"""Hold part of every pilot at one strong pattern, which then serves as its phase reference."""

import numpy as np

from rispilot.core.hardware import Hardware
from rispilot.core.patterns import Patterns


def held(
    patterns: Patterns, anchor: Patterns, share: float, hardware: Hardware, rng: np.random.Generator
) -> Patterns:
    """Return `patterns` with a random `share` of each one's settings as those of one `anchor`."""
    lines = rng.random((len(patterns), hardware.lines)) < share
    shifts = np.where(lines[:, hardware.line_of], anchor.phase_shifts, patterns.phase_shifts)
    if not hardware.combines:
        return patterns.with_shifts(shifts)
    weights = rng.random(patterns.combiners.shape) < share
    return Patterns(np.where(weights, anchor.combiners, patterns.combiners), shifts)
