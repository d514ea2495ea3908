"""Follow the channel into its latest frame: refit the block that it ends, and estimate it."""

from dataclasses import replace

import numpy as np

from rispilot.core.arrays import Complex, Real
from rispilot.core.learners.band_belief import belief_of
from rispilot.core.learners.base import LinkModel
from rispilot.core.learners.belief import Belief, Blend, Prior
from rispilot.core.learners.frame_gains import refit_gains
from rispilot.core.learners.state import State
from rispilot.core.learners.track import Track
from rispilot.core.measurement import drift_basis
from rispilot.core.observation import Observation

# Weaker modes have other rays, and so other Doppler shifts.
_DOPPLER_GROUPS = 5
# Beside a direct path a beam needs a forecast, so the first frames share so many more steps.
_EARLY_STEPS = 24


def follow(
    model: LinkModel, state: State, blend: Blend, tracked: bool
) -> tuple[State, Track, Real | None]:
    """Step the Doppler spectrum and, if the frame is `tracked`, the latest block's gains.

    Returns:
        The state; the track of that block; and any jitter that the gains show.
    """
    belief, tuning, fitted = belief_of(model, state), model.tuning, None
    window, snapshots = belief.window, belief.followed(state.frames[-1].evidence)[0]
    indices = window.track(snapshots)
    block = (belief if tracked else window).block(indices, snapshots)
    track = Track.of(block, state.doppler, blend.of(snapshots))
    steps = 2 if tracked and state.seen <= tuning.trial_frames else 1
    if model.hardware.direct_path:
        steps = max(steps, _EARLY_STEPS // state.seen)
    for _ in range(steps if len(indices) > 1 else 0):
        inverse, block = track.inverse(), track.block
        gains = [state.frames[index].gain for index in indices]
        factors: Complex = np.ones(len(gains))
        if (tracked or state.modes) and "gain refit" not in tuning.without:
            sure = track.revised(replace(block, gain_variance=0.0), state.doppler)
            plain = inverse if block.gain_noise is None else sure.inverse()
            factors, fitted = refit_gains(block, plain, gains, state.jitter)
            block = replace(block, samples=block.samples / factors[block.frame_of, None])
        halves = state.doppler.halves(block, track.gram, inverse)
        doppler, moved = state.doppler.step(
            halves + (_others(belief, blend) if tracked else 0), tuning
        )
        if not tracked:  # Refitted gains have only shown what tracking would be worth.
            factors, fitted = np.ones(len(gains)), None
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
        belief = belief_of(model, state)
        window = belief.window
        track = track.revised((belief if tracked else window).block(indices, snapshots), doppler)
    return state, track, fitted


def _others(belief: Belief, blend: Blend) -> Real:
    """Return the Doppler halves of some groups beside the leading one, each at its best power."""
    state, total = belief.state, np.zeros((2, len(belief.state.doppler.spectrum)))
    groups = belief.followed(state.frames[-1].evidence)[1:_DOPPLER_GROUPS]
    for group in groups[state.count % 2 :: 2]:
        if track := belief.track(group, blend):
            seen, expected = state.doppler.halves(track.block, track.gram, track.inverse())
            total += [seen * (expected.sum() + 1) / (seen.sum() + 1), expected]
    return total


def estimate(belief: Belief, frame: Observation, priors: list[Prior]) -> tuple[Complex, float]:
    """Return the latest frame's channels, and the expected squared error of one.

    The past gives each group of snapshots a prior, and its pilots are taken in as they were sent.
    """
    hardware, kept = belief.model.hardware, belief.state.frames[-1]
    count, gain, noise = len(frame.snapshots), kept.gain.value, max(belief.noise, kept.noise)
    channels, error = np.empty((count, hardware.antennas, hardware.columns), complex), 0.0
    for snapshots, flat, kernel in priors:
        mean = gain * flat.reshape(len(snapshots), hardware.antennas, -1)
        drift = kept.drift[snapshots] if len(kept.drift) else None
        rest = _less(frame.select(snapshots), mean, drift)
        found = belief.state.direct.estimate(rest, hardware, kernel.scaled(abs(gain) ** 2), noise)
        found.channels[:, :, : hardware.elements] += mean
        channels[snapshots] = found.channels
        error += found.error * len(snapshots) / count
    return channels, error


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
