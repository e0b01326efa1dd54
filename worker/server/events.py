"""Gets an outside event to its call, on this worker or on another."""

import asyncio
import logging
import uuid
from http import HTTPStatus
from typing import Annotated, Any

from pydantic import BaseModel, ConfigDict, Field, ValidationError, field_validator

from worker import UserError
from worker.call.vocabulary import EventReceived
from worker.graph.document import from_outside
from worker.graph.schema import key_event
from worker.records.store import StoreError
from worker.server.broker import WORKERS, Relay, call_topic
from worker.server.switchboard import Switchboard

log = logging.getLogger(__name__)

MAX_BYTES, MAX_DEPTH = 64_000, 32
# The second is longer than a new call takes to reach the store.
QUICK_ACK_SECONDS, ACK_SECONDS = 0.05, 2.0


class Event(BaseModel):
    model_config = ConfigDict(coerce_numbers_to_str=True)

    event: Annotated[str, Field(min_length=1, max_length=200)]
    properties: dict[str, Any] | None = None
    id: Annotated[str, Field(min_length=1, max_length=200)] | None = None
    # Set by a worker that is passing the event on, and is waiting to hear.
    reply_to: Annotated[str, Field(pattern=r"^[0-9a-f]{32}/[0-9a-f]{32}$")] | None = None

    @field_validator("event")
    @classmethod
    def _is_no_key(cls, name: str) -> str:
        if key_event(name) is not None:
            raise ValueError("an outside event cannot pose as the keypad")
        return name


def parse(data: bytes) -> Event:
    try:
        if len(data) > MAX_BYTES:
            raise UserError(f"The event is over the limit of {MAX_BYTES:,} bytes.")
        return Event.model_validate(from_outside(data, MAX_DEPTH))
    except ValidationError as error:
        raise UserError(faults(error)) from error
    except ValueError as error:
        raise UserError(f"The event is not JSON: {error}.") from error
    except RecursionError:
        raise UserError(f"The event nests over {MAX_DEPTH} levels deep.") from None


def faults(error: ValidationError) -> str:
    return " ".join(f"{'.'.join(map(str, e['loc'])) or 'The body'}: {e['msg']}." for e in error.errors()[:10])


class Courier:
    def __init__(self, switchboard: Switchboard, relay: Relay | None) -> None:
        self._switchboard, self._relay = switchboard, relay
        self._waiting: dict[str, asyncio.Future[HTTPStatus]] = {}
        if relay:
            relay.on_event, relay.on_ack = self._relayed, self._acknowledged

    async def deliver(self, run_id: str, event: Event) -> HTTPStatus:
        """Accepted only once the call has it, and not found only if there is surely no such call."""
        if status := self._hand_over(run_id, event):
            return status
        relay, ticket = self._relay, uuid.uuid4().hex
        if not relay:
            return (
                HTTPStatus.SERVICE_UNAVAILABLE
                if await self._state(run_id) in ("live", "unsure")
                else HTTPStatus.NOT_FOUND
            )
        answer = self._waiting[ticket] = asyncio.get_running_loop().create_future()
        try:
            passed_on = event.model_copy(update={"reply_to": f"{relay.id}/{ticket}"})
            relay.send(call_topic(run_id, "events"), passed_on.model_dump_json().encode(), keeps=False)
            # Most are answered at once, with no need to trouble the store.
            for seconds in (QUICK_ACK_SECONDS, ACK_SECONDS):
                await asyncio.wait([answer], timeout=seconds)
                state = "live" if answer.done() else await self._state(run_id)
                if answer.done() or state == "ended":
                    return answer.result() if answer.done() else HTTPStatus.NOT_FOUND
        finally:
            del self._waiting[ticket]
        # A worker with a store of its own would have answered, unless the broker has just been away.
        return HTTPStatus.NOT_FOUND if state == "unknown" and relay.is_settled else HTTPStatus.GATEWAY_TIMEOUT

    def _hand_over(self, run_id: str, event: Event) -> HTTPStatus | None:
        if not (call := self._switchboard.live.get(run_id)):
            return None
        if call.session.is_beyond_events:
            return HTTPStatus.NOT_FOUND
        if not call.session.has_room_for(
            fact := EventReceived(event.event, event.properties or {}, event.id)
        ):
            return HTTPStatus.TOO_MANY_REQUESTS
        call.feed(fact)
        return HTTPStatus.ACCEPTED

    async def _state(self, run_id: str) -> str:
        try:
            return await asyncio.wait_for(self._switchboard.writer.state(run_id), ACK_SECONDS)
        except (StoreError, TimeoutError):
            return "unsure"

    def _relayed(self, run_id: str, data: bytes) -> None:
        if run_id not in self._switchboard.live or not self._relay:
            return
        try:
            status = self._hand_over(run_id, event := parse(data))
        except UserError as error:
            log.warning("call %r was sent a bad event. %s", run_id, error)
            return
        if event.reply_to:
            self._relay.send(f"{WORKERS}/{event.reply_to}", str(int(status or 0)).encode(), keeps=False)
        elif status is not HTTPStatus.ACCEPTED:
            log.warning("call %r could not take the event %r", run_id, event.event)

    def _acknowledged(self, ticket: str, data: bytes) -> None:
        if (answer := self._waiting.get(ticket)) and not answer.done() and data in (b"202", b"404", b"429"):
            answer.set_result(HTTPStatus(int(data)))
