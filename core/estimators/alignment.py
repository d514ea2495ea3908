"""Find the packets' offsets under a known kernel."""

from functools import cached_property

import numpy as np

from rispilot.core import offsets
from rispilot.core.arrays import Complex, Real, power
from rispilot.core.cost import Cost
from rispilot.core.hardware import Hardware
from rispilot.core.kernels import Kernel
from rispilot.core.observation import Observation
from rispilot.core.offsets import Layout, Modes
from rispilot.core.packets import Packets
from rispilot.core.roots import precision_of

# The noise starts at each of these shares of the signal in turn, which smooths the cost at first.
_ANNEALING = 0.1, 1e-2, 1e-3, 0.0
_STEPS, _SETTLED = 6, 2e-3
_AT_ONCE = 2**21
# Real patterns leave a saddle between a channel and its conjugate, which must be stepped off.
_NUDGE = 0.03


def aligned(observed: Observation, hardware: Hardware, kernel: Kernel, noise: float) -> Complex:
    """Return the snapshots of frames that were all sent alike, without their offsets."""
    packets = Packets.of(observed, hardware)
    if not len(packets.pilots):
        return observed.snapshots
    search, samples = _Search(packets, kernel, noise), packets.samples
    each = max(_AT_ONCE // (samples.shape[1] * max(samples.shape[1:])), 1)
    parts = np.split(samples, range(each, len(samples), each))
    turns = np.concatenate([packets.layout.turns(search.offsets(part)) for part in parts])
    values = observed.snapshots.astype(complex)
    turns = np.broadcast_to(turns, samples.shape).swapaxes(1, 2)
    values[:, packets.pilots] *= turns.reshape(len(values), len(packets.pilots), -1)
    if observed.power_only:
        values *= np.sign(observed.snapshot_symbols)[:, :, None]
    return values


def aligning_cost(hardware: Hardware, frames: float, pilots: int, power_only: bool) -> Cost:
    """Return the cost of `aligned`."""
    rows, columns = pilots * hardware.rf_chains, hardware.subcarriers
    sets, columns = (frames * columns, 1) if power_only else (frames, columns)
    terms = rows if power_only else pilots * (1 + (columns > 1))
    step = terms**3 + rows**2 * (200 + 10 * columns + 1500 * (columns > 1))
    return Cost.of(sets * 30 * step + 30 * rows**3, 30 * (rows * max(rows, columns) + _AT_ONCE / 4))


def nearest(channels: Complex, others: Complex, hardware: Hardware, power_only: bool) -> Complex:
    """Return `channels`, (F S, M, columns), with what packets cannot tell taken from `others`."""
    layout, shape = Layout(hardware.size, hardware.frequencies), (-1, hardware.subcarriers)
    if power_only:
        layout = Layout(hardware.columns if hardware.digital else hardware.size)
        shape = -1, 1
    wanted = others.reshape(*shape, layout.size).swapaxes(1, 2)
    given = channels.reshape(*shape, layout.size).swapaxes(1, 2)
    forms = [given, given.conj()] if "conjugate" in hardware.unknowable(power_only) else [given]
    turned = np.array([each * layout.turns(layout.against(each, wanted)) for each in forms])
    best = power(turned - wanted).sum(axis=(2, 3)).argmin(axis=0)
    return np.asarray(turned[best, np.arange(len(best))].swapaxes(1, 2).reshape(channels.shape))


class _Search:
    """The samples' covariance, with one kernel for all the modes of a band at their own powers."""

    def __init__(self, packets: Packets, kernel: Kernel, noise: float) -> None:
        hardware, self._layout = packets.hardware, packets.layout
        self._modes, self._powers = Modes(), [1.0]
        patterns = packets.patterns.padded(hardware.columns)
        self._gram = patterns.apply(kernel.cross(patterns).conj()).T
        cascaded = patterns.with_shifts(patterns.phase_shifts.copy())
        cascaded.phase_shifts[:, hardware.elements :] = 0
        self._cascaded = cascaded.apply(kernel.cross(cascaded).conj()).T
        if (band := kernel.band) is not None and packets.samples.shape[2] > 1:
            factor = band.factor(hardware.elements)
            self._modes = Modes.of(factor)
            shares = [power(part).sum() / power(factor).sum() for part in self._modes.split(factor)]
            self._powers = list(
                factor.shape[1] * np.divide(shares, self._modes.counts(factor.shape[1]))
            )
        powers = power(packets.samples).mean(axis=(0, 2))
        self._noise = noise * packets.row_noise_gains + packets.rounding * powers

    @cached_property
    def _precisions(self) -> list[list[Complex]]:
        signal = self._cascaded.diagonal().real.mean()
        extras = [share * signal for share in _ANNEALING if share * signal > self._noise.mean()]
        return [
            [
                precision_of(self._gram + (each - 1) * self._cascaded, self._noise + extra)
                for each in self._powers
            ]
            for extra in (*extras, 0.0)
        ]

    def offsets(self, samples: Complex) -> Real:
        """Return the likelier end of two descents: from packets that are alike, and spectral."""
        alike = self._layout.alike(samples)
        starts = np.concatenate([alike, self._spectral(samples, alike)])
        starts[..., 0] += _NUDGE * np.random.default_rng(0).standard_normal(starts.shape[1])
        samples = np.concatenate([samples, samples])
        found = self._descended(samples, starts)
        parts = self._modes.split(samples * self._layout.turns(found))
        pairs = zip(parts, self._precisions[-1], strict=True)
        costs = sum((part.conj() * (each @ part)).real.sum(axis=(1, 2)) for part, each in pairs)
        first, second = np.split(np.asarray(costs), 2)
        return np.where((first <= second)[:, None, None], *np.split(found, 2))

    def _spectral(self, samples: Complex, alike: Real) -> Real:
        """The cost is a quadratic form in the packets' phasors. Take its least eigenvector."""
        layout = self._layout
        pairs = zip(
            self._modes.split(samples * layout.turns(alike)), self._precisions[0], strict=True
        )
        form = sum(each * (part.conj() @ part.swapaxes(1, 2)) for part, each in pairs)
        form = layout.by_packet(layout.by_packet(np.asarray(form)), 2)
        scales = np.einsum("kpp->kp", form).real.clip(1e-300) ** -0.5
        least = np.linalg.eigh(form * scales[:, None] * scales[..., None])[1][:, :, 0]
        found = alike.copy()
        found[..., 0] -= np.angle(least)
        return found

    def _descended(self, samples: Complex, found: Real) -> Real:
        for precisions in self._precisions:
            moving = np.arange(len(samples))
            for _ in range(_STEPS * (1 + (precisions is self._precisions[-1]))):
                turned = samples[moving] * self._layout.turns(found[moving])
                change = offsets.step(turned, self._layout, self._modes, precisions).change
                found[moving] += change
                moving = moving[np.abs(change).max(axis=(1, 2)) > _SETTLED]
                if not len(moving):
                    break
        return found
