"""Estimate channels from an observation, keeping the factorisations that the next one needs."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import cached_property
from typing import Literal, NamedTuple

import numpy as np

from rispilot.core.arrays import Complex, Integers, Real, decibels
from rispilot.core.band import Piece, interpolated
from rispilot.core.cost import Cost
from rispilot.core.estimators.carrier import carrier_turns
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
from rispilot.core.estimators.packets import PacketEstimator, packet_cost
from rispilot.core.estimators.wide import (
    MOST_ROWS,
    WidePosterior,
    wide_posterior,
    wide_posterior_cost,
)
from rispilot.core.hardware import Hardware
from rispilot.core.kernels import Footprint, Kernel
from rispilot.core.measurement import Measurement, drift_basis, turn_per_term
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
    """What is known of an NMSE beyond the kernel: the `factor` it is off by, and its `floor`.

    The kernel stands for a `share` of the channel's power; the rest is known already.
    """

    factor: float = 1.0
    floor: float = 0.0
    share: float = 1.0

    def nmse_db(self, modelled: float) -> float:
        """Return the NMSE to report, given the kernel's own as a ratio."""
        error = self.factor * modelled
        # A small factor shrinks the whole power with the error: what no pilot saw is never gained.
        whole = min(1 + (self.factor - 1) * min(modelled, 1.0), 1.0)
        return decibels(max(self.share * error / whole, self.floor))


AS_MODELLED = Calibration()


class Factored(NamedTuple):
    """An estimator with its factorisation, in a form that can go to another process."""

    kernel: Kernel
    hardware: Hardware
    patterns: Patterns
    noise_variance: float
    calibration: Calibration
    posterior: Posterior


