"""What a block of frames says of the channel at any time: Gaussian process regression."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy.linalg import blas, get_blas_funcs

from rispilot.core.arrays import Complex, Real, power
from rispilot.core.learners.blocks import Block, Matrix, definite, gram_of_columns, precision
from rispilot.core.learners.doppler import Doppler
from rispilot.core.roots import hermitian, hermitian_product, whitened_precision


@dataclass(frozen=True, eq=False)
class Forecast:
    """A channel at unit gain, h = mean + error, whose error has the covariance K - F^H F.

    Attributes:
        kernel: K, (D, D).
        mean: (D, S).
        loadings: F, (n, D).
    """

    kernel: Matrix
    mean: Complex
    loadings: Complex

    @classmethod
    def without_past(cls, kernel: Matrix, snapshots: int = 1) -> Forecast:
        """Return the forecast that knows only the kernel."""
        size = len(kernel)
        return cls(kernel, np.zeros((size, snapshots), complex), np.zeros((0, size), complex))

    @cached_property
    def covariance(self) -> Complex:
        """That of the error, if the kernel is a matrix."""
        if not len(self.loadings):
            return np.asarray(self.kernel, complex)
        return definite(np.asarray(self.kernel) - gram_of_columns(self.loadings))

    def moment(self, along: float, late: float) -> Complex:
        """Return that, plus shares of the snapshots' mean of mean mean^H and of the kernel."""
        moment = self.covariance + late * np.asarray(self.kernel) if late else self.covariance
        share = along / self.mean.shape[1]
        return hermitian(blas.zherk(share, self.mean.conj(), 1, moment.T).T)


class LeftOut(NamedTuple):
    """Each of a frame's last q samples, predicted from all the block's others.

    Attributes:
        squared: (q, S), the squared residuals.
        channel, noise: (q,), the parts of their variance that the model puts down to each.
    """

    squared: Real
    channel: Real
    noise: Real


@dataclass(frozen=True, eq=False)
class Track:
    """A block under a kernel K, with `cross` = rows K and `gram` = rows K rows^H."""

    block: Block
    doppler: Doppler
    kernel: Matrix
    cross: Complex
    gram: Complex
    # A frame is designed, tested and estimated by one forecast.
    _latest: dict[tuple[float, int | None], Forecast] = field(default_factory=dict, init=False)

    @classmethod
    def of(cls, block: Block, doppler: Doppler, kernel: Matrix) -> Track:
        """Return the track of `block`."""
        rows = _working_rows(block, kernel)
        cross = rows @ kernel.astype(rows.dtype, copy=False)
        return cls(block, doppler, kernel, cross, hermitian_product(cross, rows))

    @classmethod
    def continued(
        cls, block: Block, doppler: Doppler, kernel: Matrix, earlier: Track | None
    ) -> Track:
        """Return it with whatever products an `earlier` one of this kind has made already.

        Each product is of one frame, or two, so it has the same bits whenever it is made. A link
        that has been read from its store then goes on exactly as one that stayed in memory.
        """
        rows, spans, first = _working_rows(block, kernel), block.spans, 0
        cross, gram = np.empty_like(rows), np.zeros((len(rows),) * 2, rows.dtype)
        if earlier and (known := earlier._shared_rows(block, kernel, rows.dtype)):
            cross[:known] = earlier.cross[-known:]
            gram[:known, :known] = earlier.gram[-known:, -known:]
            first = len(spans) - 1
        matrix, conjugate = kernel.astype(rows.dtype, copy=False), rows.conj()
        for frame, span in enumerate(spans[first:], first):
            cross[span] = rows[span] @ matrix
            for other in spans[: frame + 1]:
                gram[span, other] = cross[span] @ conjugate[other].T
        return cls(block, doppler, kernel, cross, hermitian(gram))

    def _shared_rows(self, block: Block, kernel: Matrix, dtype: np.dtype) -> int:
        """Return the rows of `block` before its last frame, if its own end with those; else 0."""
        known = int(block.sizes[:-1].sum())
        alike = kernel is self.kernel and dtype == self.cross.dtype
        return known * (alike and np.array_equal(self.block.rows[-known:], block.rows[:known]))

    @cached_property
    def whitener(self) -> Complex:
        """chol(G)^-1. Its leading rows and columns are those of the block's first frames alone."""
        return self.block.whitener(self.gram)

    def inverse(self) -> Complex:
        """Return G^-1."""
        return whitened_precision(self.whitener)

    def revised(self, block: Block, doppler: Doppler) -> Track:
        """Return the track of the same rows, with other gains or another Doppler spectrum."""
        return replace(self, block=block, doppler=doppler)

    def forecast(self, time: float, frames: int | None = None) -> Forecast:
        """Return the channel at `time`, given the block's first `frames`, or all of them."""
        if (found := self._latest.get((time, frames))) is None:
            self._latest.clear()
            found = self._latest[time, frames] = self._forecast(time, frames)
        return found

    def _forecast(self, time: float, frames: int | None) -> Forecast:
        block = self.block
        known = slice(int(block.sizes[:frames].sum()))
        if not known.stop or abs(time - block.times[-1]) > self.doppler.horizon:
            return Forecast.without_past(self.kernel, block.samples.shape[1])
        root = self.whitener[known, known]
        correlation = self.doppler.correlation(block.times, np.array([time]))[block.frame_of]
        cross = self.cross[known] * correlation[known].astype(root.dtype)
        triangular = get_blas_funcs("trmm", (root,))
        loadings = triangular(1, root, cross.T, side=1, lower=1, trans_a=1, overwrite_b=1).T
        white = root @ block.samples[known].astype(root.dtype)
        return Forecast(self.kernel, (white.conj().T @ loadings).conj().T.astype(complex), loadings)

    def left_out(self, count: int) -> LeftOut:
        """Return the residuals (G^-1 y)_i / (G^-1)_ii of the last `count` rows."""
        inverse = self.whitener[:, -min(count, self.block.sizes[-1]) :].conj().T @ self.whitener
        variances = 1 / inverse[:, -len(inverse) :].diagonal().real
        predictors = inverse * variances[:, None]
        noise = power(predictors) @ self.block.noise
        return LeftOut(power(predictors @ self.block.samples), (variances - noise).clip(0), noise)


def _working_rows(block: Block, kernel: Matrix) -> Complex:
    dtype = precision(len(kernel), len(block.sizes), block.noise.min())
    return block.rows.astype(dtype, copy=False)
