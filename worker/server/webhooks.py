"""The requests that carriers make: how to answer a call, what became of one, and where to transfer one."""

import asyncio
import logging
import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from fastapi import APIRouter, HTTPException, Request, Response

from worker import UserError
from worker.carriers.accounts.account import Account, ForgedError, Hook, Reply
from worker.carriers.wire import FullError
from worker.graph.tools import destination
from worker.records.store import StoreError
from worker.server.access import without_credentials
from worker.server.bodies import read_body
from worker.server.dialling import Dialler
from worker.server.switchboard import Switchboard, stream_url

log = logging.getLogger(__name__)

MAX_BYTES = 64_000
# A flow asks as soon as the stream closes, and another worker's result takes a moment to reach the store.
OUTCOME_TRIES, OUTCOME_PAUSE_SECONDS = 20, 0.1


def routes(switchboard: Switchboard, dialler: Dialler) -> APIRouter:
    router, methods = APIRouter(), ["GET", "POST"]
    is_replay, tickets = switchboard.replays.is_replay, switchboard.tickets

    @asynccontextmanager
    async def verified(carrier: str, request: Request) -> AsyncIterator[tuple[Account, Hook, str]]:
        if not (account := switchboard.accounts.get(carrier)):
            raise _refuse(404, str(switchboard.unknown(carrier, "")))
        if unset := account.unset(account.webhook_settings):
            raise _refuse(403, f"no signature can be checked until {', '.join(unset)} is set")
        path, query = (request.scope[part].decode("latin-1") for part in ("raw_path", "query_string"))
        url = f"{switchboard.public_url}{path}" + (f"?{query}" if query else "")
        hook = Hook(request.method, url, request.headers, await read_body(request, MAX_BYTES))
        try:
            yield account, hook, f"{carrier} {account.verify(hook, time.time())}"
        except ForgedError as error:
            where = f"it is not {carrier}'s request to {switchboard.public_url}"
            raise _refuse(403, f"{where}: {error}. Check --public-url and the credentials") from error
        except (FullError, StoreError) as error:
            raise _refuse(503, str(error)) from error
        except UserError as error:
            raise _refuse(400, str(error)) from error

    @router.api_route("/answer/{carrier}/{agent}", methods=methods)
    async def answer(carrier: str, agent: str, request: Request) -> Response:
        if unknown := switchboard.unknown(carrier, agent):
            raise _refuse(404, unknown)
        async with verified(carrier, request) as (account, hook, fingerprint):
            call_id, variables = account.read_call(hook)
            parameters = without_credentials(variables, switchboard.stream_token)
            switchboard.admission.check_room()
            ticket = tickets.issue(carrier, agent, call_id, time.time(), parameters.get("run_id", ""))
            try:
                url = stream_url(switchboard.public_url, carrier, agent)
                reply = account.connect(url, call_id, parameters | {"ticket": ticket})
                if await is_replay(fingerprint):
                    raise _refuse(403, "this request has been answered before")
            except (UserError, HTTPException):
                tickets.withdraw(ticket)
                raise
            switchboard.admission.count()
            return _respond(reply)

    @router.post("/status/{carrier}")
    async def status(carrier: str, run_id: str, request: Request) -> Response:
        async with verified(carrier, request) as (account, hook, fingerprint):
            # Telnyx does not sign the URL, so a replay could name another call.
            if not await is_replay(fingerprint):
                await dialler.hear(run_id, account.is_machine(hook), account.ending(hook))
            return Response()

    @router.api_route("/transfer/{carrier}", methods=methods)
    async def transfer(carrier: str, request: Request) -> Response:
        async with verified(carrier, request) as (account, hook, _):
            if account.signs_transfer_url:
                number = destination(dict(hook.query).get("to", ""))
            else:
                number = await _transferred_to(switchboard, hook.fields.get(account.call_id_field, ""))
            if not (reply := account.outcome(number)):
                raise _refuse(404, f"{carrier} is told of a transfer, and need not ask")
            return _respond(reply)

    return router


async def _transferred_to(switchboard: Switchboard, call_id: str) -> str | None:
    for _ in range(OUTCOME_TRIES):
        if (result := await switchboard.result(call_id)) and result["end_reason"]:
            return result.get("transferred_to")
        await asyncio.sleep(OUTCOME_PAUSE_SECONDS)
    return None


def _respond(reply: Reply) -> Response:
    return Response(reply.body, reply.status, media_type=reply.media_type)


def _refuse(status: int, cause: str) -> HTTPException:
    log.warning("webhook refused: %s", cause)
    return HTTPException(status, cause)
