"""Follow the channel into its latest frame: refit the block that it ends, and estimate it."""

from dataclasses import replace

import numpy as np

from rispilot.core.arrays import Complex, Integers, Real
from rispilot.core.learners.base import LinkModel
from rispilot.core.learners.belief import Belief
from rispilot.core.learners.frame_gains import refit_gains
from rispilot.core.learners.state import State
from rispilot.core.learners.track import Forecast, Track
from rispilot.core.measurement import drift_basis
from rispilot.core.observation import Observation


def follow(
    model: LinkModel, state: State, kernel: Complex, tracked: bool
) -> tuple[State, Track, Real | None]:
    """Step the Doppler spectrum and, if the frame is `tracked`, the latest block's gains.

    Returns:
        The state; the track to estimate the frame from; and any jitter that the gains show.
    """
    window, tuning, fitted = Belief(model, state).window, model.tuning, None
    snapshots = state.frames[-1].evidence.parts[0].snapshots
    indices = window.track(snapshots)
    track = Track.of(window.block(indices, snapshots), state.doppler, kernel)
    steps = 2 if tracked and state.seen <= tuning.trial_frames else 1
    for _ in range(steps if len(indices) > 1 else 0):
        inverse, block = track.inverse(), track.block
        gains = [state.frames[index].gain for index in indices]
        factors: Complex = np.ones(len(gains))
        if tracked and "gain refit" not in tuning.without:
            factors, fitted = refit_gains(block, inverse, gains, state.jitter)
            block = replace(block, samples=block.samples / factors[block.frame_of, None])
        doppler, moved = state.doppler.step(block, track.gram, inverse, tuning)
        # The spectrum sums to one, so the power that it would have gained goes to the gains.
        scale = moved**0.5 if tracked else 1.0
        values = scale * factors * np.array([gain.value for gain in gains])
        if tracked:  # The prior's centre keeps to the middle of the gains that it serves.
            logs = np.log(np.abs(values / [gain.centre for gain in gains]))
            scale = float(
                np.exp(np.mean(logs[[not gain.jumped for gain in gains]].tolist() or [0]))
            )
        refitted = {
            index: gain._replace(value=value, centre=scale * gain.centre)
            for index, gain, value in zip(indices, gains, values.tolist(), strict=True)
        }
        state = replace(state.with_gains(refitted), doppler=doppler, centre=scale * state.centre)
        window = Belief(model, state).window
        track = track.revised(window.block(indices, snapshots), doppler)
    if not tracked:
        track = Track.of(window.block(indices[-1:], snapshots), state.doppler, kernel)
    return state, track, fitted


def estimate(
    belief: Belief, frame: Observation, track: Track, tracked: bool
) -> tuple[Complex, float]:
    """Return the latest frame's channels, and the expected squared error of one.

    Each part's past gives it a prior, and its own pilots are then taken in as they were sent.
    """
    hardware, kept = belief.model.hardware, belief.state.frames[-1]
    count, gain, noise = kept.evidence.snapshots, kept.gain.value, max(belief.noise, kept.noise)
    channels, error = np.empty((count, hardware.antennas, hardware.columns), complex), 0.0
    priors = [(np.arange(count), Forecast.without_past(track.kernel, count))]
    for snapshots, forecast in _forecasts(belief, track) if tracked else priors:
        mean = gain * forecast.mean.T.reshape(len(snapshots), hardware.antennas, -1)
        drift = kept.drift[snapshots] if len(kept.drift) else None
        rest = _less(frame.select(snapshots), mean, drift)
        covariance = abs(gain) ** 2 * forecast.covariance()
        found = belief.state.direct.estimate(rest, hardware, covariance, noise)
        found.channels[:, :, : hardware.elements] += mean
        channels[snapshots] = found.channels
        error += found.error * len(snapshots) / count
    return channels, error


def _forecasts(belief: Belief, main: Track) -> list[tuple[Integers, Forecast]]:
    """Return the latest frame's snapshots in groups, each as the frames before it have it."""
    state, window, item = belief.state, belief.window, belief.state.frames[-1].evidence
    rest, forecasts = np.arange(item.snapshots), []
    for part in item.parts:
        track = main
        if part is not item.parts[0]:
            block = window.block(window.track(part.snapshots), part.snapshots)
            track = Track.of(block, main.doppler, main.kernel)
        if len(track.block.sizes) > 1:
            forecasts.append((part.snapshots, track.forecast(state.time, frames=-1)))
            rest = np.setdiff1d(rest, part.snapshots)
    # Tracked gains are on the scale of what is left to find out, and not of all the power.
    kernel = main.kernel * float(state.level / abs(state.centre) ** 2)
    return (
        [*forecasts, (rest, Forecast.without_past(kernel, len(rest)))] if len(rest) else forecasts
    )


def _less(frame: Observation, channels: Complex, drift: Real | None) -> Observation:
    """Return `frame` less what these cascaded `channels` would add to it, under that `drift`."""
    if not channels.any():
        return frame
    pilots = slice(None) if frame.indices is None else frame.indices
    factors = frame.snapshot_symbols
    if drift is not None:
        factors = factors * np.exp(1j * drift @ drift_basis(len(frame.patterns))[pilots].T)
    added = frame.patterns.observe(channels)[:, pilots] * factors[:, :, None]
    return replace(frame, values=frame.values - added)
