"""The belief of a link whose kernels are never formed."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, cast

import numpy as np

from rispilot.core.arrays import Real
from rispilot.core.kernels import Kernel, WaveKernel
from rispilot.core.learners.belief import Belief, Blend
from rispilot.core.learners.track import Forecast

# This share of the kernel keeps what is left to find out above the rounding of what is known.
_LOADING = 1e-5


@dataclass(frozen=True, eq=False)
class LargeBlend(Blend):
    """Its kernels are plane waves, whose powers add."""

    @cached_property
    def plain(self) -> Any:
        kernels = cast(Sequence[WaveKernel], self.kernels)
        powers = np.tensordot(self.weights, [each.powers for each in kernels], 1)
        return replace(kernels[0], powers=powers)

    def whole(self, level: float) -> Kernel:
        return cast(Kernel, self.plain.scaled(level))


class LargeBelief(Belief):
    """A forecast's error is its kernel less a factor, and is left so."""

    def mixed(self, weights: Real) -> Blend:
        return LargeBlend(self.kernels, weights, self.model.hardware.antennas)

    def moment(
        self, forecasts: Sequence[Forecast], gain: float, along: float = 0.0, late: float = 0.0
    ) -> Kernel:
        kernel, mean, loadings = forecasts[0].kernel, forecasts[0].mean, forecasts[0].loadings
        error = cast(WaveKernel, kernel).scaled(1 + late + _LOADING).plus(loadings, -1.0)
        return (error.plus(mean.conj().T, along / mean.shape[1]) if along else error).scaled(gain)

    def prior(self, forecast: Forecast, level: float = 1.0) -> Kernel:
        return self.moment([forecast], level)
