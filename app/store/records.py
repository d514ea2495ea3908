"""The stored format: a tree of JSON values and arrays, with a version and a checksum.

    "RISP" | format, u16 | CRC-32 of the rest, u32 | the tree, as `rispilot.packing` lays it out

Integers are little-endian.
"""

import hashlib
import struct
import zlib
from typing import Any

from rispilot.app.errors import RecordError
from rispilot.packing import Bytes, packed, unpacked

FORMAT = 6
_MAGIC = b"RISP"
_PREFIX = struct.Struct("<4sHI")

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
    if len(record) < _PREFIX.size or record[:4] != _MAGIC:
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
    try:
        return dict(unpacked(body))
    except ValueError, TypeError:
        raise damaged from None


def _record(parts: list[Bytes]) -> bytes:
    checksum = 0
    for part in parts:
        checksum = zlib.crc32(part, checksum)
    return b"".join([_PREFIX.pack(_MAGIC, FORMAT, checksum), *parts])


def _digest(parts: list[Bytes]) -> str:
    state = hashlib.sha256()
    for part in parts:
        state.update(part)
    return state.hexdigest()[:32]


def _parts(tree: Tree) -> list[Bytes]:
    return packed(tree, _PREFIX.size)
