"""A frame reduced to what it says about the cascaded channel."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import NamedTuple
from weakref import WeakKeyDictionary

import numpy as np
from scipy.linalg import lapack

from rispilot.core.angular import angular_grid
from rispilot.core.arrays import Complex, Integers, Real, complex_normal, energy, power
from rispilot.core.band import Band, Piece
from rispilot.core.hardware import Hardware
from rispilot.core.learners.base import ChannelFrame, Frame
from rispilot.core.learners.blocks import identity
from rispilot.core.measurement import Measurement
from rispilot.core.observation import Observation

# A subcarrier or sample counts for no more than this many typical ones.
_LOUDEST_SNAPSHOT = 100.0
# Each part costs as a frame does, so only the largest are kept.
MOST_PARTS = 8
# Of whole channels, fits take so many random mixtures, or on a large link so many beams.
SKETCH_ROWS, BEAMS = 256, 128


class Part(NamedTuple):
    """samples = rows @ h + white noise, for snapshots that were all sent some pilots.

    Attributes:
        snapshots: (S,), which of the frame's they are. Each has a cascaded channel h of its own.
        rows: (q, D), of full rank, free of any direct path, and with a mean squared norm of one.
            A window holds many, hence in single precision.
        key: equal for equal rows.
        samples: (q, S).
        noise_gain: the samples' noise over that of a received one.
    """

    snapshots: Integers
    rows: Complex
    key: bytes
    samples: Complex
    noise_gain: float


@dataclass(frozen=True, eq=False)
class Evidence:
    """A frame's parts, the largest first.

    Attributes:
        snapshots: how many the frame has, in those parts or not.
        whole: its channels were given, and not received.
        noise_energy: what fell outside every channel's reach, and so is pure noise.
        noise_count: the number of complex dimensions that it fell in.
        comb: with several parts, the usual step between the pilots that one of them was sent.
        by_subcarrier: if its one part is over a band's bins, the parts that that came from.
        outside: the share of its power that that band leaves out.
        unsketched: if its one part is a sketch of whole channels, those.
    """

    parts: list[Part]
    snapshots: int
    whole: bool = False
    noise_energy: float = 0.0
    noise_count: int = 0
    comb: int = 1
    by_subcarrier: Sequence[Part] = ()
    outside: float = 0.0
    unsketched: Part | None = None

    @property
    def complete(self) -> list[Part]:
        """Its parts, with no channels reduced to a sketch."""
        return [self.unsketched] if self.unsketched else self.parts

    @property
    def white_level(self) -> float:
        """The power per entry of a white channel that would give these samples."""
        count = sum(part.samples.size for part in self.parts)
        return sum(energy(part.samples) for part in self.parts) / max(count, 1)

    @property
    def piece(self) -> Piece:
        """The samples, by subcarrier, of its largest part."""
        part = max(self.by_subcarrier or self.parts, key=lambda each: each.samples.size)
        return Piece(part.snapshots, part.samples.T)

    def in_bins(self, band: Band) -> Evidence:
        """Return it as one part, whose snapshots are the delay bins of `band`."""
        parts, count = self.by_subcarrier or self.parts, len(band.nodes)
        binned = band.binned([Piece(part.snapshots, part.samples.T) for part in parts])
        noises = np.array([part.noise_gain * count / len(part.snapshots) for part in parts])
        noise = 1 / np.average(1 / noises, weights=[len(part.rows) for part in parts])
        scales = np.sqrt(noise / noises).tolist()
        rows = [part.rows * scale for part, scale in zip(parts, scales, strict=True)]
        samples = np.vstack([each.T * scale for each, scale in zip(binned, scales, strict=True)])
        key = b"".join(part.key for part in parts) + noises.tobytes()
        stacked = parts[0].rows if len(parts) == 1 else np.vstack(rows)
        part = Part(np.arange(count), stacked, key, samples, float(noise))
        return replace(
            self,
            parts=[part],
            snapshots=count,
            by_subcarrier=parts,
            outside=band.outside(self.piece),
        )

    def covering(self, snapshots: Integers) -> Part | None:
        """Return a part for just these snapshots, if one part holds them all."""
        for part in self.parts:
            if part.snapshots.tobytes() == snapshots.tobytes():
                return part
            if np.count_nonzero(held := np.isin(part.snapshots, snapshots)) == len(snapshots):
                return part._replace(snapshots=snapshots, samples=part.samples[:, held])
        return None


class _Reach(NamedTuple):
    """How some snapshots' pilots map to a part, which does not depend on what was learned."""

    snapshots: Integers
    sent: Integers
    gains: Real
    measurement: Measurement
    basis: Complex | None
    rows: Complex
    norm: float
    key: bytes


