"""Keep BLAS to one thread for a while, and then leave it as it was.

On matrices of our sizes, NumPy's and SciPy's thread pools slow each other many times over.
"""

import threading
from typing import Any

import scipy.linalg  # noqa: F401 - loads SciPy's BLAS, so that it is found
from threadpoolctl import ThreadpoolController


class _OneThread:
    """The setting belongs to the whole process, so the last thread to leave restores it."""

    def __init__(self) -> None:
        self._blas = ThreadpoolController().select(user_api="blas")
        self._lock, self._inside = threading.Lock(), 0
        self._limit: Any = None

    def __enter__(self) -> None:
        with self._lock:
            if not self._inside:
                self._limit = self._blas.limit(limits=1)
            self._inside += 1

    def __exit__(self, *_: object) -> None:
        with self._lock:
            self._inside -= 1
            if not self._inside:
                self._limit.restore_original_limits()


one_blas_thread = _OneThread()
