"""Estimate channels from an observation, keeping the factorisations that the next one needs."""

from collections.abc import Callable, Sequence
from functools import cached_property
from typing import Literal, NamedTuple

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
from rispilot.core.estimators.drift import expected_nmse, remove_drift
from rispilot.core.estimators.fit import FitTest, Misfit, Mistake, strays
from rispilot.core.estimators.mmse import DensePosterior, Posterior, posterior, posterior_cost
from rispilot.core.hardware import Hardware
from rispilot.core.kernels import Footprint, Kernel
from rispilot.core.measurement import Measurement
from rispilot.core.observation import Observation
from rispilot.core.patterns import Patterns

EstimatorName = Literal["mmse", "ls", "omp"]
# A wrong order can leave the fit near 1, but fewer snapshots seldom show it in another way.
_SNAPSHOTS_TO_COMPARE = 8


class Estimate(NamedTuple):
    """The channel of each snapshot, with the MMSE model's account of them.

    Attributes:
        channels: (F S, M, columns).
        error: the expected squared error of one.
        nmse_db: that, over the kernel's power.
        fit: the mean squared innovation of the samples sent; near 1 when the model holds.
        drift: (F S, 3), the terms of each one's phase drift.
    """

    channels: Complex
    error: float
    nmse_db: float
    fit: float
    drift: Real


class Calibration(NamedTuple):
    """What is known of an NMSE beyond the kernel: the `factor` it is off by, and its `floor`."""

    factor: float = 1.0
    floor: float = 0.0

    def nmse_db(self, modelled: float) -> float:
        """Return the NMSE to report, given the kernel's own as a ratio."""
        return decibels(max(self.factor * modelled, self.floor))


AS_MODELLED = Calibration()


class _Prepared:
    """What has been factored for one measurement."""

    def __init__(self, measurement: Measurement) -> None:
        self.measurement, self.live = measurement, int(measurement.live.sum())
        self.posterior: Posterior | None = None
        self.test: FitTest | None = None
        self.solvers: dict[EstimatorName, Solver] = {}


