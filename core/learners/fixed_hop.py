"""Learn a channel h[m, n] = H[m, n] g[n] whose RIS-BS hop H stays put, as at a real site.

Only g is then random: N entries with a few plane waves, where h has MN entries and the product
of both hops' paths. H is fitted by Gauss-Newton under a plane-wave prior of its own, and its
remaining uncertainty stays in the kernel, so that pilots go on looking where it is unknown.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy.linalg import lapack

from rispilot.core.angular import AngularGrid
from rispilot.core.arrays import Complex, Real, energy
from rispilot.core.learners import spectral
from rispilot.core.learners.evidence import Batch, Scaled, gram_of_columns, scatter, whiten

_MOST_ROWS = 1600
_DAMPING, _LONGEST_STEP = 0.7, 0.15
_FIRST_MISFIT, _LEAST_MISFIT = 0.1, 1e-6
_PRIOR_FLOOR = 1e-4
_FADE = 0.93


@dataclass(frozen=True, eq=False)
class FixedHop:
    """The fitted model.

    Attributes:
        hop: H, (M, N), at unit mean power.
        moment: (D, D), its posterior second moment.
        hop_spectrum: its prior.
        user_spectrum: of g over the window.
        recent_spectrum: of g over the latest frames.
        misfit: the power per entry that the model leaves unexplained.
    """

    hop: Complex
    moment: Complex
    hop_spectrum: Real
    user_spectrum: Real
    recent_spectrum: Real
    misfit: float

    @classmethod
    def guess(cls, channel: Complex, grid: AngularGrid, user_grid: AngularGrid) -> "FixedHop":
        """Start from a typical channel, (M, N), as if its user had been at broadside.

        H is the channel at unit mean power. Half of g's spectrum is at broadside, and half flat.
        """
        hop = channel * (channel.size / energy(channel)) ** 0.5
        user = spectral.flat_spectrum(user_grid) / 2
        user[0, 0, 0] += 0.5
        moment = np.outer(hop, hop.conj())
        return cls(hop, moment, spectral.flat_spectrum(grid), user, user, _FIRST_MISFIT)

    def user_rows(self, batch: Batch) -> Complex:
        """Return the rows that see g, (Q, N): R[q, n] = sum_m batch.rows[q, m N + n] H[m, n]."""
        hop: Complex = self.hop.astype(batch.dtype)
        blocks: Complex = batch.rows.reshape(-1, *hop.shape)
        return np.asarray(np.einsum("qmn,mn->qn", blocks, hop))

    def refit(
        self, items: Sequence[Scaled], grid: AngularGrid, user_grid: AngularGrid
    ) -> "FixedHop":
        """Take one step on g's spectrum and one on H, over the latest of `items`.

        A sample y with rows A, (q, D), and user rows R has C = R U R^H + (noise + misfit) I, where
        U, (N, N), is g's covariance. With x = H flattened and K, (D, D), its prior covariance:

            g = U R^H C^-1 y, J = A diag(tile(g, M)), V = (sum J^H C^-1 J + K^-1)^-1
            x <- x + damping V (sum J^H C^-1 y - K^-1 x), moment = x x^H + V

        The step's length is capped, and x and the moment are scaled to unit mean power. H's
        spectrum and the misfit move too.
        """
        latest = _latest(items)
        batch = Batch(latest, np.ones(len(latest)))
        rows = self.user_rows(batch)
        user = user_grid.covariance(self.user_spectrum, batch.dtype)
        white = whiten(batch, rows, user, self.misfit)
        cross, slopes, residuals = rows @ user, [], []
        unexplained = expected = 0.0
        for span, whitener, innovations in zip(batch.spans, *white, strict=True):
            weights = whitener.conj().T @ innovations
            users = weights.T @ cross[span].conj()
            blocks = (whitener @ batch.rows[span]).reshape(-1, *self.hop.shape)
            slopes.append((blocks * users[:, None, None, :]).reshape(-1, self.hop.size))
            residuals.append(innovations.T.ravel())
            unexplained += energy(weights)
            expected += energy(whitener.T) * innovations.shape[1]
        hop, moment, hop_spectrum = self._move(
            np.concatenate(slopes), np.concatenate(residuals), grid
        )
        misfit = self.misfit * (self.misfit * unexplained + 1) / (self.misfit * expected + 1)
        seen = scatter(batch, rows, white)
        return replace(
            self,
            hop=hop,
            moment=moment,
            hop_spectrum=hop_spectrum,
            user_spectrum=spectral.step(user_grid, self.user_spectrum, *seen, _FADE),
            misfit=min(max(misfit, _LEAST_MISFIT), 1.0),
        )

    def _move(
        self, slopes: Complex, residuals: Complex, grid: AngularGrid
    ) -> tuple[Complex, Complex, Real]:
        prior = grid.covariance(self.hop_spectrum)
        prior[np.diag_indices_from(prior)] += _PRIOR_FLOOR
        precision = _inverse(prior)
        covariance = _inverse(gram_of_columns(slopes.astype(complex, copy=False)) + precision)
        hop = self.hop.ravel()
        change = _DAMPING * covariance @ ((residuals.conj() @ slopes).conj() - precision @ hop)
        hop = hop + change / max((energy(change) / hop.size) ** 0.5 / _LONGEST_STEP, 1.0)
        weighted = precision @ hop
        seen = np.outer(weighted, weighted.conj())
        expected = precision - precision @ covariance @ precision
        spectrum = spectral.step(grid, self.hop_spectrum, seen, expected, _FADE)
        hop *= (hop.size / energy(hop)) ** 0.5
        moment = np.outer(hop, hop.conj()) + covariance
        return hop.reshape(self.hop.shape), moment * (hop.size / moment.trace().real), spectrum


def _latest(items: Sequence[Scaled]) -> list[Scaled]:
    """Return the newest samples that fit the budget of rows, and at least a few of them."""
    kept: list[Scaled] = []
    room = max(_MOST_ROWS, 6 * len(items[-1].rows))
    for item in reversed(items):
        count = min(room // len(item.rows), item.samples.shape[1], 2 if len(items) > 4 else 8)
        if not count:
            break
        spread = np.linspace(0, item.samples.shape[1] - 1, count).astype(int)
        kept.append(item._replace(samples=item.samples[:, spread]))
        room -= count * len(item.rows)
    return kept


def _inverse(lower: Complex) -> Complex:
    """Return the whole inverse of a positive definite matrix, given its lower triangle."""
    root, failed = lapack.zpotrf(lower.T)
    if failed:
        raise np.linalg.LinAlgError("the matrix is not positive definite")
    half = lapack.zpotri(root, overwrite_c=1)[0].T
    half[np.diag_indices_from(half)] /= 2
    return np.asarray(half + half.conj().T)
