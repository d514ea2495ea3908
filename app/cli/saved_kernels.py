"""A kernel's form as the arrays of a result's file, and back."""

import numpy as np

from rispilot.app.cli.inputs import Fields, Inputs
from rispilot.app.cli.layout import Numbering, reordered
from rispilot.app.files import ArrayFile
from rispilot.core.kernels import Form

_FORM_OF_ARRAY = {"kernel": "dense", "factor": "factor", "bs": "kronecker"}


def saved_kernel(form: Form, numbering: Numbering) -> dict[str, np.ndarray]:
    """Return the arrays to save, with the index m * N + n and the user's numbers of elements."""
    arrays = {"direct_kernel": form["direct"]} if "direct" in form else {}
    if (dense := form.get("dense")) is not None:
        arrays["kernel"] = reordered(dense, numbering.saved_entries(len(dense)))
    if (factor := form.get("factor")) is not None:
        arrays["factor"] = factor[numbering.saved_entries(len(factor))]
    if (pair := form.get("kronecker")) is not None:
        order = numbering.outward(np.arange(len(pair["ris"])))
        arrays |= {"bs": pair["bs"], "ris": reordered(pair["ris"], order)}
    return arrays


def restored_kernel(inputs: Inputs, saved: ArrayFile, direct_given: bool) -> Fields:
    """Return the fields for the kernel that `saved` holds, if it holds one."""
    form = next((form for name, form in _FORM_OF_ARRAY.items() if name in saved.arrays), None)
    if form is None:
        return {}
    whole = inputs.files.open(str(saved.path))
    direct = whole.get("direct_kernel")
    kernel = inputs.kernel(whole, form, direct_given or direct is not None)
    return {"kernel": kernel, "direct_kernel": direct}
