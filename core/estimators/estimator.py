"""Estimate channels from received pilots, keeping the factorisations that the next frame needs."""

from collections.abc import Callable, Sequence
from functools import cached_property
from typing import Literal, NamedTuple, TypeVar

import numpy as np

from core.arrays import Complex, Integers, Real, decibels
from core.estimators.classical import Solver, least_squares, matching_pursuit
from core.estimators.drift import remove_drift, turned_back
from core.estimators.fit import FitTest, Misfit, Mistake, strays
from core.estimators.mmse import Posterior, posterior
from core.estimators.received import Received
from core.hardware import Hardware
from core.kernels import Kernel
from core.patterns import Patterns

EstimatorName = Literal["mmse", "ls", "omp"]
_Kept = TypeVar("_Kept")


class Estimate(NamedTuple):
    """Channels, (F, M, columns), with the MMSE model's account of them.

    Attributes:
        channels: the estimates.
        error: the expected squared error of one.
        nmse_db: that, over the kernel's power.
        fit: the mean squared innovation of the samples sent; near 1 when the model holds.
        drift: (F, 3), the terms of each frame's phase drift.
    """

    channels: Complex
    error: float
    nmse_db: float
    fit: float
    drift: Real


class Estimator:
    """Every estimator for one set of patterns. The kernel is asked for only when it is needed."""

    def __init__(
        self,
        kernel: Callable[[], Kernel],
        hardware: Hardware,
        patterns: Patterns,
        noise_variance: float,
    ) -> None:
        self.kernel, self.hardware, self.patterns = kernel, hardware, patterns
        self.noise_variance = noise_variance
        self._models: dict[bytes, Posterior] = {}
        self._solvers: dict[bytes, Solver] = {}
        self._tests: dict[bytes, FitTest] = {}

    @cached_property
    def whole(self) -> Posterior:
        """The posterior given all the pilots."""
        return posterior(self.kernel(), self.patterns, self.noise_variance)

    @property
    def factored(self) -> bool:
        """Whether `whole` has been computed."""
        return "whole" in vars(self)

    def with_noise(self, noise_variance: float) -> "Estimator":
        """Return the estimator for another noise variance."""
        return Estimator(self.kernel, self.hardware, self.patterns, noise_variance)

    def mmse(self, received: Received) -> Estimate:
        """Return the posterior means; with drift they are those of mid-frame."""
        values, count = received.demodulated(), len(received.values)
        channels = np.empty((count, self.hardware.antennas, self.hardware.columns), complex)
        drift, error, surprise = np.zeros((count, 3)), 0.0, 0.0
        for frames, amplitudes in received.by_amplitudes():
            model, pilots, added = self._model(received.indices, amplitudes), values[frames], 0.0
            if self.hardware.phase_drift:
                basis = received.drift_basis(len(self.patterns))
                pilots, drift[frames], added = remove_drift(model, pilots, basis)
            channels[frames] = model.estimate(pilots)
            error += (model.error + added) * len(pilots) / count
            surprise += model.surprise(pilots)
        fit = surprise / received.sent if received.sent else 1.0
        return Estimate(channels, error, decibels(error / model.prior), fit, drift)

    def misfit(
        self, received: Received, estimate: Estimate, mistakes: Sequence[Mistake]
    ) -> Misfit | None:
        """Return whether the model fails to explain `received`, and if one of `mistakes` would."""
        rows, pilots = received.values.shape
        # A wrong order can leave the fit near 1, but a few rows seldom show it otherwise.
        if not received.sent or not (
            strays(estimate.fit, rows, pilots) or (mistakes and rows >= 8)
        ):
            return None
        values = received.demodulated()
        if self.hardware.phase_drift:
            values = turned_back(values, estimate.drift, received.drift_basis(len(self.patterns)))
        frames, amplitudes = max(received.by_amplitudes(), key=lambda kind: len(values[kind[0]]))

        def prepare() -> FitTest:
            used = self._used(received.indices, amplitudes)
            return FitTest(self.kernel(), self.hardware, used, self.noise_variance, mistakes)

        test = _latest(self._tests, _key(received.indices, amplitudes), prepare)
        return test.judge(values[frames], estimate.fit)

    def classical(self, received: Received, name: EstimatorName) -> Complex:
        """Return the `ls` or `omp` channels. Only finding a drift draws on the kernel."""
        values = received.demodulated()
        channels = np.empty((len(values), self.hardware.antennas, self.hardware.columns), complex)
        for frames, amplitudes in received.by_amplitudes():
            pilots = values[frames]
            if self.hardware.phase_drift:
                basis = received.drift_basis(len(self.patterns))
                pilots = remove_drift(self._model(received.indices, amplitudes), pilots, basis)[0]
            channels[frames] = self._solver(name, received.indices, amplitudes)(pilots)
        return channels

    def _model(self, indices: Integers | None, amplitudes: Real | None) -> Posterior:
        if indices is None and amplitudes is None:
            return self.whole

        def factor() -> Posterior:
            if amplitudes is None and indices is not None and self.factored:
                return self.whole.select(indices)
            return posterior(self.kernel(), self._used(indices, amplitudes), self.noise_variance)

        return _latest(self._models, _key(indices, amplitudes), factor)

    def _solver(
        self, name: EstimatorName, indices: Integers | None, amplitudes: Real | None
    ) -> Solver:
        def prepare() -> Solver:
            if name == "ls":
                return least_squares(self._used(indices, amplitudes), self.hardware)
            used = self._used(indices, amplitudes)
            return matching_pursuit(used, self.hardware, self.noise_variance)

        return _latest(self._solvers, name.encode() + _key(indices, amplitudes), prepare)

    def _used(self, indices: Integers | None, amplitudes: Real | None) -> Patterns:
        used = self.patterns if indices is None else self.patterns.select(indices)
        return used if amplitudes is None else used.modulated(amplitudes)


def _key(indices: Integers | None, amplitudes: Real | None) -> bytes:
    parts = [b"" if part is None else part.tobytes() for part in (indices, amplitudes)]
    return b"%d:" % len(parts[0]) + b"".join(parts)


def _latest(kept: dict[bytes, _Kept], key: bytes, make: Callable[[], _Kept]) -> _Kept:
    """Remember one variant: a caller repeats its pilot subset and symbols, or never does."""
    value = kept.get(key)
    if value is None:
        value = make()
        kept.clear()
        kept[key] = value
    return value
