"""The kernels that the `auto` learner weighs. Each has a mean diagonal of one."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, fields, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from core.angular import AngularGrid, angular_grid
from core.arrays import Complex, Real, energy
from core.hardware import Hardware
from core.learners import spectral
from core.learners.base import Checkpoint
from core.learners.evidence import Batch, Evidence, Scaled
from core.learners.fixed_hop import FixedHop
from core.learners.still import follow


class Kind(NamedTuple):
    """How the blend treats a candidate.

    Attributes:
        first: its weight in a new link.
        fading: the share of its weight that it gives up where nothing supports it.
        echo: it is made of past estimates.
        lasting: what it adds to its usual weight in the account that nothing has changed.
        fresh: its weight in the account that everything has.
    """

    first: float
    fading: float
    echo: bool = False
    lasting: float = 0.0
    fresh: float = 0.0


KINDS = {
    # Plane waves over the window, a softer copy, and plane waves over the latest frames.
    "waves": Kind(0.5, 0.0, lasting=0.05),
    "soft_waves": Kind(0.2, 0.3, lasting=0.05, fresh=0.3),
    "recent_waves": Kind(0.1, 0.3, fresh=0.3),
    # The same for the user's hop, times a fixed RIS-BS hop.
    "hop": Kind(0.02, 0.0),
    "soft_hop": Kind(0.02, 0.3, lasting=0.02),
    "recent_hop": Kind(0.02, 0.3),
    # Sample covariances, with no structure at all.
    "estimates": Kind(0.02, 0.3, echo=True),
    "recent_estimates": Kind(0.02, 0.3, echo=True),
    "still": Kind(0.02, 0.3),
    "white": Kind(0.1, 0.3, lasting=0.02, fresh=0.4),
}
GIVEN = Kind(20.0, 0.0)

_FADE, _RECENT_FADE = 0.93, 0.6
_RECENT_FRAMES, _RECENT_ESTIMATES = 5.5, 3.5
_RECENT_RELAPSE, _SOFT_SHARE = 0.1, 0.02
_RESTLESS_RATE, _RESTLESS = 0.2, 0.3
_HOP_START = 4
_FEW_ROWS = 1000


def _grids(hardware: Hardware) -> tuple[AngularGrid, AngularGrid]:
    elements = hardware.elements
    # Any folding of a row into a rectangle keeps its plane waves, and a square is the best guess.
    rows = max(r for r in range(1, math.isqrt(elements) + 1) if elements % r == 0)
    shape = hardware.shape or (rows, elements // rows)
    return angular_grid((hardware.antennas, *shape), (4, 4, 4)), angular_grid(
        (1, *shape), (1, 8, 8)
    )


def _packed(matrix: Complex) -> Real:
    """Halve a Hermitian matrix's size twice; every one is kept so, and so resumes exactly."""
    return np.asarray(matrix.real + matrix.imag, np.float32)


def _unpacked(packed: Real) -> Complex:
    matrix = np.empty(packed.shape, complex)
    matrix.real, matrix.imag = packed, packed
    turned = np.ascontiguousarray(packed.T)
    matrix.real += turned
    matrix.imag -= turned
    matrix *= 0.5
    return matrix