_reaches: WeakKeyDictionary[Observation, list[_Reach]] = WeakKeyDictionary()


def evidence(
    frame: Frame, hardware: Hardware, drift: Real | None = None, large: bool = False
) -> Evidence:
    """Return the evidence of `frame`, turned back by the terms `drift`, (S, 3), if given.

    Of whole channels, a `large` link takes only the strongest beams.
    """
    if isinstance(frame, ChannelFrame):
        flat = frame.channels[:, :, : hardware.elements].reshape(len(frame.channels), -1)
        if not len(heard := np.flatnonzero(power(flat).any(axis=1))):
            return Evidence([], len(flat), whole=True)
        samples = limited(flat[heard].T)
        if large:
            return Evidence([_strongest_beams(heard, samples, hardware)], len(flat), whole=True)
        whole = Part(heard, identity(flat.shape[1]), b"whole", samples, 1.0)
        if flat.shape[1] <= SKETCH_ROWS or hardware.frequencies is not None:
            return Evidence([whole], len(flat), whole=True)
        rows = _sketch(flat.shape[1])
        sketch = whole._replace(rows=rows, samples=rows @ samples)
        return Evidence([sketch], len(flat), whole=True, unsketched=whole)
    if frame not in _reaches:
        alike = _by_snapshots if hardware.frequencies is None else _by_pilots
        _reaches[frame] = [_reach(frame, hardware, *each) for each in alike(_heard(frame))]
    values, parts, noise_energy, noise_count = frame.demodulated(), [], 0.0, 0
    for chosen, sent, gains, measurement, basis, rows, norm, key in _reaches[frame]:
        received = measurement.samples(values[np.ix_(chosen, sent)] * gains[:, :, None])
        steady = measurement.steadied(received, None if drift is None else drift[chosen])
        samples = limited(measurement.without_direct(steady)[:, measurement.live].T)
        if basis is not None:
            inside = basis.conj().T @ samples
            if (spare := len(samples) - len(inside) - measurement.direct_basis.shape[1]) > 0:
                noise_energy += energy(samples - basis @ inside)
                noise_count += spare * len(chosen)
            samples = inside
        if energy(samples):
            parts.append(Part(chosen, rows, key, samples / norm, norm**-2))
    comb = 1
    if len(_reaches[frame]) > 1 and len(steps := np.diff(_reaches[frame][0].sent)):
        comb = int(np.quantile(steps, 0.5, method="lower"))
    return Evidence(parts, len(values), False, noise_energy, noise_count, comb)


@lru_cache(maxsize=2)
def _sketch(size: int) -> Complex:
    """Random rows, which favour no direction. All frames have the same, so fits can pool them."""
    drawn = complex_normal(np.random.default_rng(0), size, SKETCH_ROWS)
    return np.array(np.linalg.qr(drawn)[0].T, np.complex64, order="C")


def _strongest_beams(snapshots: Integers, channels: Complex, hardware: Hardware) -> Part:
    grid = angular_grid(hardware.grid, (1, 1, 1))
    beams = grid.analyse(channels.T).reshape(len(snapshots), -1).T / grid.size**0.5
    chosen = np.sort(np.argsort(-power(beams).sum(axis=1))[:BEAMS])
    rows = np.array([grid.atom(index).conj() / grid.size**0.5 for index in chosen], np.complex64)
    return Part(snapshots, rows, chosen.tobytes(), beams[chosen], 1.0)