class _Prepared:
    """What has been factored for one measurement."""

    def __init__(
        self,
        hardware: Hardware,
        patterns: Patterns,
        indices: Integers | None = None,
        amplitudes: Real | None = None,
    ) -> None:
        # Amplitudes that differ between subcarriers, (S, q), cannot be part of the rows.
        apart = amplitudes is not None and amplitudes.ndim == 2
        self.measurement = Measurement(hardware, patterns, indices, None if apart else amplitudes)
        shape = hardware.subcarriers, len(self.measurement.rows)
        self._amplitudes = amplitudes if amplitudes is not None and apart else np.ones(shape)
        self.posterior: Posterior | None = None
        self.test: FitTest | None = None
        self.solvers: dict[EstimatorName, Solver] = {}
        self.subcarrier_whitener: Complex | None = None

    @cached_property
    def sent(self) -> np.ndarray:
        """(S n,), false for a sample of the frame that was not sent, or repeats others."""
        chains = self.measurement.rows.chains
        return np.ravel((self._amplitudes > 0).repeat(chains, axis=1) & self.measurement.live)

    @property
    def live(self) -> int:
        """How many of the samples that `posterior` takes at once count."""
        wide = isinstance(self.posterior, WidePosterior)
        return int((self.sent if wide else self.measurement.live).sum())

    @property
    def drift(self) -> Real | None:
        """The drift's basis over those samples; a frame's subcarriers share its terms."""
        basis, wide = self.measurement.drift, isinstance(self.posterior, WidePosterior)
        return np.tile(basis, (len(self._amplitudes), 1)) if wide and basis is not None else basis

    def factored(self, kernel: Kernel, noise_variance: float) -> Posterior:
        """Return the posterior of a snapshot or, if the kernel has a band, of a whole frame."""
        rows, hardware = self.measurement.rows, self.measurement.hardware
        if kernel.band is None:
            return posterior(kernel, rows, noise_variance, hardware.elements)
        return wide_posterior(kernel, rows, self._amplitudes, noise_variance, hardware)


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
        self._whole = _Prepared(hardware, patterns)
        # A caller repeats its subset of pilots and its symbols, or never does, so few are kept.
        self._variants: dict[bytes, _Prepared] = {}

    @classmethod
    def of(cls, factored: Factored) -> Estimator:
        """Undo `packed`."""
        estimator = cls(lambda: factored.kernel, *factored[1:-1])
        estimator._whole.posterior = factored.posterior
        return estimator

    def packed(self) -> Factored:
        """Factor it, and return all that another process needs."""
        settings = self.hardware, self.patterns, self.noise_variance, self.calibration
        return Factored(self.kernel(), *settings, self.whole)

    @property
    def measurement(self) -> Measurement:
        """That of all the pilots."""
        return self._whole.measurement

    @property
    def whole(self) -> Posterior:
        """The posterior given all the pilots."""
        return self._posterior(self._whole)

    @property
    def joint(self) -> bool:
        """Whether a frame's subcarriers are estimated together."""
        return self.hardware.frequencies is not None and self.kernel().band is not None

    @property
    def factored(self) -> bool:
        """Whether `whole` has been computed."""
        return self._whole.posterior is not None

    @cached_property
    def nmse_db(self) -> float:
        """The NMSE to expect of whole frames."""
        if self.hardware.packet_offsets:
            error = self.whole.error + self._packets.added_error(len(self.patterns))
            return self.calibration.nmse_db(error / self.whole.prior)
        return self.calibration.nmse_db(expected_nmse(self.whole, self._whole.drift))

    def plain_gain(self, dtype: np.dtype) -> Complex | None:
        """Return G, (Q R, D), if the flattened estimate is just received.ravel() @ G.

        A direct path calls for double precision, offsets are not linear, and modes are best apart.
        """
        whole, patterns = self.whole, self.patterns
        if (
            self.hardware.direct_path
            or self.hardware.phase_drift
            or self.hardware.packet_offsets
            or not isinstance(whole, DensePosterior)
        ):
            return None
        if patterns.chains == 1:
            return whole.gain.astype(dtype)
        each_sample = np.eye(len(whole.gain)).reshape(-1, len(patterns), patterns.chains)
        return np.asarray(self.measurement.samples(each_sample) @ whole.gain, dtype)

    def with_noise(self, noise_variance: float) -> Estimator:
        """Return the estimator for another noise variance."""
        return Estimator(
            self.kernel, self.hardware, self.patterns, noise_variance, self.calibration
        )

    def mmse(self, observed: Observation, turn: float = 0.0) -> Estimate:
        """Return K A^H (A K A^H + noise I)^-1 y for each snapshot or band, at mid-frame.

        `turn` is the radians a pilot that a carrier offset is expected to add.
        """
        if self.hardware.unknowable(observed.power_only):
            found = self._packets.mmse(observed)
            prior = self.kernel().power(self.hardware.elements)
            return found._replace(nmse_db=self.calibration.nmse_db(found.error / prior))
        parts, error, surprise, live = [], 0.0, 0.0, 0
        drift = np.zeros((len(observed.snapshots), 3))
        for chosen, prepared, samples in self._samples(observed, self.joint):
            model, expected = self._posterior(prepared), self._carrier(prepared, samples, turn)
            samples, terms, added = remove_drift(model, samples, prepared.drift, expected)
            parts.append((chosen, channels := model.estimate(samples)))
            drift[chosen] = terms.repeat(len(channels) // len(terms), axis=0)
            error += (model.error + added) * len(channels) / len(drift)
            surprise, live = surprise + model.surprise(samples), live + prepared.live * len(samples)
        band = self.kernel().band
        channels = self._interpolated(_gathered(parts), observed, band.columns if band else 0)
        nmse_db = self.calibration.nmse_db(error / model.prior)
        return Estimate(channels, error, nmse_db, surprise / live if live else 1.0, drift)

    def misfit(
        self, observed: Observation, estimate: Estimate, mistakes: Sequence[Mistake]
    ) -> Misfit | None:
        """Return whether the model fails to explain `observed`, and if one of `mistakes` would."""
        snapshots = len(estimate.channels)
        if self.hardware.unknowable(observed.power_only):
            # Fitted offsets can make a model that is too wide look any better than it is.
            odd = estimate.fit > 1 and strays(estimate.fit, 1, len(self.patterns) // 2 + 1)
            return Misfit(None) if odd else None
        units = len(observed.values) if self.joint else snapshots
        compare = mistakes and units >= _SNAPSHOTS_TO_COMPARE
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
        parts = []
        for chosen, prepared, samples in self._samples(self._steadied(observed), joint=False):
            measurement, solvers = prepared.measurement, prepared.solvers
            if name not in solvers:
                solvers[name] = (
                    least_squares(measurement)
                    if name == "ls"
                    else matching_pursuit(measurement, self.noise_variance)
                )
            parts.append((chosen, solvers[name](samples)))
        return self._interpolated(_gathered(parts), observed, 0)

    def _carrier(self, prepared: _Prepared, samples: Complex, turn: float) -> Real | None:
        """Return the drift's terms, (k, 3), that a steady carrier offset gives `samples`."""
        measurement = prepared.measurement
        if measurement.drift is None:
            return None
        if prepared.subcarrier_whitener is None:
            model, elements = self._posterior(prepared), self.hardware.elements
            if self.joint:
                model = posterior(self.kernel(), measurement.rows, self.noise_variance, elements)
            prepared.subcarrier_whitener = model.innovations(np.eye(len(measurement.live)) + 0j).T
        pilots = measurement.pilot_of
        frames = samples.reshape(len(samples), -1, len(pilots)) * np.exp(-1j * turn * pilots)
        turns = turn + carrier_turns(frames, prepared.subcarrier_whitener, pilots)
        return np.outer(turns / turn_per_term(len(self.patterns)), [1.0, 0.0, 0.0])

    def _steadied(self, observed: Observation) -> Observation:
        if self.hardware.unknowable(observed.power_only):
            return self._packets.aligned(observed)
        if not self.hardware.phase_drift:
            return observed
        pilots = slice(None) if observed.indices is None else observed.indices
        phases = self.mmse(observed).drift @ drift_basis(len(self.patterns))[pilots].T
        turns = np.exp(-1j * phases).reshape(*observed.values.shape[:3], 1)
        return replace(observed, values=observed.values * turns)

    @cached_property
    def _packets(self) -> PacketEstimator:
        def coherent(kernel: Kernel, noise_variance: float) -> Estimator:
            return Estimator(lambda: kernel, self.hardware.coherent, self.patterns, noise_variance)

        return PacketEstimator(self.kernel(), self.hardware, self.noise_variance, coherent)

    def _samples(
        self, observed: Observation, joint: bool
    ) -> Iterator[tuple[Integers | slice, _Prepared, Complex]]:
        """Yield the snapshots that were sent alike, and their samples: a row each, or a frame's."""
        values, together = observed.demodulated(), self.hardware.subcarriers if joint else 1
        for chosen, amplitudes in observed.by_amplitudes(together):
            prepared = self._prepared(observed.indices, amplitudes)
            samples = prepared.measurement.samples(values[chosen])
            if joint:
                samples = samples.reshape(-1, prepared.sent.size) * prepared.sent
            yield chosen, prepared, samples

    def _interpolated(self, channels: Complex, observed: Observation, column: int) -> Complex:
        """Give subcarriers with no pilots the columns from `column` on, by interpolation."""
        frequencies = self.hardware.frequencies
        if frequencies is None or observed.symbols is None or column == self.hardware.columns:
            return channels
        sent = np.broadcast_to(observed.symbols.any(axis=2), observed.values.shape[:2])
        by_frame = channels.reshape(*sent.shape, *channels.shape[1:])[..., column:]
        for kind in np.unique(sent[sent.any(axis=1) & ~sent.all(axis=1)], axis=0):
            frames = np.flatnonzero((sent == kind).all(axis=1))
            known = by_frame[np.ix_(frames, kind)].swapaxes(0, 1)
            piece = Piece(np.flatnonzero(kind), known.reshape(len(known), -1))
            found = interpolated(frequencies, piece)[~kind].reshape(-1, *known.shape[1:])
            by_frame[np.ix_(frames, ~kind)] = found.swapaxes(0, 1)
        return channels

    def _prepared(self, indices: Integers | None, amplitudes: Real | None) -> _Prepared:
        if indices is None and amplitudes is None:
            return self._whole
        parts = [b"" if part is None else part.tobytes() for part in (indices, amplitudes)]
        key = b"%d:" % len(parts[0]) + b"".join(parts)
        if (prepared := self._variants.get(key)) is None:
            prepared = _Prepared(self.hardware, self.patterns, indices, amplitudes)
            whole = self._whole.posterior
            if amplitudes is None and indices is not None and whole is not None:
                prepared.posterior = whole.select(self.measurement.rows_of(indices))
            self._variants = dict([*self._variants.items()][-1:]) | {key: prepared}
        return prepared

    def _posterior(self, prepared: _Prepared) -> Posterior:
        if prepared.posterior is None:
            prepared.posterior = prepared.factored(self.kernel(), self.noise_variance)
        return prepared.posterior


def estimate_cost(
    hardware: Hardware, kernel: Footprint, observed: Observation, name: EstimatorName = "mmse"
) -> Cost:
    """Return the cost of an estimate, with a factorisation for each set of the symbols' moduli."""
    (snapshots, pilots, chains), size = observed.snapshots.shape, hardware.size
    if hardware.unknowable(observed.power_only):
        plain = estimate_cost(hardware.coherent, kernel, replace(observed, power_only=False), name)
        frames, kinds = snapshots // hardware.subcarriers, observed.amplitude_kinds()
        return plain + packet_cost(hardware, pilots, frames, kinds, observed.power_only)
    factoring, rows = Cost(3e-4), pilots * chains
    if kernel.nodes and (name == "mmse" or hardware.phase_drift):
        return _joint_cost(hardware, kernel, observed)
    if name == "mmse" or hardware.phase_drift:
        factoring += posterior_cost(hardware, kernel, pilots)
    if name == "ls":
        factoring += least_squares_cost(hardware, pilots)
    turns = 25 if hardware.phase_drift else 1
    apart = hardware.antennas if hardware.digital and kernel.separable else 1
    bare = name == "mmse" and chains == 1 and observed.symbols is None and not hardware.phase_drift
    held = size + rows if bare else 2 * size + 12 * rows
    cost = Cost.of(snapshots * rows * (size + turns * rows) / apart, snapshots * held)
    if name == "omp":
        cost += matching_pursuit_cost(hardware, pilots, snapshots)
    return cost + factoring.repeated(observed.amplitude_kinds())


def factoring_cost(hardware: Hardware, kernel: Footprint, pilots: int) -> Cost:
    """Return the cost of `Estimator.whole` and its NMSE."""
    offsets = packet_cost(hardware, pilots) if hardware.packet_offsets else Cost()
    if kernel.nodes:
        return wide_posterior_cost(hardware, kernel, pilots, 1) + offsets
    return posterior_cost(hardware, kernel, pilots) + offsets


def _joint_cost(hardware: Hardware, kernel: Footprint, observed: Observation) -> Cost:
    frames, subcarriers, pilots, chains = observed.values.shape
    rows, size, turns = pilots * chains, hardware.size, 25 if hardware.phase_drift else 1
    kinds = min(observed.amplitude_kinds(), subcarriers)
    factoring = wide_posterior_cost(hardware, kernel, pilots, kinds)
    joint = min(rows * kernel.nodes, MOST_ROWS[0])
    each = kernel.nodes * (size * (kernel.taps * rows + subcarriers) + turns * rows * 2 * joint)
    held = subcarriers * (3 * size + 12 * rows) + 3 * kernel.taps * kernel.nodes * rows
    return factoring.repeated(observed.amplitude_kinds(subcarriers)) + Cost.of(
        frames * each, frames * held
    )


def _gathered(parts: list[tuple[Integers | slice, Complex]]) -> Complex:
    """Put each group's channels back among the snapshots."""
    if len(parts) == 1:
        return parts[0][1]
    channels = np.empty((sum(len(part) for _, part in parts), *parts[0][1].shape[1:]), complex)
    for chosen, part in parts:
        channels[chosen] = part
    return channels
