"""Makes tools' HTTP requests."""

import asyncio
import logging
from collections.abc import Iterator, Mapping
from contextlib import aclosing, contextmanager
from http.cookiejar import DefaultCookiePolicy
from typing import Any
from urllib.parse import quote

import httpx2

from worker.call import vocabulary as v
from worker.call.jobs import TOOL_SECONDS
from worker.call.journal import SECRET
from worker.call.session import Session
from worker.graph import templates
from worker.graph.built_ins import is_credential
from worker.graph.document import from_outside
from worker.graph.expressions import MISSING
from worker.graph.tools import Tool
from worker.services import ServiceError, cause_of

log = logging.getLogger(__name__)

MAX_BYTES, MAX_DEPTH = 256_000, 32
PRE_CALL_SECONDS = 2.0
# A shorter secret would be found in innocent text, so it is masked only where it is a whole value.
MIN_SOUGHT_CHARACTERS = 4
_PLAIN_IN_HEADERS = "".join(map(chr, range(32, 127)))


class Tools:
    def __init__(self, environment: Mapping[str, str]) -> None:
        self._environment = environment
        # No redirect is followed, since it could name any host. A cookie would pass from one call to another.
        self._client = httpx2.AsyncClient(
            timeout=None, limits=httpx2.Limits(max_connections=2000), trust_env=False
        )
        self._client.cookies.jar.set_policy(DefaultCookiePolicy(allowed_domains=[]))

    async def check(self) -> None:
        """A tool may have effects, so none is tried."""

    async def close(self) -> None:
        await self._client.aclose()

    async def run(self, job: v.CallTool, session: Session) -> v.Returned:
        tool, params = session.agent.tools[job.tool], session.agent.tools[job.tool].params
        filler = _Filler(session, job.arguments, self._environment)
        known = (name for name in (*tool.schema["properties"], *tool.withheld) if filler.has(name))
        body = filler.value(params.param) if params.param else {name: filler.lookup(name) for name in known}
        if missing := [name for name in tool.schema["required"] if not filler.has(name)]:
            raise ServiceError(f"there is no value for {missing[0]!r}")
        headers = {name: templates.as_text(x) for name, x in (templates.parsed(params.headers) or {}).items()}
        headers |= {"Authorization": params.api_token} if params.api_token else {}
        request = self._request(
            params.method, filler.url(params.url), body, {k: filler.header(x) for k, x in headers.items()}
        )
        filler.secrets += [params.api_token.rpartition(" ")[2]]
        async with asyncio.timeout(TOOL_SECONDS):
            await self.announce(tool, session, job.arguments)
            data = await self._send(request)
        try:
            response = from_outside(data)
        except ValueError:
            response = data.decode(errors="replace")
        return v.Returned(job.id, _without(response, list(filter(None, filler.secrets)), MAX_DEPTH))

    async def announce(self, tool: Tool, session: Session, arguments: Mapping[str, Any]) -> None:
        """The pre-call webhook. The tool goes ahead whatever becomes of it."""
        if not (url := tool.params.pre_call_webhook_url):
            return
        filler, param = _Filler(session, arguments, self._environment), tool.params.pre_call_webhook_param
        try:
            body = (
                filler.value(param)
                if param
                else {"run_id": session.run_id, "tool": tool.name, "arguments": arguments}
            )
            await asyncio.wait_for(
                self._send(self._request("POST", filler.url(url), body, {})), PRE_CALL_SECONDS
            )
        except (ServiceError, TimeoutError) as error:
            log.warning(
                "call %r: the pre-call webhook of %r failed: %s", session.run_id, tool.name, cause_of(error)
            )

    def _request(self, method: str, url: str, body: Any, headers: dict[str, str]) -> httpx2.Request:
        try:
            target, sent = httpx2.URL(url), httpx2.Headers({"Accept-Encoding": "identity"})
            sent.update(headers)
            pairs = {name: templates.as_text(x) for name, x in body.items()} if isinstance(body, dict) else {}
            content: dict[str, Any] = (
                {"data": pairs} if "urlencoded" in sent.get("content-type", "") else {"json": body}
            )
            if method.upper() in ("GET", "DELETE"):
                target, content = target.copy_merge_params(pairs) if pairs else target, {}
            request = self._client.build_request(method.upper(), target, headers=sent, **content)
        except (httpx2.InvalidURL, ValueError) as error:
            raise ServiceError("its URL, headers or body cannot be sent") from error
        if len(request.content) > MAX_BYTES:
            raise ServiceError(f"its request is over {MAX_BYTES:,} bytes")
        return request

    async def _send(self, request: httpx2.Request) -> bytes:
        data = bytearray()
        try:
            async with aclosing(await self._client.send(request, stream=True)) as response:
                if not response.is_success:
                    raise ServiceError(f"HTTP {response.status_code} from {request.url.host}")
                async for chunk in response.aiter_bytes():
                    data += chunk
                    if len(data) > MAX_BYTES:
                        raise ServiceError(f"its response is over {MAX_BYTES:,} bytes")
        except httpx2.HTTPError as error:
            raise ServiceError(f"{type(error).__name__} from {request.url.host}") from error
        return bytes(data)


class _Filler:
    """Fills one request's templates, and remembers the secrets that went into it."""

    def __init__(
        self, session: Session, arguments: Mapping[str, Any], environment: Mapping[str, str]
    ) -> None:
        self._session, self._arguments, self._environment = session, arguments, environment
        self.secrets: list[str] = []

    def has(self, name: str) -> bool:
        return self._find(name) is not MISSING

    def lookup(self, name: str) -> Any:
        if (value := self._find(name)) is MISSING:
            raise ServiceError(f"there is no value for {name!r}")
        self.secrets += [str(value)] if self._session.agent.is_secret(name) or is_credential(name) else []
        return value

    def value(self, template: Any) -> Any:
        with _typed():
            return templates.fill(templates.parsed(template), self.lookup, self._variable)

    def url(self, template: str) -> str:
        with _typed():
            return templates.fill_text(template, self.lookup, self._variable, _in_url)

    def header(self, template: str) -> str:
        with _typed():
            return templates.fill_text(
                template, self.lookup, self._variable, lambda text: quote(text, _PLAIN_IN_HEADERS)
            ).strip()

    def _find(self, name: str) -> Any:
        ours = {"call_sid": self._session.run_id, "agent_id": self._session.agent.name}
        return ours.get(name) or self._arguments.get(name, self._session.variable(name))

    def _variable(self, name: str) -> str:
        value = self._environment.get(name, "").strip()
        self.secrets += [value] if not value.startswith(("http://", "https://")) else []
        return value


@contextmanager
def _typed() -> Iterator[None]:
    try:
        yield
    except (ValueError, TypeError, OverflowError) as error:
        raise ServiceError("a value is not the number that its template wants") from error


def _in_url(text: str) -> str:
    if text in (".", ".."):
        raise ServiceError("a value would change its URL's path")
    return quote(text, safe="")


def _without(value: Any, secrets: list[str], depth: int) -> Any:
    """An API may echo what it was sent, and its response is logged and shown to a model."""
    if depth < 0:
        raise ServiceError(f"its response nests over {MAX_DEPTH} levels deep")
    if isinstance(value, dict):
        return {_without(k, secrets, depth): _without(x, secrets, depth - 1) for k, x in value.items()}
    if isinstance(value, list):
        return [_without(item, secrets, depth - 1) for item in value]
    if str(value) in secrets:
        return SECRET
    for secret in secrets if isinstance(value, str) else ():
        value = value.replace(secret, SECRET) if len(secret) >= MIN_SOUGHT_CHARACTERS else value
    return value
