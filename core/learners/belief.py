"""What follows from the `auto` learner's state: its kernel, and the channel that it expects."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np
from scipy.linalg import blas

from rispilot.core.arrays import Complex, Integers, Real
from rispilot.core.kernels import DenseKernel, Kernel
from rispilot.core.learners.base import ASSUMED_SNR, LinkModel, Probes
from rispilot.core.learners.blocks import Block, Matrix, definite
from rispilot.core.learners.components.base import Component, Terms
from rispilot.core.learners.doppler import pace
from rispilot.core.learners.evidence import Evidence, Part
from rispilot.core.learners.mixture import Test
from rispilot.core.learners.probes import probes_due
from rispilot.core.learners.state import State
from rispilot.core.learners.track import Forecast, LeftOut, Track
from rispilot.core.learners.trial import Trial
from rispilot.core.learners.window import Window

# The snapshots from which the gain's jitter is judged.
_JITTER_SNAPSHOTS = 4
# A frame's gain is doubted in full up to so many times the kernel's own level.
_DOUBTED_LEVEL = 20.0

# From some snapshots to what the earlier frames expect of them, if anything.
Forecaster = Callable[[Integers], Forecast | None]


class Prior(NamedTuple):
    """Some of a frame's snapshots at unit gain: their channels' mean, (k, D), and the rest."""

    snapshots: Integers
    mean: Complex
    kernel: Kernel


class Tested(NamedTuple):
    """The `part` that a trial is of, which comes from the `source` in a frame of `snapshots`."""

    part: Part
    source: Part
    snapshots: int


@dataclass(frozen=True, eq=False)
class Blend:
    """The components' `kernels` at some `weights`."""

    kernels: Sequence[Matrix | Terms]
    weights: Real
    antennas: int

    @cached_property
    def plain(self) -> Complex:
        """The sum of those that are matrices, (D, D)."""
        weighted = zip(self.weights, self.kernels, strict=True)
        pairs = [(weight, each) for weight, each in weighted if isinstance(each, np.ndarray)]
        total = np.zeros(pairs[0][1].size, np.complex64)
        for weight, kernel in pairs:
            total = blas.caxpy(kernel.ravel(), total, a=weight) if weight else total
        return total.reshape(pairs[0][1].shape)

    @property
    def mean(self) -> Complex:
        """The kernel of any one subcarrier, (D, D), at a mean diagonal of one."""
        return self.plain

    def of(self, snapshots: Integers) -> Complex:
        """Return the kernel of some snapshots, (D, D), at about that level."""
        return self.plain

    def whole(self, level: float) -> Kernel:
        """Return the kernel of a frame's channels, at a mean diagonal of `level`."""
        return self._unit.scaled(level)

    @cached_property
    def _unit(self) -> Kernel:
        return DenseKernel(definite(self.plain.astype(complex)), self.antennas, rough=True)


