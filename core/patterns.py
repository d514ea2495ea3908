"""The value type for a set of pilot patterns."""

from dataclasses import dataclass

import numpy as np

from rispilot.core.arrays import Complex, Integers, power


@dataclass(frozen=True, eq=False)
class Patterns:
    """Q pilots of R chains: received[q] = conj(combiners[q]) @ channel @ phase_shifts[q] + noise.

    Together they are received.ravel() = A @ channel.ravel() + noise, where A has Q R rows.

    Attributes:
        combiners: (Q, R, M). With R = M above 1 the receiver is digital, and each is the identity.
        phase_shifts: (Q, N), or with further columns as `padded` adds them.
    """

    combiners: Complex
    phase_shifts: Complex

    @classmethod
    def at_antennas(cls, phase_shifts: Complex, antennas: int) -> Patterns:
        """Return the patterns of a receiver that samples every antenna."""
        identity = np.eye(antennas, dtype=phase_shifts.dtype)
        return cls(np.broadcast_to(identity, (len(phase_shifts), antennas, antennas)), phase_shifts)

    def __len__(self) -> int:
        return len(self.phase_shifts)

    @property
    def chains(self) -> int:
        """R."""
        return int(self.combiners.shape[1])

    @property
    def digital(self) -> bool:
        """Whether there are several antennas, and each is a chain."""
        return bool(self.chains == self.combiners.shape[2] > 1)

    def rows(self) -> Complex:
        """Return A, (Q R, M N)."""
        outer = self.combiners.conj()[..., None] * self.phase_shifts[:, None, None, :]
        return np.asarray(outer.reshape(len(self) * self.chains, -1))

    def observe(self, channels: Complex) -> Complex:
        """Return the noise-free pilots, (..., Q, R), of channels (..., M, N) or (..., M, N + 1)."""
        *leading, antennas, columns = channels.shape
        flat = channels.reshape(-1, columns) @ self.padded(columns).phase_shifts.T
        at_antennas = flat.reshape(-1, antennas, len(self))
        if self.digital:
            return np.asarray(at_antennas.transpose(0, 2, 1).reshape(*leading, len(self), antennas))
        combined = self.combiners.conj() @ np.ascontiguousarray(at_antennas.transpose(2, 1, 0))
        return np.asarray(combined.transpose(2, 0, 1).reshape(*leading, len(self), self.chains))

    def apply(self, vectors: Complex) -> Complex:
        """Return vectors @ A^T, (k, Q R), for flattened channels (k, M N)."""
        if self.chains == 1:
            return np.asarray(vectors @ self.rows().T)
        channels = vectors.reshape(len(vectors), self.combiners.shape[2], -1)
        return self.observe(channels).reshape(len(vectors), -1)

    def mix(self, weights: Complex) -> Complex:
        """Return weights @ A, (k, M N), for `weights` (k, Q R)."""
        if self.chains == 1:
            return np.asarray(weights @ self.rows())
        by_pilot = weights.reshape(len(weights), len(self), -1).transpose(1, 0, 2)
        if not self.digital:
            by_pilot = by_pilot @ self.combiners.conj()
        return np.asarray(by_pilot.reshape(len(self), -1).T @ self.phase_shifts).reshape(
            len(weights), -1
        )

    def padded(self, columns: int) -> Patterns:
        """Return these patterns for a channel of `columns` columns; added ones are seen with 1."""
        missing = columns - self.phase_shifts.shape[1]
        if not missing:
            return self
        ones = np.ones((len(self), missing), self.phase_shifts.dtype)
        return self.with_shifts(np.hstack([self.phase_shifts, ones]))

    def with_shifts(self, phase_shifts: Complex) -> Patterns:
        """Return these combiners with other phase shifts."""
        return Patterns(self.combiners, phase_shifts)

    def select(self, indices: Integers | slice) -> Patterns:
        """Return the pilots at `indices`."""
        return Patterns(self.combiners[indices], self.phase_shifts[indices])

    def followed_by(self, more: Patterns) -> Patterns:
        """Return these pilots, and then `more`."""
        combiners = np.concatenate([self.combiners, more.combiners])
        return Patterns(combiners, np.vstack([self.phase_shifts, more.phase_shifts]))

    def energy(self) -> float:
        """Return the squared Frobenius norm of A."""
        return float(power(self.combiners).sum(axis=(1, 2)) @ power(self.phase_shifts).sum(axis=1))
