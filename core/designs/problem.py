"""A design problem, and the well-scaled version of it that the searches work on."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from rispilot.core.arrays import Complex, Real, complex_normal, decibels
from rispilot.core.designs.bound import bound_db
from rispilot.core.estimators import AS_MODELLED, Calibration, Estimator
from rispilot.core.hardware import Hardware
from rispilot.core.kernels import DenseKernel, JoinedKernel, Kernel
from rispilot.core.kernels.base import is_small
from rispilot.core.measurement import drift_basis
from rispilot.core.patterns import Patterns

# A direct path this far above the strongest pilot is as good as unknown, and spares the search
# the range that its real strength would need.
_DIRECT_CAP = 4.0
_POWER_STEPS = 4
# The range of a search on a kernel that is held in single precision.
_HELD_RANGE = 1e7


@dataclass(frozen=True, eq=False)
class Problem:
    """One user's kernel over all of `hardware`'s columns, and the noise variance of a sample.

    An `approximate` kernel, such as a learned one, is not worth fitting to the last tenth of a dB.
    `calibration` applies to every NMSE: a link's kernel may be only what it has left to find out.
    """

    kernel: Kernel
    hardware: Hardware
    noise_variance: float
    approximate: bool = False
    calibration: Calibration = AS_MODELLED

    @cached_property
    def cascaded(self) -> Kernel:
        """The kernel of the first N columns, as the mean over any band."""
        kernel = self.kernel
        if self.hardware.direct_path:
            kernel = kernel.restrict(slice(self.hardware.elements))
        return kernel if kernel.band is None else kernel.band.mean

    @cached_property
    def direct(self) -> Complex:
        """The direct path's covariance, (M, M)."""
        return self.kernel.antenna_form(np.eye(1, self.kernel.columns, self.hardware.elements)[0])

    @cached_property
    def strongest(self) -> float:
        """Roughly the largest variance that one sample's signal can have."""
        row = complex_normal(np.random.default_rng(0), 1, self.cascaded.size)
        row = row.astype(np.complex64 if self.cascaded.single else complex)
        for _ in range(_POWER_STEPS):
            row = self.cascaded.apply(row / np.linalg.norm(row))
        return float(np.linalg.norm(row)) * self.hardware.pilot_energy / self.hardware.rf_chains

    @cached_property
    def _correlated(self) -> bool:
        """Whether the direct path tells anything about the cascaded channel."""
        if not self.hardware.direct_path or isinstance(self.kernel, JoinedKernel):
            return False
        antennas, columns = self.kernel.antennas, self.kernel.columns
        cross = self.kernel.cross(Patterns.at_antennas(np.eye(1, columns, columns - 1), antennas))
        shared = np.linalg.norm(cross.reshape(antennas, antennas, -1)[:, :, :-1]) ** 2
        return bool(shared > 1e-24 * self.direct.trace().real * self.cascaded.power(columns))

    def estimator(self, patterns: Patterns) -> Estimator:
        """Return the estimators for `patterns`."""
        kernel = self.kernel
        return Estimator(
            lambda: kernel, self.hardware, patterns, self.noise_variance, self.calibration
        )

    def bound_db(self, pilots: int, energy: float = 0.0) -> float:
        """Return the NMSE that no `pilots` patterns of this hardware, or of `energy`, can pass."""
        energy = np.inf if self._correlated else max(energy, pilots * self.hardware.pilot_energy)
        total, rows = self.cascaded.power(self.hardware.elements), pilots * self.hardware.rf_chains
        wanted = (
            rows
            if self.kernel.band is None or not is_small(self.cascaded.size)
            else self.cascaded.size
        )
        values, noise, share = self.cascaded.eigenvalues(wanted), self.noise_variance, 1.0
        if (band := self.kernel.band) is not None:
            # Taps are never easier than one tap with their mean kernel, and rows for all of it.
            rows, noise, share = len(values), noise / len(band.basis), values.sum() / total
        bound = bound_db(values, share * total, rows, energy, noise) + decibels(share)
        return self.calibration._replace(floor=0.0).nmse_db(10 ** (bound / 10))

    def sweep_db(self) -> float:
        """Return the NMSE of one ideal pilot for each entry."""
        hardware, kernel = self.hardware, self.cascaded
        pilots = -(-kernel.size // hardware.rf_chains)
        if is_small(kernel.size):
            return self.bound_db(pilots)
        # All the eigenvalues would cost too much. Equal ones are the hardest case.
        snr = kernel.power(hardware.elements) / kernel.size / self.noise_variance
        return self.calibration._replace(floor=0.0).nmse_db(
            1 / (1 + snr * pilots * hardware.pilot_energy / kernel.size)
        )

    def space(self, pilots: int, single_range: float, double_range: float) -> SearchSpace:
        """Return the problem scaled for a search.

        Args:
            pilots: Q.
            single_range: the ratio of `strongest` to noise that the search bears in complex64.
            double_range: the same in complex128. Past it the search assumes more noise; that far
                above the noise, the best patterns hardly depend on it.
        """
        # Far below the noise the best patterns do not depend on it either.
        audible = min(self.noise_variance, 1e6 * self.strongest)
        ceiling = _DIRECT_CAP * max(self.strongest, audible)
        peak = ceiling if self.hardware.direct_path else self.strongest
        if self.cascaded.single and not self.hardware.direct_path:
            single_range = double_range = _HELD_RANGE
        noise = max(audible, self.strongest / double_range)
        dtype = np.complex64 if peak <= 1.001 * single_range * noise else np.complex128
        gain = self.cascaded.size / self.cascaded.power(self.hardware.elements)
        nuisance, fixed = None, np.zeros((pilots, 0))
        if self.hardware.direct_path:
            nuisance, fixed = self._nuisance(pilots, ceiling)
            nuisance = nuisance.scaled(gain, dtype)
        cascaded = self.cascaded.scaled(gain, dtype)
        return SearchSpace(cascaded, nuisance, fixed, self.hardware, noise * gain, dtype)

    def _nuisance(self, pilots: int, ceiling: float) -> tuple[Kernel, Real]:
        """Return the direct path and its drift as columns, with their coefficient in each pilot."""
        antennas = self.hardware.antennas
        values, vectors = np.linalg.eigh(self.direct)
        values = values.clip(0)
        parts = [(vectors * values.clip(max=ceiling)) @ vectors.conj().T]
        fixed = np.ones((pilots, 1))
        if self.hardware.phase_drift and pilots > 1:
            # Drift turns one draw of the path, so each term is a single unknown whatever M is.
            draw = vectors @ (np.sqrt(values) * np.exp(1j * np.arange(antennas) ** 2))
            basis = drift_basis(pilots)
            for deviation in basis[-1]:
                variance = min(deviation**2, ceiling / max(values.sum(), ceiling))
                parts.append(variance * np.outer(draw, draw.conj()))
            fixed = np.hstack([fixed, basis / basis[-1]])
        blocks = np.einsum("fmk,fg->mfkg", parts, np.eye(len(parts)))
        return DenseKernel(blocks.reshape(antennas * len(parts), -1), antennas), fixed


@dataclass(frozen=True, eq=False)
class SearchSpace:
    """A problem at unit power. The direct path is a nuisance, independent of the rest.

    Attributes:
        cascaded: the kernel of what is to be estimated.
        nuisance: the kernel of F more columns that the pilots cannot avoid, or None.
        fixed: (Q, F), their coefficients in each pilot.
        hardware: the limits.
        noise: the noise variance at this scale.
        dtype: the kernels' precision.
    """

    cascaded: Kernel
    nuisance: Kernel | None
    fixed: Real
    hardware: Hardware
    noise: float
    dtype: type

    @property
    def kernel(self) -> Kernel:
        """The kernel of all N + F columns."""
        return (
            self.cascaded if self.nuisance is None else JoinedKernel(self.cascaded, self.nuisance)
        )

    @property
    def real_dtype(self) -> type:
        """The precision of a plane."""
        return np.float32 if self.dtype is np.complex64 else np.float64

    def extended(self, patterns: Patterns) -> Patterns:
        """Return `patterns` with the nuisance's coefficients."""
        return patterns.with_shifts(np.hstack([patterns.phase_shifts, self.fixed]))
