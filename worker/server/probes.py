"""What a load balancer and Prometheus ask for."""

from fastapi import APIRouter, HTTPException, Response
from prometheus_client import CONTENT_TYPE_LATEST, generate_latest

from worker.server.access import bearer
from worker.server.switchboard import Switchboard


def routes(switchboard: Switchboard, api_token: str) -> APIRouter:
    router = APIRouter()

    @router.get("/healthz")
    async def alive() -> dict[str, str]:
        return {"status": "ok"}

    @router.get("/readyz")
    async def ready() -> dict[str, str]:
        if cause := switchboard.full:
            raise HTTPException(503, cause)
        return {"status": "ok"}

    @router.get("/metrics", dependencies=[bearer(api_token)])
    async def metrics() -> Response:
        return Response(generate_latest(switchboard.metrics), media_type=CONTENT_TYPE_LATEST)

    return router
