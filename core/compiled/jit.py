"""Compile a function, and cache its machine code until any file of this folder changes."""

import hashlib
import threading
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextvars import ContextVar, copy_context
from functools import partial
from pathlib import Path
from typing import Any, cast

import numba
from numba.core import event

_SOURCES = b"".join(path.read_bytes() for path in sorted(Path(__file__).parent.glob("*.py")))
_VERSION = hashlib.sha256(_SOURCES).hexdigest()[:8]

# Called whenever one of our functions must be compiled, because the cache lacks it.
before_compiling: ContextVar[Callable[[], None]] = ContextVar(
    "before_compiling", default=lambda: None
)


def compiled[Function: Callable[..., Any]](function: Function) -> Function:
    """Compile `function` at its first call, cache it on disk, and let it run beside threads."""
    # Machine code holds its callees too, but Numba watches only the function's own file. It names
    # the cached file after the function, so that name carries the version of all of them.
    function.__qualname__ += f"_{_VERSION}"
    # Without inlining, a call goes to whichever copy of the callee was loaded first. The copies
    # round differently, so a design would depend on what the process had done before.
    decorate = numba.njit(
        cache=True, nogil=True, fastmath=True, error_model="numpy", forceinline=True
    )
    dispatcher: Any = decorate(function)
    dispatcher.compile = partial(_uninterrupted, dispatcher.compile)
    return cast(Function, dispatcher)


def _uninterrupted(load: Callable[[Any], Any], signature: Any) -> Any:
    """Ctrl-C reaches only the main thread, and would leave Numba's registries half filled."""
    if threading.current_thread() is not threading.main_thread():
        return load(signature)
    with ThreadPoolExecutor(1) as thread:
        return thread.submit(copy_context().run, load, signature).result()


class _Watch(event.Listener):  # type: ignore[misc]
    def on_start(self, started: Any) -> None:
        if str(started.data["dispatcher"].py_func.__module__).startswith(f"{__package__}."):
            before_compiling.get()()

    def on_end(self, _: Any) -> None:
        pass


event.register("numba:compile", _Watch())
