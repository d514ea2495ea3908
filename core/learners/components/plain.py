"""The components that assume no structure."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from rispilot.core.arrays import Complex, Integers, compressed, energy
from rispilot.core.learners.base import LinkModel
from rispilot.core.learners.blocks import Block, identity, precision, unit
from rispilot.core.learners.components.base import Component, Lesson, Role, Terms
from rispilot.core.roots import hermitian

_FIRST_MOVEMENT, _LEAST_MOVEMENT = 1e-3, 1e-6


@dataclass(frozen=True)
class White(Component):
    """The identity, which takes whatever no other component expects."""

    ROLES = (Role(0.1, agile=True),)

    def kernels(self, model: LinkModel) -> list[Complex]:
        return [identity(model.hardware.antennas * model.hardware.elements)]


@dataclass(frozen=True, eq=False)
class Given(Component):
    """The kernel that the link was given to start from; with delays, on the band's `nodes`."""

    ROLES = (Role(20.0),)

    nodes: Integers

    def kernels(self, model: LinkModel) -> list[Complex | Terms]:
        kernel, elements = model.kernel, model.hardware.elements
        assert kernel is not None
        if (band := kernel.band) is None:
            return [unit(kernel.restrict(slice(elements)).dense())]
        at_nodes = (term.cascaded(elements).mapped(band.basis[self.nodes]) for term in band.terms)
        return [tuple(term.scaled(1 / band.level(elements)) for term in at_nodes)]


@dataclass(frozen=True, eq=False)
class Unstructured(Component):
    """The mean of E[h h^H] over the window, by online EM.

    The prior of each E-step is the whole mixture, so what no pilot saw follows the other models.
    """

    ROLES = (Role(0.01),)
    FILTER = True

    moment: Complex

    @classmethod
    def blank(cls, model: LinkModel) -> Self:
        """Return the identity."""
        return cls(White().kernels(model)[0])

    def kernels(self, model: LinkModel) -> list[Complex]:
        return [self.moment]

    def step(self, lesson: Lesson) -> Self:
        latest = sum(unit(_second_moment(lesson.kernel, block)) for block in lesson.window.newest)
        rate = 1 / min(lesson.seen, lesson.model.window)
        moment = (1 - rate) * self.moment + rate / len(lesson.window.newest) * latest
        return replace(self, moment=hermitian(np.asarray(moment)))


@dataclass(frozen=True, eq=False)
class Still(Component):
    """A Kalman filter for a channel that stays put, which outlasts any block of frames.

    Attributes:
        moment: E[h h^H], at unit power. As a prior, that leaves the gain along the mean free.
        channel: the latest estimate, which tells the moment's mean from its error.
        level: the latest frame's power at unit gain.
        movement: the process noise, which takes a step of MacKay's fixed point in each frame.
    """

    ROLES = (Role(0.003),)
    FILTER = True

    moment: Complex
    channel: Complex
    level: float = 1.0
    movement: float = _FIRST_MOVEMENT

    @classmethod
    def blank(cls, model: LinkModel) -> Self:
        """Return the identity."""
        moment = White().kernels(model)[0]
        return cls(moment, np.zeros(len(moment), np.complex64))

    def kernels(self, model: LinkModel) -> list[Complex]:
        """Tracking scales every kernel down by the `level`, but this error is what it is."""
        moved = self._moved()
        along = moved @ self.channel
        share = (1 - 1 / max(self.level, 1.0)) / (np.vdot(self.channel, along).real or 1.0)
        return [unit(moved - np.outer(along, share * along.conj()))]

    def step(self, lesson: Lesson) -> Self:
        block, prior = lesson.window.newest[0].over(lesson.level), self._moved()
        moment, movement = unit(_second_moment(prior, block)), self.movement
        if not block.whole:
            rows = block.rows.astype(complex)
            root = block.whitener(block.rows @ prior @ rows.conj().T)
            pulls = (root @ block.samples).conj().T @ (root @ rows)
            seen, expected = energy(pulls) / len(pulls), energy(root @ rows)
            movement *= (movement * seen + lesson.model.tuning.fade**2) / (movement * expected + 1)
        movement = min(max(movement, _LEAST_MOVEMENT), 1.0)
        channel = lesson.channel.astype(np.complex64)
        return type(self)(hermitian(moment), channel, lesson.level, movement)

    def _moved(self) -> Complex:
        moved = self.moment.copy()
        moved.ravel()[:: len(moved) + 1] += self.movement
        return moved


def _second_moment(prior: Complex, block: Block) -> Complex:
    """Return the mean of E[h h^H] given one frame's rows A and samples Y, (q, S).

    For the `prior` P and C = A P A^H + noise, it is P + P A^H C^-1 (Y Y^H / S - C) C^-1 A P.
    """
    samples = compressed(block.samples) / block.samples.shape[1] ** 0.5
    if block.whole:
        return np.asarray(samples @ samples.conj().T, np.complex64)
    rows: Complex = block.rows.astype(precision(len(prior), 1, block.noise.min()))
    cross = rows @ prior
    root = block.whitener(cross @ rows.conj().T)
    white, loadings = root @ samples.astype(root.dtype), root @ cross
    excess = white @ white.conj().T - np.eye(len(rows), dtype=root.dtype)
    return np.asarray(prior + loadings.conj().T @ (excess @ loadings), np.complex64)
