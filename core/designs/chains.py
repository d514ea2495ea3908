"""Choose the combiners of several chains, once the phase shifts are known."""

import numpy as np

from rispilot.core.arrays import Complex, complex_normal, phase
from rispilot.core.cost import Cost
from rispilot.core.designs.problem import Problem
from rispilot.core.hardware import Hardware
from rispilot.core.kernels import Footprint
from rispilot.core.patterns import Patterns
from rispilot.core.roots import inverse_root

_RANGE = 1e8
# Sparse eigenvectors have no phases to copy, and would all give the same combiner.
_JITTER = 0.01


def with_combiners(problem: Problem, shifts: Complex, rng: np.random.Generator) -> Patterns:
    """Return the patterns that have `shifts`, (Q, N).

    Each pilot's combiners take the phases of the R leading eigenvectors of cov(channel @ shifts),
    given the pilots before it.
    """
    hardware, pilots = problem.hardware, len(shifts)
    antennas, chains = hardware.antennas, hardware.rf_chains
    if not hardware.combines:
        return Patterns.at_antennas(shifts, antennas)
    space = problem.space(pilots, 0, _RANGE)
    kernel, extended = space.kernel, np.hstack([shifts, space.fixed])
    jitter = _JITTER * complex_normal(rng, pilots, chains, antennas)
    combiners = np.empty((pilots, chains, antennas), complex)
    known = np.empty((pilots * chains, kernel.size), complex)
    for pilot, applied in enumerate(extended):
        before = known[: pilot * chains]
        seen = (before.reshape(-1, len(applied)) @ applied).reshape(-1, antennas)
        form = kernel.antenna_form(applied) - seen.T @ seen.conj()
        leading = np.linalg.eigh(form)[1].T[: -chains - 1 : -1]
        chosen = combiners[pilot] = hardware.combiners(phase(leading + jitter[pilot]))
        cross = (
            kernel.cross(Patterns(chosen[None], applied[None])).conj()
            - (chosen @ seen.T.conj()) @ before
        )
        whitener = inverse_root(
            chosen @ form.conj() @ chosen.conj().T + space.noise * np.eye(chains)
        )
        known[pilot * chains : (pilot + 1) * chains] = whitener @ cross
    return Patterns(combiners, shifts)


def combiners_cost(hardware: Hardware, kernel: Footprint, pilots: int) -> Cost:
    """Return the cost of `with_combiners`."""
    known = pilots * hardware.rf_chains * hardware.size * hardware.combines
    return Cost.of(pilots * (20 * kernel.entries + 4 * hardware.rf_chains * known), known)
