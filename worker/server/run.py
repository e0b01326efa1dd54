"""Puts the worker together, on one port."""

import asyncio
import logging
import time
from collections.abc import AsyncIterator, Iterator
from contextlib import AsyncExitStack, asynccontextmanager, closing, contextmanager
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

from worker import UserError
from worker.atomic import draft
from worker.audio.vad import Silero
from worker.graph.built_ins import zone_names
from worker.hosting import hosting, listening
from worker.metrics import Metrics
from worker.open_files import SPARE, raise_open_file_limit
from worker.records import portable, upkeep
from worker.records.redaction import Redactor
from worker.records.store import Store
from worker.records.writer import UnsavedError, Writer
from worker.server import probes
from worker.server.admission import Holding, Tally
from worker.server.api import build_app
from worker.server.broker import Broker
from worker.server.dialling import Dialler
from worker.server.events import Courier
from worker.server.processes import Seat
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
    metrics: Metrics
    postman: Postman

    def install(self, kit: Kit, redactor: Redactor) -> None:
        """New calls get this version. Live ones hold on to their own."""
        if old := self.switchboard.agents.get(kit.agent.name):
            del self.switchboard.writer.redactors[old.agent]
        self.switchboard.agents[kit.agent.name], self.switchboard.writer.redactors[kit.agent] = kit, redactor
        self.postman.serve(kit.agent)

    def withdraw(self, name: str) -> None:
        del self.switchboard.writer.redactors[self.switchboard.agents.pop(name).agent]

    async def drain(self, seconds: float) -> None:
        """Takes no new call, and returns once the last has ended or the time is up."""
        deadline = self.switchboard.writer.give_up_at = time.monotonic() + seconds
        log.info("Stopping once %d live calls have ended, or in %g s.", len(self.switchboard.live), seconds)
        await self.switchboard.admission.drain(deadline)


@asynccontextmanager
async def running(
    settings: Settings, kits: list[Kit], vad: Silero, seat: Seat | None = None
) -> AsyncIterator[Worker]:
    """Takes calls inside the block. Leaving it ends those still live, and saves their results."""
    async with AsyncExitStack() as stack:
        seat = seat or Seat(
            *stack.enter_context(listening(settings.host, settings.port)), Tally([*Holding()])
        )
        store = stack.enter_context(closing(Store(settings.data_dir, settings.store)))
        agents, metrics = [kit.agent for kit in kits], Metrics()
        broker = Broker(settings.mqtt, settings.mqtt_ca) if settings.mqtt else None
        postman = Postman(store, agents, broker, settings.webhook_token, metrics)
        stack.push_async_callback(postman.close)
        writer = Writer(store, agents, settings.record_audio, metrics, postman.targets)
        settings = replace(settings, max_calls=_most_calls(settings, kits))
        switchboard = Switchboard(settings, seat, kits, vad, writer, broker, metrics)
        dialler, admission = Dialler(switchboard, settings.from_number), switchboard.admission
        relay = broker or seat.siblings
        app = build_app(switchboard, dialler, Courier(switchboard, relay), settings.api_token)
        app.include_router(probes.routes(admission, metrics, settings.api_token))
        zone_names()  # Reads the disk, so not while a call waits.
        metrics.gauge("dialgraph_tasks", "asyncio tasks", lambda: len(asyncio.all_tasks()))
        chores = [admission.strain.watch(), admission.follow_tickets(store), metrics.keep_sharing()]
        chores += [upkeep.keep_watch(store, metrics), upkeep.keep_expiring(store, settings.keep_days)]
        chores += [dialler.sweep(), postman.keep_delivering(), *([relay.stay_connected()] if relay else [])]
        if broker:
            metrics.gauge(
                "dialgraph_broker_down", "1 while it is", lambda: not broker.is_connected, worst=True
            )
        stack.push_async_callback(_stop, list(map(asyncio.create_task, chores)))
        stack.push_async_callback(postman.finish)
        stack.enter_context(_rescuing(settings.data_dir))
        await stack.enter_async_context(writer.running())
        stack.push_async_callback(switchboard.close)
        async with hosting(app, seat.listener, ws=partial(Stream, switchboard), timeout_graceful_shutdown=5):
            yield Worker(switchboard, seat.local_url, metrics, postman)


async def _stop(tasks: list[asyncio.Task[None]]) -> None:
    for task in tasks:
        task.cancel()
    await asyncio.wait(tasks)


@contextmanager
def _rescuing(data_dir: Path) -> Iterator[None]:
    try:
        yield
    except UnsavedError as error:
        path = data_dir / f"unsaved-{time.time_ns()}.jsonl"
        with draft(path, (line for each in error.recordings for line in portable.lines(each)), 0o600) as done:
            done.replace(path)
        raise UserError(
            f"The store did not take {len(error.recordings)} calls. They are in {path}."
        ) from None


def _most_calls(settings: Settings, kits: list[Kit]) -> int:
    """For all the processes together."""
    sockets_a_call = SOCKETS_A_SPOKEN_CALL if any(kit.recogniser for kit in kits) else 1
    room = max(1, raise_open_file_limit() // sockets_a_call)
    if room < (wanted := settings.max_calls // settings.processes or CALLS_A_CORE):
        fix = f"Set ulimit -n, or LimitNOFILE, to {wanted * sockets_a_call + SPARE}."
        log.warning("The open-file limit leaves room for only %d calls. %s", room, fix)
    return min(settings.max_calls or room * settings.processes, room * settings.processes)