@dataclass(frozen=True, eq=False)
class Belief:
    """Nothing here is stored, and each part is worked out when it is first needed.

    Each of a frame's snapshots has a channel of its own, under one kernel.
    """

    model: LinkModel
    state: State
    _tracks: dict[bytes, Track | None] = field(default_factory=dict)
    _kernels: dict[Component, Sequence[Matrix | Terms]] = field(default_factory=dict)
    # The tracks of the frame before, until those of this one have been made from them.
    _earlier: dict[bytes, Track | None] = field(default_factory=dict)

    @cached_property
    def kernels(self) -> list[Matrix | Terms]:
        """Those of all the components, in the order of the weights."""
        components = self.state.components.values()
        for each in components - self._kernels.keys():
            self._kernels[each] = each.kernels(self.model)
        return [kernel for each in components for kernel in self._kernels[each]]

    def revised(self, state: State, model: LinkModel | None = None) -> Self:
        """Return the belief of another `state`, with whatever still holds of this one."""
        same = self._kernels.keys() & state.components.values()
        other = type(self)(model or self.model, state, {}, {c: self._kernels[c] for c in same})
        alike = state.mixture is self.state.mixture and state.modes is self.state.modes
        if alike and len(same) == len(state.components) and "blend" in vars(self):
            vars(other)["blend"] = self.blend
            other._earlier.update(self._tracks)
        return other

    def for_beams(self) -> Self:
        """Return the belief that takes the fitted gains to be exact.

        Beside a steady direct path even a weak forecast counts, as it gives a beam its phase.
        """
        tuning = replace(self.model.tuning, gain_doubt=0.0)
        if self.state.frames and self.state.direct.is_steady(self.state.frames[-1].gain.value):
            tuning = replace(tuning, tracking_nats=0.0)
        return self.revised(self.state, replace(self.model, tuning=tuning))

    @cached_property
    def blend(self) -> Blend:
        """The kernels at their present weights."""
        return self.mixed(self.state.mixture.weights)

    def mixed(self, weights: Real) -> Blend:
        """Return the kernels at these `weights`."""
        return Blend(self.kernels, weights, self.model.hardware.antennas)

    @cached_property
    def window(self) -> Window:
        """The frames, at a noise variance on the safe side."""
        state, noise = self.state, self.model.noise_variance or self.state.noise.cautious
        return Window(state.frames, state.doppler, noise, self.model.tuning, state.modes)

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

    def followed(self, item: Evidence) -> list[Integers]:
        """Return the groups of a frame's snapshots that are forecast. The first leads the fits."""
        return [item.parts[0].snapshots]

    def past(self, snapshots: Integers, count: int, time: float) -> Track | None:
        """Return what there is to predict these `snapshots`, of `count`, from at `time`."""
        frames, window = self.state.frames, self.window
        if not (frames and window.tracking) or frames[-1].evidence.snapshots != count:
            return None
        if (key := snapshots.tobytes()) not in self._tracks:
            self._tracks[key] = self.track(snapshots, self.blend)
            self._earlier.pop(key, None)
        track = self._tracks[key]
        near = track is not None and abs(time - track.block.times[-1]) <= window.doppler.horizon
        return track if near else None

    def track(self, snapshots: Integers, blend: Blend) -> Track | None:
        """Return that of these snapshots in the latest frames, if any has them."""
        if not (indices := self.window.track(snapshots)):
            return None
        model = self.block(indices, snapshots), self.state.doppler, blend.of(snapshots)
        if self.state.schedule.span == 1:
            return Track.of(*model)
        # Between lessons the kernel stays, and so do its products with the earlier frames.
        return Track.continued(*model, self._earlier.get(snapshots.tobytes()))

    def block(self, indices: Sequence[int], snapshots: Integers) -> Block:
        """Return the block to track by.

        The gains were fitted to the leading snapshots, and took up whatever the channel did along
        their samples. If they counted as known, the pilots would seem to confirm any belief there.
        """
        leading = self.followed(self.state.frames[-1].evidence)[0]
        variance = self.model.tuning.gain_doubt * self.state.jitter.total
        if len(self.state.powers):
            # Tracking scales the kernel down. Doubt far above it would shrink every forecast.
            variance *= min(_DOUBTED_LEVEL * abs(self.state.centre) ** 2 / self.state.level, 1.0)
        block = self.window.block(indices, snapshots)
        return replace(block, gain_variance=variance) if snapshots[0] == leading[0] else block

    def forecasts(self, time: float | None) -> list[Forecast]:
        """Return one for each group that is `followed`, if the past says anything of `time`."""
        if not self.state.frames:
            return []
        latest, time = self.state.frames[-1].evidence, self.time_of(time)
        tracks = (self.past(each, latest.snapshots, time) for each in self.followed(latest))
        return [track.forecast(time) for track in tracks if track is not None]

    def joined(self, covariances: Sequence[Complex], gain: float) -> Kernel:
        """Return `gain` times the kernel that has a covariance for each group that is followed."""
        antennas = self.model.hardware.antennas
        return DenseKernel(gain * covariances[0], antennas, rough=True)

    def moment(
        self, forecasts: Sequence[Forecast], gain: float, along: float = 0.0, late: float = 0.0
    ) -> Kernel:
        """Return `gain` times their errors' kernel, plus shares of their means' and their own."""
        return self.joined([each.moment(along, late) for each in forecasts], gain)

    def prior(self, forecast: Forecast, level: float = 1.0) -> Kernel:
        """Return `level` times the kernel of one forecast's error, to estimate by."""
        return DenseKernel(level * forecast.covariance, self.model.hardware.antennas)

    def channels(self, forecasts: Sequence[Forecast]) -> tuple[Integers, Complex]:
        """Return the snapshots that `forecasts` are for, and their mean channels, (k, D)."""
        return self.state.frames[-1].evidence.parts[0].snapshots, forecasts[0].mean.T

    def tested(self, item: Evidence, tracked: bool) -> Tested:
        """Return the samples of a new frame on which the kernels are tested."""
        return Tested(item.parts[0], item.parts[0], item.snapshots)

    def trial(
        self, tested: Tested, noise: float, time: float | None, blend: Blend | None = None
    ) -> Trial:
        """Return their trial under each kernel, or one `blend`; at a `time`, given the past."""
        part = tested.part
        kernels = (
            [blend.plain]
            if blend
            else [each for each in self.kernels if not isinstance(each, tuple)]
        )
        past = None if time is None else self.past(part.snapshots, tested.snapshots, time)
        if past is None or time is None:
            return Trial.alone(part, kernels, noise)
        return Trial.after(past, part, time, kernels)

    def usual_trial(self, tested: Tested, noise: float, time: float | None) -> Trial:
        """Return their trial under the present blend alone."""
        past = None if time is None else self.past(tested.part.snapshots, tested.snapshots, time)
        if past is None or time is None:
            return Trial.alone(tested.part, [self.blend.plain], noise)
        forecast, rows = past.forecast(time), tested.part.rows
        gram = self.prior(forecast).apply(rows) @ rows.conj().T
        return replace(Trial.of_grams([gram]), mean=rows @ forecast.mean)

    def left_out(self, tested: Tested, track: Callable[[], Track], test: Test) -> LeftOut:
        """Return how the others predict the last pilot of the frame of this `track` and `test`."""
        return track().left_out(self.model.hardware.rf_chains)

    def summary(self, cascaded: Complex, item: Evidence) -> Complex:
        """Return a frame's channels, (S, D), for the first snapshots of its largest part."""
        return np.asarray(cascaded[item.parts[0].snapshots[:_JITTER_SNAPSHOTS]])

    def priors(self, blend: Blend, forecast_of: Forecaster | None) -> list[Prior]:
        """Return the latest frame's snapshots in groups, each as the frames before it have it.

        Without `forecast_of`, the frame is not tracked.
        """
        state, item = self.state, self.state.frames[-1].evidence
        rest, priors = np.arange(item.snapshots), []
        for part in item.parts:
            if forecast_of and (forecast := forecast_of(part.snapshots)):
                priors.append(Prior(part.snapshots, forecast.mean.T, self.prior(forecast)))
                rest = np.setdiff1d(rest, part.snapshots)
        if not len(rest):
            return priors
        # Tracked gains are on the scale of what is left to find out, and not of all the power.
        level = float(state.level / abs(state.centre) ** 2) if forecast_of else 1.0
        kernel = self.prior(Forecast.without_past(blend.plain), level)
        return [*priors, Prior(rest, np.zeros((len(rest), kernel.size)), kernel)]
