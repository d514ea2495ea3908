"""Estimate channels from received pilots, keeping the factorisations that the next frame needs."""

from collections.abc import Callable, Sequence
from typing import Literal, NamedTuple, TypeVar

import numpy as np

from rispilot.core.arrays import Complex, Integers, Real, decibels
from rispilot.core.cost import Cost
from rispilot.core.estimators.classical import (
    Solver,
    least_squares,
    least_squares_cost,
    matching_pursuit,
    matching_pursuit_cost,
)
from rispilot.core.estimators.drift import remove_drift, turned_back
from rispilot.core.estimators.fit import FitTest, Misfit, Mistake, strays
from rispilot.core.estimators.mmse import Posterior, posterior, posterior_cost
from rispilot.core.estimators.received import Received
from rispilot.core.hardware import Hardware
from rispilot.core.kernels import Footprint, Kernel
from rispilot.core.patterns import Patterns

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
        whole: Posterior | None = None,
    ) -> None:
        self.kernel, self.hardware, self.patterns = kernel, hardware, patterns
        self.noise_variance, self._whole = noise_variance, whole
        self._models: dict[bytes, Posterior] = {}
        self._solvers: dict[bytes, Solver] = {}
        self._tests: dict[bytes, FitTest] = {}

    @property
    def whole(self) -> Posterior:
        """The posterior given all the pilots."""
        if self._whole is None:
            self._whole = posterior(self.kernel(), self.patterns, self.noise_variance)
        return self._whole

    @property
    def factored(self) -> bool:
        """Whether `whole` has been computed."""
        return self._whole is not None

    def with_noise(self, noise_variance: float) -> "Estimator":
        """Return the estimator for another noise variance."""
        return Estimator(self.kernel, self.hardware, self.patterns, noise_variance)

    def mmse(self, received: Received) -> Estimate:
        """Return the posterior means; with drift they are those of mid-frame."""
        values, count = received.demodulated(), len(received.values)
        parts = []
        drift, error, surprise = np.zeros((count, 3)), 0.0, 0.0
        for frames, amplitudes in received.by_amplitudes():
            model, pilots, added = self._model(received.indices, amplitudes), values[frames], 0.0
            if self.hardware.phase_drift:
                basis = received.drift_basis(len(self.patterns))
                pilots, drift[frames], added = remove_drift(model, pilots, basis)
            parts.append((frames, model.estimate(pilots)))
            error += (model.error + added) * len(pilots) / count
            surprise += model.surprise(pilots)
        fit = surprise / received.sent if received.sent else 1.0
        return Estimate(_gathered(parts), error, decibels(error / model.prior), fit, drift)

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
        parts = []
        for frames, amplitudes in received.by_amplitudes():
            pilots = values[frames]
            if self.hardware.phase_drift:
                basis = received.drift_basis(len(self.patterns))
                pilots = remove_drift(self._model(received.indices, amplitudes), pilots, basis)[0]
            parts.append((frames, self._solver(name, received.indices, amplitudes)(pilots)))
        return _gathered(parts)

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


def estimate_cost(
    hardware: Hardware, kernel: Footprint, received: Received, name: EstimatorName = "mmse"
) -> Cost:
    """Return the cost of an estimate, with a factorisation for each set of the symbols' moduli."""
    (frames, rows), size = received.values.shape, hardware.size
    factoring = posterior_cost(kernel, size, rows) + Cost(3e-4)
    if name != "mmse":
        factoring += least_squares_cost(size, rows)
    turns = 25 if hardware.phase_drift else 1
    cost = Cost.of(frames * rows * (size + turns * rows), frames * (2 * size + 12 * rows))
    if name == "omp":
        cost += matching_pursuit_cost(size, rows, frames)
    return cost + factoring.repeated(received.amplitude_kinds())


def _gathered(parts: list[tuple[Integers | slice, Complex]]) -> Complex:
    """Put each group's channels back among the frames."""
    if len(parts) == 1:
        return parts[0][1]
    channels = np.empty((sum(len(part) for _, part in parts), *parts[0][1].shape[1:]), complex)
    for frames, part in parts:
        channels[frames] = part
    return channels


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
