"""The API behind the payment link example. Its one card has the PIN 4821."""

from typing import Annotated, Any

from fastapi import APIRouter, Body, Response

from worker.standins.behaviour import Behaviour, whole_or_cut


def routes(behaviour: Behaviour) -> APIRouter:
    api = APIRouter(prefix="/payments")

    @api.post("/verify")
    async def verify(body: Annotated[dict[str, Any], Body()]) -> Response:
        answer = {"verified": True, "amount_due": 42.5} if body.get("pin") == "4821" else {"verified": False}
        return whole_or_cut(answer, await behaviour.begin("tool", body))

    @api.post("/links")
    async def send_link(body: Annotated[dict[str, Any], Body()]) -> Response:
        fault = await behaviour.begin("tool", body)
        return whole_or_cut({"link_id": f"link-{behaviour.counts['tool']}"}, fault)

    return api
