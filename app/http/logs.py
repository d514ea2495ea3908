"""JSON lines on standard error, written by a thread so that a slow reader stalls no request."""

import atexit
import logging
import queue
import time
from contextlib import suppress
from contextvars import ContextVar
from functools import cache
from logging.handlers import QueueListener

import orjson

request_id: ContextVar[str] = ContextVar("request_id", default="")

_PAUSE_SECONDS = 0.1
_entries: queue.Queue[dict[str, object] | None] = queue.Queue(20_000)


class _Writer(QueueListener):
    """Makes the records too, and in bursts, so that a request pays only for queueing its entry."""

    def dequeue(self, block: bool) -> logging.LogRecord:
        while _entries.empty():
            time.sleep(_PAUSE_SECONDS)
        return super().dequeue(block)

    def prepare(self, record: object) -> logging.LogRecord:
        return logging.makeLogRecord({"msg": orjson.dumps(record).decode()})


def log(event: str, **fields: object) -> None:
    """Record an event. Callers pass names and numbers, never a key, a body or an array."""
    _writer()
    with suppress(queue.Full):
        _entries.put_nowait(
            {
                "time": round(time.time(), 3),
                "event": event,
                "request_id": request_id.get(),
                **fields,
            }
        )


@atexit.register
def flush() -> None:
    """Write what has been recorded, unless nobody is reading."""
    if _writer.cache_info().currsize and not _entries.full():
        _writer().stop()
        _writer.cache_clear()


@cache
def _writer() -> _Writer:
    writer = _Writer(_entries, logging.StreamHandler())
    writer.start()
    return writer
