"""The console's own files. They hold no data, so they need no token."""

import hashlib
from pathlib import Path
from typing import Annotated

from fastapi import APIRouter, Header, HTTPException, Response

_TYPES = {".html": "text/html", ".css": "text/css", ".js": "text/javascript", ".svg": "image/svg+xml"}
# Trusted types make the browser refuse to read any string as markup, whatever a script does with it.
_POLICY = (
    "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; "
    "media-src blob:; base-uri 'none'; form-action 'none'; frame-ancestors 'none'; "
    "require-trusted-types-for 'script'; trusted-types 'none'"
)
_HEADERS = {
    "Content-Security-Policy": _POLICY,
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "no-referrer",
    "Cache-Control": "no-cache",
}


def routes() -> APIRouter:
    router, folder = APIRouter(), Path(__file__).with_name("static")
    files = {path.name: path.read_bytes() for path in folder.iterdir() if path.suffix in _TYPES}

    @router.get("/console/{name}")
    async def file(name: str, if_none_match: Annotated[str, Header()] = "") -> Response:
        if name not in files:
            raise HTTPException(404, "The console has no such file.")
        headers = _HEADERS | {"ETag": f'"{hashlib.sha256(files[name]).hexdigest()[:16]}"'}
        if headers["ETag"] in if_none_match:
            return Response(None, 304, headers)
        return Response(files[name], 200, headers, _TYPES[Path(name).suffix])

    @router.get("/")
    async def index() -> Response:
        return await file("index.html")

    return router
