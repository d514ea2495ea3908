"""The `auto` learner: several models of the kernel, weighed by how well they predict."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Self

import numpy as np

from rispilot.core.arrays import Complex, Real, decibels, energy
from rispilot.core.designs import Problem
from rispilot.core.estimators import Estimate, Estimator
from rispilot.core.kernels import DenseKernel, JoinedKernel, Kernel
from rispilot.core.learners.base import (
    ASSUMED_SNR,
    ChannelFrame,
    Checkpoint,
    Frame,
    FrameEstimate,
    Learner,
    LinkModel,
    Probes,
)
from rispilot.core.learners.blend import Blend, Trial, WeightPrior
from rispilot.core.learners.candidates import GIVEN, KINDS
from rispilot.core.learners.evidence import WHOLE_CHANNEL, Evidence, Scaled, evidence, scaled, tamed
from rispilot.core.learners.probes import probes_due
from rispilot.core.learners.state import IGNORED, NO_DRIFT, Kept, State
from rispilot.core.measurement import Measurement
from rispilot.core.observation import Observation

_NAMES = list(KINDS)
# A fixed hop that fits keeps this weight. Its doubts about H then steer pilots and are resolved,
# where otherwise they would only make it lose. Several chains resolve them unaided, and their
# pilots can be fitted by a hop that is not fixed at all.
_HOP_FLOOR = 0.3
_ECHO_SHARE = 0.4
# Channels made elsewhere are taken to be this clean.
_CHANNEL_NOISE = 1e-5
# A direct path may always do something new, at this share of its power.
_DIRECT_LOADING = 0.05
_SCALE_SURPRISE = 1e3
_SETTLING = 16
# A model that is set aside is refitted seldom, and the fixed hop is now and then begun again.
_IDLE_PERIOD, _HOP_RETRY_PERIOD = 8, 96
_HOPS = ["hop", "soft_hop", "recent_hop"]


class AutoLearner(Learner):
    """Learns from the raw pilots and their patterns, with no knobs."""

    TAG = "auto-1"

    def __init__(self, model: LinkModel, state: State | None = None) -> None:
        super().__init__(model)
        self._hardware = hardware = model.hardware
        self._size = hardware.antennas * hardware.elements
        self._kinds = [*KINDS.values()] + [GIVEN] * (model.kernel is not None)
        self._state = state or State.blank(hardware, np.array([kind.first for kind in self._kinds]))

    @property
    def informed(self) -> bool:
        return self._state.seen > 0

    @property
    def probes(self) -> Probes:
        return probes_due(self._state.seen, self.model.noise_variance is not None)

    def learn(self, frame: Frame, effort: int = 1) -> tuple[Self, FrameEstimate]:
        """As `Learner.learn`; `effort` multiplies the steps of the plane-wave fit."""
        state, hardware, drift = self._state, self._hardware, NO_DRIFT
        item = evidence(frame, hardware, self._first_drift(frame))
        if not item.white_level() > 0:
            return self._after(state, IGNORED), self._unlearned(frame)
        weighed, scale, variance = self._weigh(item)
        if isinstance(frame, ChannelFrame):
            channels, error = frame.channels, 0.0
        else:
            estimate = self._estimate(frame, self._blended(weighed.blend, scale), variance)
            channels, error = estimate.channels, estimate.error
            if hardware.phase_drift:
                drift = estimate.drift
                item = evidence(frame, hardware, drift)
        cascaded = tamed(channels[:, :, : hardware.elements].reshape(len(channels), -1).T).T
        level = (energy(cascaded) / max(len(cascaded), 1) + error) / self._size
        if state.power.is_stray(level) or not energy(cascaded) > 1e-30 * level:
            after = self._after(
                replace(state, power=state.power.after(level, self.model.window)), IGNORED
            )
        else:
            state = weighed.restarted() if weighed.watch.alarmed else weighed
            seen = min(state.seen + 1, self.model.window)
            unit = replace(item, samples=item.samples / level**0.5)
            direct = _direct_moment(channels, hardware.elements)
            state = replace(
                state,
                candidates=state.candidates.remember(cascaded, unit, variance / level, seen),
                power=state.power.after(level, self.model.window),
                direct=state.direct + (direct - state.direct) / seen,
                seen=state.seen + 1,
            )
            kept = Kept(scale, drift, scaled(item, scale, self._size))
            after = self._after(state, kept)._refitted(cascaded, effort)
            level = after._state.power.mean
        if isinstance(frame, ChannelFrame):
            return after, after.recall(frame)
        return after, FrameEstimate(channels, min(decibels(error / (level * self._size)), 0.0))

    def lasting_problem(self) -> Problem:
        """The kernel of the frames so far in no order, without what predicts only the next one."""
        state = self._state
        weights = state.blend.weights.copy()
        estimates, recent, last = map(_NAMES.index, ("estimates", "recent_estimates", "still"))
        # One frame's own estimate has been tested on nothing, and would only echo itself.
        weights[estimates] = weights[[estimates, recent, last]].sum() * (state.seen > 1)
        weights[[recent, last]] = 0
        return type(self)(self.model, replace(state, blend=Blend.of(weights))).problem

    def checkpoint(self) -> Checkpoint:
        return self._state.checkpoint()

    def resume(self, checkpoint: Checkpoint, window: Sequence[Frame]) -> Self:
        return type(self)(self.model, State.resumed(self._hardware, checkpoint, window))

    def _learned(self) -> Problem:
        state = self._state
        kernel = self._with_direct(self._blended(state.blend, state.power.mean), state.direct)
        noise = self._variance(state.noise.variance, state.power.mean)
        return Problem(kernel, self._hardware, noise, approximate=True)

    def _after(self, state: State, kept: Kept) -> Self:
        window = (*state.window, kept)[-self.model.window :]
        return type(self)(self.model, replace(state, window=window))

    def _variance(self, learned: float, level: float) -> float:
        return self.model.noise_variance or max(learned or level / ASSUMED_SNR, 1e-14 * level)

    def _given(self) -> Iterator[Complex]:
        if (given := self.model.kernel) is not None:
            cascaded = given.restrict(slice(self._hardware.elements))
            yield cascaded.dense() * (self._size / cascaded.power(cascaded.columns))

    def _blended(self, blend: Blend, scale: float) -> Complex:
        total = self._state.candidates.blended(scale * blend.weights)
        for given in self._given():
            total += scale * blend.weights[-1] * given
        return total

    def _with_direct(self, cascaded: Complex, direct: Complex) -> Kernel:
        antennas = self._hardware.antennas
        kernel = DenseKernel(cascaded, antennas)
        if not self._hardware.direct_path:
            return kernel
        loading = _DIRECT_LOADING * direct.trace().real / antennas * np.eye(antennas)
        return JoinedKernel(kernel, DenseKernel(direct + loading, antennas))

    def _weigh(self, item: Evidence) -> tuple[State, float, float]:
        """Test the candidates on a frame; return the state, its scale and its noise variance."""
        state, level = self._state, item.white_level()
        noise, learn_noise = state.noise, False
        if item.rows is not None and self.model.noise_variance is None:
            noise = noise.primed(item).after(item)
            learn_noise = not noise.measured
        variance = (
            _CHANNEL_NOISE * level if item.rows is None else self._variance(noise.cautious, level)
        )
        grams = np.array([*state.candidates.grams(item), *map(item.gram, self._given())])
        scale = energy(item.samples) / item.samples.shape[1]
        scale /= float(state.blend.weights @ grams.trace(axis1=1, axis2=2).real)
        if self.informed and 1 / _SCALE_SURPRISE < scale / state.power.mean < _SCALE_SURPRISE:
            scale = state.power.mean
        _, fading, echoes, lasting, fresh = map(np.array, zip(*self._kinds, strict=True))
        # Frames that see the whole channel leave nothing for the pilots to overlook.
        share = _ECHO_SHARE + (1 - _ECHO_SHARE) * (len(item.samples) / self._size) ** 2
        unfit = ["still"] * state.candidates.restless + _HOPS * state.hop_is_lost
        barred = np.isin(np.arange(len(grams)), [_NAMES.index(name) for name in unfit])
        floors = np.zeros(len(grams))
        floors[_NAMES.index("recent_hop")] = _HOP_FLOOR * (
            state.hop_fits and self._hardware.rf_chains == 1
        )
        trial = Trial(grams, item.samples, scale, variance, learn_noise)
        blend, outcome = state.blend.refit(
            trial, WeightPrior(fading, echoes, share, barred, floors)
        )
        if not self.informed and self.model.kernel is None:
            blend = state.blend  # All candidates were the identity, so none was tested.
        watch = state.watch
        if state.seen >= _SETTLING:
            trial = trial._replace(scale=outcome.scale)
            now, before = (blend.settle(trial, mix) for mix in (fresh, lasting + state.blend.usual))
            watch = watch.after(
                (now.log_likelihood - before.log_likelihood) / item.samples.shape[1]
            )
        noise = replace(noise, guess=outcome.noise) if learn_noise else noise
        return replace(state, blend=blend, noise=noise, watch=watch), outcome.scale, outcome.noise

    def _estimate(self, frame: Observation, cascaded: Complex, variance: float) -> Estimate:
        """Estimate `frame`, with room for its direct path however strong that has become."""
        direct = self._state.direct
        if self._hardware.direct_path:
            measurement, symbols = (
                Measurement(self._hardware, frame.patterns, frame.indices),
                frame.symbols,
            )
            found = measurement.direct_paths(measurement.samples(frame.demodulated()))
            gain = 1.0 if symbols is None else energy(symbols) / symbols.size or 1.0
            direct = direct + energy(found) / (found.size * gain) * np.eye(len(direct))
        kernel = self._with_direct(cascaded, direct)
        return Estimator(lambda: kernel, self._hardware, frame.patterns, variance).mmse(frame)

    def _first_drift(self, frame: Frame) -> Real | None:
        """Find the drift well enough that the direct path no longer leaks into the evidence."""
        if isinstance(frame, ChannelFrame) or not self._hardware.phase_drift:
            return None
        state, drift = self._state, None
        level = evidence(frame, self._hardware).white_level()
        if self.informed and level > 0:
            expected = self.problem.cascaded.dense()
            return self._estimate(frame, expected, self.problem.noise_variance).drift
        # The leak inflates the level, and a truer level finds more of the drift.
        before = np.inf
        while 0 < level < before / 2:
            white = level * np.eye(self._size, dtype=complex)
            drift = self._estimate(frame, white, self._variance(state.noise.cautious, level)).drift
            before, level = level, evidence(frame, self._hardware, drift).white_level()
        return drift

    def _unlearned(self, frame: Frame) -> FrameEstimate:
        """Estimate a frame that says nothing of the cascaded channel."""
        estimate = self.recall(frame)
        return estimate._replace(nmse_db=min(estimate.nmse_db, 0.0))

    def _refitted(self, learned: Complex, effort: int) -> Self:
        state = self._state
        items = [self._at_noise(kept.item) for kept in state.window if kept.item is not None]
        candidates, lost = state.candidates, state.hop_is_lost
        bend = not candidates.gains.idle or state.seen < _SETTLING or state.seen % _IDLE_PERIOD == 1
        # A fit that rounding defeats keeps its last value; the other candidates carry the frame.
        with suppress(np.linalg.LinAlgError):
            candidates = candidates.refit_waves(items, effort, bend)
        if not lost or state.seen % _IDLE_PERIOD == 0:
            channel = learned[np.argmax(np.abs(learned).sum(axis=1))].reshape(
                self._hardware.antennas, -1
            )
            with suppress(np.linalg.LinAlgError):
                afresh = lost and state.seen % _HOP_RETRY_PERIOD == 0
                candidates = candidates.refit_hop(items, channel, afresh)
        return type(self)(self.model, replace(state, candidates=candidates))

    def _at_noise(self, item: Scaled) -> Scaled:
        if item.key == WHOLE_CHANNEL:
            return item._replace(noise=10 * _CHANNEL_NOISE)
        state = self._state
        return item._replace(
            noise=item.noise * self._variance(state.noise.cautious, state.power.mean)
        )


def _direct_moment(channels: Complex, elements: int) -> Complex:
    direct = channels[:, :, elements:].transpose(1, 0, 2).reshape(channels.shape[1], -1)
    return np.asarray(direct @ direct.conj().T / len(channels))
