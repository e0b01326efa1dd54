"""Admits calls, and knows the live ones."""

import asyncio
import logging
import time
import uuid
from typing import Any
from urllib.parse import quote

from cachetools import TTLCache
from prometheus_client import CollectorRegistry, Counter, Gauge, ProcessCollector

from worker.audio.vad import Silero
from worker.call.session import Session
from worker.carriers.wire import FullError, Started, StreamError
from worker.records.recording import Result
from worker.records.writer import Writer
from worker.runtime.listener import Detector
from worker.runtime.live import Line, LiveCall
from worker.runtime.strain import Strain
from worker.server.access import Tickets, same, without_credentials
from worker.services.catalogue import Kit

log = logging.getLogger(__name__)

CARRIER = "twilio"
MAX_RUN_ID_CHARACTERS = 256
RESERVATION_SECONDS = 10


def stream_url(http_url: str, carrier: str, agent: str) -> str:
    return f"ws{http_url.removeprefix('http')}/stream/{carrier}/{quote(agent)}"


class Switchboard:
    def __init__(
        self, kits: list[Kit], vad: Silero, writer: Writer, stream_token: str, max_calls: int
    ) -> None:
        self.agents = {kit.agent.name: kit for kit in kits}
        self._writer, self.stream_token = writer, stream_token
        self.live: dict[str, LiveCall] = {}
        # A carrier can fail over when its webhook is refused, but not later, so a ticket keeps a place.
        self.reserved: TTLCache[str, bool] = TTLCache(max_calls, RESERVATION_SECONDS)
        self.metrics = metrics = CollectorRegistry()
        self.strain = Strain(metrics)
        self._tickets, self._detector, self._max_calls = (
            Tickets(stream_token),
            Detector(vad, self.strain),
            max_calls,
        )
        self.refused = Counter(
            "dialgraph_refused_calls", "Calls turned away for want of room", registry=metrics
        )
        Gauge("dialgraph_live_calls", "Calls in progress", registry=metrics).set_function(self.live.__len__)
        Gauge("dialgraph_tasks", "asyncio tasks", registry=metrics).set_function(
            lambda: len(asyncio.all_tasks())
        )
        ProcessCollector(registry=metrics)
        metrics.register(writer.metrics)

    @property
    def full(self) -> str | None:
        """Why a new call would be turned away, if it would."""
        if len(self.live) + len(self.reserved) >= self._max_calls:
            return f"the worker is at its limit of {self._max_calls} calls"
        return self.strain.excess(len(self.live))

    def unknown(self, carrier: str, agent: str) -> str | None:
        if carrier != CARRIER:
            return f"unknown carrier {carrier!r:.80}; the only one is {CARRIER}"
        return None if agent in self.agents else f"unknown agent {agent!r:.80}"

    def check_room(self) -> None:
        if cause := self.full:
            self.refused.inc()
            raise FullError(cause)

    def issue_ticket(self, agent: str, call_id: str) -> str:
        self.check_room()
        self.reserved[call_id] = True
        return self._tickets.issue(CARRIER, agent, call_id, time.time())

    def admit(self, agent: str, start: Started, query: dict[str, Any], trusted: bool, line: Line) -> LiveCall:
        """`trusted` means that the handshake carried the stream token."""
        now, token = time.time(), start.parameters.get("token")
        if not (trusted or same(token, self.stream_token)):
            if "ticket" not in start.parameters:
                raise StreamError("wrong stream token" if token else "no ticket and no stream token")
            if why := self._tickets.refusal(start.parameters["ticket"], CARRIER, agent, start.call_id, now):
                raise StreamError(why)
        run_id = start.call_id or uuid.uuid4().hex
        if len(run_id) > MAX_RUN_ID_CHARACTERS:
            raise StreamError(f"the call id is over {MAX_RUN_ID_CHARACTERS} characters")
        if run_id in self.live:
            raise StreamError(f"call {run_id!r} already has a stream")
        if not self.reserved.pop(run_id, False):
            self.check_room()
        self.strain.admitted()
        kit, variables = self.agents[agent], without_credentials(query | start.parameters, self.stream_token)
        session = Session(kit.agent, run_id, variables, now, has_model=kit.mind.writer is not None)
        self.live[run_id] = LiveCall(session, kit, line, self._detector, self._writer, self._finish)
        log.info("call %r started on %s", run_id, agent)
        return self.live[run_id]

    async def result(self, run_id: str) -> Result | None:
        """A live call's result so far, or a finished call's."""
        return call.session.result() if (call := self.live.get(run_id)) else await self._writer.result(run_id)

    def _finish(self, session: Session) -> None:
        del self.live[session.run_id]
        log.info("call %r ended: %s after %.1f s", session.run_id, session.end_reason, session.now)
