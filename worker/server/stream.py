"""WS /stream/{carrier}/{agent}: joins a carrier's socket to a call."""

import asyncio
import logging
import re
from http import HTTPStatus
from typing import Any
from urllib.parse import parse_qsl, unquote

from uvicorn.server import ServerState
from websockets.http11 import Request

from worker.call.vocabulary import Connected, Disconnected, KeyPressed
from worker.carriers.twilio import TwilioCodec
from worker.carriers.wire import Started, StreamError
from worker.runtime.live import LiveCall
from worker.server.access import credential, same
from worker.server.socket import Socket
from worker.server.switchboard import Switchboard

log = logging.getLogger(__name__)

START_SECONDS = 5.0
# A key makes us send a whole prompt, so it counts for more against the rate limit.
KEY_UNITS = 20

_PATH = re.compile(r"/stream/([^/]+)/([^/]+)/?")


class Stream(Socket):
    def __init__(self, switchboard: Switchboard, server_state: ServerState, **_: Any) -> None:
        super().__init__(server_state.connections)
        self._switchboard = switchboard
        self._codec = TwilioCodec()
        self._agent = ""
        self._query: dict[str, str] = {}
        self._trusted = False
        self._call: LiveCall | None = None
        self._start_timer = asyncio.get_running_loop().call_later(
            START_SECONDS, self.fail, f"the stream did not start within {START_SECONDS:g} s"
        )

    def on_request(self, request: Request) -> tuple[HTTPStatus, str] | None:
        path, _, query = request.path.partition("?")
        if not (match := _PATH.fullmatch(path)):
            return HTTPStatus.NOT_FOUND, "streams are at /stream/{carrier}/{agent}"
        if unknown := self._switchboard.unknown(match[1], agent := unquote(match[2])):
            return HTTPStatus.NOT_FOUND, unknown
        if not self._switchboard.reserved and (cause := self._switchboard.full):
            self._switchboard.refused.inc()
            return HTTPStatus.SERVICE_UNAVAILABLE, cause
        self._agent, self._query = agent, dict(parse_qsl(query, keep_blank_values=True))
        tokens = [self._query.get("token"), *map(credential, request.headers.get_all("Authorization"))]
        self._trusted = any(same(token, self._switchboard.stream_token) for token in tokens)
        # A proxy may have put its own credential in the header, with ours still to come in `start`.
        return (HTTPStatus.FORBIDDEN, "wrong stream token") if tokens[0] and not self._trusted else None

    def on_message(self, data: bytes) -> None:
        if isinstance(received := self._codec.receive(data), bytes):
            if self._call:
                self._call.hear(received)
        elif isinstance(received, Started):
            self._call = self._switchboard.admit(self._agent, received, self._query, self._trusted, self)
            self._start_timer.cancel()
            self._call.feed(Connected())
        elif received and self._call:
            self.spend(KEY_UNITS if isinstance(received, KeyPressed) else 0)
            self._call.feed(received)
        elif isinstance(received, Disconnected):
            raise StreamError("the stream stopped before it started")

    def on_fault(self, cause: str) -> None:
        if self._call:
            self._call.feed(Disconnected("stream_error", cause))
        else:
            log.warning("stream refused: %s", cause)

    def connection_lost(self, exc: Exception | None) -> None:
        self._start_timer.cancel()
        if self._call:
            self._call.feed(Disconnected())
            self._call = None
        super().connection_lost(exc)

    def shutdown(self) -> None:
        """uvicorn calls this on each of its connections when it is told to stop."""
        if self._call:
            self._call.feed(Disconnected("worker_stopped"))
        self.close()

    # The call's `Line`.

    def play(self, audio: bytes) -> None:
        self.send(self._codec.play(audio))

    def mark(self, id: int) -> None:
        self.send(iter([self._codec.mark(id)]))

    def clear(self) -> None:
        self.send_instead(self._codec.clear())

    def hang_up(self) -> None:
        self.close()
