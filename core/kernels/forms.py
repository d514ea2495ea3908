"""Make a kernel again from the arrays that `Kernel.form` gave."""

from rispilot.core.kernels.base import Form, Kernel
from rispilot.core.kernels.dense import DenseKernel
from rispilot.core.kernels.factor import FactorKernel
from rispilot.core.kernels.joined import JoinedKernel
from rispilot.core.kernels.kronecker import KroneckerKernel


def from_form(form: Form, antennas: int, cascaded: Kernel | None = None) -> Kernel:
    """Return the kernel of `form`, unchecked; `cascaded` stands in for a part that it lacks."""
    if "dense" in form:
        cascaded = DenseKernel(form["dense"], antennas)
    elif "factor" in form:
        cascaded = FactorKernel(form["factor"], antennas)
    elif "kronecker" in form:
        cascaded = KroneckerKernel(form["kronecker"]["bs"][None], form["kronecker"]["ris"][None])
    assert cascaded is not None
    if "direct" in form:
        return JoinedKernel(cascaded, DenseKernel(form["direct"], antennas))
    return cascaded
