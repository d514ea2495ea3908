"""Translate between patterns and the planes of control values that the compiled solver moves."""

from typing import NamedTuple

import numpy as np

from rispilot.core.arrays import Complex, Real
from rispilot.core.compiled.packed import pack, planes
from rispilot.core.hardware import Hardware
from rispilot.core.patterns import Patterns


class Controls(NamedTuple):
    """One chain's unit-modulus combiners, and conjugate shifts by line with the fixed ones last.

    Attributes:
        combiners: (Q, 2, M).
        shifts: (Q, 2, lines + F).
        free: the number of lines.
        combiner_states: (2, K), empty for any phase.
        shift_states: the same for the surface.
    """

    combiners: Real
    shifts: Real
    free: int
    combiner_states: Real
    shift_states: Real


def to_controls(patterns: Patterns, fixed: Real, hardware: Hardware, dtype: type) -> Controls:
    """Return the controls of allowed `patterns`, with the coefficients `fixed`, (Q, F), added."""
    combiners, lines = hardware.settings(patterns)
    shifts = np.hstack([lines.conj(), fixed])
    combiner_states, ris_states = (
        np.zeros(0) if states is None else states
        for states in (hardware.combiner_states, hardware.ris_states)
    )
    return Controls(
        np.concatenate([combiners.real, combiners.imag], axis=1, dtype=dtype).copy(),
        np.stack([shifts.real, shifts.imag], axis=1, dtype=dtype).copy(),
        hardware.lines,
        planes(combiner_states, dtype),
        planes(ris_states.conj(), dtype),
    )


def to_patterns(controls: Controls, hardware: Hardware) -> Patterns:
    """Return the patterns that `controls` stand for, exact in double precision."""
    combiners, lines = controls.combiners, controls.shifts[:, :, : controls.free]
    return hardware.patterns(
        combiners[:, :1] + 1j * combiners[:, 1:], lines[:, 0] - 1j * lines[:, 1]
    )


def by_lines(matrix: Complex, hardware: Hardware, antennas: int) -> Complex:
    """Turn a covariance over antennas x columns into one over antennas x (lines + F)."""
    if hardware.groups is None:
        return matrix
    blocks = matrix.reshape((antennas, len(matrix) // antennas) * 2)
    for axis in (1, 3):
        elements, fixed = np.split(blocks, [hardware.elements], axis)
        blocks = np.concatenate([hardware.sum_lines(elements, axis), fixed], axis)
    return blocks.reshape(antennas * blocks.shape[1], -1)


def pack_lines(matrix: Complex, hardware: Hardware, dtype: type) -> Real:
    """Pack a covariance of the whole channel for a search over control lines."""
    return pack(by_lines(matrix, hardware, hardware.antennas), hardware.antennas, dtype)
