"""Choose pilots one at a time through a kernel's own forms, never forming its matrix."""

import numpy as np

from rispilot.core.arrays import Complex, Real
from rispilot.core.compiled.packed import planes
from rispilot.core.compiled.solver import Effort, maximise
from rispilot.core.designs.controls import Controls, by_lines, to_controls, to_patterns
from rispilot.core.designs.problem import SearchSpace
from rispilot.core.hardware import Hardware
from rispilot.core.kernels import Kernel
from rispilot.core.patterns import Patterns


def strengthen(
    kernel: Kernel,
    known: Complex,
    controls: Controls,
    pilot: int,
    hardware: Hardware,
    effort: Effort,
    rng: np.random.Generator,
    *,
    move_surface: bool = True,
) -> Patterns:
    """Maximise one pilot's variance under K less the outer products of `known`, (k, M, columns).

    Returns:
        That pilot over all the kernel's columns, with a unit-modulus combiner.
    """
    w, v = controls.combiners[pilot], controls.shifts[pilot]
    spread = np.append(hardware.line_of, np.arange(controls.free, v.shape[1]))

    def turn_on(form: Complex, vector: Real, free: int, states: Real, turn: int) -> None:
        maximise(
            planes(form, vector.dtype.type),
            vector,
            free,
            states,
            turn,
            effort,
            rng if hardware.discrete else None,
        )

    for turn in range(effort.rounds):
        if move_surface:
            combiner = w[0] + 1j * w[1]
            seen = combiner.conj() @ known
            form = kernel.surface_form(combiner[None])
            form -= seen.T @ seen.conj()
            turn_on(by_lines(form, hardware, 1), v, controls.free, controls.shift_states, turn)
        shifts = (v[0] - 1j * v[1])[spread]
        if hardware.antennas > 1:
            seen = (known.reshape(-1, len(shifts)) @ shifts).reshape(-1, hardware.antennas)
            form = kernel.antenna_form(shifts) - seen.T @ seen.conj()
            turn_on(form, w, hardware.antennas, controls.combiner_states, turn)
    return Patterns((w[0] + 1j * w[1])[None, None], shifts[None])


def fill_stepwise(
    space: SearchSpace,
    start: Patterns,
    effort: Effort,
    rng: np.random.Generator,
    *,
    move_surface: bool = True,
) -> Patterns:
    """Give each pilot in turn the most information, keeping the posterior as K less a factor.

    After the row x, P <- P - c c^H with c = P x / sqrt(x^H P x + noise); `known` holds the c's.
    """
    kernel, hardware = space.kernel, space.hardware
    controls = to_controls(start, space.fixed, hardware, space.real_dtype)
    known: Complex = np.zeros((len(start), kernel.antennas, kernel.columns), space.dtype)
    flat = known.reshape(len(start), -1)
    for pilot in range(len(start)):
        chosen = strengthen(
            kernel, known[:pilot], controls, pilot, hardware, effort, rng, move_surface=move_surface
        )
        row = chosen.rows()[0]
        cross = kernel.cross(chosen)[0].conj() - (flat[:pilot] @ row).conj() @ flat[:pilot]
        variance = max(float((row @ cross).real), 0.0) + space.noise * hardware.antennas
        flat[pilot] = cross / variance**0.5
    return to_patterns(controls, hardware)
