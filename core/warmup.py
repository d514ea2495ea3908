"""Get a process ready to answer at full speed."""

import numpy as np
from threadpoolctl import threadpool_limits

from core.compiled.sequential import fill
from core.designs import Problem, beamform, design
from core.hardware import Hardware, uniform_states
from core.kernels import DenseKernel


def use_one_blas_thread() -> None:
    """On matrices this small, NumPy's and SciPy's thread pools slow each other many times over."""
    threadpool_limits(1)


def warm_up() -> bool:
    """Load every loop in both precisions from the disk cache; return whether any was compiled."""
    use_one_blas_thread()
    hardware = Hardware(2, 3, ris_states=uniform_states(1))
    kernel = DenseKernel(np.eye(6, dtype=complex), 2)
    for noise_variance in (0.1, 1e-9):
        design(Problem(kernel, hardware, noise_variance), 2)
    beamform(np.ones((1, 2, 3), complex), hardware)
    return bool(fill.stats.cache_misses)  # type: ignore[attr-defined]
