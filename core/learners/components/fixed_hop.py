"""A channel h[m, n] = H[m, n] g[n] whose RIS-BS hop H stays put, as at a real site.

Only g is then random: N entries with a few plane waves, where h has MN entries and the product
of both hops' paths. H is fitted by Gauss-Newton under a plane-wave prior of its own, and its
remaining uncertainty stays in the kernel, so that pilots go on looking where it is unknown.
"""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from scipy.linalg import blas

from rispilot.core.angular import AngularGrid
from rispilot.core.arrays import Complex, Real, energy
from rispilot.core.hardware import Hardware
from rispilot.core.learners.base import LinkModel
from rispilot.core.learners.blocks import Batch, gram_of_columns, unit, unit_power
from rispilot.core.learners.components import spectra
from rispilot.core.learners.components.base import Component, Lesson, Role
from rispilot.core.learners.components.spectra import Spectra, channel_grid, surface_grid
from rispilot.core.learners.tuning import Tuning
from rispilot.core.roots import hermitian, inverse_root, precision_of, whitened_precision

_DAMPING = 0.7
# The power per entry that the model leaves unexplained: at first, at least, and when it has failed.
FIRST_MISFIT, _LEAST_MISFIT, FAILED_MISFIT = 0.1, 1e-6, 5e-3
# A real hop has weak paths from everywhere, which its spectrum would prune.
_PRIOR_FLOOR = 1e-3
_FEWEST_SNAPSHOTS, RETRY_PERIOD = 3, 96


@dataclass(frozen=True, eq=False)
class FixedHop(Component):
    """K[m N + n, m' N + n'] = E[H[m, n] conj(H[m', n'])] U[n, n'], where U is g's covariance.

    Attributes:
        hop: H, (M, N), at unit mean power; zero until it is first guessed.
        moment: (D, D), its posterior second moment.
        prior: its spectrum.
        user: g's spectra.
        misfit: the power per entry that the model leaves unexplained.
    """

    ROLES = Role(0.02), Role(0.02), Role(0.02, recent=True)

    hop: Complex
    moment: Complex
    prior: Real
    user: Spectra
    misfit: float = FIRST_MISFIT

    @classmethod
    def blank(cls, model: LinkModel) -> Self:
        """Return the identity."""
        hardware = model.hardware
        grid, user = channel_grid(hardware), spectra.flat(surface_grid(hardware))
        hop = np.zeros((hardware.antennas, hardware.elements), complex)
        return cls(
            hop, np.eye(grid.size, dtype=np.complex64), spectra.flat(grid), Spectra(user, user)
        )

    def kernels(self, model: LinkModel) -> list[Complex]:
        grid, blocks = surface_grid(model.hardware), self.moment.reshape(self.hop.shape * 2)
        users = (grid.covariance(each, np.complex64) for each in self.user.each(model.tuning))
        return [(blocks * user[:, None, :]).reshape(self.moment.shape) for user in users]

    def least_weights(self, model: LinkModel) -> list[float]:
        return [0.0, 0.0, least_weight(self.misfit, model)]

    def step(self, lesson: Lesson) -> Self:
        idle = lesson.idle and self.misfit > FAILED_MISFIT
        if lesson.rests(idle) or lesson.window.recent.snapshots < _FEWEST_SNAPSHOTS:
            return self
        moved = self
        if not self.hop.any() or (idle and lesson.every(RETRY_PERIOD)):
            moved = self._guessed(lesson)
        moved = moved._refitted(lesson) if lesson.due(idle) else moved
        batch, tuning = lesson.window.recent, lesson.model.tuning
        grid, rows = surface_grid(lesson.model.hardware), moved._user_rows(batch)
        user = moved.user.after_recent(grid, batch, rows, tuning, fade(lesson), moved.misfit)
        return replace(moved, user=user)

    def _guessed(self, lesson: Lesson) -> Self:
        """Start from a typical channel, as if its user had been at broadside."""
        hardware, channel = lesson.model.hardware, lesson.channel
        for _ in range(8 if lesson.window.stride == 1 else 0):
            channel = lesson.kernel @ unit_power(channel)
        user = at_broadside(hardware)
        prior = channel_grid(hardware).spectrum(lesson.kernel).clip(0)
        prior = spectra.hedged((prior / prior.sum()).astype(np.float32), lesson.model.tuning)
        hop = unit_power(channel).reshape(self.hop.shape)
        return type(self)(hop, self.moment, prior, Spectra(user, user))

    def _user_rows(self, batch: Batch) -> Complex:
        """Return the rows that see g, (n, N): R[i, n] = sum_m rows[i, m N + n] H[m, n]."""
        blocks = batch.rows.reshape(-1, *self.hop.shape)
        return np.asarray(np.einsum("qmn,mn->qn", blocks, self.hop.astype(batch.dtype)))

    def _refitted(self, lesson: Lesson) -> Self:
        """Take one step on H, on g's lasting spectrum and on the misfit.

        A block's samples y, with rows A and user rows R, have the covariance
        C = r * (R U R^H) + noise + misfit. Each frame's g is estimated from all the block.
        With x = H flattened, K its prior covariance and J the rows A times those estimates:

            V = (sum J^H C^-1 J + K^-1)^-1, x <- x + damping V (sum J^H C^-1 y - K^-1 x)

        The moment is x x^H + V. The step's length is capped, and x kept at unit mean power.
        """
        batch, tuning = lesson.window.apart, lesson.model.tuning
        grid, rows = surface_grid(lesson.model.hardware), self._user_rows(batch)
        whitened = batch.whiten(rows, grid.covariance(self.user.lasting, batch.dtype), self.misfit)
        slopes, residuals, seen, expected = [], [], 0.0, 0.0
        for block, span, (root, white, cross, _) in zip(
            batch.blocks, batch.spans, whitened, strict=True
        ):
            pulls = root.conj().T @ white
            mixing = block.correlation.astype(batch.dtype)[:, block.frame_of] * pulls.T[:, None, :]
            users = (mixing @ cross.conj())[:, block.frame_of, None, :]
            scaled = batch.rows[span].reshape(-1, *self.hop.shape) * users
            slopes.append(
                (root @ scaled.reshape(len(users), len(root), -1)).reshape(-1, self.hop.size)
            )
            residuals.append(white.T.ravel())
            seen, expected = seen + energy(pulls), expected + energy(root) * white.shape[1]
        scatter = batch.scatter(rows, whitened)
        lasting = spectra.step(grid, self.user.lasting, scatter, tuning, fade(lesson))
        return replace(
            self._moved(np.concatenate(slopes), np.concatenate(residuals), lesson),
            user=replace(self.user, lasting=lasting),
            misfit=next_misfit(self.misfit, seen, expected),
        )

    def _moved(self, slopes: Complex, residuals: Complex, lesson: Lesson) -> Self:
        grid, tuning = channel_grid(lesson.model.hardware), lesson.model.tuning
        precision = prior_precision(grid, self.prior)
        root = inverse_root(gram_of_columns(slopes.astype(complex, copy=False)) + precision)
        hop, covariance = self.hop.ravel(), whitened_precision(root)
        hop = hop + capped(
            covariance @ ((residuals.conj() @ slopes).conj() - precision @ hop), tuning
        )
        weighted = precision @ hop
        left = blas.ztrmm(1, root, precision.T, side=1, lower=1, trans_a=1).T
        scatter = np.outer(weighted, weighted.conj()), precision - gram_of_columns(left)
        # Tracking scales every kernel down by the level, but the hop's error is what it is.
        hop, doubt = unit_power(hop), max(lesson.level, 1.0) * covariance
        return replace(
            self,
            hop=hop.reshape(self.hop.shape),
            moment=hermitian(unit(np.outer(hop, hop.conj()) + doubt)),
            prior=spectra.step(grid, self.prior, scatter, tuning, fade(lesson)),
        )


