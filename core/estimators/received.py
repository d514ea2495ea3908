"""Received pilots, with what is needed to match them to patterns."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from rispilot.core.arrays import Complex, Integers, Real
from rispilot.core.estimators.drift import drift_basis

_SAME_MODULUS_DIGITS = 6


@dataclass(frozen=True, eq=False)
class Received:
    """F frames or subcarriers that share their patterns.

    Attributes:
        values: (F, q).
        indices: (q,), which of the patterns they came from; None for all, in order.
        symbols: (1, q) or (F, q), multiplying the noise-free pilots; None for ones.
            A symbol of zero marks a sample that was not sent.
    """

    values: Complex
    indices: Integers | None = None
    symbols: Complex | None = None

    def select(self, frames: Integers | slice) -> "Received":
        """Return some of the frames."""
        shared = self.symbols is None or len(self.symbols) == 1
        symbols = self.symbols if shared or self.symbols is None else self.symbols[frames]
        return Received(self.values[frames], self.indices, symbols)

    def drift_basis(self, pilots: int) -> Real:
        """Return the drift's basis at these pilots of a frame of `pilots`."""
        basis = drift_basis(pilots)
        return basis if self.indices is None else basis[self.indices]

    @cached_property
    def sent(self) -> int:
        """The number of samples that were sent."""
        if self.symbols is None:
            return self.values.size
        return int(np.count_nonzero(self.symbols)) * len(self.values) // len(self.symbols)

    def demodulated(self) -> Complex:
        """Return the values without the symbols' phases, and zero where nothing was sent."""
        return self.values if self.symbols is None else self.values * np.sign(self.symbols).conj()

    def amplitude_kinds(self) -> int:
        """Return how many different sets of moduli the frames' symbols have."""
        return 1 if self.symbols is None else int(self._kinds.max()) + 1

    def by_amplitudes(self) -> Iterator[tuple[Integers | slice, Real | None]]:
        """Yield the frames that share the symbols' moduli, and those moduli unless all are one."""
        if self.symbols is None:
            yield slice(None), None
        elif self.amplitude_kinds() == 1:
            moduli = np.abs(self.symbols[0])
            yield slice(None), None if np.abs(moduli - 1).max() < 1e-12 else moduli
        else:
            for kind in range(self.amplitude_kinds()):
                frames = np.flatnonzero(self._kinds == kind)
                yield frames, np.abs(self.symbols[frames[0]])

    @cached_property
    def _kinds(self) -> Integers:
        assert self.symbols is not None
        moduli = np.abs(self.symbols)
        rounded = (moduli / (moduli.max() or 1.0)).round(_SAME_MODULUS_DIGITS)
        if (rounded == rounded[0]).all():
            return np.zeros(len(rounded), np.int64)
        return np.unique(rounded, axis=0, return_inverse=True)[1].ravel()
