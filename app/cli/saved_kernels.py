"""A kernel as the arrays of a result's file, and back."""

import numpy as np
from pydantic_core import from_json

from rispilot.app.cli.inputs import Fields, Inputs
from rispilot.app.cli.layout import Numbering, reordered
from rispilot.app.files import ArrayFile
from rispilot.app.schemas.wire import as_fields
from rispilot.codec import dumps, encode_array
from rispilot.core.kernels import Form

_FORM_OF_ARRAY = {
    "kernel": "dense",
    "factor": "factor",
    "bs": "kronecker",
    "taps": "taps",
    "samples": "samples",
}
# The bytes of a scenario's JSON, since the files hold only numbers.
_SCENARIO = "scenario_json"


def saved_kernel(form: Form, numbering: Numbering) -> dict[str, np.ndarray]:
    """Return the arrays to save, with the index m * N + n and the user's numbers of elements.

    `form` is a kernel's own, or that of a request with dense `taps`, `samples` or a `scenario`.
    """
    arrays = {"direct_kernel": form["direct"]} if "direct" in form else {}
    if (dense := form.get("dense")) is not None:
        arrays["kernel"] = reordered(dense, numbering.saved_entries(len(dense)))
    if (factor := form.get("factor")) is not None:
        arrays["factor"] = factor[numbering.saved_entries(len(factor))]
    if (pair := form.get("kronecker")) is not None:
        order = numbering.outward(np.arange(len(pair["ris"])))
        arrays |= {"bs": pair["bs"], "ris": reordered(pair["ris"], order)}
    if (taps := form.get("taps")) is not None:
        order = numbering.saved_entries(len(taps[0]["kernel"]))
        arrays["delays"] = np.array([tap["delay"] for tap in taps])
        arrays["taps"] = np.array([reordered(tap["kernel"], order) for tap in taps])
    if (samples := form.get("samples")) is not None:
        arrays["samples"] = numbering.outward(samples)
    if (scenario := form.get("scenario")) is not None:
        arrays[_SCENARIO] = np.frombuffer(dumps(as_fields(scenario, encode_array)), np.uint8)
    return arrays


def restored_kernel(inputs: Inputs, saved: ArrayFile, direct_given: bool) -> Fields:
    """Return the fields for the kernel that `saved` holds, if it holds one."""
    whole = inputs.files.open(str(saved.path))
    form = next((form for name, form in _FORM_OF_ARRAY.items() if name in saved.arrays), None)
    if form is None and _SCENARIO not in saved.arrays:
        return {}
    direct = whole.get("direct_kernel")
    if form is None:
        text = whole.take(_SCENARIO, "scenario").real.astype(np.uint8).tobytes()
        return {"kernel": {"scenario": from_json(text)}, "direct_kernel": direct}
    kernel = inputs.kernel(whole, form, direct_given or direct is not None)
    return {"kernel": kernel, "direct_kernel": direct}
