"""The API behind the payment link example. Its one card has the PIN 4821."""

from typing import Annotated, Any

from fastapi import APIRouter, Body

from worker.standins.behaviour import Behaviour


def routes(behaviour: Behaviour) -> APIRouter:
    api = APIRouter(prefix="/payments")

    @api.post("/verify")
    async def verify(body: Annotated[dict[str, Any], Body()]) -> dict[str, Any]:
        await behaviour.begin("tool", body)
        return {"verified": True, "amount_due": 42.5} if body.get("pin") == "4821" else {"verified": False}

    @api.post("/links")
    async def send_link(body: Annotated[dict[str, Any], Body()]) -> dict[str, Any]:
        await behaviour.begin("tool", body)
        return {"link_id": f"link-{behaviour.counts['tool']}"}

    return api
