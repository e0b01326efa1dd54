"""Whether there is room for one more call, and when a worker that is stopping has seen its last."""

import asyncio
import time
from collections.abc import MutableSequence, Sized
from contextlib import suppress
from typing import NamedTuple

from worker.carriers.wire import FullError
from worker.metrics import Metrics
from worker.records.spent import spent_among
from worker.records.store import Store, StoreError
from worker.runtime.strain import Strain
from worker.server.access import Tickets

POLL_SECONDS, DRAIN_POLL_SECONDS = 0.25, 0.05
STOPPING = "the worker is stopping"


class Holding(NamedTuple):
    live: int = 0
    placed: int = 0  # Tickets that keep a place.
    owed: int = 0  # Tickets that may yet be used.


class Tally(NamedTuple):
    """What each of the processes on one port is holding, in memory that they share."""

    cells: MutableSequence[int]
    process: int = 0

    def post(self, holding: Holding) -> Holding:
        """Returns the total."""
        size = len(holding)
        self.cells[self.process * size : (self.process + 1) * size] = holding
        return Holding(*(sum(self.cells[kind::size]) for kind in range(size)))


class Admission:
    def __init__(self, max_calls: int, live: Sized, tickets: Tickets, tally: Tally, metrics: Metrics) -> None:
        self._max_calls, self._live, self._tickets, self._tally = max_calls, live, tickets, tally
        self._refused, self.strain = metrics.refused, Strain(metrics)
        self._is_draining = False
        # Streams that have yet to start, and whether they came once the worker was stopping.
        self.arriving: dict[object, bool] = {}
        metrics.gauge("dialgraph_live_calls", "Calls in progress", live.__len__)
        metrics.gauge("dialgraph_draining", "1 once it is stopping", lambda: self._is_draining, worst=True)

    @property
    def full(self) -> str | None:
        """Why a new call would be turned away, if it would."""
        return STOPPING if self._is_draining else self._shortage()

    def check_room(self) -> None:
        self._refuse(self.full)

    def greet(self, stream: object, may_have_ticket: bool) -> None:
        """A ticket comes after the handshake, so while one is expected, any stream may be the one."""
        total = self.count()
        if not (may_have_ticket and (total.owed if self._is_draining else total.placed)):
            self.check_room()
        self.arriving[stream] = self._is_draining

    def let_in(self, stream: object, has_ticket: bool) -> None:
        """A carrier can fail over when its webhook is refused, but not later, so a ticket is a promise."""
        if not has_ticket:
            self._refuse(STOPPING if self.arriving[stream] else self._shortage())
        del self.arriving[stream]
        self.strain.admitted()

    def count(self) -> Holding:
        return self._tally.post(Holding(len(self._live), len(self._tickets.placed), len(self._tickets.owed)))

    async def follow_tickets(self, store: Store) -> None:
        """The stream may go to another worker, which can tell this one only through the store."""
        while True:
            with suppress(StoreError):  # The writer reports it.
                if owed := list(self._tickets.owed):
                    for ticket in await asyncio.to_thread(spent_among, store, owed):
                        self._tickets.withdraw(ticket)
            self.count()
            await asyncio.sleep(POLL_SECONDS)

    async def drain(self, deadline: float) -> None:
        self._is_draining = True
        while (self._live or self.arriving or self.count().owed) and time.monotonic() < deadline:
            await asyncio.sleep(DRAIN_POLL_SECONDS)

    def _shortage(self) -> str | None:
        if (total := self.count()).live + total.placed >= self._max_calls:
            return f"the worker is at its limit of {self._max_calls} calls"
        return self.strain.excess(len(self._live))

    def _refuse(self, cause: str | None) -> None:
        if cause:
            self._refused.inc()
            raise FullError(cause)
