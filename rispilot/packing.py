"""A tree of JSON values and arrays as bytes, for stored records and for large requests.

    header length, u32 | JSON header | arrays

Numbers are little-endian. In the header an array is {"$array": [dtype, shape, offset]}, with its
offset counted from the header's end.
"""

import math
import struct
from collections.abc import Callable, Iterable
from typing import Any

import numpy as np
import orjson

MEDIA_TYPE = "application/vnd.rispilot.packed"
Bytes = bytes | memoryview

_LENGTH = struct.Struct("<I")
_ALIGNMENT = 16
_DTYPES = "<c16", "<c8", "<f8", "<f4", "<i8", "|u1"
_FIRST_ROOM = 2**20


def packed(tree: dict[str, Any], before: int = 0) -> list[Bytes]:
    """Return the parts of `tree`, which follow so many bytes `before`. No array is copied."""
    arrays: list[Bytes] = []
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

    header = orjson.dumps(described(tree), option=orjson.OPT_SERIALIZE_NUMPY)
    header += b" " * (-(before + _LENGTH.size + len(header)) % _ALIGNMENT)
    return [_LENGTH.pack(len(header)), header, *arrays]


def unpacked(body: Bytes, loads: Callable[[bytes], Any] = orjson.loads) -> Any:
    """Return the tree in `body`, whose memory its arrays share.

    Raises:
        ValueError: it is not laid out as `packed` would have it.
    """
    start = _LENGTH.size + int.from_bytes(body[: _LENGTH.size], "little")
    if (room := len(body) - start) < 0:
        raise ValueError("it ends before its header does")
    padding = 0

    def restored(node: Any) -> Any:
        nonlocal room, padding
        if isinstance(node, list):
            return [restored(item) for item in node]
        if not isinstance(node, dict):
            return node
        if "$array" not in node:
            return {name: restored(value) for name, value in node.items()}
        match node["$array"]:
            case [dtype, list(shape), offset] if dtype in _DTYPES and _counts(*shape, offset):
                # Arrays may not overlap, or a small body could stand for a huge request.
                size = math.prod(shape) * np.dtype(dtype).itemsize
                if (room := room - size) < 0 or start + offset + size > len(body):
                    raise ValueError("its arrays overlap, or pass its end")
                padding += _ALIGNMENT - 1
                return np.frombuffer(body, dtype, math.prod(shape), start + offset).reshape(shape)
        raise ValueError(f"an array must be [dtype, shape, offset], in one of {' '.join(_DTYPES)}")

    tree = restored(loads(bytes(body[_LENGTH.size : start])))
    if room > padding:
        raise ValueError(f"{room} of its bytes belong to no array")
    return tree


def _counts(*values: object) -> bool:
    return len(values) <= 32 and all(type(value) is int and value >= 0 for value in values)


class Gathering:
    """Bytes that come in pieces. NumPy's memory has huge pages, and fills faster than `bytes`."""

    def __init__(self, expected: int) -> None:
        # What is only expected gets no room until much of it has come.
        self._room = np.empty(min(expected, _FIRST_ROOM), np.uint8).data
        self._expected, self.size = expected, 0

    def add(self, piece: Bytes) -> None:
        """Append `piece`."""
        if (end := self.size + len(piece)) > len(self._room):
            room = np.empty(self._expected if end <= self._expected else 2 * end, np.uint8).data
            room[: self.size] = self.whole
            self._room = room
        self._room[self.size : end] = piece
        self.size = end

    @property
    def whole(self) -> memoryview:
        """All the pieces so far."""
        return self._room[: self.size]


def gathered(pieces: Iterable[Bytes], expected: int) -> memoryview:
    """Return `pieces` joined."""
    gathering = Gathering(expected)
    for piece in pieces:
        gathering.add(piece)
    return gathering.whole
