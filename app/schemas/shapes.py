"""Give a caller's arrays the shapes and types that their fields call for."""

from collections.abc import Iterable

import numpy as np
from pydantic import BaseModel

from rispilot.app.errors import InputError
from rispilot.core.arrays import Integers, Real


def shaped(array: np.ndarray, field: str, **axes: int | None) -> np.ndarray:
    """Return `array` with these axes, of which one may be free (None).

    Axes of length one may be missing or extra, as MATLAB writes them.
    """
    sizes = list(axes.values())
    fixed = int(np.prod([size for size in sizes if size is not None]))
    wanted = [array.size // fixed if size is None else size for size in sizes]
    if array.size % fixed == 0 and _long(wanted) == _long(array.shape):
        return array.reshape(wanted)
    known = ", ".join(f"{name} = {size}" for name, size in axes.items() if size is not None)
    transposed = array.size % fixed == 0 and sorted(_long(wanted)) == sorted(_long(array.shape))
    raise InputError(
        f"{field} has shape {list(array.shape)}, but must be {' x '.join(axes)}"
        + (f" with {known}." if known else ".")
        + " It fits only when transposed." * transposed,
        field,
    )


def square(array: np.ndarray, field: str, name: str, size: int) -> np.ndarray:
    """Return `array` as a complex matrix of `size`, which errors call `name`."""
    if _long(array.shape) != _long([size, size]):
        raise InputError(
            f"{field} has shape {list(array.shape)}, but must be {name} x {name} "
            f"with {name} = {size}.",
            field,
        )
    return array.reshape(size, size).astype(complex, copy=False)


def real(array: np.ndarray, field: str) -> Real:
    """Return `array`, which must have no imaginary part."""
    if np.iscomplexobj(array) and array.imag.any():
        raise InputError(f"{field} must be real.", field)
    return array.real


def integers(array: np.ndarray, field: str, count: int | None = None) -> Integers:
    """Return `array` as whole numbers; with `count`, as indices below it."""
    values = real(array, field)
    if (values != values.round()).any() or np.abs(values).max() > 2**53:
        raise InputError(f"{field} must hold whole numbers.", field)
    if count is not None and not 0 <= values.min() <= values.max() < count:
        raise InputError(
            f"{field} runs from {values.min():.0f} to {values.max():.0f}, but must lie between 0 "
            f"and {count - 1}; indices count from 0.",
            field,
        )
    return values.astype(np.int64)


def refuse_beside(request: BaseModel, fields: Iterable[str], reason: str) -> None:
    """Refuse any of `fields` that is set, where it would otherwise be ignored."""
    for field in fields:
        if getattr(request, field, None) is not None:
            raise InputError(f"Drop {field}: {reason}.", field)


def _long(shape: Iterable[int]) -> list[int]:
    return [size for size in shape if size != 1]