def _cascade(moment: Complex, user: Complex) -> Complex:
    blocks = moment.reshape((len(moment) // len(user), len(user)) * 2)
    return np.asarray((blocks * user[:, None, :]).reshape(moment.shape))


def _unit(matrix: Complex) -> Complex:
    return np.asarray(matrix * (len(matrix) / matrix.trace().real))


@dataclass(frozen=True, eq=False)
class Candidates:
    """All that the candidates have learned. Matrices are held as Re + Im."""

    hardware: Hardware
    spectrum: Real
    recent_spectrum: Real
    estimates: Real
    recent_estimates: Real
    still: Real
    restlessness: Real
    hop: FixedHop | None = None

    @classmethod
    def blank(cls, hardware: Hardware) -> "Candidates":
        """Return candidates that are all the identity."""
        flat = spectral.flat_spectrum(_grids(hardware)[0])
        identity = np.eye(hardware.antennas * hardware.elements, dtype=np.float32)
        return cls(hardware, flat, flat, identity, identity, identity, np.zeros(1))

    def kernels(self) -> Iterator[Complex]:
        """Yield the kernels in the order of `KINDS`, one at a time to spare memory."""
        grid, user_grid = _grids(self.hardware)
        yield from map(grid.covariance, self._spectra)
        if self.hop is None:
            yield from [grid.covariance(self.spectrum)] * 3
        else:
            moment = _unpacked(self.hop.moment)
            yield from (_cascade(moment, user_grid.covariance(user)) for user in self._user_spectra)
        yield from map(_unpacked, self._moments)
        yield np.eye(grid.size, dtype=complex)

    def blended(self, weights: Real) -> Complex:
        """Return the weighted sum of `kernels`, summing within each family first."""
        grid, user_grid = _grids(self.hardware)
        waves, hops, (*moments, white) = weights[:3], weights[3:6], weights[6 : len(KINDS)]
        if self.hop is None:
            waves = waves + np.array([hops.sum(), 0, 0])
        total = grid.covariance(np.tensordot(waves, self._spectra, 1) + white / grid.atoms)
        if self.hop is not None:
            user = user_grid.covariance(np.tensordot(hops, self._user_spectra, 1))
            total += _cascade(_unpacked(self.hop.moment), user)
        total += _unpacked(np.tensordot(moments, self._moments, 1))
        return total

    @property
    def restless(self) -> bool:
        """Whether the channel moves too often for `still` to be more than a noisy echo."""
        return bool(self.restlessness[0] > _RESTLESS)

    @property
    def _moments(self) -> list[Real]:
        return [self.estimates, self.recent_estimates, _unit(self.still)]

    @cached_property
    def _spectra(self) -> list[Real]:
        return [self.spectrum, spectral.softened(self.spectrum), self.recent_spectrum]

    @cached_property
    def _user_spectra(self) -> list[Real]:
        assert self.hop is not None
        lasting = self.hop.user_spectrum
        return [lasting, spectral.softened(lasting), self.hop.recent_spectrum]

    def remember(self, channels: Complex, item: Evidence, noise: float, seen: int) -> "Candidates":
        """Take in a frame's estimates, (S, D), and its evidence and noise at unit channel power."""
        latest = _packed(_unit(channels.T @ channels.conj()))
        rate, recent_rate = 1 / seen, 1 / min(seen, _RECENT_ESTIMATES)
        still, moved = follow(_unpacked(self.still), item, noise)
        return replace(
            self,
            estimates=(1 - rate) * self.estimates + rate * latest,
            recent_estimates=(1 - recent_rate) * self.recent_estimates + recent_rate * latest,
            still=_packed(still),
            restlessness=(1 - _RESTLESS_RATE) * self.restlessness + _RESTLESS_RATE * moved,
        )

    def refit_waves(self, items: Sequence[Scaled], effort: int) -> "Candidates":
        """Move both spectra toward the window's evidence."""
        grid = _grids(self.hardware)[0]
        whole, recent = Batch(items, np.ones(len(items))), _recent(items)
        steps = effort * (2 if len(whole.rows) < _FEW_ROWS else 1)
        spectrum = spectral.fit(grid, self.spectrum, whole, whole.rows, steps=steps, fade=_FADE)
        start = _relapsed(self.recent_spectrum, spectrum)
        lately = spectral.fit(grid, start, recent, recent.rows, steps=2, fade=_RECENT_FADE)
        return replace(self, spectrum=spectrum, recent_spectrum=lately)

    def refit_hop(self, items: Sequence[Scaled], channel: Complex, afresh: bool) -> "Candidates":
        """Move the fixed-hop model; `channel`, a recent estimate, seeds it if need be."""
        grid, user_grid = _grids(self.hardware)
        hop = self.hop
        if hop is None and sum(item.samples.shape[1] for item in items) < _HOP_START:
            return self
        if hop is None or afresh:
            kernel, typical = grid.covariance(self.recent_spectrum), channel.ravel()
            for _ in range(8):
                typical = kernel @ (typical / energy(typical) ** 0.5)
            hop = FixedHop.guess(typical.reshape(channel.shape), grid, user_grid)
        for _ in range(2 if sum(len(item.rows) for item in items) < _FEW_ROWS else 1):
            hop = hop.refit(items, grid, user_grid)
        recent = _recent(items)
        lately = spectral.fit(
            user_grid,
            _relapsed(hop.recent_spectrum, hop.user_spectrum),
            recent,
            hop.user_rows(recent),
            steps=3,
            fade=_FADE,
            extra_noise=hop.misfit,
        )
        return replace(self, hop=replace(hop, moment=_packed(hop.moment), recent_spectrum=lately))

    def arrays(self) -> Checkpoint:
        """Return the state by name."""
        own = {name: value for name, value in vars(self).items() if isinstance(value, np.ndarray)}
        hop = {} if self.hop is None else vars(self.hop)
        return own | {f"hop.{name}": np.asarray(value) for name, value in hop.items()}

    @classmethod
    def from_arrays(cls, hardware: Hardware, arrays: Checkpoint) -> "Candidates":
        """Undo `arrays`."""
        own: dict[str, Any] = {field.name: arrays[field.name] for field in fields(cls)[1:-1]}
        if "hop.hop" in arrays:
            hop: dict[str, Any] = {
                part.name: arrays[f"hop.{part.name}"] for part in fields(FixedHop)
            }
            own["hop"] = FixedHop(misfit=float(hop.pop("misfit")), **hop)
        return cls(hardware, **own)


def _recent(items: Sequence[Scaled]) -> Batch:
    latest = items[-round(2 * _RECENT_FRAMES) :]
    return Batch(latest, np.exp(-np.arange(len(latest))[::-1] / _RECENT_FRAMES))


def _relapsed(recent: Real, lasting: Real) -> Real:
    """Lift the atoms that have died out, which a step that multiplies could never bring back."""
    revived = (1 - _SOFT_SHARE) * lasting + _SOFT_SHARE * spectral.softened(lasting)
    return np.asarray((1 - _RECENT_RELAPSE) * recent + _RECENT_RELAPSE * revived)
