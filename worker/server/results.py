"""Takes results from the outbox to agents' webhooks and to the broker, at least once each."""

import asyncio
import hmac
import json
import logging
import os
import time
from collections.abc import Awaitable, Callable, Coroutine
from contextlib import suppress
from functools import partial
from typing import Any

import httpx2

from worker.graph import templates
from worker.graph.agent import Agent
from worker.records.outbox import Letter, Outbox
from worker.records.store import Store, StoreError
from worker.server.broker import Broker, call_topic

log = logging.getLogger(__name__)

MQTT = "mqtt"
POLL_SECONDS, SEND_SECONDS, LEASE_SECONDS, FINISH_SECONDS = 0.25, 10.0, 15.0, 2.0
BATCH = 50

Send = Callable[[Letter], Awaitable[None]]


class Postman:
    def __init__(self, store: Store, agents: list[Agent], broker: Broker | None, secret: str) -> None:
        self._store, self._broker, self._secret = store, broker, secret.encode()
        self._rounds_going, self._is_finishing = 0, False
        # A URL can hold a credential, so the store knows a webhook only by its agent.
        self._urls = {
            f"webhook {agent.name}": templates.fill_text(agent.graph.webhook_url, str, os.environ.get)
            for agent in agents
            if agent.graph.webhook_url
        }
        self._client = httpx2.AsyncClient(timeout=None, trust_env=False) if self._urls else None

    def targets(self, agent: str) -> list[str]:
        return [MQTT] * bool(self._broker) + [
            target for target in [f"webhook {agent}"] if target in self._urls
        ]

    def rounds(self) -> list[Coroutine[Any, Any, None]]:
        """One for each target, so that a slow one delays no other."""
        sends: dict[str, Send] = {target: partial(self._post, url) for target, url in self._urls.items()}
        return [
            self._go_round(*each)
            for each in (sends | ({MQTT: self._publish} if self._broker else {})).items()
        ]

    async def finish(self) -> None:
        """Gives the last results a moment. Whatever is left goes with the next worker."""
        self._is_finishing = True
        with suppress(TimeoutError):
            async with asyncio.timeout(FINISH_SECONDS):
                while self._rounds_going:
                    await asyncio.sleep(0.02)

    async def close(self) -> None:
        if self._client:
            await self._client.aclose()

    async def _go_round(self, target: str, send: Send) -> None:
        outbox = Outbox(self._store, target)
        self._rounds_going += 1
        while True:
            letters, is_last = [], self._is_finishing
            with suppress(StoreError):  # The writer reports it.
                if target != MQTT or (self._broker and self._broker.is_connected):
                    letters = await asyncio.to_thread(outbox.claim, time.time(), BATCH, LEASE_SECONDS)
                faults = await asyncio.gather(*(_attempt(send, letter) for letter in letters))
                if failed := [letter for letter, fault in zip(letters, faults, strict=True) if fault]:
                    log.warning("%d results will be sent again to %s: %s", len(failed), target, max(faults))
                if letters:
                    delivered = [letter for letter, fault in zip(letters, faults, strict=True) if not fault]
                    await asyncio.to_thread(outbox.settle, delivered, failed, time.time())
            if is_last and len(letters) < BATCH:
                self._rounds_going -= 1
                return
            await asyncio.sleep(0 if len(letters) == BATCH else POLL_SECONDS)

    async def _publish(self, letter: Letter) -> None:
        assert self._broker
        await self._broker.publish(
            call_topic(letter.result["run_id"], "result"), json.dumps(letter.result).encode()
        )

    async def _post(self, url: str, letter: Letter) -> None:
        assert self._client
        body, now = json.dumps(letter.result).encode(), int(time.time())
        signature = hmac.digest(self._secret, b"%d.%b" % (now, body), "sha256").hex()
        headers = {"Content-Type": "application/json", "Dialgraph-Signature": f"t={now},v1={signature}"}
        async with self._client.stream("POST", url, content=body, headers=headers) as response:
            if not response.is_success:
                raise ConnectionError(f"HTTP {response.status_code}")


async def _attempt(send: Send, letter: Letter) -> str:
    """Returns the fault, if there is one. An HTTP client's own words could quote the URL."""
    try:
        await asyncio.wait_for(send(letter), SEND_SECONDS)
    except ConnectionError as error:
        return str(error) or "the connection failed"
    except (httpx2.HTTPError, httpx2.InvalidURL, TimeoutError) as error:
        return type(error).__name__
    return ""
