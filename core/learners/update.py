"""One frame's way through the `auto` learner: test on it, estimate it, then learn from it."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

import numpy as np

from rispilot.core.arrays import Complex, Integers, Real, decibels, energy
from rispilot.core.learners.band_belief import belief_of
from rispilot.core.learners.base import (
    ChannelFrame,
    Doubt,
    Frame,
    FrameEstimate,
)
from rispilot.core.learners.belief import Belief, Blend
from rispilot.core.learners.evidence import Evidence, limited
from rispilot.core.learners.following import estimate, follow
from rispilot.core.learners.frame_gains import Gain
from rispilot.core.learners.noise import excess_noise
from rispilot.core.learners.stepping import stepped
from rispilot.core.learners.track import Forecast, LeftOut, Track
from rispilot.core.learners.weighing import SETTLING, Weighing
from rispilot.core.learners.window import STRONGEST, Kept, typical
from rispilot.core.observation import Observation

_POWERS_KEPT = 64
# The shares of a frame at new delays that make it a new user's, and that end its past.
_NOVEL, _STRANGE = 1e-3, 0.4


class Update:
    """`state` goes from that of `belief` to that after the frame, one stage at a time.

    The gain, the weights and the Doppler spectrum are fitted to the frame's largest part. The
    components learn from all its parts. `turn` is the gain's phase by the direct path, or zero.
    """

    def __init__(
        self, belief: Belief, frame: Frame, item: Evidence, drift: Real, turn: complex
    ) -> None:
        self.model, self.tuning = belief.model, belief.model.tuning
        self.frame, self.item = frame, item
        state, time = belief.state, belief.time_of(frame.time)
        self.lag, noise = time - state.time, state.noise
        if not item.whole and self.model.noise_variance is None:
            noise = noise.after(item, state.count, self.model.window)
        floor = state.noise_floor(item)
        if floor and self.model.noise_variance is None:
            noise = noise.with_guess((noise.guess * floor) ** 0.5, item.snapshots / 2)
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
        followed = not strange and len(belief_of(self.model, self.state).window.track(main)) > 1
        self.tracked = followed and belief.past(main, item.snapshots, time) is not None
        self.doubts: list[Doubt] = []
        resting = state.schedule.resting and not (item.whole or novelty > _NOVEL)
        self.weighing = Weighing(
            belief, self.state, frame, item, self.tracked, turn, floor, resting
        )

    def run(self) -> tuple[Belief, FrameEstimate]:
        """Return the belief after the frame, and the frame's estimate."""
        weighing = self.weighing
        fit, surprise, test = weighing.run()
        self.state, self.doubts, resting = weighing.state, weighing.doubts, weighing.resting
        blend = self.belief.blend if resting else self.belief.mixed(self.state.mixture.weights)
        track, fitted_jitter = None, None
        if not (resting and self.tracked):
            self.state, track, fitted_jitter = follow(self.model, self.state, blend, self.tracked)
        belief, item = belief_of(self.model, self.state), self.item
        if isinstance(self.frame, ChannelFrame):
            channels, error = self.frame.channels, 0.0
        else:
            forecast_of = partial(self._forecast, belief, blend, track) if self.tracked else None
            channels, error = estimate(belief, self.frame, belief.priors(blend, forecast_of))
        cascaded = channels[:, :, : self.model.hardware.elements].reshape(len(channels), -1)
        own = partial(self._own_track, belief, blend, track)
        self._measure(lambda: self.belief.left_out(weighing.tested, own, test), error)
        nmse = self._judge(error, energy(cascaded) / len(cascaded), surprise)
        self._note(channels, cascaded, error, fitted_jitter)
        self.state = replace(self.state, modes=self.modes)
        if self.state.watch.lead >= self.tuning.change_nats:
            self.state = self.state.restarted(self.model)
            self.doubts.append("changed")
        noise = belief.window.latest_noise
        self.state = self.state.with_modes_of(item, noise, self.model.window)
        self.state = stepped(self.model, self.state, blend.mean, cascaded, resting, weighing.calm)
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

    def _measure(self, left_out: Callable[[], LeftOut], error: float) -> None:
        """Let a random pilot correct the model's figure for the `error`."""
        probed = (
            isinstance(self.frame, Observation)
            and self.belief.probes(len(self.frame.patterns)).random
        )
        if probed and "measured accuracy" not in self.tuning.without:
            gain, size = (
                abs(self.state.frames[-1].gain.value) ** 2,
                self.weighing.part.rows.shape[1],
            )
            accuracy = self.state.accuracy.measured(left_out(), error / gain / size)
            self.state = replace(self.state, accuracy=accuracy)

    def _judge(self, error: float, estimated: float, surprise: float) -> float:
        """Return the NMSE to claim, given the model's `error` and the `estimated` channel power."""
        accuracy = self.state.accuracy
        # What surprised the pilots has also changed, if less, where they did not look.
        claimed = accuracy.factor * max(surprise / 2, 1.0) ** 0.5 * error
        nmse = max(claimed / (estimated + claimed), self._gain_error())
        accuracy = accuracy.observed(
            [part.rows for part in self.item.complete], nmse, self.model.window
        )
        self.state = replace(self.state, accuracy=accuracy)
        # No patterns can see between elements that share a control line.
        avoidable = self.model.hardware.groups is None
        if avoidable and accuracy.stale >= SETTLING // 2 and accuracy.floor > 2 * nmse:
            self.doubts.append("unobserved")
        guessing = not (self.item.whole or self.model.noise_variance)
        if guessing and self.state.noise.confounded and self.state.seen >= SETTLING // 2:
            self.doubts.append("noise")
        garbled = bool({"phases", "transposed"} & set(self.doubts))
        return max(nmse + self.item.outside, accuracy.floor, float(garbled))

    def _gain_error(self) -> float:
        """Return the relative error of a gain that has jumped, as when the path is blocked.

        The channel's shape may be known well, but its size only from the frames since.
        """
        frames = self.state.frames[-self.tuning.block_frames :]
        jumps = [place for place, each in enumerate(frames) if each.gain.jumped]
        if not (self.tracked and jumps) or self.item.whole:
            return 0.0
        parts, noise = (
            [each.evidence.parts[0] for each in frames[jumps[-1] :]],
            belief_of(self.model, self.state).noise,
        )
        count = sum(part.samples.size for part in parts)
        heard = sum(energy(part.samples) / (noise * part.noise_gain) for part in parts)
        # Noise alone gives the count, give or take its root. One unknown's error is mostly well
        # below its mean, hence the half.
        return 0.5 / max(heard - count - count**0.5, 0.5)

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
