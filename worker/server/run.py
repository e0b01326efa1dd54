"""Puts the worker together, on one port."""

import asyncio
import logging
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager, closing
from dataclasses import dataclass, replace
from functools import partial

from worker.audio.vad import Silero
from worker.graph.built_ins import zone_names
from worker.hosting import hosting, listening
from worker.open_files import SPARE, raise_open_file_limit
from worker.records.store import Store
from worker.records.writer import Writer
from worker.server import probes
from worker.server.api import build_app
from worker.server.broker import Broker
from worker.server.dialling import Dialler
from worker.server.events import Courier
from worker.server.results import Postman
from worker.server.settings import Settings
from worker.server.stream import Stream
from worker.server.switchboard import Switchboard
from worker.services.catalogue import Kit

log = logging.getLogger(__name__)

CALLS_A_CORE = 1500
SOCKETS_A_SPOKEN_CALL = 4  # The carrier, a recogniser, a model and a voice.


@dataclass(frozen=True)
class Worker:
    switchboard: Switchboard
    local_url: str


@asynccontextmanager
async def running(settings: Settings, kits: list[Kit], vad: Silero) -> AsyncIterator[Worker]:
    """Takes calls inside the block. Leaving it ends those still live, and saves their results."""
    with (
        listening(settings.host, settings.port) as (listener, local_url),
        closing(Store(settings.data_dir)) as store,
    ):
        agents = [kit.agent for kit in kits]
        broker = Broker(settings.mqtt, settings.mqtt_ca) if settings.mqtt else None
        postman = Postman(store, agents, broker, settings.webhook_token)
        writer = Writer(store, agents, settings.record_audio, settings.keep_days, postman.targets)
        settings = replace(settings, max_calls=_most_calls(settings.max_calls, kits))
        switchboard = Switchboard(settings, local_url, kits, vad, writer, broker)
        dialler = Dialler(switchboard, settings.from_number)
        app = build_app(switchboard, dialler, Courier(switchboard, broker), settings.api_token)
        app.include_router(probes.routes(switchboard, settings.api_token))
        zone_names()  # Reads the disk, so not while a call waits.
        async with AsyncExitStack() as stack:
            stack.push_async_callback(postman.close)
            chores = [switchboard.strain.watch(), dialler.sweep(), postman.keep_delivering()]
            tasks = list(map(asyncio.create_task, chores + ([broker.stay_connected()] if broker else [])))
            stack.push_async_callback(_stop, tasks)
            stack.push_async_callback(postman.finish)
            await stack.enter_async_context(writer.running())
            stack.push_async_callback(switchboard.close)
            async with hosting(app, listener, ws=partial(Stream, switchboard), timeout_graceful_shutdown=5):
                yield Worker(switchboard, local_url)


async def _stop(tasks: list[asyncio.Task[None]]) -> None:
    for task in tasks:
        task.cancel()
    await asyncio.wait(tasks)


def _most_calls(asked: int, kits: list[Kit]) -> int:
    sockets_a_call = SOCKETS_A_SPOKEN_CALL if any(kit.recogniser for kit in kits) else 1
    room = max(1, raise_open_file_limit() // sockets_a_call)
    if room < (wanted := asked or CALLS_A_CORE):
        fix = f"Set ulimit -n, or LimitNOFILE, to {wanted * sockets_a_call + SPARE}."
        log.warning("The open-file limit leaves room for only %d calls. %s", room, fix)
    return min(asked or room, room)