def limited(samples: Complex) -> Complex:
    """Turn down any column that is far stronger than most."""
    energies = power(samples).sum(axis=0)
    if len(energies) < 2 or not energies.all():
        return samples
    ceiling = _LOUDEST_SNAPSHOT * np.quantile(energies, 0.5, method="lower")
    return np.asarray(samples * np.sqrt(np.minimum(ceiling / energies, 1.0)))


def _heard(frame: Observation) -> np.ndarray:
    """Return which pilots each snapshot was sent, (S, q); none, if it is silent."""
    sent = np.broadcast_to(frame.snapshot_symbols != 0, frame.snapshots.shape[:2])
    return np.asarray(sent & (frame.snapshots.any(axis=2) & sent).any(axis=1, keepdims=True))


def _equal_rows(sent: np.ndarray) -> list[tuple[Integers, Integers]]:
    """Return each group of equal rows that are not empty, with the columns that they have."""
    if sent.all():
        return [(np.arange(len(sent)), np.arange(sent.shape[1]))]
    kinds = np.unique(sent, axis=0, return_inverse=True)[1].ravel()
    groups = [np.flatnonzero(kinds == kind) for kind in dict.fromkeys(kinds.tolist())]
    return [(group, np.flatnonzero(sent[group[0]])) for group in groups if sent[group[0]].any()]


def _by_snapshots(sent: np.ndarray) -> list[tuple[Integers, Integers]]:
    """Unrelated snapshots are grouped by the pilots that they were sent."""
    return sorted(_equal_rows(sent), key=lambda each: -len(each[0]) * len(each[1]))[:MOST_PARTS]


def _by_pilots(sent: np.ndarray) -> list[tuple[Integers, Integers]]:
    """Over a band, pilots are grouped by their subcarriers, with the latest pilot last."""
    groups = sorted(_equal_rows(sent.T), key=lambda each: each[0][-1])
    return [(subcarriers, pilots) for pilots, subcarriers in groups]


def _reach(frame: Observation, hardware: Hardware, chosen: Integers, sent: Integers) -> _Reach:
    moduli = np.broadcast_to(np.abs(frame.snapshot_symbols), frame.snapshots.shape[:2])[chosen]
    # Snapshots with different moduli are brought to common ones, at the same mean noise.
    moduli = moduli[:, sent]
    common = moduli.min(axis=0) * np.mean((moduli.min(axis=0) / moduli) ** 2, axis=0) ** -0.5
    indices = sent if frame.indices is None else frame.indices[sent]
    # A window holds many measurements, and those of plain frames need no copy of the patterns.
    plain = frame.symbols is None
    chosen_pilots = frame.indices if plain else indices
    measurement = Measurement(hardware, frame.patterns, chosen_pilots, None if plain else common)
    basis = None
    rows = measurement.cascaded.rows()
    tolerance = 1e-10 * energy(rows) / len(rows)
    rows = measurement.without_direct(rows.T).T[measurement.live]
    if len(rows) > rows.shape[1]:
        basis, rows = np.linalg.qr(rows)
    gram = rows @ rows.conj().T
    if hardware.direct_path or lapack.zpstrf(gram, tol=tolerance)[2] < len(rows) or not tolerance:
        values, vectors = np.linalg.eigh(gram)
        kept = vectors[:, values > tolerance]
        rows, basis = kept.conj().T @ rows, kept if basis is None else basis @ kept
    if basis is not None and len(rows):
        # Later pilots stay out of earlier rows, so that a probe at the end can be told apart.
        turn = np.linalg.qr(basis[::-1].conj().T)[0][:, ::-1]
        rows, basis = turn.conj().T @ rows, basis @ turn
    norm = (energy(rows) / max(len(rows), 1)) ** 0.5 or 1.0
    unit = (rows / norm).astype(np.complex64)
    key = hashlib.sha256(unit.tobytes()).digest()
    return _Reach(chosen, sent, common / moduli, measurement, basis, unit, norm, key)
