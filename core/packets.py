"""Frames as packets: the samples that share an offset, and the rows that they were seen through."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from rispilot.core.arrays import Complex, Integers, Real, power
from rispilot.core.band import Piece, interpolated
from rispilot.core.hardware import Hardware
from rispilot.core.observation import Observation
from rispilot.core.offsets import Layout
from rispilot.core.patterns import Patterns

# Readings that never differ are taken to come in steps of one dB.
_COARSEST = np.log(10) / 20
# The snapshots that show the size of those steps.
_READ = 64


@dataclass(frozen=True, eq=False)
class Packets:
    """The pilots that came, with their symbols divided out.

    Attributes:
        pilots: (q,), their places in the observation.
        patterns: theirs.
        values: (F, S, q, R). Where a packet lacks a few subcarriers they are interpolated.
        noise_gains: (q,), each one's noise over that of a received sample.
        rounding: as `rounding_of` gives it.
        apart: each antenna of a digital receiver is a column, and not a row.
    """

    hardware: Hardware
    pilots: Integers
    patterns: Patterns
    values: Complex
    noise_gains: Real
    power_only: bool
    rounding: float
    apart: bool = False

    @classmethod
    def of(cls, observed: Observation, hardware: Hardware, apart: bool = False) -> Packets:
        """Return those of frames that were all sent alike."""
        symbols = observed.snapshot_symbols
        symbols = np.broadcast_to(symbols, observed.snapshots.shape[:2])
        symbols = symbols.reshape(-1, hardware.subcarriers, symbols.shape[1])
        sent = (symbols != 0).all(axis=0)
        pilots = np.flatnonzero(sent.any(axis=0))
        symbols, sent = np.where(sent, symbols, 1)[..., pilots], sent[:, pilots]
        divided = (
            observed.snapshots[:, pilots].reshape(*symbols.shape, observed.patterns.chains)
            / symbols[..., None]
        )
        values: Complex = np.abs(divided) + 0j if observed.power_only else divided
        if hardware.frequencies is not None and not sent.all():
            values = _filled(values, sent, hardware.frequencies, observed.power_only)
        gains = (sent / power(symbols)).sum(axis=1).mean(axis=0) / sent.sum(axis=0)
        indices = pilots if observed.indices is None else observed.indices[pilots]
        patterns = observed.patterns.select(indices)
        rounding = rounding_of(observed)
        return cls(hardware, pilots, patterns, values, gains, observed.power_only, rounding, apart)

    @cached_property
    def layout(self) -> Layout:
        """How `samples` share their offsets."""
        chains, frequencies = self.patterns.chains, self.hardware.frequencies
        if self.power_only:
            return Layout()
        if frequencies is not None and self.apart:
            frequencies = frequencies.repeat(chains)
        return Layout(1 if self.apart else chains, frequencies)

    @cached_property
    def seen(self) -> Patterns:
        """The patterns that give the rows of `samples`."""
        return Patterns.at_antennas(self.patterns.phase_shifts, 1) if self.apart else self.patterns

    @cached_property
    def samples(self) -> Complex:
        """(k, n, S'): the sets that have offsets of their own, their rows, and their columns."""
        frames, subcarriers, pilots, chains = self.values.shape
        if self.apart:
            columns = self.values.transpose(0, 1, 3, 2).reshape(
                frames, subcarriers * chains, pilots
            )
        else:
            columns = self.values.reshape(frames, subcarriers, pilots * chains)
        if self.power_only:
            return columns.reshape(frames * columns.shape[1], columns.shape[2], 1)
        return np.ascontiguousarray(columns.swapaxes(1, 2))

    def is_like(self, other: Packets) -> bool:
        """Return whether the samples of both can be rows of one block."""
        alike = self.samples.shape[::2] == other.samples.shape[::2]
        return alike and self.layout.size == other.layout.size

    @property
    def row_noise_gains(self) -> Real:
        """(n,), `noise_gains` for each row."""
        return self.noise_gains.repeat(self.seen.chains)


def rounding_of(observed: Observation) -> float:
    """Return the share of a sample's power that the steps of power readings add to its noise."""
    if not observed.power_only:
        return 0.0
    moduli = np.abs(observed.select(slice(_READ)).demodulated().ravel())
    gaps = np.diff(np.sort(np.log(moduli[moduli > 0])))
    # The error is uniform, and all along the sample, where it counts twice.
    return float(gaps[gaps > 1e-6].min(initial=_COARSEST) ** 2 / 6)


def _filled(values: Complex, sent: np.ndarray, frequencies: Real, power_only: bool) -> Complex:
    """Give each packet the subcarriers that it lacks, (S, q), from those that it has."""
    values = values.copy()
    for kind in np.unique(sent[:, ~sent.all(axis=0)], axis=1).T:
        pilots = np.flatnonzero((kind == sent.T).all(axis=1))
        known = values[:, kind][:, :, pilots].swapaxes(0, 1)
        if power_only or len(known) < 4:
            found = known[np.abs(frequencies[:, None] - frequencies[kind]).argmin(axis=1)]
        else:
            piece = Piece(np.flatnonzero(kind), known.reshape(len(known), -1))
            found = interpolated(frequencies, piece).reshape(-1, *known.shape[1:])
        values[np.ix_(np.arange(len(values)), ~kind, pilots)] = found[~kind].swapaxes(0, 1)
    return values