def least_weight(misfit: float, model: LinkModel) -> float:
    """Return the weight that a hop keeps while it fits.

    Several chains resolve its doubts unaided, and even a hop that moves can fit them.
    """
    return model.tuning.hop_weight * (misfit < FAILED_MISFIT / 5 and model.hardware.rf_chains == 1)


def at_broadside(hardware: Hardware) -> Real:
    """Return the spectrum of a user who is most likely in front of the surface."""
    user = spectra.flat(surface_grid(hardware)) / 5
    user[0, 0, 0] += 4 / 5
    return user


def prior_precision(grid: AngularGrid, spectrum: Real) -> Complex:
    """Return K^-1, for a hop that is nearly a sum of these plane waves."""
    return precision_of(grid.covariance(spectrum), _PRIOR_FLOOR)


def capped(change: Complex, tuning: Tuning) -> Complex:
    """Return the part of a Gauss-Newton step that a hop of unit power takes."""
    change = _DAMPING * change
    return np.asarray(change / max((energy(change) / change.size) ** 0.5 / tuning.hop_step, 1.0))


def next_misfit(misfit: float, seen: float, expected: float) -> float:
    """Take a step of MacKay's fixed point, given |C^-1 y|^2 and tr(C^-1)."""
    return min(max(misfit * (misfit * seen + 1) / (misfit * expected + 1), _LEAST_MISFIT), 1.0)


def fade(lesson: Lesson) -> float:
    """Slower than the waves', since these spectra take whole steps."""
    return float(lesson.model.tuning.fade ** (1 / 3))
