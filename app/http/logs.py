"""JSON lines on standard error, written by a thread so that a slow reader stalls no request."""

import atexit
import sys
import threading
import time
from collections import deque
from contextlib import suppress
from contextvars import ContextVar
from functools import cache

import orjson

request_id: ContextVar[str] = ContextVar("request_id", default="")

_FLUSH_SECONDS = 0.1
_lines: deque[bytes] = deque(maxlen=20_000)


def log(event: str, **fields: object) -> None:
    """Record an event. Callers pass names and numbers, never a key, a body or an array."""
    entry = {
        "time": round(time.time(), 3),
        "event": event,
        "request_id": request_id.get(),
        **fields,
    }
    _lines.append(orjson.dumps(entry, option=orjson.OPT_APPEND_NEWLINE))
    _start_writer()


def flush() -> None:
    """Write what has been recorded."""
    with suppress(IndexError, OSError, ValueError):
        if text := b"".join([_lines.popleft() for _ in range(len(_lines))]):
            sys.stderr.write(text.decode())
            sys.stderr.flush()


@cache
def _start_writer() -> None:
    def write() -> None:
        while True:
            time.sleep(_FLUSH_SECONDS)
            flush()

    threading.Thread(target=write, name="log", daemon=True).start()
    atexit.register(flush)
