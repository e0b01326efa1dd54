"""Admits calls, knows the live ones, and keeps their results."""

import logging
import time
import uuid
from typing import Any
from urllib.parse import quote

from worker.call.session import Session
from worker.carriers.wire import Started, StreamError
from worker.records.store import Result, Store
from worker.runtime.listener import Detector
from worker.runtime.live import Line, LiveCall
from worker.server.access import Tickets, same, without_credentials
from worker.services.catalogue import Kit

log = logging.getLogger(__name__)

CARRIER = "twilio"
MAX_RUN_ID_CHARACTERS = 256


def stream_url(http_url: str, carrier: str, agent: str) -> str:
    return f"ws{http_url.removeprefix('http')}/stream/{carrier}/{quote(agent)}"


class Switchboard:
    def __init__(self, kits: list[Kit], detector: Detector, store: Store, stream_token: str) -> None:
        self.agents, self.store, self.stream_token = (
            {kit.agent.name: kit for kit in kits},
            store,
            stream_token,
        )
        self.tickets = Tickets(stream_token)
        self.live: dict[str, LiveCall] = {}
        self._detector = detector

    def unknown(self, carrier: str, agent: str) -> str | None:
        if carrier != CARRIER:
            return f"unknown carrier {carrier!r:.80}; the only one is {CARRIER}"
        return None if agent in self.agents else f"unknown agent {agent!r:.80}"

    def admit(self, agent: str, start: Started, query: dict[str, Any], trusted: bool, line: Line) -> LiveCall:
        """`trusted` means that the handshake carried the stream token."""
        now, token = time.time(), start.parameters.get("token")
        if not (trusted or same(token, self.stream_token)):
            if "ticket" not in start.parameters:
                raise StreamError("wrong stream token" if token else "no ticket and no stream token")
            if why := self.tickets.refusal(start.parameters["ticket"], CARRIER, agent, start.call_id, now):
                raise StreamError(why)
        run_id = start.call_id or uuid.uuid4().hex
        if len(run_id) > MAX_RUN_ID_CHARACTERS:
            raise StreamError(f"the call id is over {MAX_RUN_ID_CHARACTERS} characters")
        if run_id in self.live:
            raise StreamError(f"call {run_id!r} already has a stream")
        variables = without_credentials(query | start.parameters, self.stream_token)
        kit = self.agents[agent]
        session = Session(kit.agent, run_id, variables, now, has_model=kit.mind.writer is not None)
        self.live[run_id] = LiveCall(session, kit, line, self._detector, self._finish)
        log.info("call %r started on %s", run_id, agent)
        return self.live[run_id]

    async def result(self, run_id: str) -> Result | None:
        """A live call's result so far, or a finished call's."""
        return call.session.result() if (call := self.live.get(run_id)) else await self.store.get(run_id)

    def _finish(self, session: Session) -> None:
        del self.live[session.run_id]
        self.store.save(session.result())
        log.info("call %r ended: %s after %.1f s", session.run_id, session.end_reason, session.now)
