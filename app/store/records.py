"""The stored format: a tree of JSON values and arrays, with a version and a checksum.

    "RISP" | format, u16 | CRC-32 of the rest, u32 | header length, u32 | JSON header | arrays

Integers are little-endian. In the header an array is {"$array": [dtype, shape, offset]}.
"""

import hashlib
import math
import struct
import zlib
from typing import Any

import numpy as np
import orjson

from rispilot.app.errors import RecordError

FORMAT = 4
_MAGIC = b"RISP"
_PREFIX = struct.Struct("<4sHI")
_LENGTH = struct.Struct("<I")
_ALIGNMENT = 16
_DTYPES = frozenset({"<c16", "<c8", "<f8", "<f4", "<i8", "|u1"})

Tree = dict[str, Any]


class NewerFormatError(RecordError):
    """A record that a later release wrote."""


def dump(tree: Tree) -> bytes:
    """Return the record of `tree`."""
    return _record(_parts(tree))


def digest(tree: Tree) -> str:
    """Return a name that only equal trees share."""
    return _digest(_parts(tree))


def dump_and_digest(tree: Tree) -> tuple[bytes, str]:
    """Return both, from one walk of `tree`."""
    parts = _parts(tree)
    return _record(parts), _digest(parts)


def load(record: bytes, what: str) -> Tree:
    """Return the tree in `record`, whose arrays are read-only; `what` names it in errors."""
    damaged = RecordError(
        f"The stored record of {what} is damaged. Restore it from a backup, or make it anew."
    )
    if len(record) < _PREFIX.size + _LENGTH.size or record[:4] != _MAGIC:
        raise damaged
    _, version, checksum = _PREFIX.unpack_from(record)
    if version > FORMAT:
        raise NewerFormatError(
            f"The stored record of {what} has format {version}, and this release reads up to "
            f"{FORMAT}. Upgrade rispilot."
        )
    body = memoryview(record)[_PREFIX.size :]
    if zlib.crc32(body) != checksum:
        raise damaged
    start = _LENGTH.size + _LENGTH.unpack_from(body)[0]

    def restored(node: Any) -> Any:
        if isinstance(node, list):
            return [restored(item) for item in node]
        if not isinstance(node, dict):
            return node
        if "$array" not in node:
            return {name: restored(value) for name, value in node.items()}
        dtype, shape, offset = node["$array"]
        if dtype not in _DTYPES:
            raise damaged
        return np.frombuffer(body, dtype, math.prod(shape), start + offset).reshape(shape)

    try:
        return dict(restored(orjson.loads(body[_LENGTH.size : start])))
    except (ValueError, TypeError):
        raise damaged from None


def _record(parts: list[Any]) -> bytes:
    checksum = 0
    for part in parts:
        checksum = zlib.crc32(part, checksum)
    return b"".join([_PREFIX.pack(_MAGIC, FORMAT, checksum), *parts])


def _digest(parts: list[Any]) -> str:
    state = hashlib.sha256()
    for part in parts:
        state.update(part)
    return state.hexdigest()[:32]


def _parts(tree: Tree) -> list[Any]:
    arrays: list[Any] = []
    size = 0

    def described(node: Any) -> Any:
        nonlocal size
        if isinstance(node, dict):
            return {name: described(value) for name, value in node.items() if value is not None}
        if isinstance(node, list):
            return [described(item) for item in node]
        if not isinstance(node, np.ndarray):
            return node
        array = np.asarray(node, node.dtype.newbyteorder("<"), order="C")
        padding = bytes(-array.nbytes % _ALIGNMENT)
        arrays.extend([array.reshape(-1).view(np.uint8).data, padding])
        offset, size = size, size + array.nbytes + len(padding)
        return {"$array": [array.dtype.str, array.shape, offset]}

    header = orjson.dumps(described(tree))
    header += b" " * (-(_PREFIX.size + _LENGTH.size + len(header)) % _ALIGNMENT)
    return [_LENGTH.pack(len(header)), header, *arrays]
