"""The worker's API, as a synthetic caller uses it."""

import asyncio
from functools import cache
from typing import Any
from urllib.parse import quote, urlsplit

import httpx2

from worker import UserError


def http_base(stream_url: str) -> str:
    parts = urlsplit(stream_url)
    host, prefix = parts.netloc.rpartition("@")[2], parts.path.partition("/stream/")[0]
    return f"http{parts.scheme.removeprefix('ws')}://{host}{prefix}"


def fetch_result(url: str, api_token: str, run_id: str) -> dict[str, Any]:
    return _request("GET", url, api_token, quote(run_id))


async def send_event(url: str, api_token: str, run_id: str, name: str, properties: dict[str, Any]) -> None:
    body = {"event": name, "properties": properties}
    await asyncio.to_thread(_request, "POST", url, api_token, f"{quote(run_id)}/events", json=body)


def _request(method: str, url: str, api_token: str, path: str, **body: Any) -> dict[str, Any]:
    if not api_token:
        raise UserError("An event needs the worker's API. Set DIALGRAPH_API_TOKEN.")
    address, headers = f"{http_base(url)}/v1/call/{path}", {"Authorization": f"Bearer {api_token}"}
    try:
        return dict(_client().request(method, address, headers=headers, **body).raise_for_status().json())
    except httpx2.HTTPStatusError as error:
        raise UserError(f"The worker's API answered HTTP {error.response.status_code}.") from error
    except (httpx2.HTTPError, ValueError) as error:
        raise UserError(f"Cannot use the worker's API: {type(error).__name__}.") from error


@cache
def _client() -> httpx2.Client:
    return httpx2.Client(trust_env=False)
