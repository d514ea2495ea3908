"""One frame's way through the `auto` learner: test on it, estimate it, then learn from it."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace

import numpy as np

from rispilot.core.arrays import Complex, Integers, Real, decibels, energy
from rispilot.core.learners import diagnosis
from rispilot.core.learners.base import (
    ASSUMED_SNR,
    ChannelFrame,
    Doubt,
    Frame,
    FrameEstimate,
    LinkModel,
)
from rispilot.core.learners.belief import Belief
from rispilot.core.learners.blocks import whitener
from rispilot.core.learners.components import Lesson
from rispilot.core.learners.evidence import Evidence, limited
from rispilot.core.learners.frame_gains import Gain, fit_gain, refit_gains
from rispilot.core.learners.mixture import Test, log_likelihood
from rispilot.core.learners.noise import excess_noise
from rispilot.core.learners.state import State
from rispilot.core.learners.track import Forecast, Track
from rispilot.core.learners.trial import Trial
from rispilot.core.learners.window import CHANNEL_NOISE, STRONGEST, Kept, Window, typical
from rispilot.core.measurement import drift_basis
from rispilot.core.observation import Observation

_POWERS_KEPT = 64
# The frames after which a link knows enough to tell a change, or to doubt what its pilots show.
_SETTLING = 16
# The snapshots from which the gain's jitter is judged.
_JITTER_SNAPSHOTS = 4


class Update:
    """`state` goes from that of `belief` to that after the frame, one stage at a time.

    The gain, the weights and the Doppler spectrum are fitted to the frame's largest part. The
    components learn from all its parts.
    """

    def __init__(self, belief: Belief, frame: Frame, item: Evidence, drift: Real) -> None:
        self.belief, self.model, self.tuning = belief, belief.model, belief.model.tuning
        self.frame, self.item, self.part = frame, item, item.parts[0]
        state, time = belief.state, belief.time_of(frame.time)
        self.lag, noise = time - state.time, state.noise
        if not item.whole and self.model.noise_variance is None:
            noise = noise.after(item, state.count, self.model.window)
        times = np.array([*(each.time for each in state.frames), time])
        doppler = state.doppler.for_times(times, self.tuning)
        centre = state.centre or complex(item.white_level**0.5)
        excess = excess_noise(item, self.model.noise_variance or noise.cautious)
        kept = Kept(state.count, time, item, drift, Gain(centre, centre), excess)
        older = (each for each in state.frames if each.number > state.count - self.model.window)
        self.state = replace(
            state,
            noise=noise,
            doppler=doppler,
            centre=centre,
            count=state.count + 1,
            seen=state.seen + 1,
            time=time,
            frames=(*older, kept),
        )
        # The past stays as it was tested, even if this frame changes the verdict on tracking.
        self.past = belief.past(self.part.snapshots, item.snapshots, time)
        self.past = self.past if doppler is state.doppler else None
        self.doubts: list[Doubt] = []

    @property
    def window(self) -> Window:
        """The window as it now stands, with this frame."""
        return Belief(self.model, self.state).window

    @property
    def noise(self) -> float:
        """This frame's noise variance."""
        return max(self.window.noise, self.state.frames[-1].noise)

    def run(self) -> tuple[State, FrameEstimate]:
        """Return the state after the frame, and the frame's estimate."""
        fit = self._weigh()
        kernel = self.belief.mixed(self.state.mixture.weights)
        track, fitted_jitter = self._follow(kernel)
        channels, error = self._estimate(track)
        cascaded = channels[:, :, : self.model.hardware.elements].reshape(len(channels), -1)
        nmse = self._judge(track, error, energy(cascaded) / len(cascaded))
        self._note(channels, cascaded, error, fitted_jitter)
        if self.state.watch.lead >= self.tuning.change_nats:
            self.state = self.state.restarted(self.model)
            self.doubts.append("changed")
        strongest = cascaded[np.abs(cascaded).sum(axis=1).argmax()]
        self.state = stepped(self.model, self.state, kernel, strongest)
        return self.state, FrameEstimate(channels, decibels(nmse), fit, tuple(self.doubts))

    def _weigh(self) -> float:
        """Fit the frame's gain and the kernels' weights, watch for a change, and return `fit`."""
        kernels, weights, part = self.belief.kernels, self.state.mixture.weights, self.part
        noise = self.window.relative_noise(self.state.frames[-1], part)
        if self.past is None:
            trial = Trial.alone(part, kernels, noise)
        else:
            trial = Trial.after(self.past, part, self.state.time, kernels)
        self._fit_gain(trial, weights)
        test = self._test(trial)
        fit = self._fit(test)
        self._watch(test)
        mixture, outcome = self.state.mixture.refit(test, self.tuning)
        track = self.state.noise
        if test.assumed_noise:
            guess = track.guess * outcome.noise / test.noise
            track = track.with_guess(guess, outcome.noise_evidence)
        self.state = replace(self.state, mixture=mixture, noise=track)
        # With a past, the scale that suited the errors says nothing of the gain.
        self._fit_gain(trial, mixture.weights * (1.0 if self.past is None else outcome.scale))
        return fit

    def _fit_gain(self, trial: Trial, weights: Real) -> None:
        state, part = self.state, self.part
        noise = self.noise * part.noise_gain
        if self.item.whole:
            noise = CHANNEL_NOISE * self.item.white_level
        covariance, prior = trial.covariance(weights), (state.centre, state.jitter)
        gain = fit_gain(part.samples, trial.mean, covariance, noise, prior, self.tuning.change_nats)
        if self.past is None and len(state.frames) > 1:
            # Without a prediction the phase is free. Aligned frames let tracking begin.
            turn = state.jitter.turn(part, state.frames[-2].gain.value)
            gain = gain._replace(value=abs(gain.value) * turn) if turn else gain
        self._set_gains({len(state.frames) - 1: gain})

    def _set_gains(self, gains: dict[int, Gain]) -> None:
        frames = list(self.state.frames)
        for index, gain in gains.items():
            frames[index] = replace(frames[index], gain=gain)
        self.state = replace(self.state, frames=tuple(frames))

    def _test(self, trial: Trial) -> Test:
        kept, part = self.state.frames[-1], self.part
        guessing = not (self.item.whole or self.model.noise_variance or self.state.noise.measured)
        return Test(
            trial,
            part.samples / kept.gain.value - trial.mean,
            self.window.relative_noise(kept, part),
            guessing * part.noise_gain / ASSUMED_SNR,
        )

    def _fit(self, test: Test) -> float:
        """Return the mean squared innovation, with any pure noise, and look into a bad one."""
        item, frame = self.item, self.frame
        root = whitener(test.trial.covariance(self.state.mixture.weights), test.noise)
        surprise, count = energy(root @ test.errors), test.errors.size + item.noise_count
        fit = (surprise + (item.noise_count and item.noise_energy / self.window.noise)) / count
        plain = root if self.past is None and len(item.parts) == 1 else None
        if isinstance(frame, Observation) and diagnosis.is_transposed(frame, plain):
            self.doubts.append("transposed")
        elif isinstance(frame, Observation) and diagnosis.has_scrambled_phases(frame, self.noise):
            self.doubts.append("phases")
        elif diagnosis.misfits(fit, len(test.errors) + item.noise_count):
            self.doubts.append("misfit")
        return fit

    def _watch(self, test: Test) -> None:
        """Compare the usual mixture with the agile kernels alone, which are given no past."""
        state = self.state
        agile = np.array([role.agile for role in state.roles])
        if state.seen <= _SETTLING or not agile.any() or "change watch" in self.tuning.without:
            return
        if self.past is None:
            fresh = log_likelihood(test, 1.0 * agile)
        else:
            trial = Trial.alone(self.part, [self.belief.mixed(agile / agile.sum())], test.noise)
            fresh = log_likelihood(self._test(trial), np.ones(1))
        usual = log_likelihood(test, state.mixture.usual + self.tuning.lift * ~agile)
        advantage = (fresh - usual) / test.errors.shape[1]
        self.state = replace(state, watch=state.watch.after(advantage, self.tuning.change_nats))

    def _follow(self, kernel: Complex) -> tuple[Track, Real | None]:
        """Step the Doppler spectrum and the latest block's gains; return the frame's own track."""
        window, snapshots, fitted = self.window, self.part.snapshots, None
        indices = window.track(window.span(len(self.part.rows)), snapshots)
        track = Track.of(window.block(indices, snapshots), window.doppler, kernel)
        tracking = self.past is not None
        early = tracking and self.state.seen <= self.tuning.trial_frames
        for _ in range(0 if len(indices) == 1 else 2 if early else 1):
            inverse, block = track.inverse(), track.block
            gains = [self.state.frames[index].gain for index in indices]
            factors: Complex = np.ones(len(gains))
            if tracking and "gain refit" not in self.tuning.without:
                factors, fitted = refit_gains(block, inverse, gains, self.state.jitter)
                block = replace(block, samples=block.samples / factors[block.frame_of, None])
            doppler, moved = self.state.doppler.step(block, track.gram, inverse, self.tuning)
            # The spectrum sums to one, so the power that it would have gained goes to the gains.
            scale = moved**0.5 if tracking else 1.0
            values = scale * factors * np.array([gain.value for gain in gains])
            self._set_gains(
                {
                    index: gain._replace(value=value, centre=scale * gain.centre)
                    for index, gain, value in zip(indices, gains, values.tolist(), strict=True)
                }
            )
            self.state = replace(self.state, doppler=doppler, centre=scale * self.state.centre)
            track = track.revised(self.window.block(indices, snapshots), doppler)
        if not tracking:
            track = Track.of(self.window.block(indices[-1:], snapshots), window.doppler, kernel)
        return track, fitted

    def _estimate(self, track: Track) -> tuple[Complex, float]:
        """Return the channels, and the expected squared error of one.

        Each part's past gives it a prior, and its own pilots are then taken in as they were sent.
        """
        frame, hardware = self.frame, self.model.hardware
        if isinstance(frame, ChannelFrame):
            return frame.channels, 0.0
        kept, count = self.state.frames[-1], self.item.snapshots
        channels, error = np.empty((count, hardware.antennas, hardware.columns), complex), 0.0
        noise = max(self.model.noise_variance or self.state.noise.variance, kept.noise)
        for snapshots, forecast in self._priors(track):
            mean = kept.gain.value * forecast.mean.T.reshape(len(snapshots), hardware.antennas, -1)
            rest = _without(mean, frame.select(snapshots), kept.drift, snapshots)
            covariance = abs(kept.gain.value) ** 2 * forecast.covariance()
            estimate = self.state.direct.estimate(rest, hardware, covariance, noise)
            estimate.channels[:, :, : hardware.elements] += mean
            channels[snapshots] = estimate.channels
            error += estimate.error * len(snapshots) / count
        return channels, error

    def _priors(self, track: Track) -> list[tuple[Integers, Forecast]]:
        window, rest, priors = self.window, np.arange(self.item.snapshots), []
        for part in self.item.parts if self.past is not None else []:
            if part is not self.part:
                indices = window.track(window.span(len(part.rows)), part.snapshots)
                track = Track.of(window.block(indices, part.snapshots), track.doppler, track.kernel)
            priors.append((part.snapshots, track.forecast(self.state.time, frames=-1)))
            rest = np.setdiff1d(rest, part.snapshots)
        if len(rest):
            # Tracked gains are on the scale of what is left to find out, not of all the power.
            scale = 1.0 if self.past is None else self.state.level / abs(self.state.centre) ** 2
            priors.append((rest, Forecast.without_past(scale * track.kernel, len(rest))))
        return priors

    def _judge(self, track: Track, error: float, estimated: float) -> float:
        """Return the NMSE to claim, given the model's `error` and the `estimated` channel power."""
        accuracy, size = self.state.accuracy, len(track.kernel)
        probed = (
            isinstance(self.frame, Observation)
            and self.belief.probes(len(self.frame.patterns)).random
        )
        if probed and "measured accuracy" not in self.tuning.without:
            gain = abs(self.state.frames[-1].gain.value) ** 2
            residuals = track.left_out(self.model.hardware.rf_chains)
            accuracy = accuracy.measured(residuals, error / gain / size)
        nmse = accuracy.factor * error / (estimated + error)
        accuracy = accuracy.observed(
            [part.rows for part in self.item.parts], nmse, self.model.window
        )
        self.state = replace(self.state, accuracy=accuracy)
        if accuracy.stale >= _SETTLING // 2 and accuracy.floor > 2 * nmse:
            self.doubts.append("unobserved")
        guessing = not (self.item.whole or self.model.noise_variance)
        if guessing and self.state.noise.confounded and self.state.seen >= _SETTLING // 2:
            self.doubts.append("noise")
        return max(nmse, accuracy.floor)

    def _note(
        self, channels: Complex, cascaded: Complex, error: float, fitted: Real | None
    ) -> None:
        """Take in what the estimate shows: its power, its gain's jitter, and its direct path."""
        state, gain = self.state, self.state.frames[-1].gain
        heard = limited(cascaded[cascaded.any(axis=1)].T)
        level = (energy(heard) / max(heard.shape[1], 1) + error) / len(heard)
        powers = np.append(state.powers, level)[-_POWERS_KEPT:]
        rate = min(STRONGEST * typical(powers) / level, 1.0) / min(state.seen, self.model.window)
        paths = channels[:, :, self.model.hardware.elements :]
        self.state = replace(
            state,
            powers=powers,
            jitter=state.jitter.after(cascaded[self.part.snapshots[:_JITTER_SNAPSHOTS]], fitted),
            direct=state.direct.after(paths, gain.value, self.lag, rate),
            centre=gain.value if gain.jumped else state.centre,
        )
        if self.past is None:
            # Tracking, whenever it begins, starts from one centre for all the frames.
            centre = complex(typical(np.abs([each.gain.value for each in state.frames])))
            self.state = replace(self.state, centre=centre)
            latest = list(enumerate(state.frames))[-self.tuning.block_frames :]
            self._set_gains({index: each.gain._replace(centre=centre) for index, each in latest})


