"""Keeps the console's work away from live calls, and does none of it twice."""

import asyncio
import time
from collections.abc import Callable, Hashable
from dataclasses import dataclass
from functools import partial
from math import inf
from pathlib import Path
from typing import Any, TypeVar

import anyio.to_process
import anyio.to_thread
from cachetools import LRUCache
from fastapi import HTTPException

from worker.records.store import Store
from worker.server.console import chores

T = TypeVar("T")

PROCESSES, CONNECTIONS, CHORE_SECONDS, ANSWERS_KEPT = 2, 2, 120, 64
# An answer that goes stale is kept for this many times what it cost, so polling it takes 1% of a core.
THRIFT = 100


@dataclass
class _Answer:
    task: asyncio.Task[tuple[bytes, float]]
    stale_at: float = inf


class Aside:
    def __init__(self, store: Store) -> None:
        self._open_store = partial(chores.store_at, store.folder or Path(), store.url)
        # The store has few connections, and the calls' logs must always find one.
        self.in_thread = partial(anyio.to_thread.run_sync, limiter=anyio.CapacityLimiter(CONNECTIONS))
        self._limiter = anyio.CapacityLimiter(PROCESSES)
        self._answers: LRUCache[Hashable, _Answer] = LRUCache(ANSWERS_KEPT)

    async def run(self, chore: Callable[..., T], *arguments: Any) -> T:
        return (await self._timed(chore, *arguments))[0]

    async def shared(
        self, key: Hashable, chore: Callable[..., bytes], *arguments: Any, seconds: float = inf
    ) -> bytes:
        """Everyone who asks by the same key shares one run, and its outcome for at least `seconds`."""

        def settle(answer: _Answer, task: asyncio.Task[tuple[bytes, float]]) -> None:
            failed = task.cancelled() or task.exception()
            answer.stale_at = 0 if failed else time.monotonic() + max(seconds, THRIFT * task.result()[1])

        if not (answer := self._answers.get(key)) or answer.stale_at < time.monotonic():
            answer = self._answers[key] = _Answer(asyncio.create_task(self._timed(chore, *arguments)))
            answer.task.add_done_callback(partial(settle, answer))
        return (await asyncio.shield(answer.task))[0]

    async def _timed(self, chore: Callable[..., T], *arguments: Any) -> tuple[T, float]:
        # In a thread, it would hold the interpreter lock against every live call.
        work = partial(chores.do, chore, self._open_store, *arguments)
        try:
            with anyio.fail_after(CHORE_SECONDS):
                return await anyio.to_process.run_sync(work, cancellable=True, limiter=self._limiter)
        except TimeoutError:
            raise HTTPException(503, f"That took over {CHORE_SECONDS} s, and was given up.") from None
        except anyio.BrokenWorkerProcess:
            raise HTTPException(503, "The process that was working on it died. Try again.") from None
