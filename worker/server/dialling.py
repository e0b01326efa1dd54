"""Places calls, and follows each until it reaches a stream or comes to nothing."""

import asyncio
import hashlib
import logging
import re
import time
import uuid
from contextlib import suppress
from functools import lru_cache
from typing import Annotated, Any
from urllib.parse import quote

from cachetools import TTLCache
from fastapi import HTTPException
from pydantic import BaseModel, ConfigDict, Field

from worker import UserError
from worker.call import vocabulary as v
from worker.call.session import Session
from worker.call.variables import Variables
from worker.carriers.accounts.account import Account, Dial, with_query
from worker.carriers.control import RefusedError, UnconfirmedError
from worker.carriers.parameters import as_text
from worker.carriers.wire import numbers
from worker.graph.agent import Agent
from worker.graph.messages import fill
from worker.graph.needs import needs
from worker.graph.schema import VOICEMAIL
from worker.records import dials
from worker.records.store import StoreError
from worker.runtime.live import LiveCall
from worker.server.access import TICKET_CHARACTERS
from worker.server.switchboard import Switchboard, stream_url

log = logging.getLogger(__name__)

# The verdict may go to another worker, which can tell this one only through the store.
POLL_SECONDS, LATE_VERDICT_SECONDS, SWEEP_SECONDS = 0.2, 15.0, 60.0
_RESERVED = ("run_id", "screen", "ticket", "token", "vars")


class CallRequest(BaseModel):
    model_config = ConfigDict(extra="forbid", allow_inf_nan=False)

    agent_id: str
    recipient_phone_number: str
    from_phone_number: str | None = None
    user_data: dict[str, Any] | None = None
    carrier: str | None = None
    machine_detection: bool = True
    idempotency_key: Annotated[str, Field(min_length=1, max_length=256)] | None = None


