"""The fixed hop over a band: h[l, m, n] = H[l, m, n] g[l, n], where H has delays of its own.

H has too many entries for one matrix. Its Gauss-Newton step is solved by conjugate gradients,
under a prior that gives each delay bin a power, and the strongest bins plane waves of their own.
"""

from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np

from rispilot.core.arrays import Complex, Integers, Real, energy, power
from rispilot.core.band import Band
from rispilot.core.kernels import DenseKernel, Listed
from rispilot.core.kernels.terms import HopTerm, Term
from rispilot.core.learners.base import LinkModel
from rispilot.core.learners.blocks import identity, unit, unit_power
from rispilot.core.learners.components import fixed_hop, spectra
from rispilot.core.learners.components.base import Component, Lesson, Role, Terms
from rispilot.core.learners.components.hop_fit import HopFit, apart
from rispilot.core.roots import hermitian, precision_of

_OVERSAMPLING, _PRIORS = 3, 5
# Its steps come so many times less often than other components'.
_DEARNESS = 1.5
_FIRST_FRAME, _STEP_ROWS, _ITERATIONS = 8, 800, 8
# A bin takes over the spectrum of another once it is this many times stronger.
_OVERTAKING = 1.5
_FAINTEST, _SPARE = 1e-7, 0.15


class _Prior(NamedTuple):
    """Some bins' common power, their precision K^-1, and about their posterior covariance."""

    bins: Integers
    level: float
    precision: Complex
    covariance: Complex


