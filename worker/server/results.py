"""Takes results from the outbox to agents' webhooks and to the broker, at least once each."""

import asyncio
import hmac
import json
import logging
import os
import time
from collections.abc import Awaitable, Callable
from contextlib import suppress
from functools import partial

import httpx2

from worker.graph import templates
from worker.graph.agent import Agent
from worker.metrics import Metrics
from worker.records.outbox import Letter, Outbox, due_targets
from worker.records.store import Store, StoreError
from worker.server.broker import Broker, call_topic

log = logging.getLogger(__name__)

MQTT = "mqtt"
POLL_SECONDS, SEND_SECONDS, LEASE_SECONDS, FINISH_SECONDS = 0.25, 10.0, 15.0, 2.0
BATCH = 50

Send = Callable[[Letter], Awaitable[None]]


class Postman:
    def __init__(
        self, store: Store, agents: list[Agent], broker: Broker | None, secret: str, metrics: Metrics
    ) -> None:
        self._store, self._broker, self._secret, self._metrics = store, broker, secret.encode(), metrics
        # One for each target, so a slow one delays no other.
        self._rounds: dict[str, asyncio.Task[None]] = {}
        self._urls: dict[str, str] = {}
        self._client = httpx2.AsyncClient(timeout=None, trust_env=False)
        for agent in agents:
            self.serve(agent)

    def serve(self, agent: Agent) -> None:
        """A URL can hold a credential, so the store knows a webhook only by its agent."""
        if url := agent.graph.webhook_url:
            self._urls[f"webhook {agent.name}"] = templates.fill_text(url, str, os.environ.get)

    def targets(self, agent: Agent) -> list[str]:
        return [MQTT] * bool(self._broker) + [f"webhook {agent.name}"] * bool(agent.graph.webhook_url)

    async def keep_delivering(self) -> None:
        while True:
            await self._start_rounds()
            await asyncio.sleep(POLL_SECONDS)

    async def finish(self) -> None:
        """Gives the last results a moment. Whatever is left goes with the next worker."""
        with suppress(TimeoutError):
            async with asyncio.timeout(FINISH_SECONDS):
                await asyncio.gather(*self._rounds.values())
                await self._start_rounds()
                await asyncio.gather(*self._rounds.values())

    async def close(self) -> None:
        for task in self._rounds.values():
            task.cancel()
        await self._client.aclose()

    async def _start_rounds(self) -> None:
        self._rounds = {target: task for target, task in self._rounds.items() if not task.done()}
        reachable = [*self._urls, *[MQTT] * bool(self._broker and self._broker.is_connected)]
        with suppress(StoreError):  # The writer reports it.
            idle = [target for target in reachable if target not in self._rounds]
            for target in idle and await asyncio.to_thread(due_targets, self._store, idle, time.time()):
                if target not in self._rounds:
                    self._rounds[target] = asyncio.create_task(self._go_round(target))

    async def _go_round(self, target: str) -> None:
        outbox = Outbox(self._store, target)
        send = self._publish if target == MQTT else partial(self._post, self._urls[target])
        with suppress(StoreError):
            while letters := await asyncio.to_thread(outbox.claim, time.time(), BATCH, LEASE_SECONDS):
                faults = await asyncio.gather(*(_attempt(send, letter) for letter in letters))
                delivered = [letter for letter, fault in zip(letters, faults, strict=True) if not fault]
                failed = [letter for letter, fault in zip(letters, faults, strict=True) if fault]
                await asyncio.to_thread(outbox.settle, delivered, failed, time.time())
                self._metrics.deliveries.labels("delivered").inc(len(delivered))
                self._metrics.deliveries.labels("failed").inc(len(failed))
                if failed:
                    log.warning("%d results will be sent again to %s: %s", len(failed), target, max(faults))
                    return

    async def _publish(self, letter: Letter) -> None:
        assert self._broker
        await self._broker.publish(
            call_topic(letter.result["run_id"], "result"), json.dumps(letter.result).encode()
        )

    async def _post(self, url: str, letter: Letter) -> None:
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
