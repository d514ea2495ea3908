"""What a receiver observed."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from rispilot.core.arrays import Complex, Integers, Real
from rispilot.core.patterns import Patterns

_SAME_MODULUS_DIGITS = 6


@dataclass(frozen=True, eq=False)
class Observation:
    """values[f, s, i] = symbols[f, s, i] * patterns.observe(channel[f, s])[indices[i]] + noise.

    A snapshot is one subcarrier of one frame, and has a channel of its own.

    Attributes:
        patterns: the Q pilots that every frame was meant to have.
        values: (F, S, q, R), by frame, subcarrier, pilot and chain.
        indices: (q,), which of the pilots came; None for all, in order.
        symbols: (F, S, q), or (1, 1, q) if all snapshots share them; None for ones. A symbol of
            zero marks a pilot that was not sent.
        time: in seconds on any clock, for a link's frame that came with one.
    """

    patterns: Patterns
    values: Complex
    indices: Integers | None = None
    symbols: Complex | None = None
    time: float | None = None

    @classmethod
    def of_frames(
        cls,
        patterns: Patterns,
        values: Complex,
        indices: Integers | None = None,
        symbols: Complex | None = None,
    ) -> "Observation":
        """Return frames of one subcarrier each: `values` (F, q, R) and `symbols` (F or 1, q)."""
        values = values.reshape(len(values), 1, -1, patterns.chains)
        return cls(patterns, values, indices, None if symbols is None else symbols[:, None])

    def as_one_frame(self) -> "Observation":
        """Return the snapshots as the subcarriers of one frame."""
        symbols = None if self.symbols is None else self.snapshot_symbols[None]
        return replace(self, values=self.snapshots[None], symbols=symbols)

    @property
    def snapshots(self) -> Complex:
        """The values, (F S, q, R)."""
        return self.values.reshape(-1, *self.values.shape[2:])

    @property
    def snapshot_symbols(self) -> Complex:
        """The symbols, (F S, q) or (1, q)."""
        pilots = self.values.shape[2]
        return np.ones((1, pilots)) if self.symbols is None else self.symbols.reshape(-1, pilots)

    def select(self, snapshots: Integers | slice) -> "Observation":
        """Return some of the snapshots, as one frame."""
        symbols = None if self.symbols is None else self.snapshot_symbols
        if symbols is not None and len(symbols) > 1:
            symbols = symbols[snapshots]
        return self.of_frames(
            self.patterns, self.snapshots[snapshots], self.indices, symbols
        ).as_one_frame()

    def demodulated(self) -> Complex:
        """Return `snapshots` without the symbols' phases, and zero where nothing was sent."""
        if self.symbols is None:
            return self.snapshots
        return np.asarray(self.snapshots * np.sign(self.snapshot_symbols).conj()[:, :, None])

    def amplitude_kinds(self) -> int:
        """Return how many different sets of moduli the snapshots' symbols have."""
        return 1 if self.symbols is None else int(self._kinds.max()) + 1

    def by_amplitudes(self) -> Iterator[tuple[Integers | slice, Real | None]]:
        """Yield the snapshots that share the symbols' moduli, and those unless all are one."""
        if self.symbols is None:
            yield slice(None), None
        elif self.amplitude_kinds() == 1:
            moduli = np.abs(self.snapshot_symbols[0])
            yield slice(None), None if np.abs(moduli - 1).max() < 1e-12 else moduli
        else:
            for kind in range(self.amplitude_kinds()):
                chosen = np.flatnonzero(self._kinds == kind)
                yield chosen, np.abs(self.snapshot_symbols[chosen[0]])

    @cached_property
    def _kinds(self) -> Integers:
        moduli = np.abs(self.snapshot_symbols)
        rounded = (moduli / (moduli.max() or 1.0)).round(_SAME_MODULUS_DIGITS)
        if (rounded == rounded[0]).all():
            return np.zeros(len(rounded), np.int64)
        return np.unique(rounded, axis=0, return_inverse=True)[1].ravel()
