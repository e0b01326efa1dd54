"""The HTTP API."""

import asyncio
import uuid
from typing import Annotated

import anyio.to_process
from fastapi import APIRouter, FastAPI, Header, HTTPException, Request, Response
from fastapi.responses import JSONResponse
from pydantic import ValidationError

from worker import UserError
from worker.graph import document
from worker.graph.loading import validate
from worker.records.store import StoreError
from worker.server import events, webhooks
from worker.server.access import bearer
from worker.server.bodies import read_body
from worker.server.console import agents, calls, page, trying
from worker.server.console.aside import Aside
from worker.server.dialling import CallRequest, Dialler
from worker.server.switchboard import Switchboard

MAX_CALL_BYTES = 64_000
_UNCONFIRMED = "The call may or may not have the event. Send it again with the same id."
_UNDELIVERED: dict[int, str] = {
    404: "There is no live call with this run_id.",
    429: "The call has too many events.",
    503: "The call may be on another worker, which only --mqtt can reach.",
}


def build_app(switchboard: Switchboard, dialler: Dialler, courier: events.Courier, api_token: str) -> FastAPI:
    app = FastAPI(title="Dialgraph", openapi_url=None)
    api = APIRouter(dependencies=[bearer(api_token)])
    one_at_a_time = anyio.CapacityLimiter(1)

    @app.exception_handler(StoreError)
    async def store_is_away(request: Request, error: StoreError) -> Response:
        return JSONResponse({"detail": str(error)}, 503)

    @app.exception_handler(UserError)
    async def cannot_be_done(request: Request, error: UserError) -> Response:
        return JSONResponse({"detail": str(error)}, 422)

    @api.post("/graph-agent/validate")
    async def validate_graph(request: Request) -> Response:
        data = await read_body(request, document.MAX_BYTES)
        # In a thread, a large graph would hold the interpreter lock against every live call.
        return JSONResponse(await anyio.to_process.run_sync(validate, data, limiter=one_at_a_time))

    @api.post("/call")
    async def place_call(
        request: Request, idempotency_key: Annotated[str | None, Header(max_length=256)] = None
    ) -> Response:
        try:
            asked = CallRequest.model_validate_json(await read_body(request, MAX_CALL_BYTES))
        except ValidationError as error:
            raise HTTPException(422, events.faults(error)) from error
        # A client that gives up must not leave a dial half made.
        return JSONResponse(await asyncio.shield(dialler.place(asked, idempotency_key)))

    @api.post("/v1/call/{run_id:path}/events")
    async def post_event(run_id: str, request: Request) -> Response:
        event = events.parse(await read_body(request, events.MAX_BYTES))
        event.id = event.id or uuid.uuid4().hex
        status, about = (
            await courier.deliver(run_id, event),
            {"run_id": run_id, "event": event.event, "id": event.id},
        )
        outcome = (
            {"status": "accepted"} if status == 202 else {"detail": _UNDELIVERED.get(status, _UNCONFIRMED)}
        )
        return JSONResponse(about | outcome, status)

    @api.get("/v1/call/{run_id:path}")
    async def get_call(run_id: str) -> Response:
        if not (result := await switchboard.result(run_id) or await dialler.pending(run_id)):
            raise HTTPException(404, "There is no call with this run_id.")
        return JSONResponse(result, 200 if result["end_reason"] else 202)

    aside = Aside(switchboard.writer.store)
    for part in (agents, calls, trying):
        api.include_router(part.routes(switchboard, aside))
    app.include_router(api)
    app.include_router(page.routes())
    app.include_router(webhooks.routes(switchboard, dialler))
    return app
