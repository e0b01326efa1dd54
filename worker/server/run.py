"""Puts the worker together, on one port."""

import asyncio
import gc
import socket
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, nullcontext
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import Any, cast

import uvicorn

from worker import UserError
from worker.audio.vad import Silero
from worker.graph.agent import Agent
from worker.graph.built_ins import zone_names
from worker.records.store import Store
from worker.runtime.clips import Clips
from worker.runtime.listener import Detector
from worker.server.api import build_app
from worker.server.stream import Stream
from worker.server.switchboard import Switchboard
from worker.server.tokens import ensure_token, prepare_data_dir


@dataclass(frozen=True)
class Settings:
    host: str
    port: int
    data_dir: Path
    api_token: str = field(default="", repr=False)
    stream_token: str = field(default="", repr=False)
    twilio_auth_token: str = field(default="", repr=False)
    public_url: str = ""

    def with_tokens(self) -> "Settings":
        prepare_data_dir(self.data_dir)
        return replace(
            self,
            api_token=self.api_token.strip() or ensure_token(self.data_dir, "api"),
            stream_token=self.stream_token.strip() or ensure_token(self.data_dir, "stream"),
            twilio_auth_token=self.twilio_auth_token.strip(),
        )


@dataclass(frozen=True)
class Worker:
    switchboard: Switchboard
    local_url: str
    public_url: str


class _Server(uvicorn.Server):
    def capture_signals(self) -> Any:
        return nullcontext()  # uvicorn would raise them again before the last results were saved.


@asynccontextmanager
async def running(
    settings: Settings, agents: list[Agent], clips: Clips, vad: Silero
) -> AsyncIterator[Worker]:
    """Takes calls inside the block. Leaving it ends those still live, and saves their results."""
    family = socket.AF_INET6 if ":" in settings.host else socket.AF_INET
    try:
        listener = socket.create_server((settings.host, settings.port), family=family, backlog=2048)
    except OSError as error:
        raise UserError(f"Cannot listen: {error.strerror}. Choose another --host or --port.") from error
    with listener:
        host = f"[{settings.host}]" if ":" in settings.host else settings.host
        local_url = f"http://{host}:{listener.getsockname()[1]}"
        public_url = settings.public_url or local_url
        store = Store(settings.data_dir / "calls.sqlite")
        switchboard = Switchboard(
            {a.name: a for a in agents}, clips, Detector(vad), store, settings.stream_token
        )
        config = uvicorn.Config(
            build_app(switchboard, public_url, settings.api_token, settings.twilio_auth_token),
            ws=cast(Any, partial(Stream, switchboard)),
            lifespan="off",
            log_config=None,
            access_log=False,  # A query can hold a token.
            timeout_graceful_shutdown=5,
        )
        zone_names()  # Reads the disk, so not while a call waits.
        gc.freeze()  # Full collections would otherwise walk every imported object, and pause every call.
        server = _Server(config)
        serving = asyncio.create_task(server.serve([listener]))
        try:
            yield Worker(switchboard, local_url, public_url)
        finally:
            server.should_exit = True
            await serving
            await store.close()
