"""The transport of `rispilot.Local`: straight into the service layer, with arrays as arrays."""

import os
import sys
import weakref
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, nullcontext
from functools import cache
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from rispilot._errors import UnreachableError, refusal
from rispilot._transport import Connection, Fields, Transport
from rispilot.app.schemas import requests
from rispilot.app.schemas.fields import Model
from rispilot.app.schemas.wire import as_fields, validated
from rispilot.app.services.operations.stream import Stream
from rispilot.app.services.service import Service
from rispilot.app.settings import OwnLimits, Settings
from rispilot.app.statuses import refusal_of
from rispilot.app.store import open_store
from rispilot.app.store.sqlite import SqliteStore
from rispilot.codec import all_finite
from rispilot.core.compiled.jit import before_compiling
from rispilot.core.threads import one_blas_thread

ROUTES: dict[str, type[Model]] = {
    "POST /design": requests.DesignRequest,
    "POST /estimate": requests.EstimateRequest,
    "POST /beamform": requests.BeamRequest,
    "POST /kernel/update": requests.UpdateRequest,
    "POST /scenario/kernel": requests.ScenarioRequest,
    "POST /scenario/channels": requests.ChannelsRequest,
    "GET /links": requests.LinksRequest,
    "PUT /links/{link}": requests.PutLinkRequest,
    "GET /links/{link}": requests.GetLinkRequest,
    "DELETE /links/{link}": requests.DeleteLinkRequest,
    "GET /links/{link}/kernel": requests.LinkKernelRequest,
    "GET /links/{link}/history": requests.HistoryRequest,
    "GET /links/{link}/profile": requests.ProfileRequest,
    "GET /overview": requests.OverviewRequest,
}


class InProcess(Transport):
    """Neither side keeps an array that the other may change."""

    def __init__(self, data_dir: str | PathLike[str] | None) -> None:
        store = (
            SqliteStore(None)
            if data_dir is None
            else open_store(Settings(data_dir=Path(data_dir).expanduser()))
        )
        self.service = _refusing(lambda: Service(store, OwnLimits.of_this_machine()))
        self._process = None if data_dir is None else os.getpid()
        self._close = weakref.finalize(self, store.close)
        _refusing(store.ping)

    def call(self, route: str, fields: Fields) -> dict[str, Any]:
        self._require_open()
        return _refusing(lambda: self._perform(ROUTES[route], fields))

    def open_stream(self, design_id: str) -> Connection:
        self._require_open()

        def opened() -> Stream:
            with _working():
                return self.service.open_stream(
                    validated(requests.StreamOpening, {"design_id": design_id})
                )

        return _OpenStream(_refusing(opened))

    def close(self) -> None:
        self._close()

    def _perform(self, kind: type[Model], fields: Fields) -> dict[str, Any]:
        # An estimate keeps nothing of its request or reply, and its arrays are the largest.
        copy = kind is not requests.EstimateRequest
        request = validated(kind, _copied(fields) if copy else dict(fields))
        # One large product is all the faster for the caller's threads.
        with _working() if self.service.bare_products(request) is None else nullcontext():
            reply = self.service.perform(request)
        return dict(as_fields(reply or {}, lambda array: array.astype(complex, "C", copy=copy)))

    def _require_open(self) -> None:
        if not self._close.alive:
            raise UnreachableError("This Local has been closed. Make another.")
        # SQLite may damage a file through a connection that has crossed a fork.
        if self._process not in (None, os.getpid()):
            raise UnreachableError("This Local belongs to another process. Make one in each.")


class _OpenStream(Connection):
    def __init__(self, stream: Stream) -> None:
        self._stream: Stream | None = stream
        self.pilots, self.chains = stream.pilots, stream.chains
        self.subcarriers = stream.subcarriers

    def ask(self, fields: Fields) -> dict[str, Any]:
        reply = self._use(
            lambda stream: stream.add(validated(requests.StreamMessage, dict(fields)))
        )
        return dict(as_fields(reply, np.copy))

    def estimate_frames(self, frames: NDArray[np.complex64]) -> NDArray[np.complex64]:
        # Missing pilots call for new factorisations.
        with nullcontext() if all_finite(frames) else _working():
            return self._use(lambda stream: stream.estimate_frames(frames.reshape(len(frames), -1)))

    def close(self) -> None:
        self._stream = None

    def _use[Result](self, work: Callable[[Stream], Result]) -> Result:
        if (stream := self._stream) is None:
            raise UnreachableError("The stream has ended. Open another.")
        with np.errstate(all="ignore"):
            return _refusing(lambda: work(stream))


def _refusing[Result](work: Callable[[], Result]) -> Result:
    """Raise what the HTTP client would. A failure of our own keeps its traceback."""
    try:
        return work()
    except Exception as error:
        if (refused := refusal_of(error)) is not None:
            raise refusal(*refused) from None
        raise refusal(500, f"rispilot failed, and stored nothing: {error!r}") from error


def _copied(value: Any) -> Any:
    if isinstance(value, Mapping):
        return {name: _copied(item) for name, item in value.items()}
    if isinstance(value, list):
        return [_copied(item) for item in value]
    return value.copy() if isinstance(value, np.ndarray) else value


@contextmanager
def _working() -> Iterator[None]:
    """Work on one BLAS thread, and say once if code has to be compiled."""

    @cache
    def announce() -> None:
        print(
            "rispilot: compiling for this processor, once; it takes some seconds.", file=sys.stderr
        )

    previous = before_compiling.set(announce)
    try:
        with one_blas_thread():
            yield
    finally:
        before_compiling.reset(previous)
