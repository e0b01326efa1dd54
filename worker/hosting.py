"""Runs uvicorn inside an event loop that has other work."""

import asyncio
import gc
import socket
from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager, contextmanager, nullcontext
from typing import Any

import uvicorn
from fastapi import FastAPI
from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol

from worker import UserError

HEAD_SECONDS, MAX_HEAD_BYTES = 10.0, 64_000


class _Http(HttpToolsProtocol):
    """uvicorn would wait for ever for a request's head, and keep one of any size."""

    _head_bytes: int | None = 0  # None once the head is whole.

    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        super().connection_made(transport)
        self._late = self.loop.call_later(HEAD_SECONDS, transport.abort)

    def data_received(self, data: bytes | memoryview) -> None:
        if self._late.cancelled() and self._head_bytes == 0:
            self._late = self.loop.call_later(HEAD_SECONDS, self.transport.abort)
        super().data_received(data)
        if self._head_bytes is not None and not self._late.cancelled():
            self._head_bytes += len(data)
            if self._head_bytes > MAX_HEAD_BYTES:
                self.send_400_response(f"The request's head is over the limit of {MAX_HEAD_BYTES:,} bytes.")

    def on_headers_complete(self) -> None:
        self._late.cancel()
        self._head_bytes = None
        super().on_headers_complete()

    def on_message_complete(self) -> None:
        self._head_bytes = 0
        super().on_message_complete()

    def connection_lost(self, exc: Exception | None) -> None:
        self._late.cancel()
        super().connection_lost(exc)


class _Server(uvicorn.Server):
    def capture_signals(self) -> Any:
        return nullcontext()  # uvicorn would raise them again before the last results were saved.


@contextmanager
def listening(host: str, port: int) -> Iterator[tuple[socket.socket, str]]:
    """A bound socket, and its URL."""
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        listener = socket.create_server((host, port), family=family, backlog=2048)
    except OSError as error:
        raise UserError(f"Cannot listen: {error.strerror}. Choose another --host or --port.") from error
    with listener:
        listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        yield listener, f"http://{f'[{host}]' if ':' in host else host}:{listener.getsockname()[1]}"


@asynccontextmanager
async def hosting(app: FastAPI, listener: socket.socket, **options: Any) -> AsyncIterator[None]:
    # No access log, because a query can hold a token.
    server = _Server(
        uvicorn.Config(app, http=_Http, lifespan="off", log_config=None, access_log=False, **options)
    )
    server.config.load()
    # A full collection pauses every call, so it skips what is loaded by now, and is rare.
    gc.freeze()
    gc.set_threshold(700, 10, 100)
    serving = asyncio.create_task(server.serve([listener]))
    try:
        yield
    finally:
        server.should_exit = True
        await serving
