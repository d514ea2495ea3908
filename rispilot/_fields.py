"""The keyword arguments that several calls share, and their way onto the wire."""

from collections.abc import Mapping
from typing import Any, TypedDict

import numpy as np
from numpy.typing import ArrayLike, NDArray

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
    try:
        return dumps(_wire("", _with_missing_pilots(fields)))
    except TypeError as error:
        raise InputError(f"The request cannot be written as JSON: {error}.", 422) from None


def numbers(name: str, value: object) -> NDArray[Any]:
    """Return `value`, which may be given as `re` and `im`, as an array with NaN where masked."""
    if isinstance(value, Mapping) and "re" in value and value.keys() <= {"re", "im"}:
        real = numbers(name, value["re"])
        imag = numbers(name, value["im"]) if "im" in value else np.zeros(real.shape)
        if real.shape != imag.shape or "c" in (real.dtype.kind, imag.dtype.kind):
            raise InputError(f"{name} needs real re and im of one shape.", 422, name)
        joined = np.empty(real.shape, complex)
        joined.real, joined.imag = real, imag
        return joined
    try:
        # A list of masked arrays keeps its masks only this way.
        array = np.ma.asarray(value) if isinstance(value, list | tuple) else np.asanyarray(value)
    except ValueError:
        raise InputError(f"{name} is ragged; its rows must be of one length.", 422, name) from None
    if array.dtype.kind not in "biufc":
        raise InputError(f"{name} must hold numbers.", 422, name)
    if np.ma.is_masked(array):
        return np.where(np.ma.getmaskarray(array), np.nan, np.ma.getdata(array))
    return np.asarray(array)


def _with_missing_pilots(fields: Mapping[str, object]) -> Mapping[str, object]:
    """Mark each masked or NaN pilot as not sent, by a symbol of zero."""
    given = fields.get("received")
    if given is None or _is_encoded(given):
        return fields
    received = numbers("received", given)
    missing = np.isnan(received)
    if not missing.any():
        return {**fields, "received": received}
    stated, indices = fields.get("pilot_symbols"), fields.get("pilot_indices")
    symbols = numbers("pilot_symbols", 1 if stated is None else stated)
    try:
        if symbols.size == received.size:
            symbols = symbols.reshape(received.shape)
        elif indices is not None and symbols.ndim == 1 and len(symbols) > np.size(indices):  # type: ignore[arg-type]
            symbols = symbols[numbers("pilot_indices", indices).astype(int).ravel()]
        symbols = np.where(missing, 0, np.broadcast_to(symbols, received.shape))
    except (ValueError, IndexError):
        message = "With pilots missing, pilot_symbols must be Q, or shaped as received."
        raise InputError(message, 422, "pilot_symbols") from None
    return {**fields, "received": np.where(missing, 0, received), "pilot_symbols": symbols}


def _is_encoded(value: object) -> bool:
    return isinstance(value, Mapping) and "base64" in value


def _wire(name: str, value: object) -> object:
    if isinstance(value, str | int) or _is_encoded(value):
        return value
    if isinstance(value, Mapping) and "re" not in value:
        return {key: _wire(key, item) for key, item in value.items() if item is not None}
    array = numbers(name, value)
    if name != "elements" and (array.ndim or array.dtype.kind == "c"):
        return encode_array(array)
    if not np.isfinite(array).all():
        raise InputError(f"{name} must be finite.", 422, name)  # JSON would make it null.
    return array.tolist()


def with_frame_axis(reply: dict[str, Any], sent: ArrayLike | None, axes: int) -> dict[str, Any]:
    """Keep the axis of a batch of one, which the service drops for MATLAB's sake."""
    shape = reply["channel"]["shape"]
    given = () if sent is None or _is_encoded(sent) else numbers("received", sent).shape
    if len(shape) == 2 and len(given) == axes and given[:1] == (1,):
        shape.insert(0, 1)
    return reply
