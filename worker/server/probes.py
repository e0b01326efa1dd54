"""What a load balancer and Prometheus ask for."""

from fastapi import APIRouter, HTTPException, Response
from prometheus_client import CONTENT_TYPE_LATEST

from worker.metrics import Metrics
from worker.server.access import bearer
from worker.server.admission import Admission


def routes(admission: Admission, metrics: Metrics, api_token: str) -> APIRouter:
    router = APIRouter()

    @router.get("/healthz")
    async def alive() -> dict[str, str]:
        return {"status": "ok"}

    @router.get("/readyz")
    async def ready() -> dict[str, str]:
        if cause := admission.full:
            raise HTTPException(503, cause)
        return {"status": "ok"}

    @router.get("/metrics", dependencies=[bearer(api_token)])
    async def figures() -> Response:
        return Response(metrics.text(), media_type=CONTENT_TYPE_LATEST)

    return router
