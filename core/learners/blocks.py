"""Frames that are one Gaussian observation, and the likelihood of several such blocks."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache
from itertools import accumulate, pairwise
from typing import NamedTuple

import numpy as np
from scipy.linalg import get_blas_funcs

from rispilot.core.arrays import Complex, Integers, Real, compressed, energy, power
from rispilot.core.kernels import WaveKernel
from rispilot.core.roots import (
    hermitian,
    hermitian_product,
    hermitian_root,
    inverse_root,
    loaded,
    lower_root,
    whitened_precision,
)

# The ratios of a sample's largest possible variance to the noise that each precision bears.
SINGLE_RANGE, DOUBLE_RANGE = 2e6, 1e10
# A kernel, (D, D), or what stands in for one that is too large.
Matrix = Complex | WaveKernel


@dataclass(frozen=True, eq=False)
class Block:
    """T frames with their gains taken out. Each column of `samples` has the covariance

        G[i, j] = r(t_i - t_j) rows[i] K rows[j]^H + noise[i] (i == j)

    for a kernel K whose mean diagonal is one, and a correlation r over time.

    Attributes:
        rows: (n, D), frame after frame.
        samples: (n, S).
        noise: (n,).
        sizes: (T,), each frame's rows.
        times: (T,).
        correlation: (T, T), r at those times.
        weights: (S,), what each column counts for in a fit.
        gain_variance: that of what is left of each frame's gain.
    """

    rows: Complex
    samples: Complex
    noise: Real
    sizes: Integers
    times: Real
    correlation: Complex
    weights: Real
    gain_variance: float = 0.0

    @property
    def whole(self) -> bool:
        """Whether its samples are one frame's channels themselves."""
        return np.array_equal(self.rows, identity(self.rows.shape[1]))

    @cached_property
    def frame_of(self) -> Integers:
        """(n,), each row's frame."""
        return np.repeat(np.arange(len(self.sizes)), self.sizes)

    @property
    def spans(self) -> list[slice]:
        """Each frame's rows."""
        return _spans(self.sizes.tolist())

    def row_correlation(self, dtype: np.dtype) -> Complex:
        """Return r between the rows, (n, n)."""
        return self.correlation.astype(dtype).repeat(self.sizes, axis=1).repeat(self.sizes, axis=0)

    def over(self, level: float) -> Block:
        """Return the block of a channel whose power is divided by `level`."""
        return replace(self, samples=self.samples / level**0.5, noise=self.noise / level)

    def by_frame(self, values: Complex, axis: int = 0) -> Complex:
        """Add up each frame's rows along `axis`."""
        return np.asarray(np.add.reduceat(values, np.cumsum(self.sizes) - self.sizes, axis))

    def by_frames(self, matrix: Complex) -> Complex:
        """Return the sums, (T, T), of the blocks of a matrix, (n, n)."""
        return self.by_frame(self.by_frame(matrix, axis=1))

    @cached_property
    def gain_noise(self) -> Complex | None:
        """(n, n), what errors in the gains add to G: a multiple of each frame's samples."""
        alone = len(self.sizes) == 1
        if (
            alone
            or self.gain_variance * energy(self.samples) < self.samples.shape[1] * self.noise.sum()
        ):
            return None
        # Columns share their frame's gain, so that it hides only their strongest mixture.
        strongest = np.linalg.svd(self.samples, full_matrices=False)[2][0].conj()
        along = self.samples @ strongest * (self.gain_variance / len(strongest)) ** 0.5
        return np.asarray(np.outer(along, along.conj()) * (self.frame_of[:, None] == self.frame_of))

    def whitener(self, gram: Complex, extra_noise: float = 0.0) -> Complex:
        """Return chol(G)^-1, for `gram` = rows K rows^H."""
        if len(self.sizes) > 1:
            gram = gram * self.row_correlation(gram.dtype)
        if self.gain_noise is not None:
            gram = gram + self.gain_noise.astype(gram.dtype)
        return whitener(gram, self.noise + extra_noise)

    def noise_through(self, matrix: Complex) -> Complex:
        """Return the covariance that all its noise has in matrix @ samples."""
        mixed = matrix * self.noise
        if self.gain_noise is not None:
            mixed = mixed + matrix @ self.gain_noise
        return np.asarray(mixed @ matrix.conj().T)


def _spans(sizes: Sequence[int]) -> list[slice]:
    return [slice(*ends) for ends in pairwise(accumulate(sizes, initial=0))]


@lru_cache(maxsize=2)
def identity(size: int) -> Complex:
    """Return the rows of whole channels, which all who ask share."""
    return np.eye(size, dtype=np.complex64)


def whitener(covariance: Complex, noise: Real | float = 0.0) -> Complex:
    """Return chol(covariance + diag(noise))^-1, with more noise if rounding calls for it."""
    return loaded(inverse_root, covariance, noise)[0]


