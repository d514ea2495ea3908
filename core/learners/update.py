"""One frame's way through the `auto` learner: test on it, estimate it, then learn from it."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial

import numpy as np

from rispilot.core.arrays import Complex, Integers, Real, decibels, energy
from rispilot.core.learners import diagnosis
from rispilot.core.learners.band_belief import belief_of
from rispilot.core.learners.base import (
    ASSUMED_SNR,
    ChannelFrame,
    Doubt,
    Frame,
    FrameEstimate,
    LinkModel,
)
from rispilot.core.learners.belief import Belief, Blend
from rispilot.core.learners.blocks import whitener
from rispilot.core.learners.change import ChangeWatch
from rispilot.core.learners.components import Lesson
from rispilot.core.learners.evidence import Evidence, limited
from rispilot.core.learners.following import estimate, follow
from rispilot.core.learners.frame_gains import Gain, fit_gain
from rispilot.core.learners.mixture import Test, rescaled
from rispilot.core.learners.noise import excess_noise
from rispilot.core.learners.state import State
from rispilot.core.learners.track import Forecast, LeftOut, Track
from rispilot.core.learners.trial import ONE, Trial
from rispilot.core.learners.window import CHANNEL_NOISE, STRONGEST, Kept, Window, typical
from rispilot.core.observation import Observation

_POWERS_KEPT = 64
# The frames after which a link knows enough to tell a change, or to doubt what its pilots show.
_SETTLING = 16
# The shares of a frame at new delays that make it a new user's, and that end its past.
_NOVEL, _STRANGE = 1e-3, 0.4
_PEEK_NATS = 0.5
# How far a direct path is trusted to share the phase of the gain.
_TURN_VARIANCE = 0.02
# A frame is a surprise at so many deviations of `fit`, or if a fresh start leads by these nats.
_ODD_DEVIATIONS, _ODD_LEAD = 4.0, 3.0
# A lesser lead only brings the next lesson forward.
_SLIGHT_LEAD = 1.0
_LOST_FIT, _LOST_SHARE = 50.0, 0.3


class Update:
    """`state` goes from that of `belief` to that after the frame, one stage at a time.

    The gain, the weights and the Doppler spectrum are fitted to the frame's largest part. The
    components learn from all its parts. `turn` is the gain's phase by the direct path, or zero.
    """

    def __init__(
        self, belief: Belief, frame: Frame, item: Evidence, drift: Real, turn: complex
    ) -> None:
        self.model, self.tuning = belief.model, belief.model.tuning
        self.frame, self.item, self.turn = frame, item, turn
        state, time = belief.state, belief.time_of(frame.time)
        self.lag, noise = time - state.time, state.noise
        if not item.whole and self.model.noise_variance is None:
            noise = noise.after(item, state.count, self.model.window)
        self.floor = state.noise_floor(item)
        if self.floor and self.model.noise_variance is None:
            noise = noise.with_guess((noise.guess * self.floor) ** 0.5, item.snapshots / 2)
        times = np.array([*(each.time for each in state.frames), time])
        doppler = state.doppler.for_times(times, self.tuning)
        heard = self.model.noise_variance or noise.variance
        novelty, self.modes = state.novelty(item, heard), state.modes
        strange = novelty > _STRANGE
        if strange or (novelty > _NOVEL and not belief.window.tracking):
            # New delays count for much in their own frame; after a jump in timing, for good.
            state = state.with_modes_of(item, heard, 2 if strange else 3)
            self.modes = state.modes if strange else self.modes
        if state is not belief.state or doppler is not state.doppler:
            belief = belief.revised(replace(state, doppler=doppler))
        self.belief = belief
        centre = state.centre or complex(item.white_level**0.5)
        excess = excess_noise(item, self.model.noise_variance or noise.cautious)
        kept = Kept(state.count, time, item, drift, Gain(centre, centre), excess)
        counted = state.counted(time, self.model.window, kept)
        if len(drift) and isinstance(frame, Observation):
            counted = replace(counted, direct=state.direct.after_drift(drift, len(frame.patterns)))
        self.state = replace(counted, noise=noise, doppler=doppler, centre=centre)
        # Whether this frame is tracked is settled now, though it may change that for the next.
        main = belief.followed(item)[0]
        followed = not strange and len(self.window.track(main)) > 1
        self.tracked = followed and belief.past(main, item.snapshots, time) is not None
        self.tested = belief.tested(item, self.tracked)
        self.part = self.tested.part
        self.doubts: list[Doubt] = []
        self.resting = state.schedule.resting and not (item.whole or novelty > _NOVEL)
        self.calm = True

    @property
    def window(self) -> Window:
        """The window as it now stands, with this frame."""
        return belief_of(self.model, self.state).window

    @property
    def noise(self) -> float:
        """This frame's noise variance."""
        return max(self.window.noise, self.state.frames[-1].noise)

    def run(self) -> tuple[Belief, FrameEstimate]:
        """Return the belief after the frame, and the frame's estimate."""
        fit, surprise, test = (self.resting and self._glance()) or self._weigh()
        blend = self.belief.blend if self.resting else self.belief.mixed(self.state.mixture.weights)
        track, fitted_jitter = None, None
        if not (self.resting and self.tracked):
            self.state, track, fitted_jitter = follow(self.model, self.state, blend, self.tracked)
        belief, item = belief_of(self.model, self.state), self.item
        if isinstance(self.frame, ChannelFrame):
            channels, error = self.frame.channels, 0.0
        else:
            forecast_of = partial(self._forecast, belief, blend, track) if self.tracked else None
            channels, error = estimate(belief, self.frame, belief.priors(blend, forecast_of))
        cascaded = channels[:, :, : self.model.hardware.elements].reshape(len(channels), -1)
        own = partial(self._own_track, belief, blend, track)
        self._measure(lambda: self.belief.left_out(self.tested, own, test), error)
        nmse = self._judge(error, energy(cascaded) / len(cascaded), surprise)
        self._note(channels, cascaded, error, fitted_jitter)
        self.state = replace(self.state, modes=self.modes)
        if self.state.watch.lead >= self.tuning.change_nats:
            self.state = self.state.restarted(self.model)
            self.doubts.append("changed")
        self.state = self.state.with_modes_of(item, self.noise, self.model.window)
        self.state = stepped(self.model, self.state, blend.mean, cascaded, self.resting, self.calm)
        unseen = error / cascaded.shape[1]
        found = FrameEstimate(channels, decibels(nmse), fit, tuple(self.doubts), unseen)
        return self.belief.revised(self.state), found

    def _forecast(
        self, belief: Belief, blend: Blend, main: Track | None, snapshots: Integers
    ) -> Forecast | None:
        """Return what the earlier frames expect, as refitted if there is a `main` track."""
        time = self.state.time
        if main is None:
            past = self.belief.past(snapshots, self.item.snapshots, time)
            return past.forecast(time) if past else None
        leading = snapshots[0] == belief.followed(self.item)[0][0]
        track = main if leading else belief.track(snapshots, blend)
        return track.forecast(time, frames=-1) if track and len(track.block.sizes) > 1 else None

    def _own_track(self, belief: Belief, blend: Blend, main: Track | None) -> Track:
        """Return the track of all that this frame is estimated from."""
        snapshots = belief.followed(self.item)[0]
        if self.tracked and (track := main or belief.track(snapshots, blend)):
            return track
        alone = belief.window.block([len(belief.state.frames) - 1], snapshots)
        return Track.of(alone, belief.state.doppler, blend.of(snapshots))

    def _glance(self) -> tuple[float, float, Test] | None:
        """As `_weigh`, with the weights left alone. A surprise ends the rest, and gives None."""
        before = self.state
        trial = self.belief.usual_trial(self.tested, *self._conditions())
        self._fit_gain(trial, ONE)
        test = self._test(trial)
        fit, outcome = self._fit(test, ONE), rescaled(test, ONE)
        self._watch(test, lambda: outcome.log_likelihood)
        if not (calm := self._is_calm(fit, test)) or self.state.watch.lead > _SLIGHT_LEAD:
            self.state, self.doubts, self.resting, self.calm = before, [], False, calm
            return None
        if not self.tracked:
            return fit, 1.0, test
        self._fit_gain(trial, ONE * outcome.scale)
        return fit, outcome.scale, self._test(trial)

    def _weigh(self) -> tuple[float, float, Test]:
        """Fit the frame's gain and the kernels' weights, and watch for a change.

        Returns:
            `fit`; how much larger the prediction's errors were than even the new weights allow;
            and the test, at the gain that was found.
        """
        trial = self.belief.trial(self.tested, *self._conditions())
        self._fit_gain(trial, self.state.mixture.weights)
        test = self._test(trial)
        fit = self._fit(test, self.state.mixture.weights)
        lifted = self.state.mixture.usual + self.tuning.lift * ~self._agile
        self._watch(test, lambda: rescaled(test, lifted).log_likelihood)
        if self._has_lost_track(fit, test):
            self.state = replace(self.state, watch=ChangeWatch(self.tuning.change_nats, 1))
        self.calm &= self._is_calm(fit, test)
        mixture, outcome = self.state.mixture.refit(test, self._least_weights(), self.tuning)
        track = self.state.noise
        if test.assumed_noise:
            guess = track.guess * outcome.noise / test.noise
            track = track.with_guess(guess, outcome.noise_evidence / min(test.errors.size / 8, 1))
        self.state = replace(self.state, mixture=mixture, noise=track)
        # Without a past, the errors' scale is the gain itself.
        surprise = outcome.scale if self.tracked else 1.0
        self._fit_gain(trial, mixture.weights * surprise)
        return fit, surprise, self._test(trial.mixed(mixture.weights))

    def _conditions(self) -> tuple[float, float | None]:
        """Return the noise of the frame's trial, and its time if it has a past."""
        noise = self.window.relative_noise(self.state.frames[-1], self.part)
        return noise, self.state.time if self.tracked else None

    def _has_lost_track(self, fit: float, test: Test) -> bool:
        """Return whether a sharp forecast has missed by much of the channel's own power.

        One such frame is enough. The gain would take it up, and hide the change from then on.
        """
        state = self.state
        if not self.tracked or state.seen <= _SETTLING or "change watch" in self.tuning.without:
            return False
        missed = abs(state.frames[-1].gain.value) ** 2 * energy(test.errors) / test.errors.size
        return fit > _LOST_FIT and missed > _LOST_SHARE * state.level

    def _is_calm(self, fit: float, test: Test) -> bool:
        """Return whether the model as it stands will do for a while."""
        state, tuning = self.state, self.tuning
        odd = fit > 1 + _ODD_DEVIATIONS / len(test.errors) ** 0.5 or state.frames[-1].gain.jumped
        recent = state.mixture.usual @ [role.recent for role in state.roles]
        restless = recent > tuning.restless_weight and self.belief.window.stride == 1
        return not (odd or restless or state.watch.lead > _ODD_LEAD)

    @property
    def _agile(self) -> np.ndarray:
        return np.array([role.agile for role in self.state.roles])

    def _least_weights(self) -> Real:
        """Return those that steer the pilots. Where blocks are fitted, the forecast does that."""
        if self.belief.window.stride > 1:
            return np.zeros(len(self.state.roles))
        components = self.state.components.values()
        return np.concatenate([each.least_weights(self.model) for each in components])

    def _fit_gain(self, trial: Trial, weights: Real) -> None:
        state, part = self.state, self.part
        noise = self.noise * part.noise_gain
        if self.item.whole:
            noise = CHANNEL_NOISE * self.item.white_level
        covariance, prior = trial.covariance(weights), (state.centre, state.jitter)
        guided = self.turn and state.jitter.scrambled
        if guided:
            prior = abs(state.centre) * self.turn, replace(state.jitter, phase=_TURN_VARIANCE)
        gain = fit_gain(part.samples, trial.mean, covariance, noise, prior, self.tuning.change_nats)
        if not (self.tracked or guided) and len(state.frames) > 1:
            # Without a prediction the phase is free. Aligned frames let tracking begin.
            turn = state.jitter.turn(self.item.parts[0], state.frames[-2].gain.value)
            gain = gain._replace(value=abs(gain.value) * turn) if turn else gain
        self.state = state.with_gains({len(state.frames) - 1: gain})

    def _test(self, trial: Trial) -> Test:
        kept, part = self.state.frames[-1], self.part
        known = self.model.noise_variance or self.state.noise.measured or self.floor
        guessing = not (self.item.whole or known)
        return Test(
            trial,
            part.samples / kept.gain.value - trial.mean,
            self.window.relative_noise(kept, part),
            guessing * part.noise_gain / ASSUMED_SNR,
        )

    def _fit(self, test: Test, weights: Real) -> float:
        """Return the mean squared innovation, with any pure noise, and look into a bad one."""
        item, frame = self.item, self.frame
        root = whitener(test.trial.covariance(weights), test.noise)
        surprise, count = energy(root @ test.errors), test.errors.size
        pure = item.noise_count and item.noise_energy / self.window.noise
        fit = (surprise + pure) / (count + item.noise_count)
        if isinstance(frame, Observation):
            # With a direct path, all of the samples that it does not explain may be scrambled.
            loose = item.white_level / self.part.noise_gain * self.model.hardware.direct_path
            plain = root if not self.tracked and len(item.parts) == 1 else None
            # Patterns in quadrature with that path steady the moduli too, but can be predicted.
            foreseen = energy(test.errors) < energy(test.trial.mean) / 2
            if diagnosis.is_transposed(frame, plain):
                self.doubts.append("transposed")
            elif not foreseen and diagnosis.has_scrambled_phases(frame, max(self.noise, loose)):
                self.doubts.append("phases")
            elif diagnosis.misfits(fit, len(test.errors) + item.noise_count):
                self.doubts.append("misfit")
        return fit

    def _watch(self, test: Test, usual: Callable[[], float]) -> None:
        """Compare the `usual` log-likelihood with that of the agile kernels, given no past."""
        state, agile = self.state, self._agile
        if state.seen <= _SETTLING or not agile.any() or "change watch" in self.tuning.without:
            return
        if not (self.tracked or self.resting):
            fresh = rescaled(test, 1.0 * agile).log_likelihood
        else:
            trial = self.belief.trial(
                self.tested, test.noise, None, self.belief.mixed(agile / agile.sum())
            )
            fresh = rescaled(self._test(trial), ONE).log_likelihood
        # Over a band the agile kernels may have had a look at this frame's delays.
        fresh -= _PEEK_NATS * len(test.errors) * bool(state.modes)
        advantage = (fresh - usual()) / len(self.part.snapshots)
        self.state = replace(state, watch=state.watch.after(advantage, self.tuning.change_nats))

    def _measure(self, left_out: Callable[[], LeftOut], error: float) -> None:
        """Let a random pilot correct the model's figure for the `error`."""
        probed = (
            isinstance(self.frame, Observation)
            and self.belief.probes(len(self.frame.patterns)).random
        )
        if probed and "measured accuracy" not in self.tuning.without:
            gain, size = abs(self.state.frames[-1].gain.value) ** 2, self.part.rows.shape[1]
            accuracy = self.state.accuracy.measured(left_out(), error / gain / size)
            self.state = replace(self.state, accuracy=accuracy)

    def _judge(self, error: float, estimated: float, surprise: float) -> float:
        """Return the NMSE to claim, given the model's `error` and the `estimated` channel power."""
        accuracy = self.state.accuracy
        # What surprised the pilots has also changed, if less, where they did not look.
        claimed = accuracy.factor * max(surprise / 2, 1.0) ** 0.5 * error
        nmse = claimed / (estimated + claimed)
        accuracy = accuracy.observed(
            [part.rows for part in self.item.complete], nmse, self.model.window
        )
        self.state = replace(self.state, accuracy=accuracy)
        # No patterns can see between elements that share a control line.
        avoidable = self.model.hardware.groups is None
        if avoidable and accuracy.stale >= _SETTLING // 2 and accuracy.floor > 2 * nmse:
            self.doubts.append("unobserved")
        guessing = not (self.item.whole or self.model.noise_variance)
        if guessing and self.state.noise.confounded and self.state.seen >= _SETTLING // 2:
            self.doubts.append("noise")
        garbled = bool({"phases", "transposed"} & set(self.doubts))
        return max(nmse + self.item.outside, accuracy.floor, float(garbled))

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
            jitter=state.jitter.after(self.belief.summary(cascaded, self.item), fitted),
            direct=state.direct.after(paths, gain.value, self.lag, rate),
            centre=gain.value if gain.jumped else state.centre,
        )
        if not self.tracked:
            # Tracking, whenever it begins, starts from one centre for all the frames.
            centre = complex(typical(np.abs([each.gain.value for each in state.frames])))
            latest = list(enumerate(state.frames))[-self.tuning.block_frames :]
            gains = {index: each.gain._replace(centre=centre) for index, each in latest}
            self.state = replace(self.state.with_gains(gains), centre=centre)


def stepped(
    model: LinkModel,
    state: State,
    kernel: Complex,
    channels: Complex,
    resting: bool = False,
    calm: bool = False,
) -> State:
    """Return `state` after a step of each component, given their mixture and a recent estimate."""
    window, components = belief_of(model, state).window, dict(state.components)
    gain, schedule = state.frames[-1].gain.value, state.schedule
    channels, level = channels / gain, float(state.powers[-1]) / abs(gain) ** 2
    ends = np.cumsum([len(each.ROLES) for each in components.values()])
    shares: Sequence[Real] = np.split(state.mixture.weights, ends)
    for place, (name, share) in enumerate(zip(components, shares, strict=False)):
        lesson = Lesson(
            model, window, state.seen, schedule, kernel, channels, level, float(share.sum()), place
        )
        if not resting or (components[name].FILTER and lesson.weight > model.tuning.filter_weight):
            # A fit that rounding defeats keeps its last value; the others carry the frame.
            with suppress(np.linalg.LinAlgError):
                components[name] = components[name].step(lesson)
    schedule = (
        schedule.after_rest() if resting else schedule.after_lesson(state.seen, calm, model.tuning)
    )
    return replace(state, components=components, schedule=schedule)
