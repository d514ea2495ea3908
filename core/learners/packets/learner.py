"""Learn a link from packets that each have a phase of their own, or that give only their power."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from rispilot.core.arrays import Complex, Real, decibels, energy, power
from rispilot.core.designs import Beam, Problem, beamform
from rispilot.core.estimators import Calibration
from rispilot.core.hardware import Unknowable
from rispilot.core.kernels import DenseKernel, JoinedKernel, Kernel, KroneckerKernel
from rispilot.core.learners import diagnosis
from rispilot.core.learners.base import (
    Checkpoint,
    Doubt,
    Expected,
    Frame,
    FrameEstimate,
    Learner,
    LinkModel,
    Probes,
)
from rispilot.core.learners.blocks import definite
from rispilot.core.learners.checkpoints import arrays_of, restored
from rispilot.core.learners.doppler import Doppler, pace
from rispilot.core.learners.packets.block import PacketBlock
from rispilot.core.learners.packets.cost import STEPS, block_rows
from rispilot.core.learners.packets.fit import Belief, Fit, Offsets
from rispilot.core.learners.packets.pilots import as_packets
from rispilot.core.learners.packets.prior import TUNING, Prior
from rispilot.core.observation import Observation
from rispilot.core.packets import Packets
from rispilot.core.patterns import Patterns

# The share of its steps that a frame gets once a whole block has passed.
_SETTLED_SHARE = 0.5
# The median surprise at which the past only misleads.
_CHANGED = 25.0
# Of a beam's gain, in dB: what its latest trial may have missed by, and what it may claim beyond.
_MISS_DB, _BEYOND_DB = 0.6, 0.8
# The share of the beam's power that may be unknown, for a claim that no packet has tried.
_UNTRIED = 2e-3
# The least NMSE of a first frame, which nothing has checked.
_UNCHECKED = 0.5
_REPEAT_PERIOD, _FEWEST_WITH_REPEAT = 4, 8


@dataclass(frozen=True, eq=False)
class Progress:
    """How far a link has come.

    Attributes:
        count: all its frames.
        time: the latest one's.
        numbers: those of the block's frames.
        rows: the rows that it has learned from since it began, or began afresh.
        miss_db: how far the latest frame's strongest packet was from what was expected of it.
        missed: the share of the channel's power that all its packets showed to be unknown.
    """

    numbers: Real
    count: int = 0
    time: float = -1.0
    rows: int = 0
    miss_db: float = np.inf
    missed: float = _UNCHECKED


class PacketLearner(Learner):
    """Fits the offsets of the latest packets together with a prior of plane waves that move."""

    TAG = "packets-1"

    def __init__(
        self, model: LinkModel, progress: Progress | None = None, fit: Fit | None = None
    ) -> None:
        super().__init__(model)
        self._progress, self._fit = progress or Progress(np.zeros(0)), fit

    @property
    def informed(self) -> bool:
        return self._fit is not None

    @property
    def unknowable(self) -> list[Unknowable]:
        power_only = self._fit is not None and self._fit.block.frames[-1].power_only
        return replace(self.model.hardware, packet_offsets=True).unknowable(power_only)

    @property
    def doppler(self) -> Doppler | None:
        return self._fit.prior.doppler if self._fit and len(self._fit.block.frames) > 1 else None

    def learn(self, frame: Frame) -> tuple[Self, FrameEstimate]:
        assert isinstance(frame, Observation)
        sent, time, before = diagnosis.without_zeros(frame), self._time(frame.time), self._progress
        packets, doubts = self._packets(sent), list[Doubt](["zeros"] * (sent is not frame))
        progress = replace(before, count=before.count + 1, time=time)
        if not packets.values.any():
            after = type(self)(self.model, progress, self._fit)._within_window()
            return after, self.recall(frame)._replace(doubts=tuple(doubts))
        fit, fresh = self._continued(packets, time), packets.samples.shape[1]
        surprises = np.ones(1) if fit is None else fit.surprises[-fresh:]
        misfit = diagnosis.misfits(surprises.mean() / 2, fresh)
        mature = before.rows > self._most_rows
        if mature and fresh > 2 and np.median(surprises) > _CHANGED:
            fit, doubts = None, [*doubts, "changed"]
        elif mature and misfit:
            doubts.append("misfit")
        rows = fresh if fit is None else before.rows + fresh
        miss_db, missed = (np.inf, _UNCHECKED) if fit is None else self._misses(packets, time)
        fit = fit or self._begun(packets, time)
        settled = rows > self._most_rows + fresh and not misfit
        steps = STEPS * fresh / len(fit.noises) * (_SETTLED_SHARE if settled else 1)
        for _ in range(max(round(steps), 1)):
            fit = Fit(fit.block, fit.improved(self.model.noise_variance is not None), fit.offsets)
        numbers = np.append(before.numbers, before.count)[-len(fit.block.frames) :]
        progress = replace(progress, numbers=numbers, rows=rows, miss_db=miss_db, missed=missed)
        after = type(self)(self.model, progress, fit)
        belief = fit.at(time)
        nmse_db = decibels(after._nmse(belief))
        unseen = max(float(belief.covariance.diagonal().real.mean()), 0.0)
        found = FrameEstimate(
            after._channels(belief), nmse_db, surprises.mean(), (*doubts,), unseen
        )
        return after, found

    def checkpoint(self) -> Checkpoint:
        arrays, fit = dict(arrays_of(self._progress, "progress")), self._fit
        if fit is None:
            return arrays
        held = {"times": fit.block.times, **fit.start._asdict()}
        return arrays | dict(arrays_of(fit.prior, "prior")) | held

    def resume(self, checkpoint: Checkpoint, window: Sequence[Frame]) -> Self:
        progress = restored(self._progress, "progress", checkpoint)
        if "times" not in checkpoint:
            return type(self)(self.model, progress)
        frames = (window[int(number) - progress.count] for number in progress.numbers)
        packets = [self._packets(diagnosis.without_zeros(frame)) for frame in frames]
        prior = restored(Prior.blank(self.model), "prior", checkpoint)
        start = Offsets(checkpoint["values"], checkpoint["doubts"])
        fit = Fit(PacketBlock(packets, checkpoint["times"]), prior, start)
        return type(self)(self.model, progress, fit)

    def _learned(self) -> Problem:
        assert self._fit is not None
        problem = self._problem(self._fit.level * self._fit.kernel, self._noise)
        return replace(problem, calibration=Calibration(floor=self._floor))

    @cached_property
    def problem(self) -> Problem:
        if self._fit is None:
            return self.statistics
        mean = self._next.mean.swapaxes(0, 1).reshape(len(self._fit.kernel), -1)
        moment = self._next.covariance + mean @ mean.conj().T / mean.shape[1]
        problem = self._problem(moment, self._noise)
        return replace(problem, calibration=self.statistics.calibration)

    def unknown(self, time: float | None = None) -> Problem:
        """Pilots are designed as if their phases were known, and then `anchored`."""
        problem, fit = self.statistics, self._fit
        if fit is not None:
            belief = self._at(time)
            calibration = Calibration(floor=self._floor, share=self._unknown_share(belief))
            problem = self._problem(belief.covariance, float(np.median(fit.noises)))
            problem = replace(problem, calibration=calibration)
        return replace(problem, hardware=problem.hardware.coherent)

    def probes(self, pilots: int) -> Probes:
        count, learned = self._progress.count, self.model.noise_variance is None
        due = learned and pilots >= _FEWEST_WITH_REPEAT and count % _REPEAT_PERIOD == 1
        return Probes(repeat=int(due), turn=count)

    def anchored(self, patterns: Patterns, rng: np.random.Generator) -> Patterns:
        if self._fit is None:
            return patterns
        beam = beamform(self._channels(self._next), self.model.hardware)
        return as_packets(patterns, self._fit, self._next, beam, rng)

    def expected_channels(self, time: float | None = None) -> Expected:
        if self._fit is None:
            return super().expected_channels(time)
        channels = self._channels(self._at(time))
        return Expected(channels, len(channels))

    def vouches(self, beam: Beam, time: float | None = None) -> bool:
        """A fit can be sure and wrong, so a packet must have come as expected, near that gain."""
        if self._fit is None or self._progress.miss_db > _MISS_DB:
            return False
        belief, hardware = self._at(time), self.model.hardware
        tried = self._fit.block.frames[-1].patterns.phase_shifts
        channels, shifts = self._channels(belief), np.vstack([beam.phase_shifts, tried])
        heard = Patterns.at_antennas(shifts, hardware.antennas).observe(channels)
        gains = power(heard).mean(axis=(0, 2))
        # Where the beam differs from the best one tried, it meets the error that the packets show.
        change = energy(beam.phase_shifts - tried[gains[1:].argmax()])
        missed = self._progress.missed
        if missed * power(belief.mean).mean() * change > _UNTRIED * (1 - missed) * gains[0]:
            return False
        if gains[0] < gains[1:].max() * 10 ** (_BEYOND_DB / 10):
            return True
        rows = np.kron(np.eye(len(belief.covariance) // hardware.elements), beam.phase_shifts)
        unknown = (rows @ belief.covariance * rows.conj()).real.sum(axis=1).mean()
        return bool(unknown < _UNTRIED * gains[0])

    def recall(self, frame: Frame) -> FrameEstimate:
        if self._fit is None or not self._fit.block.frames[-1].is_like(self._packets(frame)):
            return super().recall(frame)
        belief = self._fit.at(self._progress.time if frame.time is None else frame.time)
        return FrameEstimate(self._channels(belief), decibels(self._nmse(belief)))

    @property
    def _most_rows(self) -> float:
        return block_rows(self.model.hardware, len(self._fit.start.values) if self._fit else 1)

    @property
    def _noise(self) -> float:
        """A usual sample's. Beside a steady reference, noise and jitter cannot be told apart."""
        assert self._fit is not None
        prior, usual = self._fit.prior, float(np.median(self._fit.block.powers))
        return self.model.noise_variance or prior.noise + prior.jitter * usual

    @property
    def _floor(self) -> float:
        """What the latest frame missed; or half, where that much is only inferred from the rest."""
        inferred = 0.5 if "conjugate" in self.unknowable else self._fit.inferred if self._fit else 0
        return max(self._progress.missed, inferred)

    @cached_property
    def _next(self) -> Belief:
        assert self._fit is not None
        return self._fit.at(self._time(None))

    def _at(self, time: float | None) -> Belief:
        assert self._fit is not None
        return self._next if time is None or time == self._time(None) else self._fit.at(time)

    def _time(self, time: float | None) -> float:
        """Return the time of the next frame, which without one comes at the usual pace."""
        times = np.zeros(0) if self._fit is None else self._fit.block.times
        return self._progress.time + pace(times) if time is None else time

    def _packets(self, frame: Frame) -> Packets:
        assert isinstance(frame, Observation)
        return Packets.of(frame, self.model.hardware, self.model.hardware.digital)

    def _begun(self, packets: Packets, time: float) -> Fit:
        block, layout = PacketBlock([packets], np.array([time])), packets.layout
        found = layout.alike(packets.samples)
        aligned = packets.samples * layout.turns(found)
        prior = Prior.blank(self.model).scaled_to(block, aligned, self.model.noise_variance)
        return Fit(block, prior, Offsets(found, np.zeros(found.shape[1])))

    def _continued(self, packets: Packets, time: float) -> Fit | None:
        """Return the fit of the block that `packets` end, unless its past is of no use to them."""
        if (fit := self._fit) is None or not fit.block.frames[-1].is_like(packets):
            return None
        prior = fit.improved(self.model.noise_variance is not None)
        prior = prior.for_times(times := np.append(fit.block.times, time))
        if abs(time - times[-2]) > prior.doppler.horizon:
            return None
        frames = [*fit.block.frames, packets]
        sizes = np.cumsum([each.samples.shape[1] for each in reversed(frames)])
        numbers = np.append(self._progress.numbers, self._progress.count)
        count = min(
            np.count_nonzero(sizes - sizes[0] / 2 <= self._most_rows) or 1,
            np.count_nonzero(numbers > numbers[-1] - min(self.model.window, TUNING.block_frames)),
        )
        guess = packets.layout.against(packets.samples, self._predicted(packets, time))
        start = fit.offsets.followed_by(guess).latest(sizes[count - 1] // packets.layout.size)
        return Fit(PacketBlock(frames[-count:], times[-count:]), prior, start)

    def _predicted(self, packets: Packets, time: float) -> Complex:
        belief = self._at(time)
        alone = PacketBlock([packets], np.zeros(1))
        return np.asarray(alone.rows @ belief.mean + alone.direct_rows @ belief.direct)

    def _misses(self, packets: Packets, time: float) -> tuple[float, float]:
        """Return `miss_db` and `missed`, from how the packets were predicted before they came."""
        assert self._fit is not None
        layout, predicted = packets.layout, self._predicted(packets, time)
        expected, heard = (
            layout.by_packet(power(each)).sum(axis=(0, 2)) for each in (predicted, packets.samples)
        )
        strongest = [expected.argmax(), heard.argmax()]
        miss_db = max(abs(decibels(heard[i] / (expected[i] or 1e-300))) for i in strongest)
        aligned = packets.samples * layout.turns(layout.against(packets.samples, predicted))
        noise = self._fit.prior.noise + packets.rounding * power(aligned).mean()
        noise *= 1 - 0.5 / (layout.size * aligned.shape[2])
        # A packet's own phase hides half of the error along it, which may be most of it.
        error = 2 * (power(aligned - predicted).mean() - noise)
        error = max(error, 0.0) / power(packets.seen.rows()).sum(axis=1).mean()
        return miss_db, float(error / (error + power(self._at(time).mean).mean() or 1.0))

    def _within_window(self) -> Self:
        """Return it without a fit whose frames the link no longer holds."""
        progress = self._progress
        if self._fit is None or progress.numbers[0] >= progress.count - self.model.window:
            return self
        return type(self)(self.model, Progress(np.zeros(0), progress.count, progress.time))

    def _unknown_share(self, belief: Belief) -> float:
        error = max(float(belief.covariance.trace().real), 0.0)
        return error / (error + float(power(belief.mean).sum(axis=1).mean()) or 1.0)

    def _nmse(self, belief: Belief) -> float:
        return max(self._unknown_share(belief), self._floor)

    def _channels(self, belief: Belief) -> Complex:
        hardware = self.model.hardware
        cascaded = belief.mean.swapaxes(1, 2).reshape(-1, hardware.antennas, hardware.elements)
        direct = belief.direct.swapaxes(1, 2).reshape(
            *cascaded.shape[:2], int(hardware.direct_path)
        )
        return np.dstack([cascaded, direct])

    def _problem(self, covariance: Complex, noise: float) -> Problem:
        assert self._fit is not None
        hardware = self.model.hardware
        antennas = np.eye(hardware.antennas, dtype=complex)
        kernel: Kernel = DenseKernel(definite(covariance), hardware.antennas)
        if hardware.digital:
            kernel = KroneckerKernel(antennas[None], definite(covariance)[None])
        if hardware.direct_path:
            direct = DenseKernel(self._fit.direct_level * antennas, hardware.antennas)
            kernel = JoinedKernel(kernel, direct)
        return Problem(kernel, hardware, noise, True)
