"""The belief of a link that has frequencies, whose snapshots are the modes of its band."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from rispilot.core.arrays import Complex, Integers, Real, complex_normal, power
from rispilot.core.kernels import DenseKernel, Kernel, Listed, WideKernel
from rispilot.core.kernels.terms import Term
from rispilot.core.learners.base import LinkModel
from rispilot.core.learners.belief import Belief, Blend, Forecaster, Prior, Tested
from rispilot.core.learners.blocks import Matrix, precision, whitener
from rispilot.core.learners.components.base import Terms
from rispilot.core.learners.evidence import Evidence
from rispilot.core.learners.large_belief import LargeBelief
from rispilot.core.learners.mixture import Test
from rispilot.core.learners.modes import Modes
from rispilot.core.learners.state import State
from rispilot.core.learners.track import Forecast, LeftOut, Track
from rispilot.core.learners.trial import ONE, Trial

# A term with less weight than this is not worth its time.
_NEGLIGIBLE = 1e-3
# The most rows of a frame that the kernels are tested on, and the most modes if it is tracked.
_TESTED_ROWS, _TRACKED_TESTS = 24, 4
# This share of a mode's power keeps what is left to find out above rounding.
_LOADING = 1e-6


def belief_of(model: LinkModel, state: State) -> Belief:
    """Return the belief that suits the link."""
    if model.large:
        return LargeBelief(model, state)
    return Belief(model, state) if state.modes is None else BandBelief(model, state)


@dataclass(frozen=True, eq=False)
class BandBlend(Blend):
    """A kernel that is a matrix holds for every mode, at the mode's own power."""

    modes: Modes
    _of: dict[bytes, Complex] = field(default_factory=dict)

    @cached_property
    def terms(self) -> list[Term]:
        """Those of the kernels that have delays, at their weights."""
        pairs = zip(self.weights.tolist(), self.kernels, strict=True)
        heavy = [(w, each) for w, each in pairs if isinstance(each, tuple) and w > _NEGLIGIBLE]
        return [term.scaled(weight) for weight, terms in heavy for term in terms]

    @cached_property
    def mean(self) -> Complex:
        return self.of(np.arange(len(self.modes.powers)))

    def of(self, snapshots: Integers) -> Complex:
        if (key := snapshots.tobytes()) not in self._of:
            self._of[key] = self.plain + _along(self.terms, self.modes, snapshots)
        return self._of[key]

    def whole(self, level: float) -> Kernel:
        terms = [_separable(self.plain, self.modes, self.antennas), *self.terms]
        return WideKernel(self.modes.band.basis, [term.scaled(level) for term in terms], rough=True)


