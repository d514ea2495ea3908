"""What follows from the `auto` learner's state: its kernel, and the channel that it expects."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.linalg import blas

from rispilot.core.arrays import Complex, Integers, Real
from rispilot.core.learners.base import ASSUMED_SNR, LinkModel, Probes
from rispilot.core.learners.doppler import pace
from rispilot.core.learners.probes import probes_due
from rispilot.core.learners.state import State
from rispilot.core.learners.track import Forecast, Track
from rispilot.core.learners.window import Window


@dataclass(frozen=True, eq=False)
class Belief:
    """Nothing here is stored, and each part is worked out when it is first needed."""

    model: LinkModel
    state: State

    @cached_property
    def kernels(self) -> list[Complex]:
        """Those of all the components, in the order of the weights."""
        return [
            kernel for each in self.state.components.values() for kernel in each.kernels(self.model)
        ]

    @cached_property
    def kernel(self) -> Complex:
        """The mixture, (D, D), at a mean diagonal of one."""
        return self.mixed(self.state.mixture.weights)

    def mixed(self, weights: Real) -> Complex:
        """Return the sum of the kernels at these `weights`."""
        total = np.zeros(self.kernels[0].size, np.complex64)
        for weight, kernel in zip(weights, self.kernels, strict=True):
            total = blas.caxpy(kernel.ravel(), total, a=weight) if weight else total
        return total.reshape(self.kernels[0].shape)

    @cached_property
    def window(self) -> Window:
        """The frames, at a noise variance on the safe side."""
        noise = self.model.noise_variance or self.state.noise.cautious
        return Window(self.state.frames, self.state.doppler, noise, self.model.tuning)

    @property
    def noise(self) -> float:
        """The noise variance to report."""
        known = self.model.noise_variance or self.state.noise.variance
        return known or self.state.level / ASSUMED_SNR

    def probes(self, pilots: int) -> Probes:
        """Return what is asked of the next frame's `pilots`."""
        noise = None if self.model.noise_variance else self.state.noise
        comb = self.state.frames[-1].evidence.comb if self.state.frames else 1
        return probes_due(self.state.seen, pilots, noise, comb, self.model.tuning)

    def time_of(self, time: float | None) -> float:
        """Return the time of the next frame, which without one comes at the usual pace."""
        times = np.array([frame.time for frame in self.state.frames])
        return self.state.time + pace(times) if time is None else time

    def past(self, snapshots: Integers, count: int, time: float) -> Track | None:
        """Return what there is to predict these `snapshots`, of `count`, from at `time`."""
        frames, window = self.state.frames, self.window
        if not (frames and window.tracking) or frames[-1].evidence.snapshots != count:
            return None
        usual = np.array_equal(snapshots, frames[-1].evidence.parts[0].snapshots)
        track = self._main_track if usual else self._track(snapshots)
        near = track is not None and abs(time - track.block.times[-1]) <= window.doppler.horizon
        return track if near else None

    def forecast(self, time: float | None) -> Forecast | None:
        """Return that for the latest frame's largest part, if the past says anything of `time`."""
        if not self.state.frames:
            return None
        latest, time = self.state.frames[-1].evidence, self.time_of(time)
        track = self.past(latest.parts[0].snapshots, latest.snapshots, time)
        return None if track is None else track.forecast(time)

    @cached_property
    def _main_track(self) -> Track | None:
        return self._track(self.state.frames[-1].evidence.parts[0].snapshots)

    def _track(self, snapshots: Integers) -> Track | None:
        window = self.window
        indices = window.track(snapshots)
        if not indices:
            return None
        return Track.of(window.block(indices, snapshots), window.doppler, self.kernel)
