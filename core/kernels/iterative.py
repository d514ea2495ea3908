"""What a kernel too large for its matrix can still give, by products with it."""

import numpy as np
from scipy.linalg import blas, eigh

from rispilot.core.arrays import Complex, Real, complex_normal, energy, power
from rispilot.core.cost import Cost
from rispilot.core.kernels.base import Footprint, Kernel, Latent
from rispilot.core.patterns import Patterns
from rispilot.core.roots import inverse_root, loaded

MARGIN = 16
# Directions with less than this share of the power in single precision are only rounding.
_ROUNDING = 1e-15
# A block with only this share of its power outside the basis has nothing but rounding to add.
_EXHAUSTED = 1e-11


def leading_eigenpairs(
    kernel: Kernel, count: int, depth: int = 3, margin: int = MARGIN
) -> tuple[Real, Complex]:
    """Return the `count` largest eigenvalues, and their eigenvectors as rows.

    This is block Lanczos in single precision, from a fixed random block smoothed once by K.
    """
    unit = kernel.power(kernel.columns) / kernel.size
    search = kernel.scaled(1 / unit, np.complex64)
    width, rng = min(count + margin, kernel.size), np.random.default_rng(0)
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
        if start:
            fresh = _beside(block, basis[:start])
            if energy(fresh) < _EXHAUSTED * energy(block):
                basis, projected = basis[:start], projected[:start, :start]
                break
            block = _beside(_orthonormal(fresh), basis[:start])
        block = _orthonormal(block)
        basis[start:end] = block
        image = search.apply(block)
        projected[start:end, :end] = (image.conj() @ basis[:end].T).conj()
    values, vectors = eigh(projected, driver="evd", check_finite=False)
    leading = (vectors[:, ::-1][:, :count].conj().T @ basis).conj()
    return values[::-1][:count].clip(0).astype(float) * unit, leading


def depth_for(kernel: Footprint) -> int:
    """Return the steps to take. A third moves a huge kernel's bound by under 0.02 dB."""
    return 2 if kernel.single else 3


def eigenpairs_cost(kernel: Footprint, antennas: int, size: int, count: int) -> Cost:
    """Return the cost of `leading_eigenpairs` for a sum of Kronecker products."""
    width, depth = min(count + MARGIN, size), depth_for(kernel)
    height, modes = min(depth * width, size), min(antennas, 4) if kernel.single else antennas
    products = (width + height * modes) * kernel.entries / 2 + 1.5 * height**2 * (size + height)
    return Cost.of(products, height * (1.5 * size + height))


def _beside(rows: Complex, basis: Complex) -> Complex:
    return np.asarray(rows - (rows.conj() @ basis.T).conj() @ basis)


def _orthonormal(rows: Complex) -> Complex:
    """Cholesky QR in double precision, which is several times faster than LAPACK's."""
    columns = rows.T.astype(complex)
    gram = blas.zherk(1, columns, trans=2, lower=1)
    root = loaded(inverse_root, gram, _ROUNDING * gram.diagonal().real.max() or 1.0)[0]
    columns = blas.ztrmm(1, root, columns, side=1, lower=1, trans_a=2, overwrite_b=1)
    return np.asarray(columns.T, rows.dtype)


def seen_latent(kernel: Kernel, patterns: Patterns) -> Latent:
    """Return `Kernel.latent` from what the patterns see of the kernel alone."""
    cross = kernel.cross(patterns)
    values, vectors = np.linalg.eigh(patterns.apply(cross.conj()).T)
    kept = values > max(values[-1], 0) * len(values) * np.finfo(float).eps
    root, vectors = np.sqrt(values[kept]), vectors[:, kept]
    loadings = (vectors / root).T @ cross.conj()
    unseen = kernel.diagonal().ravel() - power(loadings).sum(axis=0)
    return Latent(vectors * root, loadings, unseen.clip(0))
