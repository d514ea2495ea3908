"""Arrays on the wire: real and imaginary lists, plain lists, or base64."""

import binascii
import math
from typing import Any, Literal

import numpy as np
import orjson
import pybase64
from numpy.typing import ArrayLike, NDArray

Encoding = Literal["lists", "base64"]

DTYPES = {"complex128": "<c16", "complex64": "<c8", "float64": "<f8", "float32": "<f4"}
MOST_AXES = 8
# Products of a few such values still fit a double.
LARGEST = 1e60

_FORMS = 'a list of numbers, {"re": ..., "im": ...} or {"dtype": ..., "shape": ..., "base64": ...}'
ALL_REAL = (
    "Every received value is real, but pilots are complex samples. Likely causes: powers, dB or "
    "magnitudes in place of I + jQ; an imaginary part that was lost; or real and imaginary parts "
    "in separate rows or columns."
)


class CodecError(ValueError):
    """A value that is not a finite array. The message never repeats the array."""


def decode_array(value: object) -> NDArray[Any]:
    """Return the float64 or complex128 array that a parsed JSON value, or an array, stands for."""
    return checked(unpack_array(value))


def unpack_array(value: object) -> NDArray[Any]:
    """Return that array as it came, with no check on its values."""
    if isinstance(value, dict) and value.keys() == {"dtype", "shape", "base64"}:
        return _from_binary(value["dtype"], value["shape"], value["base64"])
    if isinstance(value, dict) and "re" in value and value.keys() <= {"re", "im"}:
        return _from_parts(value)
    if isinstance(value, list | int | float | complex | np.ndarray) and type(value) is not bool:
        return _from_lists(value, "")
    raise CodecError(f"must be {_FORMS}")


def checked(array: NDArray[Any]) -> NDArray[Any]:
    """Return `array` in double precision, having made sure that it is finite and not empty."""
    if not array.size:
        raise CodecError("is empty; send at least one number")
    with np.errstate(invalid="ignore", over="ignore"):
        array = np.asarray(array, complex if array.dtype.kind == "c" else float, order="C")
    parts = array.reshape(-1).view(float)
    if not (_energy(parts) <= LARGEST**2 or -LARGEST <= parts.min() <= parts.max() <= LARGEST):
        first = int(np.argmin(np.abs(parts) <= LARGEST))
        where = _position(np.unravel_index(first * array.size // parts.size, array.shape))
        fault = f"a value above {LARGEST:g}" if np.isfinite(parts[first]) else "NaN or infinity"
        raise CodecError(f"holds {fault}{where}; send finite numbers only")
    return array


def all_finite(array: NDArray[Any]) -> bool:
    """Whether `array` holds no NaN or infinity."""
    return math.isfinite(_energy(array)) or bool(np.isfinite(array).all())


def _energy(array: NDArray[Any]) -> float:
    """One pass with no temporary, which any NaN, infinity or huge value spoils."""
    return float(np.vdot(array, array).real)


def all_real(received: NDArray[Any]) -> bool:
    """Whether several values, not all zero, have no imaginary part."""
    # The first value nearly always settles it, without a pass over the rest.
    if received.size < 2 or received.flat[0].imag:
        return False
    return bool(received.any() and not received.imag.any())


def encode_array(array: ArrayLike, encoding: Encoding = "base64") -> dict[str, Any]:
    """Return the wire form of `array`, as complex128. Serialise it with `dumps`."""
    values = np.asarray(array, "<c16", order="C")
    if encoding == "lists":
        real, imag = values.real.copy(), values.imag.copy()
        return {"re": real[()], "im": imag[()]}
    text = pybase64.b64encode(values.reshape(-1).view(np.uint8).data)
    # Base64 needs no escaping, so the serialiser is spared a scan of it.
    quoted = orjson.Fragment(b"".join((b'"', text, b'"')))
    return {"dtype": "complex128", "shape": values.shape, "base64": quoted}


def dumps(document: object) -> bytes:
    """Serialise a document that may hold the results of `encode_array`, and integer arrays."""
    return orjson.dumps(document, option=orjson.OPT_SERIALIZE_NUMPY)


def _from_binary(dtype: object, shape: object, text: object) -> NDArray[Any]:
    if not isinstance(dtype, str) or dtype not in DTYPES:
        raise CodecError(f"has an unknown dtype; use one of {', '.join(DTYPES)}")
    sizes: list[Any] = shape if isinstance(shape, list) else [shape]
    if len(sizes) > MOST_AXES or not all(type(n) is int and 0 < n < 2**31 for n in sizes):
        raise CodecError(f"needs a shape of at most {MOST_AXES} positive integers")
    if not isinstance(text, str):
        raise CodecError("needs its base64 as a string")
    try:
        raw = pybase64.b64decode_as_bytearray(text, validate=True)
    except binascii.Error, ValueError:
        raise CodecError("is not valid base64; use the standard alphabet on one line") from None
    needed = math.prod(sizes) * np.dtype(DTYPES[dtype]).itemsize
    if len(raw) != needed:
        raise CodecError(f"holds {len(raw)} bytes, but {dtype} of shape {sizes} takes {needed}")
    return np.frombuffer(raw, DTYPES[dtype]).reshape(sizes)


def _from_parts(parts: dict[str, object]) -> NDArray[Any]:
    real = _from_lists(parts["re"], " in re")
    if "im" not in parts:
        return real
    imag = _from_lists(parts["im"], " in im")
    if real.shape != imag.shape:
        raise CodecError(f"has re of shape {list(real.shape)} but im of shape {list(imag.shape)}")
    array = np.empty(real.shape, complex)
    array.real, array.imag = real, imag
    return array


def _from_lists(value: object, part: str) -> NDArray[Any]:
    if isinstance(value, np.ndarray):
        if value.dtype.kind not in "biufc":
            raise CodecError("must hold numbers")
        return value
    shape, first = [], value
    while isinstance(first, list) and first:
        shape.append(len(first))
        first = first[0]
    if len(shape) > MOST_AXES:
        raise CodecError(f"has more than {MOST_AXES} axes")
    _require_numbers(value, shape, (), part)
    try:
        return np.array(value, complex if isinstance(value, complex) else float)
    except OverflowError:
        raise CodecError(f"holds a value above {LARGEST:g}{part}") from None


def _require_numbers(value: object, shape: list[int], index: tuple[int, ...], part: str) -> None:
    """Name the first ragged row or non-number, before NumPy can coerce it."""
    if len(index) == len(shape):
        if value == []:
            raise CodecError(f"is empty{part}{_position(index)}; send at least one number")
        if type(value) is bool or not isinstance(value, int | float | complex):
            found = "null" if value is None else f"a {type(value).__name__}"
            raise CodecError(f"holds {found}{part}{_position(index)}; send finite numbers only")
    elif not isinstance(value, list) or len(value) != shape[len(index)]:
        raise CodecError(
            f"is ragged{part}{_position(index)}: {shape[len(index)]} entries were expected there"
        )
    elif len(index) + 1 < len(shape) or not set(map(type, value)) <= {int, float}:
        for place, entry in enumerate(value):
            _require_numbers(entry, shape, (*index, place), part)


def _position(index: tuple[Any, ...]) -> str:
    return f" at [{', '.join(map(str, index))}]" if index else ""
