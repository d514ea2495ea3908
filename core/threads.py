"""Keep BLAS to one thread for a while, and then leave it as it was.

On matrices of our sizes, NumPy's and SciPy's thread pools slow each other many times over.
"""

from collections.abc import Iterator
from contextlib import contextmanager

import scipy.linalg  # noqa: F401 - loads SciPy's BLAS, so that it is found
from threadpoolctl import ThreadpoolController

from rispilot.core.locks import Lock

_LIBRARIES = ThreadpoolController().select(user_api="blas").lib_controllers
_lock = Lock()
_inside: set[object] = set()
_original: list[int] = []


@contextmanager
def one_blas_thread() -> Iterator[None]:
    """The setting belongs to the whole process, so the last caller to leave restores it."""
    caller = object()
    try:
        with _lock.held():
            _inside.add(caller)
            _original[:] = _original or [library.num_threads for library in _LIBRARIES]
            for library in _LIBRARIES:
                library.set_num_threads(1)
        yield
    finally:
        try:
            _leave(caller)
        except KeyboardInterrupt:
            _leave(caller)
            raise


def _leave(caller: object) -> None:
    with _lock.held():
        _inside.discard(caller)
        if not _inside:
            for library, threads in zip(_LIBRARIES, _original, strict=False):
                library.set_num_threads(threads)
            _original.clear()
