"""Make a kernel again from the arrays that `Kernel.form` gave."""

from rispilot.core.kernels.base import Form, Kernel
from rispilot.core.kernels.dense import DenseKernel
from rispilot.core.kernels.factor import FactorKernel
from rispilot.core.kernels.joined import JoinedKernel
from rispilot.core.kernels.kronecker import KroneckerKernel
from rispilot.core.kernels.sets import Listed
from rispilot.core.kernels.terms import HopTerm, Term
from rispilot.core.kernels.wide import WideKernel


def from_form(form: Form, antennas: int, cascaded: Kernel | None = None) -> Kernel:
    """Return the kernel of `form`, unchecked; `cascaded` stands in for a part that it lacks."""
    if "dense" in form:
        cascaded = DenseKernel(form["dense"], antennas)
    elif "factor" in form:
        cascaded = FactorKernel(form["factor"], antennas)
    elif "kronecker" in form:
        cascaded = KroneckerKernel(form["kronecker"]["bs"][None], form["kronecker"]["ris"][None])
    elif "band" in form:
        terms = [_term(each, antennas) for each in form["band"]["terms"]]
        cascaded = WideKernel(form["band"]["basis"], terms, rough=True)
    assert cascaded is not None
    if "direct" in form:
        return JoinedKernel(cascaded, DenseKernel(form["direct"], antennas))
    return cascaded


def _term(form: Form, antennas: int) -> Term:
    kernels = Listed(
        [from_form(each, 1 if "hop" in form else antennas) for each in form["kernels"]]
    )
    parts = form["responses"], form["profiles"], kernels
    return HopTerm(*parts, form["hop"]) if "hop" in form else Term(*parts)
