"""Several processes that take calls from one listening socket. The least busy is the first to notice one."""

import asyncio
import logging
import multiprocessing
import os
import signal
import socket
import tempfile
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from multiprocessing.connection import Connection
from multiprocessing.process import BaseProcess
from typing import cast

from prometheus_client.multiprocess import mark_process_dead

from worker.metrics import SHARED_FOLDER_VARIABLE
from worker.server.admission import Holding, Tally
from worker.server.siblings import Siblings, mailbox

log = logging.getLogger(__name__)

RETRY_SECONDS = 5.0  # After a replacement has failed to start.

_context = multiprocessing.get_context("spawn")


@dataclass(frozen=True)
class Seat:
    """A process's share of a worker."""

    listener: socket.socket
    local_url: str
    tally: Tally
    siblings: Siblings | None = None
    parent: Connection | None = None  # It is told when the process is ready.


class Supervisor:
    def __init__(self, count: int, listener: socket.socket, url: str, work: Callable[[Seat], None]) -> None:
        self._count, self._listener, self._url, self._work = count, listener, url, work
        self._cells = _context.RawArray("i", count * len(Holding()))
        self._mailboxes = [mailbox() for _ in range(count)]
        self._running: set[BaseProcess] = set()
        self._stopping = asyncio.Event()

    async def run(self, on_ready: Callable[[], None]) -> int:
        """Until every process has obeyed a signal. Returns the exit code."""
        loop = asyncio.get_running_loop()
        for number in (signal.SIGINT, signal.SIGTERM):
            loop.add_signal_handler(number, self._pass_on, number)
        with tempfile.TemporaryDirectory(prefix="dialgraph-metrics-") as os.environ[SHARED_FOLDER_VARIABLE]:
            seats, started = [], [loop.create_future() for _ in range(self._count)]
            # One goes first, so that models are fetched, speech is rendered and errors are shown only once.
            for group in (range(1), range(1, self._count)):
                seats += [asyncio.create_task(self._keep_filled(n, started[n])) for n in group]
                if not all(await asyncio.gather(*(started[n] for n in group))):
                    self._pass_on(signal.SIGINT)
                    break
            else:
                on_ready()
            return int(any(await asyncio.gather(*seats)))

    def _pass_on(self, number: int) -> None:
        self._stopping.set()
        for process in self._running:
            with suppress(ProcessLookupError):
                os.kill(cast(int, process.pid), number)

    async def _keep_filled(self, number: int, started: asyncio.Future[bool]) -> bool:
        """Returns whether the last process in the seat failed."""
        while not self._stopping.is_set():
            was_ready, code = await self._run_one(number, started)
            if self._stopping.is_set() or not started.result():
                # Until it is ready, a signal simply kills it.
                return code != 0 if was_ready else code > 0 or not self._stopping.is_set()
            log.error("Process %d ended with code %d, and is being replaced.", number + 1, code)
            with suppress(TimeoutError):
                await asyncio.wait_for(self._stopping.wait(), 0 if was_ready else RETRY_SECONDS)
        if not started.done():
            started.set_result(False)
        return False

    async def _run_one(self, number: int, started: asyncio.Future[bool]) -> tuple[bool, int]:
        (ours, theirs), tally = _context.Pipe(duplex=False), Tally(self._cells, number)
        others = [to_write for n, (_, to_write) in enumerate(self._mailboxes) if n != number]
        seat = Seat(self._listener, self._url, tally, Siblings(self._mailboxes[number][0], others), theirs)
        process = _context.Process(target=self._work, args=(seat,))
        with ours, theirs:
            process.start()
            self._running.add(process)
            await _readable(ours.fileno(), process.sentinel)
            was_ready = ours.poll()
        if not started.done():
            started.set_result(was_ready)
        await _readable(process.sentinel)
        process.join()
        self._running.remove(process)
        tally.post(Holding())
        mark_process_dead(process.pid)  # type: ignore[no-untyped-call]
        return was_ready, cast(int, process.exitcode)


async def _readable(*files: int) -> None:
    loop, event = asyncio.get_running_loop(), asyncio.Event()
    for file in files:
        loop.add_reader(file, event.set)
    await event.wait()
    for file in files:
        loop.remove_reader(file)
