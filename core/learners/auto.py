"""The `auto` learner: several models of the channel, weighed by how well they predict."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from typing import Self

import numpy as np

from rispilot.core.arrays import Complex, Real, energy, power
from rispilot.core.designs import Beam, Problem
from rispilot.core.estimators import Calibration
from rispilot.core.kernels import Kernel
from rispilot.core.learners.band_belief import belief_of
from rispilot.core.learners.base import (
    ASSUMED_SNR,
    ChannelFrame,
    Checkpoint,
    Expected,
    Frame,
    FrameEstimate,
    Learner,
    LinkModel,
    Probes,
    as_channels,
    leading_factor,
)
from rispilot.core.learners.belief import Belief
from rispilot.core.learners.diagnosis import without_zeros
from rispilot.core.learners.doppler import Doppler, pace
from rispilot.core.learners.evidence import evidence
from rispilot.core.learners.frame_gains import Gain
from rispilot.core.learners.state import State
from rispilot.core.learners.stepping import stepped
from rispilot.core.learners.update import Update
from rispilot.core.learners.window import Kept

# An estimate that the link does not learn from may come late, when the forecast no longer holds.
_LATE_SHARE = 1e-3
# So many frames must agree with a forecast, to within this log of their power.
_AGREEING, _POWER_STRAY = 3, 0.21


class AutoLearner(Learner):
    """Learns from the raw pilots and their patterns, with no knobs."""

    TAG = "auto-4"

    def __init__(self, model: LinkModel, belief: Belief | None = None) -> None:
        super().__init__(model)
        self._belief = belief or belief_of(model, State.blank(model))
        self.state = self._belief.state

    @property
    def informed(self) -> bool:
        return self.state.seen > 0

    @property
    def doppler(self) -> Doppler | None:
        """The gains may have taken up a steady turn, which is a Doppler shift too."""
        state, frames = self.state, self.state.frames[-self.model.tuning.block_frames :]
        if len(frames) < 2:
            return None
        times, gains = np.array([(each.time, each.gain.value) for each in frames]).T
        turn = np.angle(np.sign(gains[1:] * gains[:-1].conj()).sum()) * (not state.jitter.scrambled)
        return state.doppler.shifted(turn / (2 * np.pi * pace(times.real)))

    def probes(self, pilots: int) -> Probes:
        return self._belief.probes(pilots)

    def learn(self, frame: Frame) -> tuple[Self, FrameEstimate]:
        sent = without_zeros(frame)
        drift, turn = self._drift(sent)
        item = evidence(sent, self.model.hardware, drift if len(drift) else None, self.model.large)
        if item.parts:
            state, item = self.state.admitting(self.model, item)
            belief = self._belief if state is self.state else belief_of(self.model, state)
            belief, estimate = Update(belief, sent, item, drift, turn).run()
        else:
            state = self.state.counted(self._belief.time_of(frame.time), self.model.window)
            belief, estimate = self._belief.revised(state), self.recall(sent)
        after = type(self)(self.model, belief)
        if isinstance(frame, ChannelFrame):
            estimate = after.recall(frame)._replace(fit=estimate.fit)
        if sent is not frame:
            estimate = estimate._replace(doubts=("zeros", *estimate.doubts))
        return after, estimate

    def holding(self, frames: Sequence[Frame]) -> Self:
        """Return the learner with `frames` in its window, untested, at gains by their power."""
        state, latest = self.state, self.state.frames[-1]
        for frame in map(without_zeros, frames):
            drift = self._drift(frame)[0]
            item = evidence(frame, self.model.hardware, drift if len(drift) else None)
            if item.parts and state.modes:
                item = item.in_bins(state.modes.band)
                gain = latest.gain.value * (item.white_level / latest.evidence.white_level) ** 0.5
                kept = Kept(state.count, state.time + 1, item, drift, Gain(gain, gain))
                state = state.counted(kept.time, self.model.window, kept)
                state = state.with_modes_of(item, self._belief.noise, self.model.window)
        return self._in(replace(state, seen=self.state.seen))

    def refitted(self, channels: Complex) -> Self:
        """Return the learner after one more step of its components, given a recent estimate."""
        if not self.state.frames:
            return self
        cascaded = channels[:, :, : self.model.hardware.elements].reshape(len(channels), -1)
        state = stepped(self.model, self.state, self._belief.blend.mean, cascaded)
        return self._in(state)

    def checkpoint(self) -> Checkpoint:
        return self.state.checkpoint()

    def resume(self, checkpoint: Checkpoint, window: Sequence[Frame]) -> Self:
        return self._in(State.resumed(self.model, checkpoint, window))

    def _in(self, state: State) -> Self:
        return type(self)(self.model, self._belief.revised(state))

    def _learned(self) -> Problem:
        accuracy = self.state.accuracy
        calibration = Calibration(accuracy.factor, accuracy.floor)
        return self._problem(self._belief.blend.whole(self.state.level), calibration)

    @cached_property
    def problem(self) -> Problem:
        if not (forecasts := self._belief.forecasts(None)):
            return self.statistics
        kernel = self._belief.moment(forecasts, abs(self.state.centre) ** 2, 1.0, _LATE_SHARE)
        return self._problem(kernel, self.statistics.calibration)

    def unknown(self, time: float | None = None) -> Problem:
        state, belief, elements = self.state, self._belief, self.model.hardware.elements
        if not (forecasts := belief.forecasts(time)):
            return replace(self.statistics, calibration=Calibration(state.accuracy.factor))
        # The next gain is unknown too, so some pilot must look along the mean.
        jitter, gain = state.jitter.total, abs(state.centre) ** 2
        kernel = belief.moment(forecasts, gain, jitter)
        mean, left = belief.channels(forecasts)[1], kernel.power(elements)
        share = left / (left + (1 - jitter) * gain * energy(mean) / len(mean))
        return self._problem(kernel, Calibration(state.accuracy.factor, share=share))

    @cached_property
    def _sure(self) -> Belief:
        """Doubt of the gains keeps the pilots honest, but would only shrink a beam's claim."""
        return self._belief.for_beams()

    def expected_channels(self, time: float | None = None) -> Expected:
        state, belief, hardware = self.state, self._sure, self.model.hardware
        if not (forecasts := belief.forecasts(time)):
            return super().expected_channels(time)
        snapshots, mean = belief.channels(forecasts)
        error, count = belief.moment(forecasts, 1.0), len(mean)
        factor = np.hstack([mean.T / count**0.5, leading_factor(error)])
        cascaded = as_channels(factor, hardware)
        direct = np.zeros((*cascaded.shape[:2], hardware.columns - hardware.elements), complex)
        paths = state.direct.ahead(belief.time_of(time) - state.frames[-1].time)
        if energy(paths):
            direct[:count] = paths[snapshots] * (len(cascaded) / count) ** 0.5
        return Expected(state.jitter.rms * state.centre * np.dstack([cascaded, direct]), count)

    def vouches(self, beam: Beam, time: float | None = None) -> bool:
        """Beside a direct path, a gain needs a forecast at the power of the latest estimates."""
        state, belief = self.state, self._sure
        if not self.model.hardware.direct_path:
            return True
        if not (forecasts := belief.forecasts(time)):
            return False
        gain = abs(state.jitter.rms * state.centre) ** 2
        if abs(np.log(gain / abs(state.frames[-1].gain.value) ** 2)) > _POWER_STRAY:
            return False
        kept = gain * power(belief.channels(forecasts)[1]).mean()
        ratios = kept / state.powers[-_AGREEING:]
        if state.seen > self.model.tuning.trial_frames:  # By now it follows a power that moves.
            # But with a phase to fit in each frame, a change that it foresees is mostly its own.
            stray = abs(np.log(ratios[-1])) if state.jitter.scrambled else -np.log(ratios.max())
            return bool(stray < _POWER_STRAY)
        settled = len(ratios) == _AGREEING and belief.window.stride > 1
        return settled and bool((np.abs(np.log(ratios)) < _POWER_STRAY).all())

    def _problem(self, cascaded: Kernel, calibration: Calibration) -> Problem:
        hardware = self.model.hardware
        kernel = self.state.direct.beside(cascaded, hardware)
        return Problem(kernel, hardware, self._belief.noise, True, calibration)

    def _drift(self, frame: Frame) -> tuple[Real, complex]:
        """Find the drift well enough that the direct path no longer leaks into the evidence.

        Also return the phase that the direct path shows the frame's gain to have, or zero.
        """
        hardware, direct = self.model.hardware, self.state.direct
        if isinstance(frame, ChannelFrame) or not hardware.phase_drift:
            return np.zeros((0, 3)), 0j
        if not self.informed:
            return direct.first_drift(frame, hardware, self.model.noise_variance or 0.0), 0j
        problem = self.problem
        cascaded = problem.kernel.band or problem.cascaded
        noise = problem.noise_variance
        if self.model.noise_variance is None and self.state.noise.wanting:
            # A drift can hide a repeat's noise. Trusted then, the next repeat would drag it off.
            noise = max(noise, self.state.level / ASSUMED_SNR)
        found = direct.estimate(frame, hardware, cascaded, noise)
        return found.drift, direct.turn(found.channels[:, :, hardware.elements :])
