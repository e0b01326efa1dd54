"""The one queue that embedded models share. Its threads give way to the event loop, and so to every frame."""

import asyncio
import os
import sys
import threading
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from enum import IntEnum
from typing import Any, TypeVar

from worker.services import ServiceError

T = TypeVar("T")


class Need(IntEnum):
    NOW = 0  # A caller is waiting.
    SOON = 1
    LATER = 2


# For each thread. Any further back, work that a caller is waiting for would miss its deadline anyway.
MAX_AHEAD = {Need.NOW: 12, Need.SOON: 6, Need.LATER: 256}
# Low enough to give way to the event loop. Any lower, and a busy neighbour would starve the models.
NICENESS = 5


def _yield_to_calls() -> None:
    if sys.platform == "linux":  # Elsewhere, priority belongs to the whole process.
        os.setpriority(
            os.PRIO_PROCESS,
            threading.get_native_id(),
            os.getpriority(os.PRIO_PROCESS, os.getpid()) + NICENESS,
        )


class ModelQueue:
    def __init__(self, threads: int = 0) -> None:
        cores = len(os.sched_getaffinity(0)) if sys.platform == "linux" else os.cpu_count()
        self.threads = self._idle = threads or min(cores or 1, 8)
        self._pool = ThreadPoolExecutor(self.threads, "model", _yield_to_calls)
        self._waiting: dict[asyncio.Future[Any], tuple[Callable[[], Need], Callable[[], Any]]] = {}

    def run_now(self, work: Callable[[], T]) -> T:
        """For loading a model, so that any threads that it starts inherit the low priority."""
        return self._pool.submit(work).result()

    async def run(self, work: Callable[[], T], need: Callable[[], Need] = lambda: Need.NOW) -> T:
        """`need` is asked whenever a thread comes free. Cancelling withdraws work that has not begun."""
        if sum(other() <= need() for other, _ in self._waiting.values()) >= MAX_AHEAD[need()] * self.threads:
            raise ServiceError("the embedded models are too busy")
        result: asyncio.Future[T] = asyncio.get_running_loop().create_future()
        self._waiting[result] = need, work
        self._start_next()
        try:
            return await result
        finally:
            self._waiting.pop(result, None)

    def _start_next(self) -> None:
        if self._idle and self._waiting:
            result = min(self._waiting, key=lambda waiting: self._waiting[waiting][0]())
            self._idle -= 1
            running = asyncio.get_running_loop().run_in_executor(self._pool, self._waiting.pop(result)[1])
            running.add_done_callback(lambda _: self._finish(running, result))

    def _finish(self, running: asyncio.Future[T], result: asyncio.Future[T]) -> None:
        self._idle += 1
        self._start_next()
        if (error := running.exception()) and not result.done():
            result.set_exception(error)
        elif not result.done():
            result.set_result(running.result())
