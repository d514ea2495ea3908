"""What a kernel too large for its matrix can still give, by products with it."""

import numpy as np
from scipy.linalg import qr

from rispilot.core.arrays import Complex, Real, complex_normal, power
from rispilot.core.kernels.base import Kernel, Latent
from rispilot.core.patterns import Patterns

MARGIN = 16


def leading_eigenpairs(kernel: Kernel, count: int, depth: int = 3) -> tuple[Real, Complex]:
    """Return the `count` largest eigenvalues, and their eigenvectors as rows.

    This is block Lanczos in single precision, from a fixed random block smoothed once by K.
    """
    unit = kernel.power(kernel.columns) / kernel.size
    search = kernel.scaled(1 / unit, np.complex64)
    width, rng = min(count + MARGIN, kernel.size), np.random.default_rng(0)
    sides = (
        complex_normal(rng, width, 1, kernel.antennas),
        complex_normal(rng, width, kernel.columns),
    )
    image = search.cross(Patterns(*(side.astype(np.complex64) for side in sides)))
    height = min(width * depth, kernel.size)
    basis = np.empty((height, kernel.size), np.complex64)
    projected = np.zeros((height, height), np.complex64)
    for start in range(0, height, width):
        end = min(start + width, height)
        block = image[: end - start]
        for _ in range(2 if start else 1):
            block = block - (block.conj() @ basis[:start].T).conj() @ basis[:start]
            block = qr(block.T, mode="economic", check_finite=False)[0].T
        basis[start:end] = block
        image = search.apply(block)
        projected[start:end, :end] = (image.conj() @ basis[:end].T).conj()
    values, vectors = np.linalg.eigh(projected)
    leading = (vectors[:, ::-1][:, :count].conj().T @ basis).conj()
    return values[::-1][:count].clip(0).astype(float) * unit, leading


def seen_latent(kernel: Kernel, patterns: Patterns) -> Latent:
    """Return `Kernel.latent` from what the patterns see of the kernel alone."""
    cross = kernel.cross(patterns)
    values, vectors = np.linalg.eigh(patterns.apply(cross.conj()).T)
    kept = values > max(values[-1], 0) * len(values) * np.finfo(float).eps
    root, vectors = np.sqrt(values[kept]), vectors[:, kept]
    loadings = (vectors / root).T @ cross.conj()
    unseen = kernel.diagonal().ravel() - power(loadings).sum(axis=0)
    return Latent(vectors * root, loadings, unseen.clip(0))
