"""The kernels that the `auto` learner weighs. Each has a mean diagonal of one."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, fields, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from rispilot.core.angular import AngularGrid, angular_grid
from rispilot.core.arrays import Complex, Real, energy
from rispilot.core.hardware import Hardware
from rispilot.core.learners import spectral
from rispilot.core.learners.base import Checkpoint
from rispilot.core.learners.evidence import Batch, Evidence, Scaled, scatter, whiten
from rispilot.core.learners.fixed_hop import FixedHop
from rispilot.core.learners.gains import Gains
from rispilot.core.learners.hermitian import cascade, packed, unit, unpacked
from rispilot.core.learners.still import follow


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

# What a step leaves of a cell that no pilot looked at: over the window, lately, and for the user.
_WAVE_FADE, _RECENT_FADE, _USER_FADE = 0.8, 0.6, 0.93
_WAVE_INERTIA = 1.2
_EAGER_FRAMES, _LEAST_RATE = 16, 0.4
# Memories, in frames.
_RECENT_FRAMES, _RECENT_ESTIMATES = 5.5, 3.5
_RECENT_RELAPSE, _SOFT_SHARE = 0.1, 0.02
_RESTLESS_RATE, _RESTLESS = 0.2, 0.3
_FEWEST_SAMPLES = 4
# A fit on few rows is cheap enough for a second step.
_FEW_ROWS, _FEW_RECENT, _ROWS_A_STEP = 1000, 300, 1600


def _grids(hardware: Hardware) -> tuple[AngularGrid, AngularGrid]:
    elements = hardware.elements
    # Any folding of a row into a rectangle keeps its plane waves, and a square is the best guess.
    rows = max(r for r in range(1, math.isqrt(elements) + 1) if elements % r == 0)
    shape = hardware.shape or (rows, elements // rows)
    return angular_grid((hardware.antennas, *shape), (4, 4, 4)), angular_grid(
        (1, *shape), (1, 8, 8)
    )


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
    gains: Gains
    hop: FixedHop | None = None

    @classmethod
    def blank(cls, hardware: Hardware) -> "Candidates":
        """Return candidates that are all the identity."""
        flat = spectral.flat_spectrum(_grids(hardware)[0])
        identity = np.eye(hardware.antennas * hardware.elements, dtype=np.float32)
        return cls(
            hardware,
            flat,
            flat,
            identity,
            identity,
            identity,
            np.zeros(1),
            Gains(np.zeros(hardware.antennas + hardware.elements, complex)),
        )

    def grams(self, item: Evidence) -> list[Complex]:
        """Return A K A^H, (q, q), for `item`'s rows A and each kernel K, ordered as `KINDS`."""
        grid, user_grid = _grids(self.hardware)
        gains = self.gains.entries(self.hardware.antennas)
        grams = [item.gram(grid.covariance(waves, np.float64), gains) for waves in self._spectra]
        if self.hop is None:
            grams += grams[:1] * 3
        else:
            users = map(user_grid.covariance, self._user_spectra)
            grams += [item.gram(cascade(self.hop.moment, user)) for user in users]
        return grams + [item.gram(moment) for moment in (*self._moments, np.eye(grid.size))]

    def blended(self, weights: Real) -> Complex:
        """Return sum_e weights[e] K_e, (D, D), over `KINDS`, summing within each family first.

        Waves are G (sum_k p_k d_k d_k^H) G^H, for a spectrum p and the gains G. Hops are the
        `cascade` of H's moment and g's covariance, or the first waves until H is fitted.
        """
        grid, user_grid = _grids(self.hardware)
        waves, hops, (*moments, white) = weights[:3], weights[3:6], weights[6 : len(KINDS)]
        if self.hop is None:
            waves = waves + np.array([hops.sum(), 0, 0])
        gains = self.gains.entries(self.hardware.antennas)
        total = grid.covariance(np.tensordot(waves, self._spectra, 1))
        total *= np.outer(gains, gains.conj())
        rest = white * np.eye(grid.size)
        if self.hop is not None:
            user = user_grid.covariance(np.tensordot(hops, self._user_spectra, 1))
            rest += cascade(self.hop.moment, user)
        for weight, moment in zip(moments, self._moments, strict=True):
            rest += weight * moment
        return np.asarray(total + unpacked(rest))

    @property
    def restless(self) -> bool:
        """Whether the channel moves too often for `still` to be more than a noisy echo."""
        return bool(self.restlessness[0] > _RESTLESS)

    @property
    def _moments(self) -> list[Real]:
        return [self.estimates, self.recent_estimates, unit(self.still)]

    @cached_property
    def _spectra(self) -> list[Real]:
        return [self.spectrum, spectral.softened(self.spectrum), self.recent_spectrum]

    @cached_property
    def _user_spectra(self) -> list[Real]:
        assert self.hop is not None
        lasting = self.hop.user_spectrum
        return [lasting, spectral.softened(lasting), self.hop.recent_spectrum]

    def remember(self, channels: Complex, item: Evidence, noise: float, seen: int) -> "Candidates":
        """Take in a frame's estimates, (S, D), and its evidence and noise at unit channel power.

        Both sample covariances move as K <- (1 - r) K + r unit(sum h h^H), with r = 1 / seen,
        which has a floor for the recent one. `still` takes a step of `follow`.
        """
        latest = packed(unit(channels.T @ channels.conj()))
        rate, recent_rate = 1 / seen, 1 / min(seen, _RECENT_ESTIMATES)
        still, moved = follow(unpacked(self.still), item, noise)
        return replace(
            self,
            estimates=(1 - rate) * self.estimates + rate * latest,
            recent_estimates=(1 - recent_rate) * self.recent_estimates + recent_rate * latest,
            still=packed(still),
            restlessness=(1 - _RESTLESS_RATE) * self.restlessness + _RESTLESS_RATE * moved,
        )

    def refit_waves(self, items: Sequence[Scaled], effort: int, bend: bool) -> "Candidates":
        """Move both spectra toward the window's evidence, and the gains too if `bend`.

        The window's takes steps p <- p + rate (spectral.step(p) - p). The recent one is refitted
        to the latest frames, weighted by exp(-age / memory).
        """
        grid = _grids(self.hardware)[0]
        # A long window is visited a part at a time, and the part moves on with the window.
        rows = sum({item.key: len(item.rows) for item in items}.values())
        parts = max(min(math.ceil(rows / _ROWS_A_STEP), len(items) // 20), 1)
        chosen = items[::-parts]
        strongest = float(np.linalg.norm(grid.covariance(self.spectrum, np.float32)))
        whole, recent = (
            Batch(chosen, np.full(len(chosen), parts), strongest),
            _recent(items, strongest),
        )
        spectrum, gains, antennas = self.spectrum, self.gains, self.hardware.antennas
        # Full steps would end at the window's own noise, so they shorten as it fills.
        rate = max(min(_EAGER_FRAMES / len(items), 1.0), _LEAST_RATE)
        samples = sum(float(weights.sum()) for weights in whole.weights)
        for _ in range(effort * (2 if rows < _FEW_ROWS else 1)):
            waves = grid.covariance(spectrum, whole.dtype)
            bent = whole.rows * gains.entries(antennas).astype(whole.dtype)
            sums = scatter(whole, bent, whiten(whole, bent, waves))
            fades = spectral.fades(grid, spectrum, whole, _WAVE_FADE)
            spectrum = spectrum + rate * (
                spectral.step(grid, spectrum, *sums, fades, _WAVE_INERTIA) - spectrum
            )
            if bend and samples >= _FEWEST_SAMPLES:
                gains = gains.step(antennas, waves, *sums, samples, rate)
        lately = spectral.fit(
            grid,
            _relapsed(self.recent_spectrum, spectrum),
            recent,
            recent.rows * gains.entries(antennas).astype(recent.dtype),
            steps=1 + (len(recent.rows) < _FEW_RECENT),
            fade=_RECENT_FADE,
        )
        return replace(self, spectrum=spectrum, recent_spectrum=lately, gains=gains)

    def refit_hop(self, items: Sequence[Scaled], channel: Complex, afresh: bool) -> "Candidates":
        """Move the fixed-hop model; `channel`, a recent estimate, seeds it if need be."""
        grid, user_grid = _grids(self.hardware)
        hop = self.hop
        if hop is None and sum(item.samples.shape[1] for item in items) < _FEWEST_SAMPLES:
            return self
        if hop is None or afresh:
            kernel, typical = grid.covariance(self.recent_spectrum), channel.ravel()
            gains = self.gains.entries(self.hardware.antennas)
            for _ in range(8):
                typical = gains * (kernel @ (gains.conj() * typical / energy(typical) ** 0.5))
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
            fade=_USER_FADE,
            extra_noise=hop.misfit,
        )
        return replace(self, hop=replace(hop, moment=packed(hop.moment), recent_spectrum=lately))

    def arrays(self) -> Checkpoint:
        """Return the state by name."""
        own = {name: value for name, value in vars(self).items() if isinstance(value, np.ndarray)}
        for name, part in (("gains", self.gains), ("hop", self.hop)):
            if part is not None:
                own |= {f"{name}.{key}": np.asarray(value) for key, value in vars(part).items()}
        return own

    @classmethod
    def from_arrays(cls, hardware: Hardware, arrays: Checkpoint) -> "Candidates":
        """Undo `arrays`."""
        own: dict[str, Any] = {field.name: arrays[field.name] for field in fields(cls)[1:-2]}
        for name, kind in (("gains", Gains), ("hop", FixedHop)):
            keys = [f"{name}.{field.name}" for field in fields(kind)]
            if keys[0] in arrays:
                parts: list[Any] = [arrays[k] if arrays[k].ndim else arrays[k].item() for k in keys]
                own[name] = kind(*parts)
        return cls(hardware, **own)


def _recent(items: Sequence[Scaled], strongest: float = np.inf) -> Batch:
    latest = items[-round(2 * _RECENT_FRAMES) :]
    return Batch(latest, np.exp(-np.arange(len(latest))[::-1] / _RECENT_FRAMES), strongest)


def _relapsed(recent: Real, lasting: Real) -> Real:
    """Lift the atoms that have died out, which a step that multiplies could never bring back."""
    revived = (1 - _SOFT_SHARE) * lasting + _SOFT_SHARE * spectral.softened(lasting)
    return np.asarray((1 - _RECENT_RELAPSE) * recent + _RECENT_RELAPSE * revived)
