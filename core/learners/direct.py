"""A link's direct path, and the drift that makes it leak into the rest."""

from dataclasses import dataclass, replace

import numpy as np

from rispilot.core.arrays import Complex, Real, energy
from rispilot.core.estimators import Estimate, Estimator
from rispilot.core.hardware import Hardware
from rispilot.core.kernels import DenseKernel, JoinedKernel, Kernel
from rispilot.core.learners.base import ASSUMED_SNR, white_kernel
from rispilot.core.learners.evidence import evidence
from rispilot.core.measurement import Measurement, turn_per_term
from rispilot.core.observation import Observation
from rispilot.core.roots import hermitian

# A direct path may always do something new, at this share of its power.
_LOADING = 0.05
# A drift of so many deviations is a new carrier offset, and a lesser one moves it by this share.
_NEW_CARRIER, _CARRIER_RATE = 3.0, 0.2
# A steady path's moment in one frame is within this share of its mean.
_STEADY = 0.1


@dataclass(frozen=True, eq=False)
class DirectPath:
    """What the frames have shown of it.

    Attributes:
        moment: (M, M), its second moment; zero if the hardware has no such path.
        latest: (S, M, 1) or (S, M, 0), in the latest frame, at unit gain.
        spin: the radians that it then turned by in a unit of time.
        carrier: the radians a pilot of a steady carrier offset.
    """

    moment: Complex
    latest: Complex
    spin: float = 0.0
    carrier: float = 0.0

    @classmethod
    def blank(cls, hardware: Hardware) -> DirectPath:
        """Return the path before any frame."""
        return cls(np.zeros((hardware.antennas,) * 2, complex), np.zeros(0, complex))

    def is_steady(self, gain: complex) -> bool:
        """Return whether there is a path, and the latest, at its frame's `gain`, is as usual."""
        if not self.latest.size:
            return False
        return energy(_moment(gain * self.latest) - self.moment) < _STEADY**2 * energy(self.moment)

    def after(self, paths: Complex, gain: complex, lag: float, rate: float) -> DirectPath:
        """Take in the `paths`, (S, M, 0 or 1), of a frame with `gain`, `lag` after the last."""
        moment, latest = self.moment + rate * (_moment(paths) - self.moment), paths / gain
        comparable = lag and latest.shape == self.latest.shape
        spin = float(np.angle(np.vdot(self.latest, latest))) / lag if comparable else 0.0
        return replace(self, moment=hermitian(moment), latest=latest, spin=spin)

    def after_drift(self, terms: Real, pilots: int) -> DirectPath:
        """Take in the drift, (S, 3), of a frame of so many `pilots`. A slight one is no offset."""
        term = turn_per_term(pilots)
        found = float(np.angle(np.exp(1j * term * terms[:, 0]).sum()))
        if abs(found - self.carrier) > _NEW_CARRIER * term:
            return replace(self, carrier=found)
        return replace(self, carrier=self.carrier + _CARRIER_RATE * (found - self.carrier))

    def turn(self, paths: Complex) -> complex:
        """Return the phase of the gain that makes `latest` these `paths`; zero if none does."""
        return (
            complex(np.sign(np.vdot(self.latest, paths)))
            if paths.shape == self.latest.shape
            else 0j
        )

    def ahead(self, lag: float) -> Complex:
        """Return `latest` as it will be, if it goes on turning."""
        return np.asarray(self.latest * np.exp(1j * self.spin * lag))

    def beside(self, kernel: Kernel, hardware: Hardware, extra_power: float = 0.0) -> Kernel:
        """Return the kernel of all the hardware's columns."""
        antennas = hardware.antennas
        if not hardware.direct_path:
            return kernel
        loading = extra_power + _LOADING * (self.moment.trace().real / antennas + extra_power)
        return JoinedKernel(kernel, DenseKernel(self.moment + loading * np.eye(antennas), antennas))

    def estimate(
        self, frame: Observation, hardware: Hardware, cascaded: Kernel, noise: float
    ) -> Estimate:
        """Estimate `frame`, with room for its direct path however strong that has become."""
        found_power = 0.0
        if hardware.direct_path:
            measurement = Measurement(hardware, frame.patterns, frame.indices)
            samples = measurement.samples(frame.demodulated())
            # An offset hides the path from its rows, but not from the samples' power.
            found = samples if hardware.phase_drift else measurement.direct_paths(samples)
            symbols = frame.snapshot_symbols
            found_power = energy(found) / found.size / (energy(symbols) / symbols.size or 1.0)
        kernel = self.beside(cascaded, hardware, found_power)
        return Estimator(lambda: kernel, hardware, frame.patterns, noise).mmse(frame, self.carrier)

    def first_drift(self, frame: Observation, hardware: Hardware, noise: float) -> Real:
        """Return the terms, (S, 3), of the drift in a frame of which nothing is known."""
        drift, before = np.zeros((len(frame.snapshots), 3)), np.inf
        # The leak inflates the level, and a truer level finds more of the drift.
        while 0 < (level := evidence(frame, hardware, drift).white_level) < before / 2:
            kernel = white_kernel(replace(hardware, direct_path=False), level)
            drift = self.estimate(frame, hardware, kernel, noise or level / ASSUMED_SNR).drift
            before = level
        return drift


def _moment(paths: Complex) -> Complex:
    columns = paths.transpose(1, 0, 2).reshape(paths.shape[1], -1)
    return np.asarray(columns @ columns.conj().T / len(paths))
