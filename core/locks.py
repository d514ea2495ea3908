"""A lock that Ctrl-C cannot leave held."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager


class Lock:
    """In `with threading.Lock()`, Python 3.14 can be interrupted before the block is guarded."""

    def __init__(self) -> None:
        # This kind knows its owner, so releasing it in vain harms no other thread.
        self._lock = threading.RLock()

    @contextmanager
    def held(self) -> Iterator[None]:
        """Hold it for a block."""
        try:
            self._lock.acquire()
            yield
        finally:
            try:  # noqa: SIM105 - `suppress` is a call, which could be interrupted too
                self._lock.release()
            except RuntimeError:
                pass
