"""Plane waves that each come with a delay, so that every delay may have angles of its own."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from rispilot.core.angular import AngularGrid
from rispilot.core.arrays import Complex, Real, complex_normal, power
from rispilot.core.band import Band
from rispilot.core.kernels import DenseKernel, Listed
from rispilot.core.kernels.terms import Term
from rispilot.core.learners.base import LinkModel
from rispilot.core.learners.blocks import (
    SINGLE_RANGE,
    Batch,
    Block,
)
from rispilot.core.learners.components import spectra
from rispilot.core.learners.components.base import Component, Lesson, Role, Terms
from rispilot.core.learners.components.waves import LASTING_INERTIA
from rispilot.core.learners.modes import Modes
from rispilot.core.roots import precision_of

_OVERSAMPLING = 3
_MODES = 12
# The shares of a profile that always follow all the others, and that are always flat.
_SHARED, _FLAT = 1e-3, 1e-6
# Whole channels are seen through so many rows.
_SKETCH_ROWS, _SKETCH_FLOOR = 56, 0.3


@dataclass(frozen=True, eq=False)
class DelayedWaves(Component):
    """The spectrum over delay and angle is sum_j profiles[j] (x) spectra[j], a sum of J products.

    Attributes:
        responses: (L, P), the tones of the band's delays at its nodes.
        profiles: (J, P), which sum to one; equal until the first frame shares out the delays.
        spectra: (J, ...), each summing to one.
    """

    ROLES = (Role(0.5),)

    responses: Complex
    profiles: Real
    spectra: Real

    @classmethod
    def blank(cls, model: LinkModel, band: Band) -> Self:
        """Return the identity."""
        profile = np.full((1, len(band.delays)), 1 / len(band.delays))
        return cls(band.responses, profile, spectra.flat(_grid(model))[None])

    def kernels(self, model: LinkModel) -> list[Terms]:
        grid, antennas = _grid(model), model.hardware.antennas
        each = [DenseKernel(grid.covariance(one, np.complex64), antennas) for one in self.spectra]
        return [(Term(self.responses, self.profiles, Listed(each)),)]

    def step(self, lesson: Lesson) -> Self:
        if not lesson.due(lesson.idle):
            return self
        modes, tuning, grid = lesson.window.modes, lesson.model.tuning, _grid(lesson.model)
        assert modes is not None
        start = (
            self
            if lesson.seen > 1 and len(self.spectra) > 1
            else self._shared_out(modes, tuning.delay_spectra)
        )
        batch = lesson.window.in_bins(tuning.delay_step_rows).lasting
        rng = np.random.default_rng(list(start.profiles[:, 0].view(np.uint64)))
        batch = Batch([_sketched(block, rng) for block in batch.blocks])
        rows = batch.rows.astype(np.complex64)
        crosses = np.array([rows @ grid.covariance(each, np.complex64) for each in start.spectra])
        by_delay, pulled = (
            np.zeros((2, *start.profiles.shape)),
            np.empty((2, *crosses.shape), rows.dtype),
        )
        for turn, (block, span) in enumerate(zip(batch.blocks, batch.spans, strict=True)):
            grams = crosses[:, span] @ rows[span].conj().T
            by_rows, own = start._halves(
                block, grams, modes, lesson.number + turn, tuning.joint_rows
            )
            pulled[:, :, span], by_delay = by_rows @ rows[span], by_delay + own
        adjoint, moved = rows.conj().T, []
        noise = np.median([block.noise[0] for block in batch.blocks])
        for spectrum, profile, *halves in zip(start.spectra, start.profiles, *pulled, strict=True):
            strength = spectrum * float(grid.atoms * len(modes.powers) * profile.sum() / noise)
            fades = (tuning.fade + strength) / (1 + strength)
            scatter = adjoint @ halves[0], adjoint @ halves[1]
            whole = spectra.step(grid, spectrum, scatter, tuning, fades, LASTING_INERTIA)
            moved.append(spectrum + lesson.rate * (whole - spectrum))
        seen, expected = start.profiles * by_delay.clip(0)
        ratios = (seen + tuning.inertia * tuning.fade) / (expected + tuning.inertia)
        profiles = start.profiles * (1 + lesson.rate * (ratios - 1))
        profiles = profiles / profiles.sum()
        profiles += _SHARED * profiles.mean(axis=0) + _FLAT / profiles.size
        return replace(self, profiles=profiles / profiles.sum(), spectra=np.array(moved))

    def _shared_out(self, modes: Modes, count: int) -> Self:
        """Give each of the strongest bins a spectrum, and the last one all the others."""
        powers = power(modes.vectors) @ modes.powers
        leaks = power(modes.band.to_bins @ self.responses) * powers[:, None]
        groups = np.split(np.argsort(-powers), range(1, min(count, len(powers))))
        profiles = np.array([leaks[group].sum(axis=0) for group in groups])
        flat = np.repeat(self.spectra[:1], len(groups), axis=0)
        return replace(self, profiles=profiles / profiles.sum(), spectra=flat)

    def _halves(
        self, block: Block, grams: Complex, modes: Modes, turn: int, joint_rows: int
    ) -> tuple[Complex, Real]:
        """Return the power seen and expected, by each spectrum's Gram matrix and by each profile.

        Some modes of the block have the covariance G = sum_j grams[j] (x) F_j + noise, times the
        correlation over time. With a = G^-1 y, the two halves are a a^H and G^-1. Summed against
        conj(F_j) they give (2, J, n, n), and against conj(grams[j]) and each tone (2, J, P).
        """
        count, chosen = len(block.rows), modes.sample(_MODES, _MODES // 3, turn)
        grams = (grams * block.row_correlation(grams.dtype)).reshape(len(grams), -1)
        samples = block.samples.reshape(count, -1, len(modes.powers))
        columns = block.weights[:: len(modes.powers)]
        groups, seen, expected = [], np.zeros(len(columns)), 0.0
        for group in np.array_split(chosen, -(-len(chosen) // max(joint_rows // count, 1))):
            tones = (modes.from_nodes[group] @ self.responses).astype(grams.dtype)
            across = (tones * self.profiles[:, None].astype(np.float32)) @ tones.conj().T
            gram = (grams.T @ across.reshape(len(grams), -1)).reshape(count, count, len(group), -1)
            gram = gram.transpose(0, 2, 1, 3).reshape(count * len(group), -1)
            # Single precision needs some noise.
            noise = block.noise.repeat(len(group)) + gram.diagonal().real * (8 / SINGLE_RANGE)
            inverse = precision_of(gram, noise)
            values = (
                (samples @ modes.vectors[:, group].conj()).swapaxes(1, 2).reshape(len(gram), -1)
            )
            pulls = inverse @ values.astype(inverse.dtype)
            seen += (values.conj() * pulls).real.sum(axis=0) - noise @ power(pulls)
            expected += len(gram) - noise @ inverse.diagonal().real
            groups.append((tones, across, pulls, inverse))
        # As in `Batch.whiten`, each frame counts as if it had the power that suits it best.
        scales = np.sqrt(columns * (max(expected, 0) + 1) / (seen.clip(0) + 1)).astype(np.float32)
        by_rows = np.zeros((2, *grams.shape), grams.dtype)
        by_delay = np.zeros((2, *self.profiles.shape))
        for tones, across, pulls, inverse in groups:
            both = np.array([(pulls * scales**2) @ pulls.conj().T, float(columns.sum()) * inverse])
            both = (
                both.reshape(2, count, len(tones), count, -1)
                .swapaxes(2, 3)
                .reshape(2, count**2, -1)
            )
            by_rows += across.reshape(len(grams), -1).conj() @ both.swapaxes(1, 2)
            by_modes = (grams.conj() @ both).reshape(2, *across.shape)
            by_delay += ((by_modes @ tones) * tones.conj()).real.sum(axis=2)
        correlation = block.row_correlation(grams.dtype).conj()
        return by_rows.reshape(2, -1, count, count) * correlation, by_delay


def _sketched(block: Block, rng: np.random.Generator) -> Block:
    """Return whole channels as a few rows see them, which favour their strong directions."""
    if not block.whole or len(block.rows) <= _SKETCH_ROWS:
        return block
    drawn = block.samples @ complex_normal(rng, block.samples.shape[1], _SKETCH_ROWS)
    drawn += _SKETCH_FLOOR * np.abs(drawn).mean() * complex_normal(rng, *drawn.shape)
    rows = np.linalg.qr(drawn)[0].conj().T
    noise, sizes = block.noise[: len(rows)], np.array([len(rows)])
    return replace(block, rows=rows, samples=rows @ block.samples, noise=noise, sizes=sizes)


def _grid(model: LinkModel) -> AngularGrid:
    return spectra.channel_grid(model.hardware, _OVERSAMPLING)
