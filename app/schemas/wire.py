"""Turn bytes into requests and replies into bytes."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
from pydantic import BaseModel, ValidationError
from pydantic_core import ErrorDetails, from_json

from rispilot.app.errors import InputError
from rispilot.app.schemas.replies import Reply
from rispilot.app.settings import Limits
from rispilot.codec import Encoding, all_finite, dumps, encode_array
from rispilot.packing import MEDIA_TYPE, Bytes, packed, unpacked

# Parsed, a list or an object takes several times the memory of a number.
_CONTAINER_COST = 4
_LONGEST_NAME = 40
_MOST_FIELDS = 64


def parse[Request: BaseModel](
    model: type[Request], body: Bytes, limits: Limits, is_packed: bool = False, **path: str
) -> Request:
    """Return the request in a `body`, JSON or packed, and in its `path`."""
    try:
        document = (
            unpacked(body, lambda text: _json(text, limits))
            if is_packed
            else _json(bytes(body), limits)
        )
    except InputError:
        raise
    except ValueError as error:
        raise InputError(f"The body is not a valid {MEDIA_TYPE}: {error}.") from None
    if path and isinstance(document, dict):
        if repeated := sorted(path.keys() & document.keys()):
            raise InputError(f"Drop {repeated[0]}: the path names it.", repeated[0])
        document |= path
    return validated(model, document)


def _json(text: bytes, limits: Limits) -> Any:
    """Refuse a document that would unpack too far."""
    if len(text) * _CONTAINER_COST > limits.json_values:
        count = _values(text, limits.json_values)
        limits.require("json_values", count, "JSON values (base64 arrays count as one)")
    try:
        return from_json(text, cache_strings=False)
    except ValueError as error:
        raise InputError(f"The body is not valid JSON: {error}.") from None


def validated[Request: BaseModel](model: type[Request], document: object) -> Request:
    """Return `document` as a request, or raise an error that never repeats its arrays."""
    if not isinstance(document, dict):
        raise InputError("The body must be a JSON object.")
    _require_few_fields(document)
    try:
        return model.model_validate(document)
    except ValidationError as error:
        faults = error.errors(include_url=False, include_input=False, include_context=False)
    # Of a union's failed branches, the one that got deepest is what the caller meant.
    first = faults[0]["loc"][:1]
    raise explained(max((f for f in faults if f["loc"][:1] == first), key=lambda f: len(f["loc"])))


def render(reply: Reply, encoding: Encoding = "lists") -> bytes:
    """Return `reply` as JSON."""
    return dumps(as_fields(reply, lambda array: encode_array(array, encoding)))


def render_packed(reply: Reply) -> list[Bytes]:
    """Return the parts of `reply`, packed, with its arrays in complex128."""
    return packed(as_fields(reply, lambda array: np.asarray(array, complex)))


def require_finite(values: np.ndarray | float) -> None:
    """Fail on a result that overflowed, which JSON would otherwise turn into null."""
    if not (math.isfinite(values) if isinstance(values, float) else all_finite(values)):
        raise FloatingPointError("a result is not finite")


def as_fields(value: Any, convert: Callable[[np.ndarray], object]) -> Any:
    """Return the fields of a reply that apply, with `convert` on its complex arrays."""
    if isinstance(value, Reply):
        value = vars(value)
    if isinstance(value, dict):
        return {name: as_fields(item, convert) for name, item in value.items() if item is not None}
    if isinstance(value, list):
        return [as_fields(item, convert) for item in value]
    if isinstance(value, np.ndarray) and value.dtype.kind == "i":
        return np.array(value, order="C")
    if isinstance(value, np.ndarray | float):
        require_finite(value)
    if isinstance(value, np.ndarray):
        return convert(value)
    return float(value) if isinstance(value, float) else value


def _values(body: bytes, enough: int) -> int:
    """Count a body's values from above, stopping once there are `enough`."""
    count, step = 0, 2**22
    for start in range(0, len(body), step):
        for mark, cost in ((b",", 1), (b"[", _CONTAINER_COST), (b"{", _CONTAINER_COST), (b":", 8)):
            if body.find(mark, start, start + step) >= 0:
                count += cost * body.count(mark, start, start + step)
        if count > enough:
            break
    return count


def _require_few_fields(document: dict[str, Any]) -> None:
    """Validation would describe every unknown field, however many there are."""
    if len(document) > _MOST_FIELDS:
        raise InputError(f"An object has {len(document)} fields; no request takes that many.")
    listed = document.get("kernels") or document.get("taps")
    for value in (*document.values(), *(listed if isinstance(listed, list) else ())):
        if isinstance(value, dict):
            _require_few_fields(value)


def explained(fault: ErrorDetails) -> InputError:
    """Return a validation fault as a sentence about its field."""
    parts = [str(part)[:_LONGEST_NAME] for part in fault["loc"]]
    if fault["type"] == "extra_forbidden":
        field = ".".join([*filter(_is_field, parts[:-1]), parts[-1]])
        return InputError(f"{field} is not a known field; check its spelling or drop it.", field)
    field = ".".join(filter(_is_field, parts))
    if fault["type"] == "missing":
        return InputError(f"{field} is required.", field)
    if fault["type"] == "value_error":
        return InputError(f"{field} {fault['msg'].removeprefix('Value error, ')}.", field)
    if fault["type"] == "string_pattern_mismatch":
        return InputError(f"{field} takes up to 128 letters, digits and _ . : - only.", field)
    return InputError(f"{field}: {fault['msg'].replace('Input', 'it', 1)}.", field)


def _is_field(part: str) -> bool:
    """Whether a part of a location names a field, and not a union's branch or a bare kernel."""
    return part.isidentifier() and part.islower() and part not in ("bool", "int", "str", "dense")
