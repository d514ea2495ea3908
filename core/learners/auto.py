"""The `auto` learner: several models of the channel, weighed by how well they predict."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from typing import Self

import numpy as np

from rispilot.core.arrays import Complex, Real, energy
from rispilot.core.designs import Problem
from rispilot.core.estimators import Calibration
from rispilot.core.learners.base import (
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
from rispilot.core.learners.blocks import definite
from rispilot.core.learners.diagnosis import without_zeros
from rispilot.core.learners.evidence import evidence
from rispilot.core.learners.state import State
from rispilot.core.learners.update import Update, stepped

# An estimate that the link does not learn from may come late, when the forecast no longer holds.
_LATE_SHARE = 1e-3


class AutoLearner(Learner):
    """Learns from the raw pilots and their patterns, with no knobs."""

    TAG = "auto-2"

    def __init__(self, model: LinkModel, state: State | None = None) -> None:
        super().__init__(model)
        self.state = state or State.blank(model)
        self._belief = Belief(model, self.state)

    @property
    def informed(self) -> bool:
        return self.state.seen > 0

    def probes(self, pilots: int) -> Probes:
        return self._belief.probes(pilots)

    def learn(self, frame: Frame) -> tuple[Self, FrameEstimate]:
        sent = without_zeros(frame)
        drift = self._drift(sent)
        item = evidence(sent, self.model.hardware, drift if len(drift) else None)
        if item.parts:
            state, estimate = Update(self._belief, sent, item, drift).run()
        else:
            state = self.state.counted(self._belief.time_of(frame.time), self.model.window)
            estimate = self.recall(sent)
        after = type(self)(self.model, state)
        if isinstance(frame, ChannelFrame):
            estimate = after.recall(frame)._replace(fit=estimate.fit)
        if sent is not frame:
            estimate = estimate._replace(doubts=("zeros", *estimate.doubts))
        return after, estimate

    def refitted(self, channel: Complex) -> Self:
        """Return the learner after one more step of its components, given a recent estimate."""
        if not self.state.frames:
            return self
        cascaded = channel[:, : self.model.hardware.elements].ravel()
        return type(self)(
            self.model, stepped(self.model, self.state, self._belief.kernel, cascaded)
        )

    def checkpoint(self) -> Checkpoint:
        return self.state.checkpoint()

    def resume(self, checkpoint: Checkpoint, window: Sequence[Frame]) -> Self:
        return type(self)(self.model, State.resumed(self.model, checkpoint, window))

    def _learned(self) -> Problem:
        accuracy = self.state.accuracy
        calibration = Calibration(accuracy.factor, accuracy.floor)
        return self._problem(self.state.level * self._belief.kernel.astype(complex), calibration)

    @cached_property
    def problem(self) -> Problem:
        if (forecast := self._belief.forecast(None)) is None:
            return self.statistics
        moment = forecast.covariance() + forecast.mean_moment() + _LATE_SHARE * forecast.kernel
        return self._problem(abs(self.state.centre) ** 2 * moment, self.statistics.calibration)

    def unknown(self, time: float | None = None) -> Problem:
        factor = self.state.accuracy.factor
        if (forecast := self._belief.forecast(time)) is None:
            return replace(self.statistics, calibration=Calibration(factor))
        error, mean = forecast.covariance(), forecast.mean_moment()
        # The next gain is unknown too, so some pilot must look along the mean.
        kernel = error + self.state.jitter.total * mean
        share = kernel.trace().real / (error.trace().real + mean.trace().real)
        return self._problem(abs(self.state.centre) ** 2 * kernel, Calibration(factor * share))

    def expected_channels(self, time: float | None = None) -> Expected:
        if (forecast := self._belief.forecast(time)) is None:
            return super().expected_channels(time)
        state, hardware = self.state, self.model.hardware
        count = forecast.mean.shape[1]
        factor = np.hstack([forecast.mean / count**0.5, leading_factor(forecast.covariance())])
        cascaded = as_channels(factor, hardware)
        direct = np.zeros((*cascaded.shape[:2], hardware.columns - hardware.elements), complex)
        paths = state.direct.ahead(self._belief.time_of(time) - state.frames[-1].time)
        if energy(paths):
            snapshots = state.frames[-1].evidence.parts[0].snapshots
            direct[:count] = paths[snapshots] * (len(cascaded) / count) ** 0.5
        return Expected(state.jitter.rms * state.centre * np.dstack([cascaded, direct]), count)

    def _problem(self, cascaded: Complex, calibration: Calibration) -> Problem:
        hardware = self.model.hardware
        kernel = self.state.direct.beside(definite(cascaded), hardware)
        return Problem(kernel, hardware, self._belief.noise, True, calibration)

    def _drift(self, frame: Frame) -> Real:
        """Find the drift well enough that the direct path no longer leaks into the evidence."""
        hardware, direct = self.model.hardware, self.state.direct
        if isinstance(frame, ChannelFrame) or not hardware.phase_drift:
            return np.zeros((0, 3))
        if not self.informed:
            return direct.first_drift(frame, hardware, self.model.noise_variance or 0.0)
        problem = self.problem
        return direct.estimate(
            frame, hardware, problem.cascaded.dense(), problem.noise_variance
        ).drift
