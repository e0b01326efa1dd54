"""WS /stream/{carrier}/{agent}: joins a carrier's socket to a call."""

import asyncio
import logging
import re
import time
from http import HTTPStatus
from math import inf
from typing import Any
from urllib.parse import parse_qsl, unquote

from uvicorn.server import ServerState
from websockets.http11 import Request

from worker import UserError
from worker.audio.formats import OURS, Transcoder
from worker.call.vocabulary import Disconnected, KeyPressed
from worker.carriers.control import UnconfirmedError
from worker.carriers.pacer import Pacer
from worker.carriers.streams import CODECS
from worker.carriers.wire import Complaint, FullError, Started, StreamError
from worker.credentials import credential, same
from worker.runtime.live import LiveCall
from worker.server.socket import Socket
from worker.server.switchboard import Switchboard
from worker.services import ServiceError

log = logging.getLogger(__name__)

START_SECONDS = 5.0
# A key makes us send a whole prompt, so it counts for more against the rate limit.
KEY_UNITS = 20

_PATH = re.compile(r"/stream/([^/]+)/([^/]+)/?")


class Stream(Socket):
    def __init__(self, switchboard: Switchboard, server_state: ServerState, **_: Any) -> None:
        super().__init__(server_state.connections)
        self._switchboard = switchboard
        self._call: LiveCall | None = None
        self._pacer: Pacer | None = None
        self._inbound: Transcoder | None = None
        self._outlives_stream = self._has_complained = False
        # Until the stream starts, its deadline; from then on, when the carrier will have room for more.
        self._timer: asyncio.TimerHandle | None = asyncio.get_running_loop().call_later(
            START_SECONDS, self.fail, f"the stream did not start within {START_SECONDS:g} s"
        )

    def on_request(self, request: Request) -> tuple[HTTPStatus, str] | None:
        path, _, query = request.path.partition("?")
        if not (match := _PATH.fullmatch(path)):
            return HTTPStatus.NOT_FOUND, "streams are at /stream/{carrier}/{agent}"
        self._carrier, self._agent = match[1], unquote(match[2])
        if unknown := self._switchboard.unknown(self._carrier, self._agent):
            return HTTPStatus.NOT_FOUND, unknown
        self._query = dict(parse_qsl(query, keep_blank_values=True))
        self._codec = CODECS[self._carrier](self._query)
        headers = (
            *request.headers.get_all("Authorization"),
            *request.headers.get_all("X-Telnyx-Streaming-Auth-Token"),
        )
        tokens = [self._query.get("token"), *map(credential, headers)]
        self._trusted = any(same(token, self._switchboard.stream_token) for token in tokens)
        # A proxy may have put its own credential in the header, with ours still to come in `start`.
        if tokens[0] and not self._trusted:
            return HTTPStatus.FORBIDDEN, "wrong stream token"
        try:
            self._switchboard.admission.greet(self, may_have_ticket=not self._trusted)
        except FullError as error:
            return HTTPStatus.SERVICE_UNAVAILABLE, str(error)
        return None

    def on_message(self, data: bytes, is_binary: bool) -> None:
        received = data if is_binary and self._codec.is_binary else self._codec.receive(data)
        if isinstance(received, bytes):
            if self._call:
                self._call.hear(self._inbound.add(received) if self._inbound else received)
        elif isinstance(received, Started):
            self._start(received)
        elif received is None:
            self.flush()  # The carrier may have said that it has room again.
        elif isinstance(received, Complaint):
            if self._call and not self._has_complained:
                log.warning(
                    "call %r drew error %s from %s", self._call.session.run_id, received.code, self._carrier
                )
                self._has_complained = True
        elif self._call:
            self.spend(KEY_UNITS if isinstance(received, KeyPressed) else 0)
            self._outlives_stream &= not isinstance(received, Disconnected)
            self._call.feed(received)
        elif isinstance(received, Disconnected):
            raise StreamError("the stream stopped before it started")

    def _start(self, started: Started) -> None:
        if self._pacer:
            raise StreamError("the stream started twice")
        self._stop_timer()
        started.parameters = self._query | started.parameters
        self._started, self._pacer = started, Pacer(self._codec)
        self._inbound = None if self._codec.inbound == OURS else Transcoder(self._codec.inbound, OURS)
        self._outlives_stream = "ticket" not in started.parameters
        self._call, opening = self._switchboard.admit(
            self._carrier, self._agent, started, self._trusted, self
        )
        self._call.feed(opening)

    def on_fault(self, cause: str) -> None:
        if self._call:
            self._call.feed(Disconnected("stream_error", f"The stream was dropped: {cause}."))
        else:
            log.warning("stream refused: %s", cause)

    def connection_lost(self, exc: Exception | None) -> None:
        if self._call:
            self._outlives_stream = False
            self._call.feed(Disconnected())
            self._call = None
        self._switchboard.admission.arriving.pop(self, None)
        self._stop_timer()
        super().connection_lost(exc)

    def shutdown(self) -> None:
        """uvicorn calls this on each of its connections when it is told to stop."""
        if self._call:
            self._call.feed(Disconnected("worker_stopped"))
        self.close()

    def next_message(self) -> tuple[bytes, bool] | None:
        if not self._pacer:
            return None
        message = self._pacer.next(now := time.monotonic())
        if not (message or self._timer) and (resume_at := self._pacer.resume_at) < inf:
            self._timer = asyncio.get_running_loop().call_later(resume_at - now, self._resume)
        return message

    def _resume(self) -> None:
        self._timer = None
        self.flush()

    def _stop_timer(self) -> None:
        if self._timer:
            self._timer.cancel()
        self._timer = None

    # The call's `Line`.

    def play(self, audio: bytes) -> None:
        assert self._pacer
        self._pacer.play(audio)

    def mark(self, id: int) -> None:
        assert self._pacer
        self._pacer.mark(id)

    def clear(self) -> None:
        assert self._pacer
        self._pacer.clear()
        self._stop_timer()

    async def transfer(self, number: str) -> None:
        board, outlives, self._outlives_stream = self._switchboard, self._outlives_stream, False
        try:
            if request := board.accounts[self._carrier].transfer(self._started, number, board.public_url):
                await board.control.send(request)
        except UserError as error:
            # If the carrier may have acted, the call is no longer ours to hang up.
            self._outlives_stream = outlives and not isinstance(error, UnconfirmedError)
            raise ServiceError(str(error)) from error

    def hang_up(self) -> None:
        if self._outlives_stream:
            self._switchboard.hang_up(self._carrier, self._started)
        self.close(last_words=self._codec.hang_up())
