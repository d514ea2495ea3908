"""The two arrays, in the y-z plane: the BS faces +x and the RIS faces -x."""

from dataclasses import dataclass
from functools import cached_property
from typing import Literal

import numpy as np
from scipy.linalg import blas, lapack

from rispilot.core.arrays import Complex, Real
from rispilot.core.channel.coupling import (
    PATCH_EXPONENT,
    dipole_impedance,
    patch_impedance,
    under_matched_loads,
)
from rispilot.core.channel.rays import Fan

# A real patch leaks behind it; 30 dB is the limit that TR 38.901 puts on an element's attenuation.
_BACK_LOBE = 1e-3
_IMPEDANCES = {"dipole": dipole_impedance, "patch": patch_impedance}


@dataclass(frozen=True, eq=False)
class PlanarArray:
    """Vertical dipoles or patches, numbered row by row from the top left.

    Attributes:
        element: what it is made of.
        shape: rows and columns.
        spacing: in wavelengths.
        patterned: false makes the elements isotropic.
        coupling: a matrix, or whether to use the closed form.
    """

    element: Literal["dipole", "patch"]
    shape: tuple[int, int]
    spacing: float = 0.25
    patterned: bool = True
    coupling: Complex | bool = True

    @property
    def size(self) -> int:
        """The number of elements."""
        return self.shape[0] * self.shape[1]

    def responses(self, fan: Fan) -> Complex:
        """Return the response to each pairing of the fan's angles, (azimuths, zeniths, size).

        It is a = C u, for the coupling C, (size, size), and the element's field pattern f:
        u[row * cols + col] = f exp(2 pi j spacing (col sin(zen) sin(az) - row cos(zen))).
        """
        coupled = self._coupled(self._uncoupled(fan).T).T
        return np.asarray(coupled.reshape(len(fan.azimuths), len(fan.zeniths), -1))

    def root(self, fan: Fan) -> Complex:
        """Return R, (size, rank), where R R^H is the mean of a a^H over the fan's pairings."""
        plain = self._uncoupled(fan).T
        plain /= plain.shape[1] ** 0.5
        if len(plain) > plain.shape[1]:
            # A cluster is narrow, so few directions hold it, and a large array is spared the rest.
            gram = blas.zherk(1, plain, trans=2, lower=1)
            lower, pivots, rank, _ = lapack.zpstrf(gram, tol=1e-15 * gram.trace().real, lower=1)
            span = np.empty((len(gram), rank), complex)
            span[pivots - 1] = np.tril(lower[:, :rank])
            plain = plain @ np.linalg.qr(span)[0]
        return self._coupled(plain)

    def covariance(self, fan: Fan) -> Complex:
        """Return the mean of a a^H over the fan's pairings, (size, size)."""
        root = self.root(fan)
        return np.asarray(root @ root.conj().T)

    def _coupled(self, columns: Complex) -> Complex:
        if (matrix := self._matrix) is None:
            return columns
        if np.iscomplexobj(matrix):
            return np.asarray(matrix @ columns)
        return np.asarray(matrix @ np.ascontiguousarray(columns).view(float)).view(complex)

    def _uncoupled(self, fan: Fan) -> Complex:
        azimuth, zenith = np.meshgrid(fan.azimuths, fan.zeniths, indexing="ij")
        across, down = np.sin(zenith) * np.sin(azimuth), -np.cos(zenith)
        rows, cols = (
            np.exp(2j * np.pi * self.spacing * cosine[..., None] * np.arange(count))
            for cosine, count in zip((down, across), self.shape, strict=True)
        )
        rows *= self._field(azimuth, zenith)[..., None]
        return np.asarray((rows[..., None] * cols[..., None, :]).reshape(-1, self.size))

    def _field(self, azimuth: Real, zenith: Real) -> Real:
        if not self.patterned:
            return np.ones_like(azimuth)
        if self.element == "dipole":
            return np.asarray(
                np.cos(np.pi / 2 * np.cos(zenith)) / np.abs(np.sin(zenith)).clip(1e-6)
            )
        facing = (-np.sin(zenith) * np.cos(azimuth)).clip(0)
        return np.asarray(np.sqrt((facing**PATCH_EXPONENT).clip(_BACK_LOBE)))

    @cached_property
    def _matrix(self) -> Complex | None:
        if isinstance(self.coupling, np.ndarray):
            return np.asarray(self.coupling / (np.abs(self.coupling).max() or 1.0))
        if not self.coupling:
            return None
        # An impedance depends only on how many rows and columns apart two elements are.
        by_offset = _IMPEDANCES[self.element](self.spacing * np.hypot(*np.indices(self.shape)))
        rows, cols = (np.abs(np.subtract.outer(*[np.arange(count)] * 2)) for count in self.shape)
        impedance = by_offset[rows[:, None, :, None], cols[:, None, :]]
        return under_matched_loads(impedance.reshape(self.size, self.size))
