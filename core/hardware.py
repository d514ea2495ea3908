"""One description of the arrays and of what they can be set to."""

from dataclasses import dataclass, fields, replace
from functools import cached_property
from typing import Literal

import numpy as np

from rispilot.core.arrays import Complex, Integers, Real, phase, power
from rispilot.core.patterns import Patterns

Unknowable = Literal["phase", "timing", "subcarrier phases", "antenna phases", "conjugate"]


def uniform_states(bits: int) -> Complex:
    """Return exp(2 pi j k / 2^bits), exact on the axes."""
    states = np.exp(2j * np.pi * np.arange(2**bits) / 2**bits)
    return np.asarray(np.where(np.arange(2**bits) * 4 % 2**bits, states, states.round() + 0))


def nearest_states(values: Complex, states: Complex) -> Integers:
    """Return the index of the state nearest each value."""
    best = np.zeros(values.shape, np.int64)
    distance = power(values - states[0])
    for index in range(1, len(states)):
        candidate = power(values - states[index])
        best[candidate < distance] = index
        distance = np.minimum(distance, candidate)
    return best


@dataclass(frozen=True, eq=False)
class Hardware:
    """The geometry and limits that every design, estimator, learner and beam obeys.

    Attributes:
        antennas: M.
        elements: N.
        shape: (rows, cols) of the surface, or None when unknown.
        ris_states: each state's reflection coefficient; None for continuous phases.
        combiner_states: unit-modulus values of a combiner entry; None for continuous phases.
        groups: (N,) labels; elements with one label share a control line.
        direct_path: the channel has a last column that the surface does not control.
        phase_drift: the carrier's phase may drift across a frame.
        rf_chains: R, the outputs of each pilot; with R = M above 1 the receiver is digital.
        frequencies: (S,), the subcarriers' offsets from the carrier in hertz, if they are known.
        packet_offsets: each pilot has a phase of its own and, over subcarriers, a timing offset.
    """

    antennas: int
    elements: int
    shape: tuple[int, int] | None = None
    ris_states: Complex | None = None
    combiner_states: Complex | None = None
    groups: Integers | None = None
    direct_path: bool = False
    phase_drift: bool = False
    rf_chains: int = 1
    frequencies: Real | None = None
    packet_offsets: bool = False

    @property
    def digital(self) -> bool:
        """Whether there are several antennas, and each is sampled."""
        return self.rf_chains == self.antennas > 1

    @property
    def combines(self) -> bool:
        """Whether there are combiners to choose."""
        return self.rf_chains < self.antennas

    @property
    def one_antenna(self) -> Hardware:
        """The same surface, as one antenna sees it."""
        return replace(self, antennas=1, rf_chains=1, combiner_states=None)

    @property
    def columns(self) -> int:
        """The channel's columns: N, and one more with a direct path."""
        return self.elements + self.direct_path

    @property
    def size(self) -> int:
        """D, the channel's entries."""
        return self.antennas * self.columns

    @property
    def subcarriers(self) -> int:
        """S, the channels in one frame."""
        return 1 if self.frequencies is None else len(self.frequencies)

    @property
    def narrowband(self) -> Hardware:
        """The same hardware on one subcarrier."""
        return replace(self, frequencies=None)

    @property
    def coherent(self) -> Hardware:
        """The same hardware, once its packets' offsets are out."""
        return replace(self, packet_offsets=False, phase_drift=False)

    @property
    def grid(self) -> tuple[int, int, int]:
        """Antennas, rows and columns; a surface of unknown shape counts as one row."""
        return (self.antennas, *(self.shape or (1, self.elements)))

    @property
    def discrete(self) -> bool:
        """Whether the surface or the combiner has a finite set of states."""
        return self.ris_states is not None or self.combiner_states is not None

    @property
    def pilot_energy(self) -> float:
        """The largest squared norm of one pilot's R rows over the N elements."""
        peak = 1.0 if self.ris_states is None else float(power(self.ris_states).max())
        return self.rf_chains * self.elements * peak

    @cached_property
    def line_of(self) -> Integers:
        """The control line of each element, counted from 0."""
        if self.groups is None:
            return np.arange(self.elements)
        return np.unique(self.groups, return_inverse=True)[1]

    @cached_property
    def lines(self) -> int:
        """The number of control lines."""
        return int(self.line_of.max()) + 1

    def unknowable(self, power_only: bool) -> list[Unknowable]:
        """Return what no frames can tell of a channel."""
        two_states = self.ris_states is not None and len(self.ris_states) == 2
        alone = power_only or self.rf_chains == self.subcarriers == 1
        applies: dict[Unknowable, bool] = {
            "phase": True,
            "timing": self.subcarriers > 1 and not power_only,
            "subcarrier phases": self.subcarriers > 1 and power_only,
            "antenna phases": self.digital and power_only,
            "conjugate": two_states and alone and not self.combines,
        }
        return [name for name in applies if applies[name] and (power_only or self.packet_offsets)]

    def sum_lines(self, values: Complex, axis: int = -1) -> Complex:
        """Add up the elements of each control line along `axis`."""
        if self.groups is None:
            return values
        order = np.argsort(self.line_of, kind="stable")
        starts = np.searchsorted(self.line_of[order], np.arange(self.lines))
        return np.add.reduceat(values.take(order, axis), starts, axis)

    def patterns(self, antenna_values: Complex, line_values: Complex) -> Patterns:
        """Return the allowed patterns nearest to values per antenna (Q, R, M) and per line."""
        shifts = _allowed(line_values, self.ris_states)[:, self.line_of]
        if not self.combines:
            return Patterns.at_antennas(shifts, self.antennas)
        return Patterns(self.combiners(antenna_values), shifts)

    def combiners(self, antenna_values: Complex) -> Complex:
        """Return the allowed combiners, of unit norm, nearest to values per antenna."""
        return np.asarray(_allowed(antenna_values, self.combiner_states) / self.antennas**0.5)

    def settings(self, patterns: Patterns) -> tuple[Complex, Complex]:
        """Return the values per antenna and per line that `patterns` turns into these."""
        first = np.unique(self.line_of, return_index=True)[1]
        return patterns.combiners * self.antennas**0.5, patterns.phase_shifts[:, first]

    def state_indices(self, phase_shifts: Complex) -> Integers | None:
        """Return each phase shift's state, unless there are no states or it is none of them."""
        if self.ris_states is None:
            return None
        indices = nearest_states(phase_shifts, self.ris_states)
        distance = np.abs(self.ris_states[indices] - phase_shifts).max()
        return indices if distance <= 1e-4 * np.abs(self.ris_states).max() else None

    def realise(self, wanted: Patterns) -> Patterns:
        """Return the allowed patterns nearest in phase to `wanted`."""
        return self.patterns(phase(wanted.combiners), phase(self.sum_lines(wanted.phase_shifts)))

    def draw(self, pilots: int, rng: np.random.Generator) -> Patterns:
        """Return patterns drawn uniformly from the allowed values."""

        def uniform(states: Complex | None, *shape: int) -> Complex:
            if states is None:
                return np.asarray(np.exp(2j * np.pi * rng.random((pilots, *shape))))
            return rng.choice(states, (pilots, *shape))

        combiners = uniform(self.combiner_states, self.rf_chains, self.antennas)
        return self.patterns(combiners, uniform(self.ris_states, self.lines))

    def differences(self, other: Hardware) -> list[str]:
        """Return the names of the attributes in which `other` differs."""
        names = (field.name for field in fields(self))
        return [
            name for name in names if not np.array_equal(getattr(self, name), getattr(other, name))
        ]


def _allowed(values: Complex, states: Complex | None) -> Complex:
    values = values.astype(np.complex128)
    if states is not None:
        return np.asarray(states[nearest_states(values, states)])
    modulus = np.abs(values)
    return np.asarray(np.divide(values, modulus, out=np.ones_like(values), where=modulus > 0))
