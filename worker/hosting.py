"""Runs uvicorn inside an event loop that has other work."""

import asyncio
import gc
import socket
from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager, contextmanager, nullcontext
from typing import Any

import uvicorn
from fastapi import FastAPI

from worker import UserError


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
    server = _Server(uvicorn.Config(app, lifespan="off", log_config=None, access_log=False, **options))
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
