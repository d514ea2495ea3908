"""Turn a caller's arguments into the plain values that a transport takes."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from rispilot._arguments import Named
from rispilot._errors import InputError
from rispilot._results import Design
from rispilot.codec import CodecError, all_finite, unpack_array


def id_of(design: Design | str | None) -> str | None:
    """Return the id of `design`, which may be one already."""
    return design.design_id if isinstance(design, Design) else design


def plain(**fields: object) -> dict[str, Any]:
    """Return the fields that are set, as strings, numbers, mappings and arrays."""
    return {
        name: _plain(name, value)
        for name, value in _with_missing_pilots(fields).items()
        if value is not None
    }


def numbers(name: str, value: object) -> NDArray[Any]:
    """Return `value`, which may be given as `re` and `im`, as an array with NaN where masked."""
    if isinstance(value, Mapping) and "base64" in value:
        try:
            return unpack_array(dict(value))
        except CodecError as error:
            raise InputError(f"{name} {error}.", 422, name) from None
    if isinstance(value, Mapping) and "re" in value and value.keys() <= {"re", "im"}:
        real = numbers(name, value["re"])
        imag = numbers(name, value["im"]) if "im" in value else np.zeros(real.shape)
        if real.shape != imag.shape or "c" in (real.dtype.kind, imag.dtype.kind):
            raise InputError(f"{name} needs real re and im of one shape.", 422, name)
        joined = np.empty(real.shape, complex)
        joined.real, joined.imag = real, imag
        return joined
    try:
        array = np.asanyarray(_unmasked(value))
    except ValueError:
        raise InputError(f"{name} is ragged; its rows must be of one length.", 422, name) from None
    if array.dtype.kind not in "biufc":
        raise InputError(f"{name} must hold numbers.", 422, name)
    return np.asarray(array)


def _unmasked(value: object) -> Any:
    """NumPy would drop the masks of arrays and elements inside a list."""
    if isinstance(value, np.ma.MaskedArray):
        return np.where(value.mask, np.nan, value.data) if np.ma.is_masked(value) else value.data
    if isinstance(value, list | tuple) and not set(map(type, value)) <= {int, float, complex}:
        return [_unmasked(item) for item in value]
    return value


def _with_missing_pilots(fields: Mapping[str, object]) -> Mapping[str, object]:
    """Mark each masked or NaN pilot as not sent, by a symbol of zero."""
    given = fields.get("received")
    if given is None:
        return fields
    received = numbers("received", given)
    if all_finite(received) or not (missing := np.isnan(received)).any():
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


def _plain(name: str, value: object) -> object:
    if isinstance(value, str | int):
        return value
    if isinstance(value, Named):
        return value.id
    if isinstance(value, Mapping) and not value.keys() & {"re", "base64"}:
        return {key: _plain(key, item) for key, item in value.items() if item is not None}
    array = numbers(name, value)
    if name != "elements" and (array.ndim or array.dtype.kind == "c"):
        return array
    if not np.isfinite(array).all():
        raise InputError(f"{name} must be finite.", 422, name)  # JSON would make it null.
    return array.tolist()


def with_frame_axis(reply: dict[str, Any], sent: Mapping[str, Any]) -> dict[str, Any]:
    """Keep the axis of a batch of one, which the service drops for MATLAB's sake."""
    name, axes = ("received", 2) if "received" in sent else ("channel", 3)
    shape = np.shape(sent[name])
    if reply["channel"].ndim == 2 and len(shape) == axes and shape[0] == 1:
        reply["channel"] = reply["channel"][None]
    return reply
