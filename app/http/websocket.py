"""The estimate stream."""

from contextlib import suppress
from functools import partial

import numpy as np
from fastapi import WebSocket, WebSocketDisconnect

from rispilot.app.errors import BusyError, InputError
from rispilot.app.http import metrics
from rispilot.app.http.dispatch import INLINE_BYTES, INLINE_PRODUCTS, Dispatcher
from rispilot.app.http.problems import explain
from rispilot.app.http.sockets import PIECE
from rispilot.app.schemas.requests import StreamMessage, StreamOpening
from rispilot.app.schemas.wire import parse, render
from rispilot.app.services.operations.stream import WIRE, Stream
from rispilot.codec import Encoding, dumps

# A product of many frames runs this much faster for each multiplication than one frame's does.
_BATCH_SPEEDUP = 16
_LONGEST_TEXT, _PIECE_BYTES = 2**20, 2**21


class _Session:
    """A connection's stream, once its first message has opened one."""

    def __init__(self, dispatcher: Dispatcher) -> None:
        self._dispatcher, self._limits = dispatcher, dispatcher.service.limits
        self._stream: Stream | None = None
        self._encoding: Encoding = "lists"
        self.answering = False

    async def text(self, body: bytes) -> bytes:
        stream = self._stream
        if len(body) > _LONGEST_TEXT:
            raise InputError("A text message holds one frame's pilots; send many frames in binary.")
        if stream is None:
            opening = parse(StreamOpening, body, self._limits)
            self._stream = await self._dispatcher.open_stream(opening)
            self._encoding = opening.encoding
            chains = {"rf_chains": self._stream.chains} if self._stream.chains > 1 else {}
            band = {"subcarriers": self._stream.subcarriers} if self._stream.subcarriers else {}
            return dumps({"pilots": self._stream.pilots} | chains | band)

        def add() -> bytes:
            return render(stream.add(parse(StreamMessage, body, self._limits)), self._encoding)

        pilots = len(body) // 128 + 1
        quick = len(body) <= INLINE_BYTES and pilots * stream.products_per_frame <= INLINE_PRODUCTS
        return await self._dispatcher.light(add, quick)

    async def binary(self, body: bytes, socket: WebSocket) -> None:
        """Answer in pieces, so that a long answer is never held whole."""
        stream = self._stream
        if stream is None:
            raise InputError('Open the stream first, with {"design_id": ...}.', "design_id")
        samples = (stream.subcarriers or 1) * stream.pilots * stream.chains
        frame_bytes = samples * WIRE.itemsize
        if not body or len(body) % frame_bytes:
            raise InputError(
                f"A binary message holds whole frames of {samples} complex64 samples, "
                f"{frame_bytes} bytes each; this one has {len(body)} bytes.",
                "received",
            )
        frames = np.frombuffer(body, WIRE).reshape(-1, samples)
        each = max(_PIECE_BYTES // stream.answer_bytes, 1)
        if len(frames) > each:
            await self._dispatcher.light(lambda: stream.check_frames(frames))
        for start in range(0, len(frames), each):
            part = frames[start : start + each]
            quick = len(part) * stream.products_per_frame <= INLINE_PRODUCTS * _BATCH_SPEEDUP
            channels = await self._dispatcher.light(partial(stream.estimate_frames, part), quick)
            self.answering = start + each < len(frames)
            places = not start, not self.answering
            await socket.send(
                {"type": "websocket.send", "bytes": channels.tobytes(), PIECE: places}
            )


async def estimate_stream(socket: WebSocket) -> None:
    """Answer each message in turn. A bad one gets a problem document, and the stream goes on."""
    dispatcher: Dispatcher = socket.app.state.dispatcher
    if dispatcher.streams >= dispatcher.service.limits.streams:
        busy = BusyError("Too many streams are open. Close one, or raise RISPILOT_MAX_STREAMS.")
        return await socket.send_denial_response(explain(busy).response())
    dispatcher.streams += 1
    try:
        with metrics.STREAMS.track_inprogress(), suppress(WebSocketDisconnect):
            await socket.accept()
            await _converse(socket, _Session(dispatcher))
    finally:
        dispatcher.streams -= 1


async def _converse(socket: WebSocket, session: _Session) -> None:
    while (message := await socket.receive())["type"] == "websocket.receive":
        kind, answer = "text" if message.get("bytes") is None else "binary", b""
        try:
            if kind == "text":
                answer = await session.text(message["text"].encode())
            else:
                await session.binary(message["bytes"], socket)
        except WebSocketDisconnect:
            return
        except Exception as error:
            kind, answer = "problem", bytes(explain(error).body)
        del message
        if session.answering:  # Half an answer has gone, and nothing else can follow it.
            return await socket.close(1011, "A later frame of this message could not be estimated.")
        if answer:
            await socket.send_text(answer.decode())
        metrics.MESSAGES.labels(kind).inc()