def definite(covariance: Complex) -> Complex:
    """Return `covariance` in double precision, made Hermitian, and definite in its own."""
    return loaded(lower_root, hermitian(covariance), 0.0)[1].astype(complex, copy=False)


def precision(size: int, frames: int, noise: float) -> type:
    """Return the type in which the Gram matrix of a block's rows stays above its rounding."""
    return np.complex64 if size * math.sqrt(frames) < SINGLE_RANGE * noise else np.complex128


class Whitened(NamedTuple):
    """A block under a kernel, with T = chol(G)^-1.

    Attributes:
        whitener: T.
        innovations: T samples, with each column scaled as if its channel had the power that suits
            it best. Fits then learn the kernel's shape, and no frame outweighs the rest.
        cross: rows K.
        log_likelihood: at the best scale of each column, up to a constant.
    """

    whitener: Complex
    innovations: Complex
    cross: Complex
    log_likelihood: float


class Batch:
    """Independent blocks, stacked for one step of a fit."""

    def __init__(self, blocks: Sequence[Block]) -> None:
        self.blocks = blocks
        frames, size = max(len(block.sizes) for block in blocks), blocks[0].rows.shape[1]
        self.dtype = precision(size, frames, min(block.noise.min() for block in blocks))
        self.rows: Complex = np.concatenate([block.rows for block in blocks], dtype=self.dtype)
        self.spans = _spans([len(block.rows) for block in blocks])

    @property
    def snapshots(self) -> float:
        """How many channels the blocks stand for."""
        return sum(float(block.weights.sum()) * len(block.sizes) for block in self.blocks)

    def whiten(self, rows: Complex, kernel: Matrix, extra_noise: float = 0.0) -> list[Whitened]:
        """Whiten each block as seen through `rows`, which are laid out as the batch's own."""
        cross, result = rows @ kernel.astype(rows.dtype, copy=False), []
        for block, span in zip(self.blocks, self.spans, strict=True):
            root = block.whitener(hermitian_product(cross[span], rows[span]), extra_noise)
            white, noise = root @ block.samples.astype(root.dtype), block.noise + extra_noise
            energies = power(white).sum(axis=0)
            seen = (energies - noise @ power(root.T @ white.conj())).clip(0)
            expected = max(len(root) - noise @ power(root).sum(axis=0), 0.0)
            white *= np.sqrt((expected + 1) / (seen + 1))
            each = np.log(power(root.diagonal())).sum() - len(root) * np.log(energies + 1e-30)
            result.append(Whitened(root, white, cross[span], float(block.weights @ each)))
        return result

    def scatter(self, rows: Complex, whitened: Sequence[Whitened]) -> tuple[Complex, Complex]:
        """Return the lower triangles of A and B, where A - B is the log-likelihood's slope in K.

        With a = G^-1 y and R the rows' correlation, A = rows^H (a a^H * conj(R)) rows and
        B = rows^H (G^-1 * conj(R)) rows, summed over blocks and columns; * is entrywise.
        """
        seen, expected = self.scatter_factors(rows, whitened)
        return gram_of_columns(seen), gram_of_columns(expected)

    def scatter_factors(
        self, rows: Complex, whitened: Sequence[Whitened]
    ) -> tuple[Complex, Complex]:
        """Return X and Y, where X^H X and Y^H Y are the A and B of `scatter`."""
        seen, expected = [], []
        for block, span, (root, white, _, _) in zip(self.blocks, self.spans, whitened, strict=True):
            total, own = float(block.weights.sum()), rows[span]
            pulls = root.conj().T @ compressed(white * np.sqrt(block.weights)).astype(rows.dtype)
            if len(block.sizes) == 1:
                seen.append(pulls.conj().T @ own)
                expected.append((root * total**0.5) @ own)
                continue
            inverse = whitened_precision(root)
            inverse *= total * block.row_correlation(rows.dtype).conj()
            lower = loaded(lower_root, inverse, 0.0)[0]
            expected.append(
                get_blas_funcs("trmm", (own,))(1, lower.conj(), own.T, side=1, lower=1).T
            )
            factor = hermitian_root(block.correlation).astype(rows.dtype)
            # Row k of each column is sum_t factor[t, k] a_t^H rows_t.
            mixing = factor[block.frame_of].T[:, None, :] * pulls.conj().T
            seen.append(mixing.reshape(-1, len(own)) @ own)
        return np.concatenate(seen), np.concatenate(expected)


def gram_of_columns(matrix: Complex) -> Complex:
    """Return the lower triangle of matrix^H matrix, with zeros above it."""
    return np.asarray(get_blas_funcs("herk", (matrix,))(1, matrix.T).T)


def unit(kernel: Complex) -> Complex:
    """Return `kernel` at a mean diagonal of one, in single precision."""
    return np.asarray(kernel * float(len(kernel) / kernel.trace().real), np.complex64)


def unit_power(values: Complex) -> Complex:
    """Return `values` at a mean squared modulus of one."""
    return np.asarray(values * (values.size / energy(values)) ** 0.5)
