"""Test a frame before anything has learned from it: its gain, the weights, and any change."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace

import numpy as np

from rispilot.core.arrays import Real, energy
from rispilot.core.learners import diagnosis
from rispilot.core.learners.band_belief import belief_of
from rispilot.core.learners.base import (
    ASSUMED_SNR,
    Doubt,
    Frame,
)
from rispilot.core.learners.belief import Belief
from rispilot.core.learners.blocks import whitener
from rispilot.core.learners.change import ChangeWatch
from rispilot.core.learners.evidence import Evidence
from rispilot.core.learners.frame_gains import fit_gain
from rispilot.core.learners.mixture import Test, rescaled
from rispilot.core.learners.state import State
from rispilot.core.learners.trial import ONE, Trial
from rispilot.core.learners.window import CHANNEL_NOISE, Window
from rispilot.core.observation import Observation

# The frames after which a link knows enough to tell a change, or to doubt what its pilots show.
SETTLING = 16
_PEEK_NATS = 0.5
# How far a direct path is trusted to share the phase of the gain.
_TURN_VARIANCE = 0.02
# A frame is a surprise at so many deviations of `fit`, or if a fresh start leads by these nats.
_ODD_DEVIATIONS, _ODD_LEAD = 4.0, 3.0
# A lesser lead only brings the next lesson forward.
_SLIGHT_LEAD = 1.0
# A forecast is lost at this `fit`, if it also missed by this share of the channel's power.
_LOST_FIT, _LOST_SHARE = 50.0, 0.3


@dataclass(eq=False)
class Weighing:
    """`state` holds the new frame, and takes in what the test shows.

    Attributes:
        belief: as it was before the frame.
        tracked: the frame has a past to be predicted from.
        turn: the gain's phase by the direct path, or zero.
        floor: the noise variance that its band shows, or zero.
        resting: it is no lesson; a surprise ends that.
        calm: nothing about it calls for the next lesson to come soon.
    """

    belief: Belief
    state: State
    frame: Frame
    item: Evidence
    tracked: bool
    turn: complex
    floor: float
    resting: bool
    calm: bool = True
    doubts: list[Doubt] = field(default_factory=list)

    def __post_init__(self) -> None:
        self.model, self.tuning = self.belief.model, self.belief.model.tuning
        self.tested = self.belief.tested(self.item, self.tracked)
        self.part = self.tested.part

    @property
    def window(self) -> Window:
        """The window as it now stands, with this frame."""
        return belief_of(self.model, self.state).window

    def run(self) -> tuple[float, float, Test]:
        """Return what `_weigh` does."""
        return (self.resting and self._glance()) or self._weigh()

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
        if not self.tracked or state.seen <= SETTLING or "change watch" in self.tuning.without:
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
        noise = self.window.latest_noise * part.noise_gain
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
            elif not foreseen and diagnosis.has_scrambled_phases(
                frame, max(self.window.latest_noise, loose)
            ):
                self.doubts.append("phases")
            elif diagnosis.misfits(fit, len(test.errors) + item.noise_count):
                self.doubts.append("misfit")
        return fit

    def _watch(self, test: Test, usual: Callable[[], float]) -> None:
        """Compare the `usual` log-likelihood with that of the agile kernels, given no past."""
        state, agile = self.state, self._agile
        if state.seen <= SETTLING or not agile.any() or "change watch" in self.tuning.without:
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
