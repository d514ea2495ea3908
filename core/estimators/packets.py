"""Estimate from packets that keep no phase, and say honestly what that costs."""

import math
from collections.abc import Callable
from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np

from rispilot.core.arrays import Real, complex_normal, power
from rispilot.core.cost import Cost
from rispilot.core.estimators.alignment import aligned, aligning_cost, nearest
from rispilot.core.hardware import Hardware
from rispilot.core.kernels import Kernel
from rispilot.core.observation import Observation
from rispilot.core.packets import rounding_of

if TYPE_CHECKING:
    from rispilot.core.estimators.estimator import Estimate, Estimator

# The pairs of rows that a simulation goes through, in at least and at most so many frames.
_SIMULATED, _FEWEST_FRAMES, _MOST_FRAMES = 2**19, 3, 128
# The share of the timing offsets that the subcarriers tell apart, which a simulation draws from.
_TIMING_SHARE = 0.1


class PacketEstimator:
    """Takes the offsets out, and leaves the rest to a `coherent` one for a kernel and noise."""

    def __init__(
        self,
        kernel: Kernel,
        hardware: Hardware,
        noise_variance: float,
        coherent: Callable[[Kernel, float], Estimator],
    ) -> None:
        self._kernel, self._hardware, self._noise = kernel, hardware, noise_variance
        self._coherent, self._usual = coherent, coherent(kernel, noise_variance)
        self._errors: dict[tuple[bytes, bool, int], float] = {}

    def aligned(self, observed: Observation) -> Observation:
        """Return `observed` as a radio that keeps its phase would have it."""
        values, hardware = observed.snapshots.astype(complex), self._hardware
        for chosen, _ in observed.by_amplitudes(hardware.subcarriers):
            alike = observed.select(chosen)
            values[chosen] = aligned(alike, hardware, self._kernel, self._noise)
        return replace(observed, values=values.reshape(observed.values.shape), power_only=False)

    def mmse(self, observed: Observation) -> Estimate:
        """Return the estimate at the likeliest offsets, with the error of the sparsest frame."""
        hardware, rounding = self._hardware, rounding_of(observed)
        found = self._after(observed, rounding).mmse(self.aligned(observed))
        moduli = np.abs(observed.snapshot_symbols)
        frames = moduli.reshape(-1, min(hardware.subcarriers, len(moduli)), moduli.shape[1])
        sent = np.zeros((frames.shape[1], len(observed.patterns)))
        pilots = slice(None) if observed.indices is None else observed.indices
        sent[:, pilots] = frames[np.count_nonzero(frames, axis=(1, 2)).argmin()]
        added = self._simulated(sent, observed.power_only, rounding)
        # An offset takes up half a complex sample's surprise.
        shared = 1 if observed.power_only else hardware.rf_chains * hardware.subcarriers
        return found._replace(error=found.error + added, fit=found.fit / (1 - 0.5 / shared))

    def added_error(self, pilots: int) -> float:
        """Return the squared error that the offsets add to that of whole frames."""
        return self._simulated(np.ones((1, pilots)), False, 0.0)

    def _after(self, observed: Observation, rounding: float) -> Estimator:
        """Power ties no subcarrier's phase to the next, and its steps are noise."""
        if not observed.power_only:
            return self._usual
        steps = rounding * float(power(observed.demodulated()).mean())
        return self._coherent(self._kernel.narrowband, self._noise + steps)

    def _simulated(self, symbols: Real, power_only: bool, rounding: float) -> float:
        """Measure it, since a search can end at a wrong answer that no curvature would show."""
        key = symbols.tobytes(), power_only, round(math.log(rounding + 1e-7))
        if (error := self._errors.get(key)) is None:
            hardware, rng = self._hardware, np.random.default_rng(0)
            clean = self._drawn(symbols, power_only, rng)
            sent = _as_packets(clean, hardware, power_only, (6 * rounding) ** 0.5, rng)
            wanted = self._usual.mmse(clean).channels
            found = self._after(sent, rounding).mmse(self.aligned(sent)).channels
            errors = nearest(found, wanted, hardware, power_only) - wanted
            error = float(power(errors[..., : hardware.elements]).sum()) / len(errors)
            self._errors = dict([*self._errors.items()][-3:]) | {key: error}
        return error

    def _drawn(self, symbols: Real, power_only: bool, rng: np.random.Generator) -> Observation:
        """Return frames of channels that are the part of a draw which these pilots can see."""
        usual, subcarriers = self._usual, self._hardware.subcarriers
        patterns, frames = usual.patterns, _frames(self._hardware, len(usual.patterns), power_only)
        white = complex_normal(rng, frames * subcarriers, len(patterns) * patterns.chains)
        channels = usual.whole.channels(white.reshape(frames, -1) if usual.joint else white)
        symbols = np.tile(symbols, (frames if len(symbols) > 1 else 1, 1))
        values = patterns.observe(channels) * symbols[:, :, None]
        values += self._noise**0.5 * complex_normal(rng, *values.shape)
        return Observation.of_frames(patterns, values, None, symbols, subcarriers)


def packet_cost(
    hardware: Hardware, pilots: int, frames: int = 0, kinds: int = 1, power_only: bool = False
) -> Cost:
    """Return what offsets add to the cost of `frames`, which have so many `kinds` of symbols."""
    frames += _frames(hardware, pilots, power_only)
    each = aligning_cost(hardware, frames / kinds, pilots, power_only)
    return each.repeated(kinds)


def _frames(hardware: Hardware, pilots: int, power_only: bool) -> int:
    """Return how many frames to simulate. With power alone, each subcarrier is a trial."""
    pairs = (pilots * hardware.rf_chains) ** 2 * hardware.subcarriers * hardware.rf_chains
    fewest = -(-_FEWEST_FRAMES // hardware.subcarriers) if power_only else _FEWEST_FRAMES
    return min(max(_SIMULATED // pairs, fewest), _MOST_FRAMES)


def _as_packets(
    clean: Observation, hardware: Hardware, power_only: bool, step: float, rng: np.random.Generator
) -> Observation:
    """Return `clean` with random offsets, or as moduli whose logs come in steps."""
    if power_only:
        logs = np.log(np.abs(clean.values)) / max(step, 1e-6)
        return replace(clean, values=np.exp(logs.round() * max(step, 1e-6)) + 0j, power_only=True)
    frames, subcarriers, pilots, _ = clean.values.shape
    turns = rng.random((frames, 1, pilots, 1))
    if hardware.frequencies is not None and subcarriers > 1:
        places = hardware.frequencies / np.median(np.diff(np.sort(hardware.frequencies)))
        turns = turns + _TIMING_SHARE * (rng.random(turns.shape) - 0.5) * places[:, None, None]
    return replace(clean, values=clean.values * np.exp(2j * np.pi * turns))
