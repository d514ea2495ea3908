"""Update a frame's estimate as each pilot arrives, in any order."""

from dataclasses import replace

import numpy as np

from rispilot.core.arrays import Complex, Integers, energy
from rispilot.core.estimators.estimator import Estimator
from rispilot.core.estimators.mmse import DensePosterior
from rispilot.core.observation import Observation


class SequentialEstimator:
    """One frame so far: which pilots have come, and their demodulated values, (S, q, R)."""

    def __init__(self, estimator: Estimator) -> None:
        self._estimator, whole, hardware = estimator, estimator.whole, estimator.hardware
        # Other posteriors are cheap enough to cut or factor anew, and too large to hold row by row.
        self._rows = None
        linear = hardware.frequencies is None and not (
            hardware.packet_offsets or hardware.phase_drift
        )
        if isinstance(whole, DensePosterior) and linear:
            self._rows = _GrowingPosterior(whole)
        self._indices = np.zeros(len(estimator.patterns), np.int64)
        self._values = np.zeros(
            (hardware.subcarriers, *estimator.patterns.combiners.shape[:2]), complex
        )
        self._sent = np.zeros(self._values.shape[:2])
        self.count, self.power_only = 0, False

    @property
    def values(self) -> Complex:
        """What has been received."""
        return self._values[:, : self.count]

    def restart(self) -> None:
        """Begin the next frame."""
        self.count, self.power_only = 0, False
        if self._rows is not None:
            self._rows.restart()

    def add(self, pilots: Observation) -> None:
        """Take in pilots that this frame lacks, whose symbols have modulus one or zero."""
        assert pilots.indices is not None
        sent, self.power_only = pilots.snapshot_symbols != 0, self.power_only or pilots.power_only
        heard = sent.any(axis=0)
        indices, values = pilots.indices[heard], pilots.demodulated()[:, heard]
        place = slice(self.count, self.count + len(indices))
        self._indices[place], self._values[:, place] = indices, values
        self._sent[:, place], self.count = sent[:, heard], place.stop
        if self._rows is not None and len(indices):
            measurement = self._estimator.measurement
            self._rows.add(measurement.rows_of(indices), measurement.samples(values, indices)[0])

    def estimate(self) -> tuple[Complex, float]:
        """Return the channels, (S, M, columns), and their expected NMSE in dB."""
        estimator, hardware, count = self._estimator, self._estimator.hardware, self.count
        if not count:
            return np.zeros(
                (hardware.subcarriers, hardware.antennas, hardware.columns), complex
            ), 0.0
        if self._rows is not None and not self.power_only:
            channel, nmse = self._rows.estimate()
            return channel[None], estimator.calibration.nmse_db(nmse)
        sent = self._sent[None, :, :count]
        symbols = None if sent.all() else sent
        so_far = Observation(estimator.patterns, self.values[None], self._indices[:count], symbols)
        estimate = estimator.mmse(replace(so_far, power_only=self.power_only))
        return estimate.channels, estimate.nmse_db


class _GrowingPosterior:
    """Gram-Schmidt on the rows of a posterior's mixing matrix, one row for each sample."""

    def __init__(self, whole: DensePosterior) -> None:
        rows = len(whole.mixing)
        self._whole, self._whole_loadings = whole, whole.loadings.reshape(rows, -1)
        self._basis, self._whitener = np.zeros((2, rows, rows), complex)
        self._loadings = np.zeros(whole.loadings.shape, complex)
        self._samples = np.zeros(rows, complex)
        # A row depends only on the order so far, so frames that keep their order reuse it.
        self._order = np.full(rows, -1)
        self._explained = np.zeros(rows)
        self.restart()

    def restart(self) -> None:
        self._count, self._channel = 0, np.zeros(self._loadings.shape[1:], complex)

    def add(self, rows: Integers, samples: Complex) -> None:
        for index, sample in zip(rows, samples, strict=True):
            row = self._count
            if self._order[row] != index:
                self._extend(row, index)
            self._samples[row], self._count = sample, row + 1
            innovation = self._whitener[row, : row + 1] @ self._samples[: row + 1]
            self._channel = self._channel + innovation * self._loadings[row]

    def estimate(self) -> tuple[Complex, float]:
        whole, count = self._whole, self._count
        error = whole.error
        if count < len(self._order):
            error = max(whole.prior - float(self._explained[:count].sum()), error)
        return self._channel, error / whole.prior

    def _extend(self, row: int, index: int) -> None:
        fresh, shares = self._whole.mixing[index], np.zeros(row, complex)
        for _ in range(2):  # The second pass restores orthogonality at high SNR.
            share = (self._basis[:row] @ fresh.conj()).conj()
            fresh, shares = fresh - share @ self._basis[:row], shares + share
        length = energy(fresh) ** 0.5
        self._basis[row] = fresh / length
        self._whitener[row, :row] = -(shares @ self._whitener[:row, :row]) / length
        self._whitener[row, row] = 1 / length
        loading = self._basis[row].conj() @ self._whole_loadings
        self._loadings[row] = loading.reshape(self._channel.shape)
        self._explained[row] = energy(self._loadings[row, :, : self._whole.elements])
        self._order[row], self._order[row + 1 :] = index, -1
