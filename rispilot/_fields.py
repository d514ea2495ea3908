"""The keyword arguments that several calls share, and their way onto the wire."""

from collections.abc import Mapping
from typing import Any, TypedDict

import numpy as np
from numpy.typing import ArrayLike

from rispilot._errors import InputError
from rispilot._results import Design
from rispilot.codec import dumps, encode_array

Kernel = ArrayLike | Mapping[str, Any]


class Hardware(TypedDict, total=False):
    """Geometry, and what the hardware can be set to."""

    antennas: int
    elements: int | tuple[int, int] | list[int]
    phase_bits: int
    ris_states: ArrayLike
    combiner_bits: int
    groups: ArrayLike
    direct_path: bool
    phase_drift: bool


class Prior(Hardware, total=False):
    """What may stand beside a kernel."""

    direct_kernel: ArrayLike
    noise_variance: float


class Patterns(TypedDict, total=False):
    """The caller's own patterns."""

    combiners: ArrayLike
    phase_shifts: ArrayLike
    state_indices: ArrayLike


class Pilots(Patterns, total=False):
    """What may stand beside received pilots."""

    pilot_indices: ArrayLike
    pilot_symbols: ArrayLike


class DesignFields(Prior, Patterns, total=False):
    """The fields of `POST /design`."""

    snr_db: float
    link: str
    pilots: int
    target_nmse_db: float
    method: str
    seed: int


class EstimateFields(Prior, Pilots, total=False):
    """The fields of `POST /estimate`."""

    kernel: Kernel
    snr_db: float
    link: str
    design_id: str
    estimator: str


def named(design: Design | str | None) -> dict[str, str]:
    """Return the field that names `design`, if there is one."""
    if design is None:
        return {}
    return {"design_id": design if isinstance(design, str) else design.design_id}


def body(fields: Mapping[str, object]) -> bytes:
    """Return the JSON of `fields`, with arrays in base64."""
    return dumps(_wire("", fields))


def _wire(name: str, value: object) -> object:
    if isinstance(value, str | int):
        return value
    if isinstance(value, Mapping):
        if value.keys() & {"re", "base64"}:
            return value
        return {key: _wire(key, item) for key, item in value.items() if item is not None}
    try:
        array = np.asarray(value)
    except ValueError:
        raise InputError(f"{name} is ragged; its rows must be of one length.", 422, name) from None
    if array.dtype.kind not in "biufc":
        raise InputError(f"{name} must hold numbers.", 422, name)
    if name != "elements" and (array.ndim or array.dtype.kind == "c"):
        return encode_array(array)
    if not np.isfinite(array).all():
        raise InputError(f"{name} must be finite.", 422, name)  # JSON would make it null.
    return array.tolist()


def with_frame_axis(reply: dict[str, Any], sent: ArrayLike | None, axes: int) -> dict[str, Any]:
    """Keep the axis of a batch of one, which the service drops for MATLAB's sake."""
    shape = reply["channel"]["shape"]
    if len(shape) == 2 and sent is not None and np.ndim(sent) == axes and np.shape(sent)[0] == 1:
        shape.insert(0, 1)
    return reply
