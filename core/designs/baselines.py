"""The paper's baselines: ice filling, DFT and random patterns."""

import numpy as np

from rispilot.core.compiled.solver import Effort
from rispilot.core.cost import Cost
from rispilot.core.designs.chains import with_combiners
from rispilot.core.designs.greedy import DOUBLE_RANGE
from rispilot.core.designs.problem import Problem
from rispilot.core.designs.stepwise import fill_stepwise
from rispilot.core.hardware import Hardware
from rispilot.core.kernels import Footprint
from rispilot.core.patterns import Patterns

_COMBINER_ONLY = Effort(rounds=1, relaxed=0, steps=40, restarts=8)


def ice_filling(problem: Problem, pilots: int, rng: np.random.Generator) -> Patterns:
    """Draw the phase shifts at random, then choose each combiner against the posterior.

    That is the w, (M,), with the most w^H cov(channel @ shifts | earlier pilots) w.
    """
    start = problem.hardware.draw(pilots, rng)
    if start.chains > 1:
        return with_combiners(problem, start.phase_shifts, rng)
    space = problem.space(pilots, 0, DOUBLE_RANGE)
    return fill_stepwise(space, start, _COMBINER_ONLY, rng, move_surface=False)


def ice_filling_cost(hardware: Hardware, kernel: Footprint, pilots: int) -> Cost:
    """Return the cost of `ice_filling`."""
    return Cost.of(pilots * 20 * (kernel.entries + pilots * hardware.size * hardware.rf_chains**2))


def dft(hardware: Hardware, pilots: int) -> Patterns:
    """Return DFT columns over antennas x rows x cols, lowest spatial frequencies first.

    A pilot's chains take neighbouring columns.
    Control lines count as one row. Past a full set the columns repeat with the surface's sign
    turned, those that are flat across the surface first, which sets a direct path apart.
    """
    antennas, chains = hardware.antennas, hardware.rf_chains
    surface = hardware.grid[1:] if hardware.groups is None else (1, hardware.lines)
    grid = (-(-antennas // chains), *surface)
    axes = np.meshgrid(*(np.fft.fftfreq(size) for size in grid), indexing="ij")
    frequencies = np.stack(axes, axis=-1).reshape(-1, 3)
    order = np.argsort((frequencies**2).sum(axis=1).round(12), kind="stable")
    again = order[np.argsort(frequencies[order, 1:].any(axis=1), kind="stable")]
    lap, place = np.divmod(np.arange(pilots), len(order))
    chosen = frequencies[np.where((lap > 0) & hardware.direct_path, again[place], order[place])]
    row, col = np.divmod(np.arange(hardware.lines), grid[2])
    beams = (chosen[:, :1] * grid[0]).round() * chains + np.arange(chains)
    combiners = np.exp(2j * np.pi * beams[:, :, None] / antennas * np.arange(antennas))
    lines = np.exp(2j * np.pi * (chosen[:, 1:2] * row + chosen[:, 2:] * col + lap[:, None] / 2))
    return hardware.patterns(
        _roundable(combiners, hardware.combiner_states), _roundable(lines, hardware.ris_states)
    )


def _roundable(values: np.ndarray, states: np.ndarray | None) -> np.ndarray:
    """With two states take the Hartley kernel's sign, as opposite frequencies would round alike."""
    if states is None or len(states) != 2:
        return values
    return np.asarray(np.where(values.real + values.imag > -1e-9, states[0], states[1]))
