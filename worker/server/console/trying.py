"""Trying an agent with no carrier: a chat that the client carries, and a ticket for a real stream."""

import base64
import hmac
import time
import uuid
from functools import partial
from typing import Any
from urllib.parse import quote

import msgspec
from cryptography.fernet import Fernet, InvalidToken
from fastapi import APIRouter, HTTPException, Request, Response
from pydantic import BaseModel, ConfigDict, Field, ValidationError

from worker import UserError
from worker.call.session import Session
from worker.carriers.wire import FullError
from worker.graph.document import check_contents
from worker.records.recording import encode
from worker.records.spent import spend
from worker.server import events
from worker.server.bodies import read_body
from worker.server.console.agents import json_response, kit_of
from worker.server.console.aside import Aside
from worker.server.switchboard import Switchboard
from worker.simulate.resumable import History, ResumableChat
from worker.simulate.story import beat_of

MAX_HISTORY_BYTES, MAX_BODY_BYTES, MAX_LINE_CHARACTERS = 600_000, 1_000_000, 2000
CHAT_SECONDS = 86_400
# Its audio is plain binary frames, and ending or transferring a call makes no request to any carrier.
PHONE_CARRIER = "asterisk"


class Turn(BaseModel):
    model_config = ConfigDict(extra="forbid")

    variables: dict[str, Any] = {}
    state: str = ""
    line: str = Field("", max_length=MAX_LINE_CHARACTERS)


class Seal:
    """A history holds secret digits and tools' responses, so its key is one that no client of the API has."""

    def __init__(self, stream_token: str) -> None:
        key = hmac.digest(stream_token.encode(), b"dialgraph chat", "sha256")
        self._fernet = Fernet(base64.urlsafe_b64encode(key))

    def close(self, history: History, setting: str) -> str:
        if len(data := encode((setting, history))) > MAX_HISTORY_BYTES:
            raise UserError(f"This chat is over the limit of {MAX_HISTORY_BYTES:,} bytes. Start another.")
        return self._fernet.encrypt(data).decode()

    def open(self, state: str, setting: str) -> History:
        try:
            data = self._fernet.decrypt(state.encode(), CHAT_SECONDS)
        except InvalidToken:
            raise UserError("That state is damaged, or over a day old. Start another chat.") from None
        sealed_in, history = msgspec.json.decode(data, type=tuple[str, History])
        if sealed_in != setting:
            raise HTTPException(409, "The graph has changed since this chat began. Start another.")
        return history


def routes(switchboard: Switchboard, aside: Aside) -> APIRouter:
    router, seal = APIRouter(prefix="/v1/agents/{name}"), Seal(switchboard.stream_token)

    async def claim_tool(run_id: str, number: int) -> None:
        """A client can send one state twice, and to two workers."""
        if not await aside.in_thread(spend, switchboard.writer.store, f"chat {run_id} {number}"):
            raise HTTPException(409, "A tool has already run from this state. Start another chat.")

    @router.post("/chat")
    async def chat(name: str, request: Request) -> Response:
        turn, kit = _turn(await read_body(request, MAX_BODY_BYTES)), kit_of(switchboard, name)
        setting = f"{name} {switchboard.writer.redactors[kit.agent].version} {kit.mind.writer is not None}"
        if turn.state:
            history = seal.open(turn.state, setting)
        else:
            history = History(f"chat-{uuid.uuid4().hex}", time.time(), turn.variables)
        talk = ResumableChat(kit, history, partial(claim_tool, history.run_id))
        await talk.catch_up()
        timeline = talk.session.journal.timeline
        seen = len(timeline) if turn.state else 0
        if turn.line:
            await talk.take(turn.line)
        news = {
            "timeline": [beat_of(entry, kit.agent) for entry in timeline[seen:]],
            "warnings": talk.session.journal.warnings,
            "hints": talk.hints,
            "hears_words": talk.session.step.hears_words,
            "entry": _entry(talk.session),
            "state": None if talk.session.ended else seal.close(history, setting),
        }
        return json_response(encode(talk.session.outcome() | news))

    @router.post("/ticket")
    async def ticket(name: str) -> dict[str, str]:
        kit_of(switchboard, name)
        try:
            switchboard.admission.check_room()
        except FullError as error:
            raise HTTPException(503, f"There is no room for a call: {error}.") from error
        run_id = f"web-{uuid.uuid4().hex[:16]}"
        ticket = switchboard.tickets.issue(PHONE_CARRIER, name, run_id, time.time())
        switchboard.admission.count()
        return {"run_id": run_id, "ticket": ticket, "stream": f"/stream/{PHONE_CARRIER}/{quote(name)}"}

    return router


def _turn(body: bytes) -> Turn:
    try:
        turn = Turn.model_validate_json(body or b"{}")
        if len(encode(turn.variables)) > events.MAX_BYTES:
            raise UserError(f"The variables are over the limit of {events.MAX_BYTES:,} bytes.")
        check_contents(turn.variables, events.MAX_DEPTH)
    except ValidationError as error:
        raise UserError(events.faults(error)) from error
    except RecursionError:
        raise UserError(f"The variables nest over {events.MAX_DEPTH} levels deep.") from None
    if turn.state and turn.variables:
        raise UserError("Variables can be given only when a chat begins.")
    return turn


def _entry(session: Session) -> dict[str, Any] | None:
    """Time passes between lines, so where keys make up a number, they have to come in one."""
    step, form = session.step, session.step.node.collect_digits
    if form:
        return {"max_digits": form.max_digits, "terminator": form.terminator, "secret": step.asks_secret}
    is_number = step.prefixes or (step.converses and not step.is_menu)
    return {"max_digits": None, "terminator": "#", "secret": False} if is_number else None
