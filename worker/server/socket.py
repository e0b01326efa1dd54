"""A WebSocket that uvicorn hands over after the upgrade request.

It is a plain protocol on websockets' sans-I/O core, so a frame reaches its call with no task switch or queue.
"""

import asyncio
import logging
import time
from abc import abstractmethod
from collections import deque
from collections.abc import Iterator
from http import HTTPStatus
from typing import Any, cast

from websockets.frames import DATA_OPCODES, CloseCode, Frame
from websockets.http11 import Request
from websockets.protocol import State
from websockets.server import ServerProtocol

from worker.carriers.wire import FullError, StreamError

MAX_MESSAGE_BYTES = 256_000
# Ten times what a call sends, so that a burst after a stall on the network still fits.
RATE_UNITS, RATE_SECONDS, UNIT_BYTES = 5000, 10.0, 512
SLICE_BYTES = 32_000
SEND_SECONDS = 10.0
CLOSE_SECONDS = 2.0

# At debug level, websockets would log each handshake with its token.
_QUIET = logging.Logger("websockets", logging.ERROR)


class Socket(asyncio.Protocol):
    def __init__(self, connections: set[Any]) -> None:
        self._connections = connections
        self._ws = ServerProtocol(max_size=MAX_MESSAGE_BYTES, logger=_QUIET)
        self._fragments: list[bytes] = []
        self._outbox: deque[Iterator[bytes]] = deque()
        self._stalled: asyncio.TimerHandle | None = None
        self._closing: asyncio.TimerHandle | None = None
        self.units_left, self._refilled_at = RATE_UNITS, time.monotonic()

    @abstractmethod
    def on_request(self, request: Request) -> tuple[HTTPStatus, str] | None:
        """Returns why the handshake is refused, if it is."""

    @abstractmethod
    def on_message(self, data: bytes) -> None: ...

    @abstractmethod
    def on_fault(self, cause: str) -> None:
        """The peer misbehaved, and the socket is closing."""

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self._transport = cast(asyncio.Transport, transport)
        self._connections.add(self)

    def data_received(self, data: bytes) -> None:
        if len(data) > SLICE_BYTES:  # So that a flood meets the rate limit before it is all parsed.
            for start in range(0, len(data), SLICE_BYTES):
                self.data_received(data[start : start + SLICE_BYTES])
            return
        if self.units_left < 0:
            return
        ws = self._ws
        ws.receive_data(data)
        try:
            self._check_protocol()
            for event in ws.events_received():
                if not isinstance(event, Frame):
                    self._shake_hands(cast(Request, event))
                    continue
                self.units_left -= 1 + len(event.data) // UNIT_BYTES
                if event.opcode in DATA_OPCODES and not self._closing:
                    if event.fin and not self._fragments:
                        self.on_message(bytes(event.data))
                    else:
                        self._reassemble(event)
                if self.units_left < 0:
                    self._refill()
        except StreamError as error:
            self.fail(
                str(error),
                CloseCode.TRY_AGAIN_LATER if isinstance(error, FullError) else CloseCode.POLICY_VIOLATION,
            )
        if ws.writes:
            self._write()

    def _shake_hands(self, request: Request) -> None:
        if refusal := self.on_request(request):
            self._ws.send_response(self._ws.reject(refusal[0], f"{refusal[1]}\n"))
            raise StreamError(refusal[1])
        self._ws.send_response(self._ws.accept(request))
        self._check_protocol()

    def _check_protocol(self) -> None:
        if error := self._ws.parser_exc or self._ws.handshake_exc:
            raise StreamError(f"bad WebSocket traffic: {type(error).__name__}")

    def _reassemble(self, frame: Frame) -> None:
        self._fragments.append(bytes(frame.data))
        if frame.fin:
            message, self._fragments = b"".join(self._fragments), []
            self.on_message(message)

    def _refill(self) -> None:
        if (now := time.monotonic()) - self._refilled_at < RATE_SECONDS:
            raise StreamError("the peer sent ten times more than a call does")
        self.units_left, self._refilled_at = RATE_UNITS, now

    def send(self, messages: Iterator[bytes]) -> None:
        """Queues text messages for `flush`. They are built only as fast as the peer reads."""
        self._outbox.append(messages)

    def send_instead(self, message: bytes) -> None:
        """Queues a message in place of all those that have not gone."""
        self._outbox = deque([iter([message])])

    def flush(self) -> None:
        pending = 0
        while self._outbox and not self._stalled and self._ws.state is State.OPEN:
            if (message := next(self._outbox[0], None)) is None:
                self._outbox.popleft()
                continue
            self._ws.send_text(message)
            if (pending := pending + len(message)) > 2 * SLICE_BYTES:
                self._write()
                pending = 0
        self._write()

    def _write(self) -> None:
        chunks = self._ws.data_to_send()
        if chunks and not self._transport.is_closing():
            self._transport.write(b"".join(chunks))
            if not chunks[-1]:  # websockets' way of asking for the end of the connection.
                self.close()
                self._transport.close()

    def pause_writing(self) -> None:
        self._stalled = asyncio.get_running_loop().call_later(
            SEND_SECONDS, self.fail, "the peer stopped reading"
        )

    def resume_writing(self) -> None:
        if self._stalled:
            self._stalled.cancel()
        self._stalled = None
        self.flush()

    def fail(self, cause: str, code: int = CloseCode.POLICY_VIOLATION) -> None:
        if not self._closing:
            self.close(code, cause)
            self.on_fault(cause)

    def close(self, code: int = CloseCode.NORMAL_CLOSURE, reason: str = "") -> None:
        if not self._closing:
            self._closing = asyncio.get_running_loop().call_later(CLOSE_SECONDS, self._transport.abort)
            if self._ws.state is State.OPEN:
                self._ws.send_close(code, ascii(reason)[1:-1][:120])
            self._write()

    def connection_lost(self, exc: Exception | None) -> None:
        self._connections.discard(self)
        for timer in (self._stalled, self._closing):
            if timer:
                timer.cancel()