class BandBelief(Belief):
    """A frame's modes are estimated jointly, but followed over time in independent groups."""

    @property
    def modes(self) -> Modes:
        """Those of the state."""
        assert self.state.modes is not None
        return self.state.modes

    def mixed(self, weights: Real) -> Blend:
        return BandBlend(self.kernels, weights, self.model.hardware.antennas, self.modes)

    def followed(self, item: Evidence) -> list[Integers]:
        return self.modes.groups

    def joined(self, covariances: Sequence[Complex], gain: float) -> Kernel:
        modes, antennas = self.modes, self.model.hardware.antennas
        profiles, kernels = np.zeros((len(covariances), len(modes.powers))), []
        for profile, group, covariance in zip(profiles, modes.groups, covariances, strict=True):
            profile[group] = gain * modes.level(group)
            matrix = covariance.copy()
            matrix.ravel()[:: len(matrix) + 1] += _LOADING
            kernels.append(DenseKernel(matrix, antennas))
        return WideKernel(modes.band.basis, [Term(modes.to_nodes, profiles, Listed(kernels))], True)

    def channels(self, forecasts: Sequence[Forecast]) -> tuple[Integers, Complex]:
        modes = self.modes
        pairs = zip(forecasts, modes.groups, strict=True)
        means = np.vstack([each.mean.T * modes.level(group) ** 0.5 for each, group in pairs])
        return np.arange(len(modes.frequencies)), modes.band.basis @ (modes.to_nodes @ means)

    def tested(self, item: Evidence, tracked: bool) -> Tested:
        """The last few rows, on a few modes, are one column; `snapshots` numbers those modes."""
        source, modes, turn = item.parts[0], self.modes, self.state.count
        rows, samples = source.rows[-_TESTED_ROWS:], source.samples[-_TESTED_ROWS:]
        if item.whole and len(rows) < len(source.rows):
            # Neighbouring entries of a channel would say little of the others.
            drawn = complex_normal(np.random.default_rng(turn), *rows.shape[::-1])
            mixing = np.linalg.qr(drawn)[0].T
            rows, samples = mixing.astype(np.complex64), mixing @ source.samples
        count = min(self.model.tuning.tested_rows // len(rows), item.snapshots)
        count = min(count, _TRACKED_TESTS) if tracked else count
        chosen = modes.sample(count, count // 2 if tracked else count * 2 // 3, turn)
        source = source._replace(rows=rows, samples=samples)
        column = (samples @ modes.vectors[:, chosen].conj()).reshape(-1, 1)
        return Tested(source._replace(snapshots=chosen, samples=column), source, item.snapshots)

    def trial(
        self, tested: Tested, noise: float, time: float | None, blend: Blend | None = None
    ) -> Trial:
        part, modes, chosen = tested.source, self.modes, tested.part.snapshots
        kernels = [blend.plain] if blend else self.kernels
        if time is None:
            dtype = precision(part.rows.shape[1] * len(modes.powers) // 8, 1, noise)
            rows: Complex = part.rows.astype(dtype)
            return Trial.of_grams([self._gram(each, rows, chosen) for each in kernels])
        trials = []
        for mode in chosen[:, None]:
            past = self.past(mode, tested.snapshots, time)
            assert past is not None
            own = [
                _along(each, modes, mode) if isinstance(each, tuple) else each for each in kernels
            ]
            trials.append(Trial.after(past, modes.part(part, mode), time, own))
        return Trial.side_by_side(trials, np.sqrt(modes.powers[chosen]))

    def usual_trial(self, tested: Tested, noise: float, time: float | None) -> Trial:
        return self.trial(tested, noise, time).mixed(self.blend.weights)

    def left_out(self, tested: Tested, track: Callable[[], Track], test: Test) -> LeftOut:
        """The last rows of the test's Cholesky factor predict its last pilot on every mode."""
        chosen = tested.part.snapshots
        count = min(self.model.hardware.rf_chains, len(tested.part.rows)) * len(chosen)
        root = whitener(test.trial.covariance(ONE), test.noise)[-count:]
        predictors = np.linalg.solve(root[:, -count:], root)
        noise = test.noise * power(predictors).sum(axis=1)
        variances = power(np.linalg.inv(root[:, -count:])).sum(axis=1)
        # Each mode stands for those up to the next that is tested.
        shares = np.diff(chosen, append=len(self.modes.powers)) / len(self.modes.powers)
        squared, channel, noise = (
            each.reshape(-1, len(chosen)) @ shares
            for each in (power(predictors @ test.errors), (variances - noise).clip(0), noise)
        )
        return LeftOut(squared[:, None].repeat(min(len(chosen), 3), axis=1), channel, noise)

    def summary(self, cascaded: Complex, item: Evidence) -> Complex:
        band = self.modes.band
        return np.asarray(band.to_bins @ cascaded[band.nodes])

    def priors(self, blend: Blend, forecast_of: Forecaster | None) -> list[Prior]:
        if forecast_of is None:
            kernel, count = blend.whole(1.0), len(self.modes.frequencies)
            return [Prior(np.arange(count), np.zeros((count, kernel.size)), kernel)]
        forecasts = [each for each in map(forecast_of, self.modes.groups) if each]
        kernel = self.joined([each.covariance for each in forecasts], 1.0)
        return [Prior(*self.channels(forecasts), kernel)]

    def _gram(self, kernel: Matrix | Terms, rows: Complex, chosen: Integers) -> Complex:
        """Return the covariance of the rows' samples on some modes, pilot after pilot."""
        if not isinstance(kernel, tuple):
            return np.kron(rows @ kernel @ rows.conj().T, np.diag(self.modes.powers[chosen]))
        return np.asarray(sum(term.gram(rows, self.modes.from_nodes[chosen]) for term in kernel))


def _along(terms: Sequence[Term], modes: Modes, chosen: Integers) -> Complex:
    """Return the mean kernel of some modes, over their mean power."""
    outputs = modes.from_nodes[chosen] / (len(chosen) * modes.level(chosen)) ** 0.5
    return np.asarray(sum(term.along(outputs).dense() for term in terms), np.complex64)


def _separable(kernel: Complex, modes: Modes, antennas: int) -> Term:
    return Term(modes.to_nodes, modes.powers[None], Listed([DenseKernel(kernel, antennas)]))
