"""The one stage between a receiver and all that estimates or learns: white rows, and nuisances.

Whatever the chains, the missing pilots and the symbols, what leaves it is

    samples = exp(j drift @ terms) * (A @ channel.ravel()) + white noise.

A direct path is the channel's last column, which every row sees. Whoever has no kernel for it asks
here for what it cannot reach.
"""

from functools import cached_property

import numpy as np

from rispilot.core.arrays import Complex, Integers, Real, power
from rispilot.core.hardware import Hardware
from rispilot.core.patterns import Patterns

# Prior deviations, at the frame's edge, of the drift's linear, quadratic and cubic terms.
_DRIFT_DEVIATIONS = np.radians([3.0, 1.0, 0.5])
# A chain that differs from the others by less than this share of its power only repeats them.
_REPEATED = 1e-8
RANK_TOLERANCE = 1e-7


class Measurement:
    """The n = q R rows of some pilots.

    Args:
        hardware: says which nuisances there are.
        patterns: a frame's Q pilots.
        indices: (q,), those that came; None for all.
        amplitudes: (q,), the moduli of their symbols; None for ones.

    Attributes:
        rows: A, over all the channel's columns.
        live: (n,), false for a row that was not sent or repeats others. Its sample is zero.
    """

    def __init__(
        self,
        hardware: Hardware,
        patterns: Patterns,
        indices: Integers | None = None,
        amplitudes: Real | None = None,
    ) -> None:
        self.hardware, self._pilots = hardware, len(patterns)
        self._indices = slice(None) if indices is None else indices
        used = patterns.select(self._indices).padded(hardware.columns)
        live = np.ones(used.combiners.shape[:2], bool)
        self._whiteners = None
        if used.chains > 1 and not used.digital:
            self._whiteners, live = _whiteners(used.combiners)
            used = Patterns(self._whiteners.conj() @ used.combiners, used.phase_shifts)
        if amplitudes is not None:
            used = used.with_shifts(used.phase_shifts * amplitudes[:, None])
            live &= amplitudes[:, None] > 0
        self.rows, self.live = used, live.ravel()

    def samples(self, values: Complex, pilots: Integers | slice = slice(None)) -> Complex:
        """Return the samples, (k, n), of demodulated `values`, (k, q, R), or of some `pilots`."""
        if self._whiteners is not None:
            values = (self._whiteners[pilots] @ values.transpose(1, 2, 0)).transpose(2, 0, 1)
        return values.reshape(len(values), -1)

    def narrowed(self, pilots: Integers | slice, chains: int) -> Measurement:
        """Return the measurement that some of these pilots make with their first few chains."""
        rows = self.rows.select(pilots)
        return Measurement(self.hardware, Patterns(rows.combiners[:, :chains], rows.phase_shifts))

    def of_one_antenna(self) -> Measurement:
        """Return what each antenna of a digital receiver measures."""
        return Measurement(
            self.hardware.one_antenna, Patterns.at_antennas(self.rows.phase_shifts, 1)
        )

    def rows_of(self, pilots: Integers) -> Integers:
        """Return the numbers of the rows of some of these pilots."""
        chains = self.rows.chains
        return np.asarray((pilots[:, None] * chains + np.arange(chains)).ravel())

    @property
    def pilot_of(self) -> Integers:
        """(n,), each row's place in the frame."""
        return np.arange(self._pilots)[self._indices].repeat(self.rows.chains)

    @cached_property
    def drift(self) -> Real | None:
        """B, (n, 3), such that the phase is B @ terms, for standard normal ones; None if steady."""
        if not self.hardware.phase_drift:
            return None
        return drift_basis(self._pilots)[self.pilot_of]

    def steadied(self, samples: Complex, terms: Real | None) -> Complex:
        """Return `samples`, (k, n), without the drift that has these `terms`, (k, 3)."""
        if self.drift is None or terms is None:
            return samples
        return np.asarray(samples * np.exp(-1j * (terms @ self.drift.T)))

    @property
    def cascaded(self) -> Patterns:
        """The rows over the N elements alone."""
        return self.rows.with_shifts(self.rows.phase_shifts[:, : self.hardware.elements])

    @property
    def direct_basis(self) -> Complex:
        """(n, r), orthonormal columns that span the samples of any direct path; r = 0 for none."""
        return self._direct[0]

    def without_direct(self, samples: Complex) -> Complex:
        """Return `samples`, (k, n), less all that a direct path could explain."""
        basis = self.direct_basis
        return np.asarray(samples - samples @ basis.conj() @ basis.T) if basis.size else samples

    def direct_paths(self, samples: Complex) -> Complex:
        """Return the last columns, (k, M, 1) or (k, M, 0), that best explain `samples`, (k, n)."""
        basis, inverse = self._direct
        return np.asarray(samples @ basis.conj() @ inverse).reshape(
            len(samples), self.hardware.antennas, -1
        )

    @cached_property
    def _direct(self) -> tuple[Complex, Complex]:
        if not self.hardware.direct_path:
            return np.zeros((len(self.live), 0)), np.zeros((0, 0))
        rows = self.rows.with_shifts(self.rows.phase_shifts[:, -1:]).rows()
        left, singular, right = np.linalg.svd(rows, full_matrices=False)
        kept = singular > RANK_TOLERANCE * singular[0]
        return left[:, kept], right[kept].conj() / singular[kept, None]


def drift_basis(pilots: int) -> Real:
    """Return B, (Q, 3): a cubic in time that is zero at mid-frame, in radians."""
    time = (2 * np.arange(pilots) - (pilots - 1)) / max(pilots - 1, 1)
    return np.asarray(time[:, None] ** np.arange(1, 4) * _DRIFT_DEVIATIONS)


def turn_per_term(pilots: int) -> float:
    """Return the radians a pilot that a linear term of one stands for."""
    return float(2 * _DRIFT_DEVIATIONS[0] / max(pilots - 1, 1))


def noise_correlation(combiners: Complex) -> Complex:
    """Return C = conj(W) W^T, (Q, R, R), for rows of unit norm: noise enters at the antennas."""
    norms = np.sqrt(power(combiners).sum(axis=2, keepdims=True))
    unit = combiners / np.where(norms > 0, norms, 1)
    correlation = unit.conj() @ unit.transpose(0, 2, 1)
    np.einsum("qrr->qr", correlation)[:] = 1
    return np.asarray(correlation)


def _whiteners(combiners: Complex) -> tuple[Complex, np.ndarray]:
    """Return T, (Q, R, R), with T C T^H = I wherever C has any power, and where that is."""
    values, vectors = np.linalg.eigh(noise_correlation(combiners))
    live = values > _REPEATED
    gains = np.where(live, values.clip(_REPEATED) ** -0.5, 0)
    return gains[:, :, None] * vectors.conj().transpose(0, 2, 1), live
