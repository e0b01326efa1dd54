"""Request bodies, read no further than a limit."""

from fastapi import HTTPException, Request


async def read_body(request: Request, limit: int) -> bytes:
    body = bytearray()
    async for chunk in request.stream():
        body += chunk
        if len(body) > limit:
            raise HTTPException(413, f"The body is over the limit of {limit:,} bytes.")
    return bytes(body)
