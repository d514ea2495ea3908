"""The combiner and phase shifts that maximise the received power on known channels."""

from typing import NamedTuple

import numpy as np

from rispilot.core.arrays import Complex, decibels, power
from rispilot.core.compiled.solver import Effort
from rispilot.core.cost import Cost
from rispilot.core.designs.controls import to_controls, to_patterns
from rispilot.core.designs.stepwise import strengthen
from rispilot.core.hardware import Hardware
from rispilot.core.kernels import FactorKernel
from rispilot.core.patterns import Patterns

_EXPLORE = Effort(rounds=5, relaxed=2, steps=8, restarts=16)
_FROM_STATES = Effort(rounds=3, relaxed=-1, steps=8, restarts=16)
_FINISH = Effort(rounds=8, relaxed=-1, steps=12, restarts=64)


class Beam(NamedTuple):
    """One pattern, its mean noise-free power, and the best power of the direct path alone."""

    pattern: Patterns
    gain_db: float
    direct_gain_db: float | None


def beamform(channels: Complex, hardware: Hardware) -> Beam:
    """Return the one beam that is best on average over `channels`, (S, M, columns)."""
    pattern = _strongest(channels, hardware)
    direct_gain_db = None
    if hardware.direct_path:
        bare = Hardware(hardware.antennas, 1, combiner_states=hardware.combiner_states)
        direct = channels[:, :, -1:]
        direct_gain_db = decibels(float(power(_strongest(direct, bare).observe(direct)).mean()))
    return Beam(pattern, decibels(float(power(pattern.observe(channels)).mean())), direct_gain_db)


def beam_cost(hardware: Hardware, channels: int) -> Cost:
    """Return the cost of `beamform`."""
    entries = hardware.columns**2
    return Cost.of(20 * entries * (100 + channels), 4 * entries + 4 * channels * hardware.size)


def _strongest(channels: Complex, hardware: Hardware) -> Patterns:
    rng = np.random.default_rng(0)
    unit = channels / (np.abs(channels).max() or 1.0)
    kernel = FactorKernel(unit.reshape(len(unit), -1).T, hardware.antennas)
    starts = int(
        np.clip((60_000 if hardware.discrete else 20_000) // (kernel.columns**2 + 1500), 2, 32)
    )
    fixed = np.ones((starts, int(hardware.direct_path)))
    controls = to_controls(hardware.draw(starts, rng), fixed, hardware, np.float64)
    nothing = np.zeros((0, *unit.shape[1:]), complex)

    def improve(start: int, effort: Effort) -> float:
        pattern = strengthen(kernel, nothing, controls, start, hardware, effort, rng)
        return float(power(pattern.observe(unit)).sum())

    # Relaxed starts all find the same continuous beam, so half of them skip that stage.
    gains = [improve(start, _FROM_STATES if start % 2 else _EXPLORE) for start in range(starts)]
    best = int(np.argmax(gains))
    improve(best, _FINISH)
    return to_patterns(controls, hardware).select(slice(best, best + 1))