class Estimator:
    """Every estimator for one set of patterns. The kernel is asked for only when it is needed."""

    def __init__(
        self,
        kernel: Callable[[], Kernel],
        hardware: Hardware,
        patterns: Patterns,
        noise_variance: float,
        calibration: Calibration = AS_MODELLED,
    ) -> None:
        self.kernel, self.hardware, self.patterns = kernel, hardware, patterns
        self.noise_variance, self.calibration = noise_variance, calibration
        self._whole = _Prepared(Measurement(hardware, patterns))
        # A caller repeats its subset of pilots and its symbols, or never does, so one is kept.
        self._variant: tuple[bytes, _Prepared] = b"", self._whole

    @property
    def measurement(self) -> Measurement:
        """That of all the pilots."""
        return self._whole.measurement

    @property
    def whole(self) -> Posterior:
        """The posterior given all the pilots."""
        return self._posterior(self._whole)

    @property
    def factored(self) -> bool:
        """Whether `whole` has been computed."""
        return self._whole.posterior is not None

    @cached_property
    def nmse_db(self) -> float:
        """The NMSE to expect of whole frames."""
        return self.calibration.nmse_db(expected_nmse(self.whole, self.measurement.drift))

    def plain_gain(self, dtype: np.dtype) -> Complex | None:
        """Return G, (Q R, D), if the flattened estimate is just received.ravel() @ G.

        A direct path calls for double precision, drift is not linear, and modes are cheaper apart.
        """
        whole, patterns = self.whole, self.patterns
        if (
            self.hardware.direct_path
            or self.hardware.phase_drift
            or not isinstance(whole, DensePosterior)
        ):
            return None
        if patterns.chains == 1:
            return whole.gain.astype(dtype)
        each_sample = np.eye(len(whole.gain)).reshape(-1, len(patterns), patterns.chains)
        return np.asarray(self.measurement.samples(each_sample) @ whole.gain, dtype)

    def with_noise(self, noise_variance: float) -> "Estimator":
        """Return the estimator for another noise variance."""
        return Estimator(
            self.kernel, self.hardware, self.patterns, noise_variance, self.calibration
        )

    def mmse(self, observed: Observation) -> Estimate:
        """Return K A^H (A K A^H + noise I)^-1 y for each snapshot; with drift, at mid-frame."""
        values, parts = observed.demodulated(), []
        drift, error, surprise, live = np.zeros((len(values), 3)), 0.0, 0.0, 0
        for chosen, amplitudes in observed.by_amplitudes():
            prepared = self._prepared(observed.indices, amplitudes)
            measurement, model = prepared.measurement, self._posterior(prepared)
            samples = measurement.samples(values[chosen])
            samples, drift[chosen], added = remove_drift(model, samples, measurement.drift)
            parts.append((chosen, model.estimate(samples)))
            error += (model.error + added) * len(samples) / len(values)
            surprise, live = surprise + model.surprise(samples), live + prepared.live * len(samples)
        fit = surprise / live if live else 1.0
        nmse_db = self.calibration.nmse_db(error / model.prior)
        return Estimate(_gathered(parts), error, nmse_db, fit, drift)

    def misfit(
        self, observed: Observation, estimate: Estimate, mistakes: Sequence[Mistake]
    ) -> Misfit | None:
        """Return whether the model fails to explain `observed`, and if one of `mistakes` would."""
        snapshots = len(estimate.channels)
        compare = mistakes and snapshots >= _SNAPSHOTS_TO_COMPARE
        if not (compare or strays(estimate.fit, snapshots, observed.values.size // snapshots)):
            return None
        values = observed.demodulated()
        chosen, amplitudes = max(observed.by_amplitudes(), key=lambda kind: len(values[kind[0]]))
        prepared = self._prepared(observed.indices, amplitudes)
        measurement = prepared.measurement
        if prepared.test is None:
            prepared.test = FitTest(self.kernel(), measurement, self.noise_variance, mistakes)
        samples = measurement.steadied(measurement.samples(values[chosen]), estimate.drift[chosen])
        return prepared.test.judge(samples, estimate.fit)

    def classical(self, observed: Observation, name: EstimatorName) -> Complex:
        """Return the `ls` or `omp` channels. Only finding a drift draws on the kernel."""
        values, parts = observed.demodulated(), []
        for chosen, amplitudes in observed.by_amplitudes():
            prepared = self._prepared(observed.indices, amplitudes)
            measurement, solvers = prepared.measurement, prepared.solvers
            samples = measurement.samples(values[chosen])
            if measurement.drift is not None:
                samples = remove_drift(
                    self._posterior(prepared), samples, measurement.drift
                ).samples
            if name not in solvers:
                solvers[name] = (
                    least_squares(measurement)
                    if name == "ls"
                    else matching_pursuit(measurement, self.noise_variance)
                )
            parts.append((chosen, solvers[name](samples)))
        return _gathered(parts)

    def _prepared(self, indices: Integers | None, amplitudes: Real | None) -> _Prepared:
        if indices is None and amplitudes is None:
            return self._whole
        parts = [b"" if part is None else part.tobytes() for part in (indices, amplitudes)]
        key, (known, prepared) = b"%d:" % len(parts[0]) + b"".join(parts), self._variant
        if key != known:
            prepared = _Prepared(Measurement(self.hardware, self.patterns, indices, amplitudes))
            whole = self._whole.posterior
            if amplitudes is None and indices is not None and isinstance(whole, DensePosterior):
                prepared.posterior = whole.select(self.measurement.rows_of(indices))
            self._variant = key, prepared
        return prepared

    def _posterior(self, prepared: _Prepared) -> Posterior:
        if prepared.posterior is None:
            rows, elements = prepared.measurement.rows, self.hardware.elements
            prepared.posterior = posterior(self.kernel(), rows, self.noise_variance, elements)
        return prepared.posterior


def estimate_cost(
    hardware: Hardware, kernel: Footprint, observed: Observation, name: EstimatorName = "mmse"
) -> Cost:
    """Return the cost of an estimate, with a factorisation for each set of the symbols' moduli."""
    (snapshots, pilots, chains), size = observed.snapshots.shape, hardware.size
    factoring, rows = Cost(3e-4), pilots * chains
    if name == "mmse" or hardware.phase_drift:
        factoring += posterior_cost(hardware, kernel, pilots)
    if name == "ls":
        factoring += least_squares_cost(hardware, pilots)
    turns = 25 if hardware.phase_drift else 1
    apart = hardware.antennas if hardware.digital and kernel.separable else 1
    cost = Cost.of(
        snapshots * rows * (size + turns * rows) / apart, snapshots * (2 * size + 12 * rows)
    )
    if name == "omp":
        cost += matching_pursuit_cost(hardware, pilots, snapshots)
    return cost + factoring.repeated(observed.amplitude_kinds())


def _gathered(parts: list[tuple[Integers | slice, Complex]]) -> Complex:
    """Put each group's channels back among the snapshots."""
    if len(parts) == 1:
        return parts[0][1]
    channels = np.empty((sum(len(part) for _, part in parts), *parts[0][1].shape[1:]), complex)
    for chosen, part in parts:
        channels[chosen] = part
    return channels
