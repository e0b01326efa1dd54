"""Request bodies, read no further than a limit."""

import asyncio

from fastapi import HTTPException, Request
from starlette.requests import ClientDisconnect

BODY_SECONDS = 30.0
_CLOSE = {"Connection": "close"}


async def read_body(request: Request, limit: int) -> bytes:
    body = bytearray()
    try:
        async with asyncio.timeout(BODY_SECONDS):
            async for chunk in request.stream():
                body += chunk
                if len(body) > limit:
                    raise HTTPException(413, f"The body is over the limit of {limit:,} bytes.", _CLOSE)
    except (TimeoutError, ClientDisconnect):
        raise HTTPException(408, f"The body did not come within {BODY_SECONDS:g} s.", _CLOSE) from None
    return bytes(body)
