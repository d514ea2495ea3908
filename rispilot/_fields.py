"""Turn a caller's arguments into the plain values that a transport takes."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from rispilot._arguments import Named
from rispilot._errors import InputError
from rispilot._results import Design
from rispilot.codec import CodecError, all_finite, unpack_array

_LISTED = "kernels", "direct_kernels", "links", "taps"
_PLAIN_LISTS = "elements", "noise_variance", "snr_db"


def id_of(design: Design | str | None, link: str | None = None) -> str | None:
    """Return the id of `design`, which may be one already; of a shared one, `link`'s own."""
    if not isinstance(design, Design):
        return design
    if design.users is None:
        return design.design_id
    for user in design.users:
        if link is not None and str(user.design_id).startswith(f"{link}@"):
            return user.design_id
    raise InputError(
        "This design is shared. Give one of its users, as design.users[0].", 422, "design_id"
    )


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
        hint = " Mark a lost sample with NaN." * (name in ("received", "power_db"))
        raise InputError(f"{name} must hold numbers.{hint}", 422, name)
    return np.asarray(array)


def _unmasked(value: object) -> Any:
    """NumPy would drop the masks of arrays and elements inside a list."""
    if isinstance(value, np.ma.MaskedArray):
        return np.where(value.mask, np.nan, value.data) if np.ma.is_masked(value) else value.data
    if isinstance(value, list | tuple) and not set(map(type, value)) <= {int, float, complex}:
        return [_unmasked(item) for item in value]
    return value


def _with_missing_pilots(fields: Mapping[str, object]) -> Mapping[str, object]:
    """JSON has no NaN, so each masked or NaN sample is marked in `missing`."""
    name = "received" if fields.get("power_db") is None else "power_db"
    if fields.get(name) is None:
        return fields
    samples = numbers(name, fields[name])
    if name == "power_db":  # The log of a reading of zero.
        samples = np.where(samples == -np.inf, np.nan, samples)
    if all_finite(samples) or not (missing := np.isnan(samples)).any():
        return {**fields, name: samples}
    if fields.get("missing") is not None:
        raise InputError("Mark lost samples by NaN or by missing, not both.", 422, "missing")
    return {**fields, name: np.where(missing, 0, samples), "missing": missing.astype(float)}


def _plain(name: str, value: object) -> object:
    if isinstance(value, str | int):
        return value
    if name in _LISTED and isinstance(value, list | tuple | np.ndarray):
        return [_plain(name.removesuffix("s"), item) for item in value]
    if isinstance(value, Named):
        return value.id
    if isinstance(value, Mapping) and not value.keys() & {"re", "base64"}:
        return {key: _plain(key, item) for key, item in value.items() if item is not None}
    array = numbers(name, value)
    if array.dtype.kind == "c" or (array.ndim and name not in _PLAIN_LISTS):
        return array
    if not np.isfinite(array).all():
        raise InputError(f"{name} must be finite.", 422, name)  # JSON would make it null.
    return array.tolist()


def with_frame_axis(
    reply: dict[str, Any], sent: Mapping[str, Any], design: Design | str | None
) -> dict[str, Any]:
    """Keep the axis of a batch of one, which the service drops for MATLAB's sake."""
    given = next(name for name in ("received", "power_db", "channel") if name in sent)
    shape = np.shape(sent[given])
    chains = design.rf_chains if isinstance(design, Design) else sent.get("rf_chains", 1)
    axes = 3 if given == "channel" or max((chains, *shape[2:])) > 1 else 2
    narrow = reply["channel"].ndim == 2 and len(shape) == axes
    wide = (
        reply["channel"].ndim == 3
        and len(shape) >= 3 + (given == "channel")
        and shape[1] == len(reply["channel"])
    )
    if (narrow or wide) and shape[0] == 1:
        reply["channel"] = reply["channel"][None]
    return reply
