"""The HTTP side: the answer webhook, the API and the probes."""

import logging
from typing import Annotated, Any
from urllib.parse import parse_qsl

import anyio.to_process
from fastapi import APIRouter, Depends, FastAPI, Header, HTTPException, Request, Response
from fastapi.responses import JSONResponse
from prometheus_client import CONTENT_TYPE_LATEST, generate_latest

from worker import UserError
from worker.carriers import twilio_webhook
from worker.carriers.wire import FullError
from worker.graph import document
from worker.graph.loading import validate
from worker.server.access import credential, same
from worker.server.switchboard import Switchboard, stream_url

log = logging.getLogger(__name__)

MAX_WEBHOOK_BYTES = 64_000


def build_app(switchboard: Switchboard, public_url: str, api_token: str, twilio_auth_token: str) -> FastAPI:
    async def authorised(authorization: Annotated[str, Header()] = "") -> None:
        if not same(credential(authorization), api_token):
            detail = "Send the header Authorization: Bearer $DIALGRAPH_API_TOKEN."
            raise HTTPException(401, detail, {"WWW-Authenticate": "Bearer"})

    app = FastAPI(title="Dialgraph", openapi_url=None)
    api = APIRouter(dependencies=[Depends(authorised)])
    one_at_a_time = anyio.CapacityLimiter(1)

    @app.get("/healthz")
    async def alive() -> dict[str, str]:
        return {"status": "ok"}

    @app.get("/readyz")
    async def ready() -> dict[str, str]:
        if cause := switchboard.full:
            raise HTTPException(503, cause)
        return {"status": "ok"}

    @app.api_route("/answer/{carrier}/{agent}", methods=["GET", "POST"])
    async def answer(carrier: str, agent: str, request: Request) -> Response:
        if unknown := switchboard.unknown(carrier, agent):
            raise _refuse(404, unknown)
        if not twilio_auth_token:
            raise _refuse(403, "no signature can be checked until DIALGRAPH_TWILIO_AUTH_TOKEN is set")
        path, query = (request.scope[part].decode("latin-1") for part in ("raw_path", "query_string"))
        url = f"{public_url}{path}" + (f"?{query}" if query else "")
        form = parse_qsl((await _body(request, MAX_WEBHOOK_BYTES)).decode("latin-1"), keep_blank_values=True)
        if not twilio_webhook.is_signed(twilio_auth_token, url, form, request.headers):
            raise _refuse(
                403, f"the signature is not Twilio's for {public_url}; check --public-url and the token"
            )
        try:
            call_id, parameters = twilio_webhook.read_call(url, form)
            parameters["ticket"] = switchboard.issue_ticket(agent, call_id)
            twiml = twilio_webhook.connect(stream_url(public_url, carrier, agent), parameters)
            return Response(twiml, media_type="text/xml")
        except FullError as error:
            raise _refuse(503, str(error)) from error
        except UserError as error:
            raise _refuse(400, str(error)) from error

    @api.post("/graph-agent/validate")
    async def validate_graph(request: Request) -> Response:
        data = await _body(request, document.MAX_BYTES)
        # In a thread, a large graph would hold the interpreter lock against every live call.
        return JSONResponse(await anyio.to_process.run_sync(validate, data, limiter=one_at_a_time))

    @api.get("/v1/call/{run_id:path}")
    async def get_call(run_id: str) -> Response:
        result: dict[str, Any] | None = await switchboard.result(run_id)
        if result is None:
            raise HTTPException(404, "There is no call with this run_id.")
        return JSONResponse(result, 200 if result["end_reason"] else 202)

    @api.get("/metrics")
    async def metrics() -> Response:
        return Response(generate_latest(switchboard.metrics), media_type=CONTENT_TYPE_LATEST)

    app.include_router(api)
    return app


def _refuse(status: int, cause: str) -> HTTPException:
    log.warning("webhook refused: %s", cause)
    return HTTPException(status, cause)


async def _body(request: Request, limit: int) -> bytes:
    body = bytearray()
    async for chunk in request.stream():
        body += chunk
        if len(body) > limit:
            raise HTTPException(413, f"The body is over the limit of {limit:,} bytes.")
    return bytes(body)
