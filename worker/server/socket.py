"""A WebSocket that uvicorn hands over after the upgrade request.

It is a plain protocol on websockets' sans-I/O core, so a frame reaches its call with no task switch or queue.
"""

import asyncio
import logging
import time
from abc import abstractmethod
from collections.abc import Sequence
from http import HTTPStatus
from typing import Any, cast

from websockets.frames import DATA_OPCODES, CloseCode, Frame, Opcode, apply_mask  # type: ignore[attr-defined]
from websockets.http11 import Request
from websockets.protocol import State
from websockets.server import ServerProtocol
from websockets.typing import Subprotocol

from worker.carriers.wire import FullError, StreamError

MAX_MESSAGE_BYTES = 256_000
# Ten times what a call sends, so that a burst after a stall on the network still fits.
RATE_UNITS, RATE_SECONDS, UNIT_BYTES = 5000, 10.0, 512
# More than this at once is a burst. It is read in slices, for a moment at a time, so other calls go on.
BURST_BYTES, SLICE_BYTES, TURN_SECONDS, REST_SECONDS = 8000, 2000, 0.001, 0.003
WRITE_BYTES = 64_000
SEND_SECONDS = 10.0
CLOSE_SECONDS = 2.0

# At debug level, websockets would log each handshake with its token.
_QUIET = logging.Logger("websockets", logging.ERROR)


def _first_offered(_: ServerProtocol, offered: Sequence[Subprotocol]) -> Subprotocol | None:
    """Asterisk names a subprotocol of its user's choosing, and drops a socket that does not agree to it."""
    return offered[0] if offered else None


class Socket(asyncio.Protocol):
    def __init__(self, connections: set[Any]) -> None:
        self._connections = connections
        self._ws = ServerProtocol(
            max_size=MAX_MESSAGE_BYTES, logger=_QUIET, select_subprotocol=_first_offered
        )
        self._fragments: list[bytes] = []
        self._unparsed = 0  # Bytes of an unfinished frame that the parser holds.
        self._is_binary = False  # The message that is in fragments.
        self._stalled: asyncio.TimerHandle | None = None
        self._closing: asyncio.TimerHandle | None = None
        self._units_left, self._refilled_at = RATE_UNITS, time.monotonic()

    @abstractmethod
    def on_request(self, request: Request) -> tuple[HTTPStatus, str] | None:
        """Returns why the handshake is refused, if it is."""

    @abstractmethod
    def on_message(self, data: bytes, is_binary: bool) -> None: ...

    @abstractmethod
    def next_message(self) -> tuple[bytes, bool] | None:
        """One to send, and whether it is binary. They are asked for only as fast as the peer reads."""

    @abstractmethod
    def on_fault(self, cause: str) -> None:
        """The peer misbehaved, and the socket is closing."""

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self._transport = cast(asyncio.Transport, transport)
        self._connections.add(self)

    def data_received(self, data: bytes) -> None:
        at, size = 0, len(data)
        if size > BURST_BYTES:
            self._transport.pause_reading()
            self._catch_up(data, 0)
            return
        try:
            # A whole frame of middling size, as every frame of audio is, skips the general parser.
            while not self._unparsed and size - at > 8 and 0x80 < data[at] <= 0x82 and data[at + 1] == 0xFE:
                if (
                    (end := at + 8 + (data[at + 2] << 8 | data[at + 3])) > size
                    or self._fragments
                    or self._closing
                ):
                    break
                self.spend(1 + (end - at) // UNIT_BYTES)
                self.on_message(apply_mask(data[at + 8 : end], data[at + 4 : at + 8]), data[at] == 0x82)
                at = end
            if at < size and self._units_left >= 0:
                self._parse(data[at:])
        except StreamError as error:
            self.fail(
                str(error),
                CloseCode.TRY_AGAIN_LATER if isinstance(error, FullError) else CloseCode.POLICY_VIOLATION,
            )

    def _catch_up(self, burst: bytes, at: int) -> None:
        if self._transport.is_closing():
            return
        if at >= len(burst):
            self._transport.resume_reading()
            return
        until = time.monotonic() + TURN_SECONDS
        while at < len(burst) and time.monotonic() < until:
            self.data_received(burst[at : (at := at + SLICE_BYTES)])
        asyncio.get_running_loop().call_later(REST_SECONDS, self._catch_up, burst, at)

    def _parse(self, data: bytes) -> None:
        self._unparsed += len(data)
        self._ws.receive_data(data)
        self._check_protocol()
        for event in self._ws.events_received():
            if not isinstance(event, Frame):
                self._unparsed = len(self._ws.reader.buffer)
                self._shake_hands(cast(Request, event))
                continue
            size = len(event.data)
            self._unparsed -= size + (6 if size < 126 else 8 if size < 65536 else 14)
            self.spend(1 + size // UNIT_BYTES)
            if event.opcode in DATA_OPCODES and not self._closing:
                self._is_binary = self._is_binary if self._fragments else event.opcode is Opcode.BINARY
                self._fragments.append(bytes(event.data))
                if event.fin:
                    message, self._fragments = b"".join(self._fragments), []
                    self.on_message(message, self._is_binary)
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

    def spend(self, units: int) -> None:
        self._units_left -= units
        if self._units_left < 0:
            if (now := time.monotonic()) - self._refilled_at < RATE_SECONDS:
                raise StreamError("the peer sent ten times more than a call does")
            self._units_left, self._refilled_at = RATE_UNITS, now

    def flush(self) -> None:
        pending = 0
        while not self._stalled and self._ws.state is State.OPEN and (message := self.next_message()):
            data, is_binary = message
            self._ws.send_binary(data) if is_binary else self._ws.send_text(data)
            if (pending := pending + len(data)) > WRITE_BYTES:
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

    def close(
        self, code: int = CloseCode.NORMAL_CLOSURE, reason: str = "", last_words: bytes | None = None
    ) -> None:
        if not self._closing:
            self._closing = asyncio.get_running_loop().call_later(CLOSE_SECONDS, self._transport.abort)
            if self._ws.state is State.OPEN:
                if last_words:
                    self._ws.send_text(last_words)
                self._ws.send_close(code, ascii(reason)[1:-1][:120])
        self._write()

    def connection_lost(self, exc: Exception | None) -> None:
        self._connections.discard(self)
        self._ws.parser.close()  # It refers back to the protocol, which only the collector could then free.
        for timer in (self._stalled, self._closing):
            if timer:
                timer.cancel()
