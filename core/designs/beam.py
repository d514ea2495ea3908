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
    """A beam, its mean noise-free power, and the best power of the direct path alone.

    Attributes:
        combiners: (1, M) for all the channels, or with several chains (S, M), one for each.
        phase_shifts: (N,).
    """

    combiners: Complex
    phase_shifts: Complex
    gain_db: float
    direct_gain_db: float | None


def beamform(channels: Complex, hardware: Hardware) -> Beam:
    """Maximise the mean of |conj(w) @ H @ v|^2 over `channels` H, (S, M, columns).

    With several chains w is H v / |H v|, so that the power is |H v|^2.
    """
    seen, searched, gathered = channels, hardware, 1
    if hardware.rf_chains > 1:
        seen, searched = channels.reshape(-1, 1, hardware.columns), hardware.one_antenna
        gathered = hardware.antennas

    def gain_db(pattern: Patterns, through: Complex) -> float:
        return decibels(gathered * float(power(pattern.observe(through)).mean()))

    pattern, direct_gain_db = _strongest(seen, searched), None
    if hardware.direct_path:
        bare = Hardware(searched.antennas, 1, combiner_states=searched.combiner_states)
        direct_gain_db = gain_db(_strongest(seen[:, :, -1:], bare), seen[:, :, -1:])
    combiners = pattern.combiners[0]
    if hardware.rf_chains > 1:
        combiners = _unit(pattern.observe(seen).reshape(len(channels), -1))
    return Beam(combiners, pattern.phase_shifts[0], gain_db(pattern, seen), direct_gain_db)


def _unit(vectors: Complex) -> Complex:
    peaks = np.abs(vectors).max(axis=1, keepdims=True)
    scaled = np.divide(vectors, peaks, out=np.ones_like(vectors), where=peaks > 0)
    return np.asarray(scaled / np.linalg.norm(scaled, axis=1, keepdims=True))


def beam_cost(hardware: Hardware, channels: int) -> Cost:
    """Return the cost of `beamform`."""
    entries, rows = (
        hardware.columns**2,
        channels * (hardware.antennas if hardware.rf_chains > 1 else 1),
    )
    return Cost.of(20 * entries * (100 + rows), 4 * entries + 4 * channels * hardware.size)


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
