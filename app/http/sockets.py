"""Uvicorn's WebSocket connection, with a bound on its memory and on a client that stops reading."""

import asyncio
from typing import Any, ClassVar

from uvicorn.protocols.websockets.websockets_sansio_impl import WebSocketsSansIOProtocol

from rispilot.app.http.logs import log

MESSAGE_BYTES = 16 * 2**20
# In a message that is one piece of a binary answer: whether it is the first, and whether the last.
PIECE = "rispilot.piece"
_STALLED_SECONDS = 15.0
# What all streams together may hold of their messages. One that holds little is never dropped.
_ALL_BYTES, _LITTLE = 16 * MESSAGE_BYTES, 2**20


class BoundedSocket(WebSocketsSansIOProtocol):
    """Holds a message or two and a piece or two of their answer."""

    _held_by_all: ClassVar[list[int]] = [0]
    _held = 0
    _watch: asyncio.TimerHandle | None = None

    def data_received(self, data: bytes) -> None:
        self._hold(self._held + len(data))
        if self._held > _LITTLE and self._held_by_all[0] > _ALL_BYTES:
            return self._drop("stream_over_budget")
        super().data_received(data)

    async def receive(self) -> Any:
        self._hold(0)  # The last message has been answered.
        return await super().receive()

    async def send(self, message: Any) -> None:
        if PIECE not in message:
            return await super().send(message)
        await self.writable.wait()
        if self.disconnected or self.transport.is_closing():
            raise ConnectionResetError
        first, last = message[PIECE]
        (self.conn.send_binary if first else self.conn.send_continuation)(message["bytes"], last)
        self.transport.writelines(self.conn.data_to_send())

    def pause_writing(self) -> None:
        super().pause_writing()
        self._expect_progress(float("inf"))

    def resume_writing(self) -> None:
        super().resume_writing()
        self._stop_watching()

    def shutdown(self) -> None:
        if self.writable.is_set():
            return super().shutdown()
        self.transport.abort()  # Closing would wait for a client that is not reading.

    def connection_lost(self, exc: Exception | None) -> None:
        self._hold(0)
        self._stop_watching()
        super().connection_lost(exc)

    def _expect_progress(self, before: float) -> None:
        if (unsent := self.transport.get_write_buffer_size()) >= before:
            return self._drop("stream_stalled")
        self._watch = self.loop.call_later(_STALLED_SECONDS, self._expect_progress, unsent)

    def _stop_watching(self) -> None:
        if self._watch is not None:
            self._watch.cancel()

    def _hold(self, size: int) -> None:
        self._held_by_all[0] += size - self._held
        self._held = size

    def _drop(self, event: str) -> None:
        log(event)
        self.transport.abort()
