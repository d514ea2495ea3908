"""Show that a long command is alive, and how far it has come."""

import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from tqdm import tqdm

_QUIET_SECONDS = 2.0
# A log file keeps every line that a terminal would draw over.
_TERMINAL_SECONDS, _LOG_SECONDS = 0.5, 5.0


@contextmanager
def progress(doing: str, total: int | None = None, unit: str = "") -> Iterator[tqdm[Any]]:
    """Yield a bar for `total` steps, or a clock without. It ticks during a long step too."""
    tick = _TERMINAL_SECONDS if sys.stderr.isatty() else _LOG_SECONDS
    style = None if total else "{desc}: {elapsed}"
    done = threading.Event()
    with tqdm(
        desc=doing,
        total=total,
        unit=unit,
        bar_format=style,
        delay=_QUIET_SECONDS,
        mininterval=min(tick, _QUIET_SECONDS),
        miniters=0,
        smoothing=0,
        leave=False,
    ) as bar:

        def keep_ticking() -> None:
            pause = _QUIET_SECONDS + 0.1
            while not done.wait(pause):
                bar.update(0)
                pause = tick

        (ticker := threading.Thread(target=keep_ticking, daemon=True)).start()
        try:
            yield bar
        finally:
            done.set()
            ticker.join()
