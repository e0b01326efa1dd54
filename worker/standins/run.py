"""All the stand-ins, on one loopback port."""

import logging
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from fastapi import FastAPI, HTTPException, Request
from fastapi.responses import JSONResponse

from worker.hosting import hosting, listening
from worker.standins import carriers, deepgram, elevenlabs, openai, payments
from worker.standins.behaviour import KEY, Behaviour


@asynccontextmanager
async def standing_in(behaviour: Behaviour, port: int = 0) -> AsyncIterator[dict[str, str]]:
    """Gives the environment variables that point a worker at them."""
    app = FastAPI(openapi_url=None)
    for service in (openai, deepgram, elevenlabs, carriers, payments):
        app.include_router(service.routes(behaviour))

    @app.get("/counts")
    async def counts() -> dict[str, int]:
        return behaviour.counts

    @app.exception_handler(HTTPException)
    async def in_the_vendors_form(request: Request, error: HTTPException) -> JSONResponse:
        name = "error" if request.url.path.startswith("/openai") else "detail"
        return JSONResponse({name: error.detail}, error.status_code)

    # Faults are on purpose, and workers hang up on answers that they no longer want.
    logging.getLogger("uvicorn.error").setLevel(logging.CRITICAL)
    with listening("127.0.0.1", port) as (listener, url):
        async with hosting(app, listener, ws="websockets-sansio", timeout_graceful_shutdown=0):
            yield {
                "OPENAI_BASE_URL": f"{url}/openai/v1",
                "DIALGRAPH_DEEPGRAM_URL": f"ws{url.removeprefix('http')}/deepgram",
                "DIALGRAPH_ELEVENLABS_URL": f"{url}/elevenlabs",
                **dict.fromkeys(("OPENAI_API_KEY", "DEEPGRAM_API_KEY", "ELEVENLABS_API_KEY"), KEY),
                **carriers.variables(url),
                "PAYMENTS_URL": f"{url}/payments",
            }
