"""A learner's state, which is dataclasses of numbers and arrays, as arrays by name."""

from collections.abc import Iterator
from dataclasses import fields, is_dataclass
from typing import Any

import numpy as np

from rispilot.core.arrays import Complex, Real
from rispilot.core.learners.base import Checkpoint
from rispilot.core.roots import hermitian


def _members(value: Any) -> dict[str, Any] | None:
    if is_dataclass(value):
        return {field.name: getattr(value, field.name) for field in fields(value)}
    return value if isinstance(value, dict) else None


def arrays_of(value: Any, name: str) -> Iterator[tuple[str, np.ndarray]]:
    """Yield each number and array in `value`. A `moment` is Hermitian, and takes half the room."""
    if (members := _members(value)) is not None:
        for key, member in members.items():
            yield from arrays_of(member, f"{name}.{key}")
    elif name.endswith(".moment"):
        yield name, np.tril(value.real) + np.tril(value.imag, -1).T
    elif not isinstance(value, tuple | None):
        yield name, np.asarray(value)


def restored(blank: Any, name: str, arrays: Checkpoint) -> Any:
    """Return what is shaped as `blank`, with the values that `arrays_of` gave."""
    if (members := _members(blank)) is not None:
        found = {key: restored(each, f"{name}.{key}", arrays) for key, each in members.items()}
        return found if isinstance(blank, dict) else type(blank)(**found)
    if name.endswith(".moment"):
        return _unpacked(arrays[name])
    if isinstance(blank, tuple | None):
        return blank
    return arrays[name] if isinstance(blank, np.ndarray) else arrays[name].item()


def _unpacked(packed: Real) -> Complex:
    return hermitian(packed + 1j * np.triu(packed, 1).T)
