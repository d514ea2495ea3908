"""Plane waves on arrays so dense that their elements couple.

Each hop reaches the elements through a coupling matrix C, and the hops multiply entry by entry.
For identical elements C^-1 depends only on their distances, so that an array has just two
unknowns: its spacing, which also bounds the waves that can reach it, and the coupling's strength.
"""

from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np

from rispilot.core.angular import AngularGrid
from rispilot.core.arrays import Complex, Real
from rispilot.core.channel.coupling import dipole_impedance, patch_overlap
from rispilot.core.hardware import Hardware
from rispilot.core.learners.base import LinkModel
from rispilot.core.learners.blocks import unit
from rispilot.core.learners.components import spectra
from rispilot.core.learners.components.base import Component, Lesson, Role, surface_shape
from rispilot.core.learners.components.waves import LASTING_INERTIA
from rispilot.core.roots import hermitian

# The surface's spacing in wavelengths and its coupling's strength, then the same for the antennas.
_FIRST, _LEAST, _MOST = np.array([[0.25, 1.0] * 2, [0.1, 0.0] * 2, [0.7, 1.3] * 2])
_STRIDES = np.array([0.05, 0.3] * 2)


class _Hops(NamedTuple):
    """The coupling at the antennas and at the surface, and each hop's covariance after it."""

    antennas: Complex
    surface: Complex
    ris_bs: Complex
    user: Complex

    def kernel(self) -> Complex:
        return _times_user(self.ris_bs, self.user)


@dataclass(frozen=True, eq=False)
class CoupledWaves(Component):
    """K = (C T C^H) * (C_ris U C_ris^H), with C = kron(C_bs, C_ris) and * entrywise.

    Attributes:
        arrays: (4,), the two arrays' spacings and strengths.
        ris_bs, user: the spectra of T and U, of which only the visible waves count.
    """

    ROLES = (Role(0.02),)

    arrays: Real
    ris_bs: Real
    user: Real

    @classmethod
    def blank(cls, model: LinkModel) -> Self:
        """Return waves from everywhere, on arrays at a quarter wavelength."""
        return cls(_FIRST, *map(spectra.flat, _grids(model.hardware)))

    def kernels(self, model: LinkModel) -> list[Complex]:
        return [unit(self._hops(model.hardware).kernel())]

    def step(self, lesson: Lesson) -> Self:
        """Step both spectra, and then try one other value of one of the arrays' numbers."""
        if not lesson.due(lesson.idle):
            return self
        hardware, batch = lesson.model.hardware, lesson.window.recent
        moved, rng = self._with_new_spectra(lesson), np.random.default_rng(lesson.seen)
        which, arrays = rng.integers(len(_FIRST)), moved.arrays.copy()
        arrays[which] += _STRIDES[which] * rng.standard_normal() * rng.choice([0.3, 1.0, 2.0])

        def log_likelihood(tried: Self) -> float:
            kernel = unit(tried._hops(hardware).kernel())
            return sum(block.log_likelihood for block in batch.whiten(batch.rows, kernel))

        return max(moved, replace(moved, arrays=arrays.clip(_LEAST, _MOST)), key=log_likelihood)

    def _with_new_spectra(self, lesson: Lesson) -> Self:
        """The slope in one hop's covariance is that in K times the other's conjugate."""
        hardware, tuning, batch = lesson.model.hardware, lesson.model.tuning, lesson.window.lasting
        hops, blocks = self._hops(hardware), (hardware.antennas, hardware.elements) * 2
        kernel = hops.kernel()
        scale = float(len(kernel) / kernel.trace().real)
        halves = batch.scatter(batch.rows, batch.whiten(batch.rows, scale * kernel))
        back = hops.antennas.conj().T, hops.surface.conj().T
        by_hop, by_user = [], []
        for half in halves:
            whole = scale * hermitian(half)
            by_hop.append(_coupled(*back, _times_user(whole, hops.user.conj())))
            summed = (whole * hops.ris_bs.conj()).reshape(blocks).sum(axis=(0, 2))
            by_user.append(back[1] @ summed @ hops.surface)
        moved = []
        for grid, spectrum, (seen, expected) in zip(
            _grids(hardware), (self.ris_bs, self.user), (by_hop, by_user), strict=True
        ):
            visible = self._visible(grid)
            share = (spectrum * visible).sum()
            start, scatter = spectrum * visible / share, (seen, expected)
            end = spectra.step(grid, start, scatter, tuning, tuning.fade, LASTING_INERTIA)
            moved.append(spectrum + lesson.rate * visible * (share * end - spectrum))
        return type(self)(self.arrays, *(each.astype(np.float32) for each in moved))

    def _hops(self, hardware: Hardware) -> _Hops:
        spacing, strength, bs_spacing, bs_strength = self.arrays
        row, col = np.divmod(np.arange(hardware.elements), surface_shape(hardware)[1])
        squares, places = np.unique(
            (row[:, None] - row) ** 2 + (col[:, None] - col) ** 2, return_inverse=True
        )
        surface = _coupling(patch_overlap(spacing * np.sqrt(squares))[places], strength)
        apart = np.abs(np.subtract.outer(*[np.arange(hardware.antennas)] * 2))
        antennas = _coupling(dipole_impedance(bs_spacing * apart), bs_strength)
        ris_bs, user = (
            grid.covariance(visible / visible.sum(), np.complex64)
            for grid, spectrum in zip(_grids(hardware), (self.ris_bs, self.user), strict=True)
            if (visible := spectrum * self._visible(grid)).any()
        )
        user = surface @ user @ surface.conj().T
        return _Hops(antennas, surface, _coupled(antennas, surface, ris_bs), user)

    def _visible(self, grid: AngularGrid) -> Real:
        """Return one for the waves that travel, and zero for the evanescent ones."""
        along, down, across = np.meshgrid(
            *(np.abs(np.fft.fftfreq(points)) - 0.5 / points for points in grid.points),
            indexing="ij",
            sparse=True,
        )
        on_surface = np.hypot(down.clip(0), across.clip(0)) <= self.arrays[0]
        return np.asarray(on_surface & (along <= self.arrays[2]), np.float32)


def _grids(hardware: Hardware) -> tuple[AngularGrid, AngularGrid]:
    return spectra.channel_grid(hardware), spectra.surface_grid(hardware, 4)


def _coupling(impedance: Complex, strength: float) -> Complex:
    """Return C under matched loads, with every mutual impedance scaled by `strength`."""
    mutual = (impedance - impedance[0, 0] * np.eye(len(impedance))) / impedance[0, 0].real
    return np.linalg.inv(np.eye(len(mutual)) + strength / 2 * mutual).astype(np.complex64)


def _coupled(antennas: Complex, surface: Complex, matrix: Complex) -> Complex:
    """Return C X C^H for C = kron(antennas, surface) and a Hermitian X."""

    def from_left(values: Complex) -> Complex:
        by_antenna = surface @ values.reshape(len(antennas), len(surface), -1)
        return np.asarray(antennas @ by_antenna.reshape(len(antennas), -1)).reshape(values.shape)

    return from_left(from_left(matrix).conj().T)


def _times_user(matrix: Complex, user: Complex) -> Complex:
    blocks = matrix.reshape((len(matrix) // len(user), len(user)) * 2)
    return np.asarray(blocks * user[:, None, :]).reshape(matrix.shape)
