"""Channel covariances: one interface, and the structures behind it."""

from core.kernels.base import Kernel
from core.kernels.checks import checked_covariance, checked_dense, hops_kernel
from core.kernels.dense import DenseKernel
from core.kernels.factor import FactorKernel
from core.kernels.joined import JoinedKernel
from core.kernels.kronecker import KroneckerKernel

__all__ = [
    "DenseKernel",
    "FactorKernel",
    "JoinedKernel",
    "Kernel",
    "KroneckerKernel",
    "checked_covariance",
    "checked_dense",
    "hops_kernel",
]
