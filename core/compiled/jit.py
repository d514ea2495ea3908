"""Compile a function, and cache its machine code until any file of this folder changes."""

import hashlib
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar, cast

import numba

_Function = TypeVar("_Function", bound=Callable[..., Any])

_SOURCES = b"".join(path.read_bytes() for path in sorted(Path(__file__).parent.glob("*.py")))
_VERSION = hashlib.sha256(_SOURCES).hexdigest()[:8]


def compiled(function: _Function) -> _Function:
    """Compile `function` at its first call, cache it on disk, and let it run beside threads."""
    # Machine code holds its callees too, but Numba watches only the function's own file. It names
    # the cached file after the function, so that name carries the version of all of them.
    function.__qualname__ += f"_{_VERSION}"
    decorate = numba.njit(cache=True, nogil=True, fastmath=True, error_model="numpy")
    return cast(_Function, decorate(function))
