"""Admits calls, and knows the live ones."""

import asyncio
import json
import logging
import time
import uuid
from collections.abc import Callable, Coroutine
from contextlib import suppress
from typing import Any
from urllib.parse import quote

from worker import UserError
from worker.audio.vad import Silero
from worker.call.session import Session
from worker.call.vocabulary import Connected, Disconnected
from worker.carriers.accounts import accounts
from worker.carriers.accounts.account import Request
from worker.carriers.control import Control
from worker.carriers.parameters import as_variables
from worker.carriers.wire import Started, StreamError
from worker.credentials import same
from worker.metrics import Metrics
from worker.records.recording import Result
from worker.records.writer import Writer
from worker.runtime.listener import Detector
from worker.runtime.live import Line, LiveCall
from worker.server.access import Replays, Tickets, without_credentials
from worker.server.admission import Admission
from worker.server.broker import Broker, call_topic
from worker.server.processes import Seat
from worker.server.settings import Settings
from worker.services.catalogue import Kit

log = logging.getLogger(__name__)

MAX_RUN_ID_CHARACTERS = 256
CLOSING_SECONDS = 2.0


def stream_url(http_url: str, carrier: str, agent: str) -> str:
    return f"ws{http_url.removeprefix('http')}/stream/{carrier}/{quote(agent)}"


class Switchboard:
    # Told of each call that we placed once it connects, and whether it waits for machine detection.
    on_outbound: Callable[[LiveCall, bool], Coroutine[Any, Any, None]]

    def __init__(
        self,
        settings: Settings,
        seat: Seat,
        kits: list[Kit],
        vad: Silero,
        writer: Writer,
        broker: Broker | None,
        metrics: Metrics,
    ) -> None:
        self.agents, self.writer = {kit.agent.name: kit for kit in kits}, writer
        self.stream_token, self.tickets = settings.stream_token, Tickets(settings.stream_token)
        self.public_url = settings.public_url or seat.local_url
        self.has_public_url = bool(settings.public_url)
        self.accounts, self.control = accounts(settings.carrier_variables, self.stream_token), Control()
        self._broker, self._metrics, self.replays = broker, metrics, Replays(writer.store)
        self.live: dict[str, LiveCall] = {}
        self.admission = Admission(settings.max_calls, self.live, self.tickets, seat.tally, metrics)
        self._errands: set[asyncio.Task[None]] = set()
        self._detector = Detector(vad, self.admission.strain)

    def unknown(self, carrier: str, agent: str) -> str | None:
        if carrier not in self.accounts:
            return f"unknown carrier {carrier!r:.40}; use {', '.join(self.accounts)}"
        return None if agent in self.agents else f"unknown agent {agent!r:.80}"

    def admit(
        self, carrier: str, agent: str, start: Started, trusted: bool, line: Line
    ) -> tuple[LiveCall, Connected]:
        """Returns the call and its first fact. `trusted` means that the handshake had the stream token."""
        given, now = as_variables(start.parameters), time.time()
        # A call that we placed had an id before the carrier gave it one.
        our_id = str(given.pop("run_id", ""))
        if needs_ticket := not (trusted or same(token := given.get("token"), self.stream_token)):
            if "ticket" not in given:
                raise StreamError("wrong stream token" if token else "no ticket and no stream token")
            if why := self.tickets.refusal(given["ticket"], carrier, agent, start.call_id, now, our_id):
                raise StreamError(why)
        run_id = our_id or start.call_id or uuid.uuid4().hex
        if len(run_id) > MAX_RUN_ID_CHARACTERS:
            raise StreamError(f"the call id is over {MAX_RUN_ID_CHARACTERS} characters")
        if run_id in self.live:
            raise StreamError(f"call {run_id!r} already has a stream")
        if unknown := self.unknown(carrier, agent):  # Its graph has gone since the handshake.
            raise StreamError(unknown)
        self.admission.let_in(line, needs_ticket)
        screens = bool(our_id and given.pop("screen", ""))
        if "from_number" in given:
            given.setdefault("user_number", given["from_number"])
        kit, variables = self.agents[agent], without_credentials(given, self.stream_token)
        session = Session(kit.agent, run_id, variables, now, has_model=kit.mind.writer is not None)
        call = self.live[run_id] = LiveCall(
            session, kit, line, self._detector, self.writer, self._metrics, self._finish, self._entered
        )
        log.info("call %r started on %s", run_id, agent)
        self._metrics.started.labels(agent, carrier).inc()
        self.admission.count()
        if needs_ticket:
            self._run_errand(self._spend(given["ticket"], call))
        if our_id:
            self._run_errand(self.on_outbound(call, screens))
        return call, Connected(self.accounts[carrier].screen_seconds if screens else 0)

    def hang_up(self, carrier: str, start: Started) -> None:
        async def send(request: Request) -> None:
            with suppress(UserError):  # Most often, the call has ended already.
                await self.control.send(request)

        if request := self.accounts[carrier].hang_up(start):
            self._run_errand(send(request))

    async def result(self, run_id: str) -> Result | None:
        """A live call's result so far, or a finished call's."""
        return call.session.result() if (call := self.live.get(run_id)) else await self.writer.result(run_id)

    async def census(self) -> dict[str, dict[str, int]]:
        """How many live calls are on each node, by agent, on every worker."""
        counts: dict[str, dict[str, int]] = {}
        for (agent, node), calls in (await self.writer.census()).items():
            counts.setdefault(agent, {})[node] = calls
        return counts

    async def close(self) -> None:
        for call in list(self.live.values()):  # Those whose socket has gone, with a transfer unanswered.
            call.feed(Disconnected("worker_stopped"))
        if self._errands:
            await asyncio.wait(self._errands, timeout=CLOSING_SECONDS)
        await self.control.close()

    async def _spend(self, ticket: str, call: LiveCall) -> None:
        """Afterwards, so that no caller waits for the store."""
        if await self.replays.is_replay(ticket):
            call.feed(Disconnected("stream_error", "The stream was dropped: its ticket had been used."))

    def _run_errand(self, errand: Coroutine[Any, Any, None]) -> None:
        self._errands.add(task := asyncio.create_task(errand))
        task.add_done_callback(self._errands.discard)

    def _entered(self, session: Session, index: int) -> None:
        if self._broker:
            status = {
                "run_id": session.run_id,
                "agent": session.agent.name,
                "node_id": session.journal.node_path[index],
            }
            self._broker.send(
                call_topic(session.run_id, "status"),
                json.dumps(status | {"index": index, "at": round(session.now, 3)}).encode(),
            )

    def _finish(self, session: Session) -> None:
        del self.live[session.run_id]
        self.admission.count()
        self._metrics.ended.labels(session.agent.name, session.end_reason).inc()
        log.info("call %r ended: %s after %.1f s", session.run_id, session.end_reason, session.now)
