"""The carriers' REST APIs. They check and accept requests, but ring no phone and send no webhook."""

import base64
import re
import time
import uuid
from typing import Any
from xml.etree.ElementTree import fromstring

import jwt
from fastapi import APIRouter, HTTPException, Request, Response

from worker.standins.behaviour import KEY, Behaviour

ACCOUNT = "stand-in-account"
_NUMBER = re.compile(r"\+?[1-9]\d{6,14}")


def variables(url: str) -> dict[str, str]:
    urls = {
        f"DIALGRAPH_{name.upper()}_URL": f"{url}/{name}" for name in ("twilio", "plivo", "telnyx", "vonage")
    }
    keys = ("TWILIO_AUTH_TOKEN", "PLIVO_AUTH_TOKEN", "TELNYX_API_KEY")
    ids = ("TWILIO_ACCOUNT_SID", "PLIVO_AUTH_ID", "TELNYX_ACCOUNT_SID", "TELNYX_APPLICATION_SID")
    return urls | {f"DIALGRAPH_{name}": KEY if name in keys else ACCOUNT for name in keys + ids}


def routes(behaviour: Behaviour) -> APIRouter:
    api = APIRouter()
    basic = "Basic " + base64.b64encode(f"{ACCOUNT}:{KEY}".encode()).decode()

    async def take(request: Request, stage: str, authorization: str, *required: str) -> dict[str, Any]:
        is_json = request.headers.get("content-type") == "application/json"
        body: dict[str, Any] = await request.json() if is_json else dict(await request.form())
        if request.headers.get("authorization") != authorization:
            raise HTTPException(401, "The credentials are wrong.")
        _demand(all(body.get(name) for name in required), f"Give all of {', '.join(required)}.")
        for name, value in body.items():
            _demand(
                name.lower() not in ("to", "from") or _NUMBER.fullmatch(value), f"{name} is not a number."
            )
            _demand(name not in ("Twiml", "Texml") or fromstring(value).tag == "Response", "That is not XML.")
            _demand(not str(value).startswith("http") or len(value) <= 4000, f"{name} is too long.")
        # An empty answer stands for a refusal.
        _demand(
            await behaviour.begin(stage, body | {"path": request.url.path}) != "empty",
            "That cannot be called.",
        )
        return body

    @api.post("/twilio/2010-04-01/Accounts/{account}/Calls.json", status_code=201)
    async def twilio_dial(request: Request) -> Any:
        body = await take(request, "dial", basic, "To", "From", "Url")
        _demand(
            3 <= int(body.get("MachineDetectionTimeout", 30)) <= 59, "MachineDetectionTimeout is in seconds."
        )
        return {"sid": f"CA{uuid.uuid4().hex}", "status": "queued"}

    @api.post("/twilio/2010-04-01/Accounts/{account}/Calls/{call}.json")
    async def twilio_update(call: str, request: Request) -> Any:
        await take(request, "transfer", basic, "Twiml")
        return {"sid": call, "status": "in-progress"}

    @api.post("/plivo/v1/Account/{account}/Call/", status_code=201)
    async def plivo_dial(request: Request) -> Any:
        body = await take(request, "dial", basic, "to", "from", "answer_url")
        _demand(
            2000 <= body.get("machine_detection_time", 5000) <= 10_000, "machine_detection_time is in ms."
        )
        return {"message": "call fired", "request_uuid": str(uuid.uuid4())}

    @api.post("/plivo/v1/Account/{account}/Call/{call}/", status_code=202)
    async def plivo_transfer(request: Request) -> Any:
        await take(request, "transfer", basic, "legs", "aleg_url")
        return {"message": "call transferred"}

    @api.post("/telnyx/v2/texml/Accounts/{account}/Calls")
    async def telnyx_dial(request: Request) -> Any:
        body = await take(request, "dial", f"Bearer {KEY}", "To", "From", "Url", "ApplicationSid")
        _demand(
            500 <= body.get("MachineDetectionTimeout", 30_000) <= 60_000, "MachineDetectionTimeout is in ms."
        )
        return {"from": body["From"], "to": body["To"], "status": "queued"}

    @api.post("/telnyx/v2/texml/Accounts/{account}/Calls/{call}")
    async def telnyx_update(call: str, request: Request) -> Any:
        await take(request, "transfer", f"Bearer {KEY}", "Texml")
        return {"sid": call, "status": "in-progress"}

    @api.post("/telnyx/v2/calls/{call}/actions/hangup")
    async def telnyx_hang_up(request: Request) -> Any:
        await take(request, "hangup", f"Bearer {KEY}")
        return {"data": {"result": "ok"}}

    @api.put("/vonage/v1/calls/{call}")
    async def vonage_update(request: Request) -> Any:
        """It has no application's public key, so it checks only a token's form."""
        token = (authorization := request.headers.get("authorization", "")).removeprefix("Bearer ")
        claims = jwt.decode(token, options={"verify_signature": False})
        is_sound = jwt.get_unverified_header(token)["alg"] == "RS256" and claims.get("exp", 0) > time.time()
        is_sound &= {"application_id", "iat", "jti"} <= claims.keys()
        await take(request, "transfer", authorization if is_sound else "", "action", "destination")
        return Response(status_code=204)

    return api


def _demand(holds: Any, message: str) -> None:
    if not holds:
        raise HTTPException(400, message)
