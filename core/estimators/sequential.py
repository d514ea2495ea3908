"""Update a frame's estimate as each pilot arrives, in any order."""

import numpy as np

from rispilot.core.arrays import Complex, Integers, decibels, energy
from rispilot.core.estimators.drift import drift_basis, remove_drift
from rispilot.core.estimators.mmse import Posterior


class SequentialEstimator:
    """Gram-Schmidt on the rows of a posterior's mixing matrix, one row for each pilot."""

    def __init__(self, whole: Posterior, drift: bool) -> None:
        pilots = len(whole.mixing)
        self._whole = whole
        self._whole_loadings = whole.loadings.reshape(pilots, -1)
        self._drift = drift_basis(pilots) if drift else None
        self._basis, self._mixing, self._whitener = np.zeros((3, pilots, pilots), complex)
        self._loadings = np.zeros(whole.loadings.shape, complex)
        self._values = np.zeros(pilots, complex)
        # A row depends only on the order so far, so frames that keep their order reuse it.
        self._order = np.full(pilots, -1)
        self._explained = np.zeros(pilots)
        self._channel = np.zeros(whole.loadings.shape[1:], complex)
        self.count = 0

    @property
    def indices(self) -> Integers:
        """The pilots of this frame so far."""
        return self._order[: self.count]

    @property
    def values(self) -> Complex:
        """What was received for them."""
        return self._values[: self.count]

    def restart(self) -> None:
        """Begin the next frame."""
        self.count, self._channel = 0, np.zeros_like(self._channel)

    def add(self, indices: Integers, values: Complex) -> None:
        """Take in pilots that this frame does not have yet."""
        for index, value in zip(indices, values, strict=True):
            row = self.count
            if self._order[row] != index:
                self._extend(row, index)
            self._values[row], self.count = value, row + 1
            innovation = self._whitener[row, : row + 1] @ self._values[: row + 1]
            self._channel = self._channel + innovation * self._loadings[row]

    def estimate(self) -> tuple[Complex, float]:
        """Return the channel, (M, columns), and its expected NMSE in dB."""
        whole, count = self._whole, self.count
        error = whole.error
        if count < len(self._order):
            error = max(whole.prior - float(self._explained[:count].sum()), error)
        if self._drift is None or not count:
            return self._channel, decibels(error / whole.prior)
        square = np.s_[:count, :count]
        model = Posterior(
            self._mixing[square],
            self._whitener[square],
            self._loadings[:count],
            whole.elements,
            error,
            whole.prior,
            0.0,
            whole.noise_variance,
        )
        steadied = remove_drift(model, self._values[None, :count], self._drift[self.indices])
        channel = np.tensordot(model.whitener @ steadied.received[0], model.loadings, 1)
        return channel, decibels((error + steadied.added_error) / whole.prior)

    def _extend(self, row: int, index: int) -> None:
        fresh, shares = self._whole.mixing[index], np.zeros(row, complex)
        for _ in range(2):  # The second pass restores orthogonality at high SNR.
            share = (self._basis[:row] @ fresh.conj()).conj()
            fresh, shares = fresh - share @ self._basis[:row], shares + share
        length = energy(fresh) ** 0.5
        self._basis[row] = fresh / length
        self._mixing[row, :row], self._mixing[row, row] = shares, length
        self._whitener[row, :row] = -(shares @ self._whitener[:row, :row]) / length
        self._whitener[row, row] = 1 / length
        loading = self._basis[row].conj() @ self._whole_loadings
        self._loadings[row] = loading.reshape(self._channel.shape)
        self._explained[row] = energy(self._loadings[row, :, : self._whole.elements])
        self._order[row], self._order[row + 1 :] = index, -1
