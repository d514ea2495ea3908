"""What a receiver observed."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from rispilot.core.arrays import Complex, Integers, Real
from rispilot.core.patterns import Patterns

_SAME_MODULUS_DIGITS = 6
# Fading takes one reading in 4,000 this far below the usual one, and losing that does no harm.
_STAND_IN = 10 ** (-35 / 20)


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
        power_only: the values are only moduli, from a radio that reports power.
    """

    patterns: Patterns
    values: Complex
    indices: Integers | None = None
    symbols: Complex | None = None
    time: float | None = None
    power_only: bool = False

    @classmethod
    def of_frames(
        cls,
        patterns: Patterns,
        values: Complex,
        indices: Integers | None = None,
        symbols: Complex | None = None,
        subcarriers: int = 1,
    ) -> Observation:
        """Return frames of these `values`, (F S, q, R), and `symbols`, (F S or 1, q)."""
        values = values.reshape(len(values) // subcarriers, subcarriers, -1, patterns.chains)
        if symbols is not None:
            symbols = symbols.reshape(-1, min(len(symbols), subcarriers), symbols.shape[1])
        return cls(patterns, values, indices, symbols)

    def as_one_frame(self) -> Observation:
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

    def select(self, snapshots: Integers | slice) -> Observation:
        """Return some of the snapshots, as one frame."""
        symbols = None if self.symbols is None else self.snapshot_symbols
        if symbols is not None and len(symbols) > 1:
            symbols = symbols[snapshots]
        some = self.of_frames(self.patterns, self.snapshots[snapshots], self.indices, symbols)
        return replace(some.as_one_frame(), power_only=self.power_only)

    def without_stand_ins(self) -> Observation:
        """Return power readings with those far below the rest marked as not sent.

        Radios report such a value, as -128 dBm, for a packet that they lost.
        """
        symbols = np.broadcast_to(self.snapshot_symbols, self.snapshots.shape[:2])
        levels = np.ma.divide(np.abs(self.snapshots).max(axis=2), np.abs(symbols))
        low = (levels < _STAND_IN * np.median(levels.compressed().tolist() or [0])).filled(False)
        if not low.any():
            return self
        return replace(self, symbols=np.where(low, 0j, symbols).reshape(self.values.shape[:3]))

    def demodulated(self) -> Complex:
        """Return `snapshots` without the symbols' phases, and zero where nothing was sent."""
        if self.symbols is None:
            return self.snapshots
        return np.asarray(self.snapshots * np.sign(self.snapshot_symbols).conj()[:, :, None])

    def amplitude_kinds(self, together: int = 1) -> int:
        """Return how many different sets of moduli the snapshots have, taken so many `together`."""
        return 1 if self.symbols is None else int(self._kinds(together).max()) + 1

    def by_amplitudes(self, together: int = 1) -> Iterator[tuple[Integers | slice, Real | None]]:
        """Yield the snapshots that share the symbols' moduli, and those unless all are one.

        Taken `together`, as a frame's subcarriers, they may have moduli of their own: (S, q).
        """
        if self.symbols is None:
            yield slice(None), None
            return
        kinds = self._kinds(together)
        for kind in range(kinds.max() + 1):
            chosen = np.flatnonzero(kinds.repeat(together) == kind)
            moduli = np.abs(self.snapshot_symbols[chosen[:together] % len(self.snapshot_symbols)])
            moduli = moduli if np.ptp(_rounded(moduli), axis=0).any() else moduli[0]
            plain = np.abs(moduli - 1).max() < 1e-12
            yield chosen if kinds.any() else slice(None), None if plain else moduli

    def _kinds(self, together: int) -> Integers:
        rounded = _rounded(np.abs(self.snapshot_symbols))
        rounded = rounded.reshape(max(len(rounded) // together, 1), -1)
        if (rounded == rounded[0]).all():
            return np.zeros(len(rounded), np.int64)
        return np.unique(rounded, axis=0, return_inverse=True)[1].ravel()


def _rounded(moduli: Real) -> Real:
    return np.asarray((moduli / (moduli.max() or 1.0)).round(_SAME_MODULUS_DIGITS))
