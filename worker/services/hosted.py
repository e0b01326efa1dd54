"""What the hosted services have in common: their failures, and the check that each gets at start-up."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import httpx2
import openai

from worker import UserError
from worker.services import ServiceError

log = logging.getLogger(__name__)

# Calls have tighter deadlines of their own. This one bounds start-up, and work that nobody waits for.
TIMEOUT_SECONDS = 20.0


@contextmanager
def failures_named() -> Iterator[None]:
    """A service's own message can quote the key or the caller, so only its status is kept."""
    try:
        yield
    except (openai.APIStatusError, httpx2.HTTPStatusError) as error:
        raise ServiceError(f"HTTP {error.response.status_code} from {error.request.url.host}") from error
    except (openai.APIError, httpx2.HTTPError) as error:
        raise ServiceError(f"{type(error).__name__} from {error.request.url.host}") from error


def http_client(**options: Any) -> httpx2.AsyncClient:
    """On aiohttp, which takes half the CPU for a request, and with connections kept warm between turns."""
    limits = httpx2.Limits(max_connections=10_000, max_keepalive_connections=1000, keepalive_expiry=30)
    return openai.DefaultAioHttpClient(
        timeout=TIMEOUT_SECONDS, limits=limits, follow_redirects=False, **options
    )


class OpenAIServer:
    """OpenAI, or any server with its API."""

    def __init__(self, base_url: str, key: str, key_name: str) -> None:
        self.client = openai.AsyncOpenAI(
            base_url=base_url,
            api_key=key or "none",
            max_retries=0,
            timeout=TIMEOUT_SECONDS,
            http_client=http_client(),
        )
        self.models: dict[str, str] = {}  # Those that the graphs use, each with how to choose another.
        self._key_name = key_name

    async def check(self) -> None:
        host = self.client.base_url.host
        try:
            with failures_named():
                try:
                    offered = [model.id async for model in self.client.models.list()]
                except openai.AuthenticationError as error:
                    raise UserError(
                        f"{host} refused the key. Set {self._key_name} to a valid one."
                    ) from error
        except ServiceError as error:
            log.warning("Could not check the models at %s (%s). Calls will try them anyway.", host, error)
            return
        for model, fix in self.models.items():
            if offered and not {model, f"{model}:latest", f"models/{model}"} & set(offered):
                raise UserError(f"{host} has no model {model!r}. It has {', '.join(offered):.300}. {fix}")

    async def close(self) -> None:
        await self.client.close()