@dataclass(frozen=True, eq=False)
class DelayedHop(Component):
    """g has a spectrum for its strongest mode across the band, and one for all its others.

    Attributes:
        to_nodes: (L, L), the band's.
        hop: H, (L, M, N), at unit mean power; empty until it is first guessed.
        powers, places: (L,), each bin's prior power, and which of `priors` is its spectrum.
        moment, doubts: (D, D) and (L,), H's posterior covariance, and its power in each bin.
        user: g's whole spectrum.
        across: (L, L), g's covariance between the nodes.
        late: the share of each of its plane waves that is not in the strongest mode.
        misfit: the power per entry that the model leaves unexplained.
        spare: the share of the samples that that was measured on.
    """

    ROLES = Role(0.02), Role(0.02)

    to_nodes: Complex
    hop: Complex
    powers: Real
    places: Integers
    priors: Real
    moment: Complex
    doubts: Real
    user: Real
    across: Complex
    late: Real
    misfit: float = fixed_hop.FIRST_MISFIT
    spare: float = 0.0

    @classmethod
    def blank(cls, model: LinkModel, band: Band) -> Self:
        """Return the identity."""
        none: Complex = np.zeros((0, 0))
        return cls(band.to_nodes, none, none, none, none, none, none, none, none, none)

    def kernels(self, model: LinkModel) -> list[Complex | Terms]:
        hardware = model.hardware
        if not self.hop.size:
            return [identity(hardware.antennas * hardware.elements)] * 2
        grid, (powers, modes) = spectra.surface_grid(hardware), _modes(self.across)
        first = np.arange(len(powers)) == 0

        def term(each: list[Real], profiles: Real) -> Term:
            users = [DenseKernel(grid.covariance(one / one.sum(), np.complex64), 1) for one in each]
            return HopTerm(modes, profiles / profiles.sum() * len(modes), Listed(users), self.hop)

        blocks = self.moment.reshape(self.hop.shape[1:] * 2)
        doubted = blocks * grid.covariance(self.user, np.complex64)[:, None, :]
        kernel = DenseKernel(doubted.reshape(self.moment.shape), hardware.antennas)
        doubt = Term(self.to_nodes, self.doubts[None], Listed([kernel]))
        parts = [self.user * (1 - self.late), self.user * self.late]
        sharp = term(parts, np.array([powers * first, powers * ~first]))
        hedge = term([spectra.hedged(self.user, model.tuning)], powers[None] ** 0.5)
        return [(sharp, doubt), (hedge, doubt)]

    def least_weights(self, model: LinkModel) -> list[float]:
        # A user who has as many directions as there are pilots makes any hop fit.
        return [fixed_hop.least_weight(self.misfit, model) * (self.spare > _SPARE), 0.0]

    def step(self, lesson: Lesson) -> Self:
        idle = lesson.idle and self.misfit > fixed_hop.FAILED_MISFIT
        if len(lesson.window.frames) < _FIRST_FRAME or not lesson.due(idle, _DEARNESS):
            return self
        again = idle and lesson.every(fixed_hop.RETRY_PERIOD)
        return (self._guessed(lesson) if again or not self.hop.size else self)._refitted(lesson)

    def _guessed(self, lesson: Lesson) -> Self:
        """Start from the latest channel, as if its user had been at broadside with no delay."""
        hardware, modes = lesson.model.hardware, lesson.window.modes
        assert modes is not None
        hop = unit_power(lesson.channels[modes.band.nodes])
        powers = (
            power(modes.band.to_bins @ hop).mean(axis=1) + power(modes.vectors) @ modes.powers
        ) / 2
        count = min(_PRIORS, len(hop))
        places = np.argsort(np.argsort(-powers)).clip(max=count - 1)
        prior = spectra.channel_grid(hardware, _OVERSAMPLING).spectrum(lesson.kernel).clip(0)
        prior = spectra.hedged((prior / prior.sum()).astype(np.float32), lesson.model.tuning)
        return type(self)(
            self.to_nodes,
            hop.reshape(len(hop), hardware.antennas, -1).astype(np.complex64),
            powers,
            places,
            np.array([prior] * count),
            self.moment,
            self.doubts,
            user := fixed_hop.at_broadside(hardware),
            self.across,
            np.full_like(user, 0.5),
        )

    def _refitted(self, lesson: Lesson) -> Self:
        """Take one step on H, on its prior, on g's spectrum and profile, and on the misfit."""
        modes, tuning = lesson.window.modes, lesson.model.tuning
        assert modes is not None
        grid, rng = spectra.surface_grid(lesson.model.hardware), np.random.default_rng(lesson.seen)
        blocks = apart(lesson.window.in_bins(10**6).lasting.blocks, len(self.hop), _STEP_ROWS, rng)
        fit = HopFit(blocks, modes.band, self.hop, grid.covariance(self.user), self.misfit)
        curvature, expected = fit.mean_curvature(rng)
        users = fit.users.swapaxes(0, 1).reshape(len(self.hop), -1)
        across = (users @ users.conj().T).astype(complex)
        first, later = map(fit.user_scatter, np.split(_modes(across)[1].conj().T, [1]))
        early, late = (grid.spectrum(each).clip(1e-30) for each in (first, later))
        # Neighbouring nodes say much the same of the user.
        alike = max(len(self.hop) / 4, 1)
        scatter = (first + later) / alike, expected / alike
        return replace(
            self._moved(fit, curvature, modes.band, lesson),
            user=spectra.step(grid, self.user, scatter, tuning, fixed_hop.fade(lesson)),
            across=across,
            spare=fit.spare,
            late=(late / (early + late)).clip(1e-6, 1 - 1e-6).astype(np.float32),
            misfit=fixed_hop.next_misfit(self.misfit, *fit.noise_halves),
        )

    def _moved(self, fit: HopFit, curvature: Complex, band: Band, lesson: Lesson) -> Self:
        grid, tuning = (
            spectra.channel_grid(lesson.model.hardware, _OVERSAMPLING),
            lesson.model.tuning,
        )
        priors = []
        for place, spectrum in enumerate(self.priors):
            bins = np.flatnonzero(self.places == place)
            level = float(self.powers[bins].mean())
            precision = fixed_hop.prior_precision(grid, spectrum) / level
            priors.append(_Prior(bins, level, precision, precision_of(curvature + precision, 0.0)))
        hop = band.to_bins @ self.hop.reshape(len(self.hop), -1)
        hop = hop + fixed_hop.capped(_solved(fit, band, hop, priors), tuning)
        powers, moved = self.powers.copy(), self.priors.copy()
        for place, (bins, level, precision, covariance) in enumerate(priors):
            pulls = hop[bins] @ precision.T
            determined = len(precision) - np.vdot(precision, covariance).real
            powers[bins] = (
                level * ((pulls.conj() * hop[bins]).real.sum(axis=1) + 0.5) / (determined + 1)
            )
            # The spectra take turns.
            if (place + lesson.number) % 2 == 0 or lesson.seen <= tuning.trial_frames:
                expected = len(bins) * (precision - precision @ covariance @ precision)
                scatter = level * pulls.T @ pulls.conj(), level * expected
                moved[place] = spectra.step(
                    grid, moved[place], scatter, tuning, fixed_hop.fade(lesson)
                )
        places, last = self.places.copy(), len(priors) - 1
        if last:
            own, shared = np.flatnonzero(places < last), np.flatnonzero(places == last)
            weakest, strongest = own[powers[own].argmin()], shared[powers[shared].argmax()]
            if powers[strongest] > _OVERTAKING * powers[weakest]:
                moved[places[weakest]] = spectra.hedged(moved[last], tuning)
                places[[weakest, strongest]] = places[[strongest, weakest]]
        at_nodes, scale = band.to_nodes @ unit_power(hop), hop.size / energy(hop)
        doubts = np.array([prior.covariance.diagonal().real.mean() for prior in priors])
        moment = np.sum([len(prior.bins) * prior.covariance for prior in priors], axis=0)
        return replace(
            self,
            hop=at_nodes.reshape(self.hop.shape).astype(np.complex64),
            powers=(scale * powers).clip(_FAINTEST),
            moment=hermitian(unit(moment)),
            doubts=scale * doubts[self.places],
            places=places,
            priors=moved,
        )


def _modes(across: Complex) -> tuple[Real, Complex]:
    """Return the falling eigenvalues of a covariance, as shares, and its eigenvectors."""
    values, vectors = np.linalg.eigh(across / across.trace().real)
    return values[::-1].clip(_FAINTEST), vectors[:, ::-1]


def _solved(fit: HopFit, band: Band, hop: Complex, priors: list[_Prior]) -> Complex:
    """Return x, (L, D), with (J^H C^-1 J + K^-1) x = slope - K^-1 hop, all over the bins.

    The preconditioner is the solution that would hold if all nodes had the same curvature.
    """

    def each(name: str, values: Complex) -> Complex:
        result = np.empty_like(values)
        for prior in priors:
            result[prior.bins] = values[prior.bins] @ getattr(prior, name).T
        return result

    back = band.to_nodes.conj().T
    residual = back @ fit.slope() - each("precision", hop)
    change, direction, before = np.zeros_like(hop), np.zeros_like(hop), 1.0
    for _ in range(_ITERATIONS):
        preconditioned = each("covariance", residual)
        if not (size := np.vdot(residual, preconditioned).real) > 0:
            break
        direction, before = preconditioned + size / before * direction, size
        image = back @ fit.curved(band.to_nodes @ direction) + each("precision", direction)
        length = size / np.vdot(direction, image).real
        change, residual = change + length * direction, residual - length * image
    return change
