"""Sends requests to carriers. None is ever sent twice, since it may ring a phone."""

import httpx2

from worker import UserError
from worker.carriers.accounts.account import Request

TIMEOUT_SECONDS = 8.0


class RefusedError(UserError):
    """The carrier has certainly not acted."""


class UnconfirmedError(UserError):
    """The carrier may have acted."""


class Control:
    def __init__(self) -> None:
        self._client = httpx2.AsyncClient(timeout=TIMEOUT_SECONDS, limits=httpx2.Limits(max_connections=500))

    async def send(self, request: Request) -> None:
        host = httpx2.URL(request.url).host
        try:
            response = await self._client.request(request.method, request.url, **request.options)
        except (httpx2.ConnectError, httpx2.ConnectTimeout, httpx2.PoolTimeout) as error:
            raise RefusedError(f"{host} could not be reached") from error
        except httpx2.HTTPError as error:
            raise UnconfirmedError(f"{host} did not answer ({type(error).__name__})") from error
        if not response.is_success:
            is_unsure = response.is_server_error or response.status_code == 408
            raise (UnconfirmedError if is_unsure else RefusedError)(
                f"HTTP {response.status_code} from {host}{_why(response)}"
            )

    async def close(self) -> None:
        await self._client.aclose()


def _why(response: httpx2.Response) -> str:
    """The carrier's own words, unless they are about the credentials, which they might quote."""
    try:
        body = response.json()
        body = body["errors"][0] if "errors" in body else body
        words = next(str(body[name]) for name in ("message", "error", "detail", "title") if name in body)
    except (ValueError, LookupError, TypeError, StopIteration):
        return ""
    return "" if response.status_code == 401 else f": {words!r:.200}"
