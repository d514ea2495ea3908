"""The value type for a set of pilot patterns."""

from dataclasses import dataclass

import numpy as np

from rispilot.core.arrays import Complex, Integers, power


@dataclass(frozen=True, eq=False)
class Patterns:
    """Q pilots: received[q] = conj(combiners[q]) @ channel @ phase_shifts[q] + noise.

    Attributes:
        combiners: (Q, M).
        phase_shifts: (Q, N); `padded` adds the direct path's column.
    """

    combiners: Complex
    phase_shifts: Complex

    def __len__(self) -> int:
        return len(self.combiners)

    def rows(self) -> Complex:
        """Return A, (Q, MN), such that received = A @ channel.ravel() + noise."""
        outer = self.combiners.conj()[:, :, None] * self.phase_shifts[:, None, :]
        return np.asarray(outer.reshape(len(self), -1))

    def observe(self, channels: Complex) -> Complex:
        """Return the noise-free pilots, (..., Q), of channels (..., M, N) or (..., M, N + 1)."""
        shifts = self.padded(channels.shape[-1]).phase_shifts
        flat = channels.reshape(-1, channels.shape[-1]) @ shifts.T
        per_antenna = flat.reshape(*channels.shape[:-1], len(self))
        return np.asarray((per_antenna * self.combiners.conj().T).sum(axis=-2))

    def padded(self, columns: int) -> "Patterns":
        """Return these patterns for a channel of `columns` columns; added ones are seen with 1."""
        missing = columns - self.phase_shifts.shape[1]
        if not missing:
            return self
        ones = np.ones((len(self), missing), self.phase_shifts.dtype)
        return Patterns(self.combiners, np.hstack([self.phase_shifts, ones]))

    def select(self, indices: Integers | slice) -> "Patterns":
        """Return the pilots at `indices`."""
        return Patterns(self.combiners[indices], self.phase_shifts[indices])

    def modulated(self, symbols: Complex) -> "Patterns":
        """Return the patterns whose pilots are these times `symbols`, (Q,)."""
        return Patterns(self.combiners * symbols.conj()[:, None], self.phase_shifts)

    def energy(self) -> float:
        """Return the squared Frobenius norm of `rows`."""
        return float(power(self.combiners).sum(axis=1) @ power(self.phase_shifts).sum(axis=1))