def stepped(model: LinkModel, state: State, kernel: Complex, channel: Complex) -> State:
    """Return `state` after a step of each component, given their mixture and a recent estimate."""
    window, components = Belief(model, state).window, dict(state.components)
    channel = channel / state.frames[-1].gain.value
    ends = np.cumsum([len(each.ROLES) for each in components.values()])
    shares: Sequence[Real] = np.split(state.mixture.weights, ends)
    for place, (name, share) in enumerate(zip(components, shares, strict=False)):
        lesson = Lesson(model, window, state.seen, kernel, channel, float(share.sum()), place)
        # A fit that rounding defeats keeps its last value; the other components carry the frame.
        with suppress(np.linalg.LinAlgError):
            components[name] = components[name].step(lesson)
    return replace(state, components=components)


def _without(
    channels: Complex, frame: Observation, drift: Real, snapshots: Integers
) -> Observation:
    """Return `frame` less what these cascaded `channels` would add to it."""
    if not channels.any():
        return frame
    pilots = slice(None) if frame.indices is None else frame.indices
    factors = frame.snapshot_symbols
    if len(drift):
        factors = factors * np.exp(
            1j * drift[snapshots] @ drift_basis(len(frame.patterns))[pilots].T
        )
    added = frame.patterns.observe(channels)[:, pilots] * factors[:, :, None]
    return replace(frame, values=frame.values - added)
