"""A new frame as each kernel would have it, before any of them has learned from it."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from rispilot.core.arrays import Complex, Real, weighted
from rispilot.core.learners.blocks import Matrix, precision
from rispilot.core.learners.evidence import Part
from rispilot.core.learners.track import Track
from rispilot.core.roots import hermitian_root

# The mean's slopes are worked out for so many of the snapshots.
_MOST_SLOPES = 4
# The weights for a trial of one kernel.
ONE = np.ones(1)


@dataclass(frozen=True, eq=False)
class Trial:
    """At unit gain, and for weights w of the kernels that are near those now in use, w0:

        samples ~ CN(mean + sum (w - w0) slopes, sum w grams + past_noise + this frame's noise)

    Attributes:
        mean: (q, S), what the past predicts.
        slopes: (E, q, k), for the first k snapshots; k = 0 without a past.
        grams: (E, q, q), the covariance of that prediction's error under each kernel.
        past_noise: (q, q), what the past's noise adds to it.
    """

    mean: Complex
    slopes: Complex
    grams: Complex
    past_noise: Complex

    @classmethod
    def alone(cls, part: Part, kernels: Sequence[Matrix], noise: float) -> Trial:
        """Return the trial of a frame that has no past; `noise` sets the precision."""
        rows: Complex = part.rows.astype(precision(part.rows.shape[1], 1, noise))
        grams = [rows @ kernel @ rows.conj().T for kernel in kernels]
        return cls.of_grams(grams, part.samples.shape[1])

    @classmethod
    def of_grams(cls, grams: Sequence[Complex], snapshots: int = 1) -> Trial:
        """Return the trial of samples that have no past, and these covariances."""
        stacked, count = np.array(grams, complex), len(grams[0])
        mean, slopes = np.zeros((count, snapshots), complex), np.zeros((len(grams), count, 0))
        return cls(mean, slopes, stacked, np.zeros_like(stacked[0]))

    @classmethod
    def side_by_side(cls, trials: Sequence[Trial], scales: Real) -> Trial:
        """Return one trial of independent ones, whose rows take turns, each at its scale."""

        def columns(parts: list[Complex]) -> Complex:
            stacked = np.stack(parts, axis=-2) * scales[:, None]
            return np.asarray(stacked.reshape(*stacked.shape[:-3], -1, stacked.shape[-1]))

        def squares(parts: list[Complex]) -> Complex:
            pairs = zip(parts, np.diag(scales**2), strict=True)
            return np.asarray(sum(np.kron(part, np.diag(own)) for part, own in pairs))

        return cls(
            columns([each.mean for each in trials]),
            columns([each.slopes for each in trials]),
            squares([each.grams for each in trials]),
            squares([each.past_noise for each in trials]),
        )

    @classmethod
    def after(cls, past: Track, part: Part, time: float, kernels: Sequence[Matrix]) -> Trial:
        """Return the trial of a frame at `time`, which `past` predicts as X y.

        The error is then sum_t B_t h_t + noise over all the frames, with B_t = -X_t rows_t for
        those of the past. With r = U U^H over their times and C_k = sum_t U[t, k] B_t, a kernel K
        gives it the covariance sum_k C_k K C_k^H.
        """
        block, (count, size) = past.block, part.rows.shape
        forecast, times = past.forecast(time), np.append(block.times, time)
        predictor = (part.rows.conj() @ forecast.loadings.T).conj() @ past.whitener
        factor = hermitian_root(past.doppler.correlation(times, times)).astype(predictor.dtype)
        by_frame = [-predictor[:, span] @ block.rows[span] for span in block.spans]
        mixed = factor.T @ np.array([*by_frame, part.rows]).reshape(len(times), -1)
        mixed = mixed.reshape(-1, count, size).swapaxes(0, 1)
        mixed = np.array(mixed, precision(size, 1, block.noise.min()), order="C").reshape(-1, size)
        by_row = factor[block.frame_of].T
        # The mean moves with a kernel's weight as sum_k C_k K v_k, for these v_k.
        root = past.whitener
        pulls = root.conj().T @ (root @ block.samples[:, :_MOST_SLOPES].astype(root.dtype))
        drives = (pulls.T.conj()[:, None, :] * by_row).reshape(-1, len(block.rows)) @ block.rows
        drives = drives.reshape(pulls.shape[1], -1).astype(mixed.dtype)
        against = np.vstack([mixed.reshape(count, -1), drives]).conj().T
        both = np.array([(mixed @ each).reshape(count, -1) @ against for each in kernels], complex)
        past_noise = block.noise_through(predictor)
        return cls(part.rows @ forecast.mean, both[:, :, count:], both[:, :, :count], past_noise)

    def mixed(self, weights: Real) -> Trial:
        """Return the trial of the one kernel that these `weights` make."""
        slopes = np.zeros((1, len(self.mean), 0))
        return Trial(self.mean, slopes, weighted(weights, self.grams)[None], self.past_noise)

    def covariance(self, weights: Real) -> Complex:
        """Return that of the prediction's error, before this frame's own noise."""
        return np.asarray(weighted(weights, self.grams) + self.past_noise)
