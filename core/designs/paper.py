"""Algorithm 1 of Zhang and Cui, step for step: the baseline behind every speed-up."""

from collections.abc import Callable

import numpy as np
from scipy.linalg import eigvalsh

from rispilot.core.arrays import Complex
from rispilot.core.cost import Cost
from rispilot.core.designs.controls import by_lines
from rispilot.core.designs.problem import Problem
from rispilot.core.hardware import Hardware
from rispilot.core.kernels import Footprint
from rispilot.core.patterns import Patterns

# The paper gives no stopping rule; every loop stops at this relative change in x^H K x.
TOLERANCE = 1e-4
_MOST_STEPS, _MOST_TURNS = 10_000, 1_000

InnerSolver = Callable[[Complex, Complex, float], tuple[Complex, float]]


def riemannian_ascent(form: Complex, vector: Complex, modulus: float) -> tuple[Complex, float]:
    """Maximise v^H U v over |v| = modulus by equations 18 to 22; return v and the value."""
    size = len(vector)
    largest = eigvalsh(form, subset_by_index=(size - 1, size - 1), check_finite=False)[0]
    if not largest > 0:
        return vector, 0.0
    alpha = size * largest / 4
    beta = 1 / (largest + 2 * alpha)
    image = form @ vector
    value = np.vdot(vector, image).real
    for _ in range(_MOST_STEPS):
        euclidean = image + alpha * vector
        tangent = euclidean - vector * (euclidean * vector.conj()).real / modulus**2
        vector = modulus * np.exp(1j * np.angle(vector + beta * tangent))
        image = form @ vector
        previous, value = value, np.vdot(vector, image).real
        if abs(value - previous) <= TOLERANCE * abs(value):
            break
    return vector, value


def algorithm_1(
    problem: Problem,
    pilots: int,
    rng: np.random.Generator,
    inner: InnerSolver = riemannian_ascent,
) -> Patterns:
    """Return the paper's design. It knows only continuous phases, so states are rounded after."""
    hardware = problem.hardware
    antennas, modulus = hardware.antennas, hardware.antennas**-0.5
    posterior = by_lines(problem.kernel.dense(), hardware, antennas).astype(np.complex128)
    width = len(posterior) // antennas
    blocks = posterior.reshape(antennas, width, antennas, width)
    # Below this the noise would be lost in the rounding of equation 10.
    noise = max(problem.noise_variance, 1e-13 * width * posterior.trace().real)
    combiners, shifts = np.empty((pilots, antennas), complex), np.empty((pilots, width), complex)
    for pilot in range(pilots):
        combiner = modulus * np.exp(2j * np.pi * rng.random(antennas))
        theta, value = np.exp(2j * np.pi * rng.random(width)), 0.0
        for _ in range(_MOST_TURNS):
            combiner = inner(theta @ (blocks @ theta.conj()), combiner, modulus)[0]
            form = combiner @ np.tensordot(combiner.conj(), blocks, 1)
            previous = value
            theta, value = inner(form.conj(), theta, 1.0)
            if abs(value - previous) <= TOLERANCE * abs(value):
                break
        image = posterior @ np.kron(combiner, theta.conj())
        posterior -= np.outer(image, image.conj() / (max(value, 0.0) + noise))
        combiners[pilot], shifts[pilot] = combiner, theta
    if hardware.direct_path:
        shifts = shifts[:, :-1] * shifts[:, -1:].conj()
    return hardware.patterns(combiners[:, None] / modulus, shifts)


def algorithm_1_cost(hardware: Hardware, kernel: Footprint, pilots: int) -> Cost:
    """Return the cost of `algorithm_1`."""
    each = 0.02 + 2e-6 * hardware.columns**2 + 2e-7 * hardware.size**2
    return Cost(pilots * each, 50 * hardware.size**2)
