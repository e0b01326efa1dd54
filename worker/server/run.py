"""Puts the worker together, on one port."""

import asyncio
import logging
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, closing
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path

from worker.audio.vad import Silero
from worker.graph.built_ins import zone_names
from worker.hosting import hosting, listening
from worker.open_files import SPARE, raise_open_file_limit
from worker.records.store import Store
from worker.records.writer import Writer
from worker.server.api import build_app
from worker.server.stream import Stream
from worker.server.switchboard import Switchboard
from worker.server.tokens import ensure_token, prepare_data_dir
from worker.services.catalogue import Kit

log = logging.getLogger(__name__)

CALLS_A_CORE = 1500
SOCKETS_A_SPOKEN_CALL = 4  # The carrier, a recogniser, a model and a voice.


@dataclass(frozen=True)
class Settings:
    host: str
    port: int
    data_dir: Path
    api_token: str = field(default="", repr=False)
    stream_token: str = field(default="", repr=False)
    twilio_auth_token: str = field(default="", repr=False)
    public_url: str = ""
    max_calls: int = 0  # 0 leaves it to the load.
    record_audio: bool = False
    keep_days: float = 0  # 0 keeps calls for ever.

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


@asynccontextmanager
async def running(settings: Settings, kits: list[Kit], vad: Silero) -> AsyncIterator[Worker]:
    """Takes calls inside the block. Leaving it ends those still live, and saves their results."""
    with (
        listening(settings.host, settings.port) as (listener, local_url),
        closing(Store(settings.data_dir)) as store,
    ):
        public_url = settings.public_url or local_url
        writer = Writer(store, [kit.agent for kit in kits], settings.record_audio, settings.keep_days)
        switchboard = Switchboard(
            kits, vad, writer, settings.stream_token, _most_calls(settings.max_calls, kits)
        )
        app = build_app(switchboard, public_url, settings.api_token, settings.twilio_auth_token)
        zone_names()  # Reads the disk, so not while a call waits.
        watching = asyncio.create_task(switchboard.strain.watch())
        try:
            async with (
                writer.running(),
                hosting(app, listener, ws=partial(Stream, switchboard), timeout_graceful_shutdown=5),
            ):
                yield Worker(switchboard, local_url, public_url)
        finally:
            watching.cancel()


def _most_calls(asked: int, kits: list[Kit]) -> int:
    sockets_a_call = SOCKETS_A_SPOKEN_CALL if any(kit.recogniser for kit in kits) else 1
    room = max(1, raise_open_file_limit() // sockets_a_call)
    if room < (wanted := asked or CALLS_A_CORE):
        fix = f"Set ulimit -n, or LimitNOFILE, to {wanted * sockets_a_call + SPARE}."
        log.warning("The open-file limit leaves room for only %d calls. %s", room, fix)
    return min(asked or room, room)
