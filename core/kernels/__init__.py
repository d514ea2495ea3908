"""Channel covariances: one interface, and the structures behind it."""

from rispilot.core.kernels.base import Footprint, Form, Kernel
from rispilot.core.kernels.checks import check_cost, checked_covariance, checked_dense, hops_kernel
from rispilot.core.kernels.dense import DenseKernel
from rispilot.core.kernels.factor import FactorKernel
from rispilot.core.kernels.forms import from_form
from rispilot.core.kernels.joined import JoinedKernel
from rispilot.core.kernels.kronecker import KroneckerKernel
from rispilot.core.kernels.sets import Listed
from rispilot.core.kernels.waves import WaveKernel
from rispilot.core.kernels.wide import WideKernel

__all__ = [
    "DenseKernel",
    "FactorKernel",
    "Footprint",
    "Form",
    "JoinedKernel",
    "Kernel",
    "KroneckerKernel",
    "Listed",
    "WaveKernel",
    "WideKernel",
    "check_cost",
    "checked_covariance",
    "checked_dense",
    "from_form",
    "hops_kernel",
]
