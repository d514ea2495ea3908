"""The independent ways in which a link's channel varies across its band."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from rispilot.core.arrays import Complex, Integers, Real, energy, power
from rispilot.core.band import Band
from rispilot.core.learners.evidence import Part

# The strongest modes are followed one by one, and the rest in groups that grow by this factor.
_SINGLE, _GROWTH = 7, 1.45
_FAINTEST, _FEWEST_FOR_NOISE = 1e-6, 16
# A mode's power is new at so many times its usual one.
_UNEXPECTED = 5.0


@dataclass(frozen=True, eq=False)
class Modes:
    """The eigenvectors of the covariance between a band's delay bins, as the pilots show it.

    Attributes:
        frequencies, first, count: those of the `Band`.
        scatter: (L, L), that covariance, less the noise, with each frame at unit power.
        noise: what was taken from its diagonal.
        rows: how many rows of pilots stand behind it.
    """

    frequencies: Real
    first: int
    count: int
    scatter: Complex
    noise: float = 0.0
    rows: float = 0.0

    @classmethod
    def blank(cls, band: Band) -> Modes:
        """Return the bins themselves, at equal power."""
        return cls(band.frequencies, band.first, band.count, np.eye(len(band.nodes), dtype=complex))

    @cached_property
    def band(self) -> Band:
        """The band that they span."""
        return Band.of(self.frequencies, self.first, self.count)

    def after(self, part: Part, noise: float, window: int) -> Modes:
        """Take in a frame's `part`, whose samples have the variance `noise`."""
        count, level = len(part.rows), energy(part.samples) / part.samples.size
        noise = min(noise / level, 0.99)
        latest = part.samples.T @ part.samples.conj() / (count * level)
        rows = min(self.rows + count, window * count)
        scatter = self.scatter + count / rows * (
            latest - noise * np.eye(len(latest)) - self.scatter
        )
        noise = self.noise + count / rows * (noise - self.noise)
        return replace(self, scatter=scatter, noise=noise, rows=rows)

    def novelty(self, part: Part, noise: float) -> float:
        """Return the share of `part`'s power that lies where little has been."""
        own = (power(part.samples @ self.vectors.conj()).mean(axis=0) - 3 * noise).clip(0)
        unexpected = own > _UNEXPECTED * own.mean() * self.powers
        return float(own[unexpected].sum() / (own.sum() or 1.0)) if self.rows else 1.0

    def noise_floor(self, part: Part) -> float:
        """Return the variance of `part`'s weaker modes, which few channels reach; or zero."""
        count = len(self.scatter)
        if count < _FEWEST_FOR_NOISE or self.rows < count:
            return 0.0
        return float(power(part.samples @ self.vectors[:, count // 2 :].conj()).mean())

    @cached_property
    def _spectrum(self) -> tuple[Real, Complex]:
        # Until there are far more rows than bins, only the diagonal can be trusted.
        doubt = (len(self.scatter) / (len(self.scatter) + self.rows)) ** 4
        shrunk = (1 - doubt) * self.scatter + doubt * np.diag(self.scatter.diagonal())
        values, vectors = np.linalg.eigh(shrunk)
        values = values[::-1].clip(self.noise / max(self.rows, 1) ** 0.5 + _FAINTEST)
        return values / values.mean(), vectors[:, ::-1]

    @property
    def powers(self) -> Real:
        """(L,), falling, with a mean of one."""
        return self._spectrum[0]

    @property
    def vectors(self) -> Complex:
        """(L, L), a mode in each column. The modes of bins z are z @ conj(vectors)."""
        return self._spectrum[1]

    @cached_property
    def from_nodes(self) -> Complex:
        """(L, L), from a channel's values at the nodes to its modes."""
        return np.asarray(self.vectors.conj().T @ self.band.to_bins)

    @cached_property
    def to_nodes(self) -> Complex:
        """The inverse of that."""
        return np.asarray(self.band.to_nodes @ self.vectors)

    @cached_property
    def groups(self) -> list[Integers]:
        """The modes that share a kernel while the channel is tracked."""
        edges = [*range(1, _SINGLE), *(round(_SINGLE * _GROWTH**step) for step in range(16))]
        return [each for each in np.split(np.arange(len(self.scatter)), edges) if len(each)]

    def level(self, chosen: Integers) -> float:
        """Return the mean power of some modes."""
        return float(self.powers[chosen].mean())

    def part(self, part: Part, chosen: Integers) -> Part:
        """Return the part that some modes of `part` make, at about unit power."""
        level = self.level(chosen)
        samples = part.samples @ (self.vectors[:, chosen].conj() / level**0.5)
        return part._replace(snapshots=chosen, samples=samples, noise_gain=part.noise_gain / level)

    def sample(self, count: int, spread: int, turn: int) -> Integers:
        """Return `count` modes: the strongest, and so many `spread` over the rest, by turns."""
        size = len(self.scatter)
        if count >= size:
            return np.arange(size)
        strong = count - spread
        places = (np.arange(spread) + (0.618034 * turn) % 1) / max(spread, 1)
        weak = strong + np.arange(spread) + places**2 * (size - count + 1)
        return np.append(np.arange(strong), weak.astype(int))