class Dialler:
    def __init__(self, switchboard: Switchboard, from_number: str) -> None:
        self._switchboard, self._from_number = switchboard, from_number
        self._dials = dials.Dials(switchboard.writer.store)
        self._verdicts: TTLCache[str, bool] = TTLCache(10_000, 2 * LATE_VERDICT_SECONDS)
        self._needs = lru_cache(64)(needs)
        switchboard.on_outbound = self._follow

    async def place(self, asked: CallRequest, key: str | None) -> dict[str, Any]:
        run_id, key = uuid.uuid4().hex, key or asked.idempotency_key
        if not (kit := self._switchboard.agents.get(asked.agent_id)):
            raise HTTPException(404, f"There is no agent {asked.agent_id!r:.80}.")
        account = self._account(asked.carrier)
        dial, variables, warnings = self._prepare(asked, kit.agent, account, run_id)
        if cause := self._switchboard.admission.full:
            raise HTTPException(503, f"Nothing was dialled: {cause}.")
        digest = hashlib.sha256(
            repr(_sorted(asked.model_dump(exclude={"idempotency_key"}))).encode()
        ).hexdigest()
        row = {
            "run_id": run_id,
            "key": key or run_id,
            "request": digest,
            "agent": asked.agent_id,
            "at": time.time(),
        }
        row["variables"] = self._switchboard.writer.redactors[kit.agent].variables(variables)
        try:
            held = await asyncio.to_thread(self._dials.add, row)
        except StoreError as error:
            raise HTTPException(503, f"Nothing was dialled. {error}") from error
        if held["request"] != digest:
            raise HTTPException(409, "That idempotency key was used for a different request.")
        is_repeat = held["run_id"] != run_id
        status = held["status"] if is_repeat else await self._send(account, dial, run_id)
        ids = {"run_id": held["run_id"], "execution_id": held["run_id"]}
        return ids | {"status": status, "repeated": is_repeat, "warnings": warnings}

    async def pending(self, run_id: str) -> dict[str, Any] | None:
        """What stands in for the result of a call that has yet to connect."""
        if not (dial := await asyncio.to_thread(self._dials.get, run_id)):
            return None
        return {
            "run_id": run_id,
            "agent": dial["agent"],
            "node_path": [],
            "end_reason": None,
            "status": dial["status"],
        }

    async def hear(self, run_id: str, is_machine: bool | None, ending: str | None) -> None:
        """News from the carrier."""
        if is_machine is not None:
            self._verdicts[run_id] = is_machine
            if call := self._switchboard.live.get(run_id):
                _tell(call, is_machine)
            await asyncio.to_thread(self._dials.update, run_id, is_machine=is_machine)
        if ending and run_id not in self._switchboard.live:
            await self._give_up(run_id, VOICEMAIL if is_machine else ending)

    async def sweep(self) -> None:
        while True:
            with suppress(StoreError):  # The writer reports it.
                for run_id in await asyncio.to_thread(self._dials.overdue, time.time()):
                    await self._give_up(
                        run_id, "dial_failed", "The carrier never said what became of this call."
                    )
            await asyncio.sleep(SWEEP_SECONDS)

    def _account(self, name: str | None) -> Account:
        able = {n: account for n, account in self._switchboard.accounts.items() if account.dial_settings}
        ready = [account for account in able.values() if not account.unset(account.dial_settings)]
        if name is None and len(ready) == 1:
            return ready[0]
        if name is None and ready:
            raise UserError(f"Give carrier: {' or '.join(account.name for account in ready)}.")
        if name is not None and name not in able:
            raise UserError(f"Calls can be placed on {', '.join(able)}, but not on {name!r:.40}.")
        fixes = {
            n: unset for n, a in able.items() if name in (None, n) and (unset := a.unset(a.dial_settings))
        }
        if name is None or fixes:
            raise UserError(
                "; or ".join(f"to dial on {n}, set {', '.join(u)}" for n, u in fixes.items()) + "."
            )
        return able[name]

    def _prepare(
        self, asked: CallRequest, agent: Agent, account: Account, run_id: str
    ) -> tuple[Dial, dict[str, Any], list[str]]:
        """Whatever would fail once the phone is answered fails here instead."""
        base, given = self._switchboard.public_url, asked.user_data or {}
        if not self._switchboard.has_public_url:
            raise UserError("The carrier could not call back. Start the worker with --public-url.")
        if reserved := [name for name in _RESERVED if name in given]:
            raise UserError(f"user_data cannot have {reserved[0]!r}. Rename it.")
        to = _e164(asked.recipient_phone_number, "recipient_phone_number")
        caller = _e164(asked.from_phone_number or self._from_number, "from_phone_number (or --from-number)")
        variables = given | numbers(caller, to, is_outbound=True)
        (lookup := Variables(agent, run_id, variables)).epoch_seconds = time.time()
        spoken, prompted = (
            [n for n in names if fill(f"{{{n}}}", lookup.get)[1]] for names in self._needs(agent)
        )
        if spoken:
            raise UserError(
                f"The graph's messages need {', '.join(spoken)}. Add to user_data, or to context_data."
            )
        parameters = (
            as_text(given) | {"run_id": run_id} | ({"screen": "1"} if asked.machine_detection else {})
        )
        carried = parameters | numbers(caller, to, is_outbound=True) | {"ticket": "x" * TICKET_CHARACTERS}
        account.connect(stream_url(base, account.name, agent.name), "", carried)
        answer_url = with_query(f"{base}/answer/{account.name}/{quote(agent.name)}", parameters)
        status_url = with_query(f"{base}/status/{account.name}", {"run_id": run_id})
        warnings = [f"A prompt has no value for {name!r}, and will read NULL." for name in prompted]
        return Dial(to, caller, answer_url, status_url, asked.machine_detection), variables, warnings

    async def _send(self, account: Account, dial: Dial, run_id: str) -> str:
        try:
            await self._switchboard.control.send(account.dial(dial))
        except RefusedError as error:
            cause = f"The carrier refused the call: {error}."
            with suppress(StoreError):
                # No phone rang, so the key is free.
                await asyncio.to_thread(self._dials.update, run_id, key=run_id)
                await self._give_up(run_id, "dial_failed", cause)
            raise HTTPException(502, {"run_id": run_id, "status": "dial_failed", "message": cause}) from error
        except UnconfirmedError as error:
            log.warning("call %r may have been placed: %s", run_id, error)
            message = f"The call may have been placed, so it was not tried again: {error}. Watch its result."
            raise HTTPException(
                504, {"run_id": run_id, "status": dials.UNCONFIRMED, "message": message}
            ) from error
        with suppress(StoreError):
            await asyncio.to_thread(self._dials.confirm, run_id)
        return dials.QUEUED

    async def _give_up(self, run_id: str, reason: str, cause: str = "") -> None:
        dial = await asyncio.to_thread(self._dials.close, run_id, dials.UNANSWERED)
        if dial and (kit := self._switchboard.agents.get(dial["agent"])):
            session = Session(kit.agent, run_id, dial["variables"], dial["at"])
            writer = self._switchboard.writer
            (recorder := writer.begin(session, lambda: 0)).handle(v.Disconnected(reason, cause), 0)
            writer.end(recorder, session.result())
            log.info("call %r ended: %s", run_id, reason)

    async def _follow(self, call: LiveCall, screens: bool) -> None:
        run_id, until = call.session.run_id, time.monotonic() + LATE_VERDICT_SECONDS
        with suppress(StoreError):
            await asyncio.to_thread(self._dials.close, run_id, dials.CONNECTED)
        while screens and not call.session.ended and time.monotonic() < until:
            verdict = self._verdicts.get(run_id)
            with suppress(StoreError):
                if verdict is None and (dial := await asyncio.to_thread(self._dials.get, run_id)):
                    verdict = dial["is_machine"]
            if verdict is not None:
                _tell(call, verdict)
                return
            await asyncio.sleep(POLL_SECONDS)


def _tell(call: LiveCall, is_machine: bool) -> None:
    call.feed(v.EventReceived(VOICEMAIL) if is_machine else v.Screened())


def _e164(written: str, name: str) -> str:
    if not re.fullmatch(r"\+[1-9][0-9]{6,14}", number := re.sub(r"[-(). ]", "", written)):
        raise UserError(f"Give {name} with + and its country code, as in +15550100123.")
    return number


def _sorted(value: Any) -> Any:
    return sorted((name, _sorted(item)) for name, item in value.items()) if isinstance(value, dict) else value
