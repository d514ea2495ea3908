"""Get a process ready to answer at full speed."""

import numpy as np
from threadpoolctl import threadpool_limits

from rispilot.core.compiled.jit import before_compiling
from rispilot.core.designs import Problem, beamform, design
from rispilot.core.hardware import Hardware, uniform_states
from rispilot.core.kernels import DenseKernel
from rispilot.core.roots import hermitian


def use_one_blas_thread() -> None:
    """Do for the rest of this process what `threads.one_blas_thread` does for a while."""
    threadpool_limits(1)


def warm_up() -> bool:
    """Load every loop in both precisions from the disk cache; return whether any was compiled."""
    use_one_blas_thread()
    compiled: list[bool] = []
    before_compiling.set(lambda: compiled.append(True))
    kernel = DenseKernel(np.eye(6, dtype=complex), 2)
    for states in (None, uniform_states(1)):
        hardware = Hardware(2, 3, ris_states=states)
        for noise_variance in (0.1, 1e-9):
            design(Problem(kernel, hardware, noise_variance), 2)
        beamform(np.ones((1, 2, 3), complex), hardware)
    for dtype in (np.complex64, np.complex128):
        hermitian(np.eye(2, dtype=dtype))
    return bool(compiled)
