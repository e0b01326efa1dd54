"""The workers on a store: which are alive, and what becomes of a dead one's calls. Every method blocks.

On one machine, each holds a file lock that the kernel lets go of however it dies. On a database server, one
is dead when it has written nothing for a while. That is timed by whoever is watching, and only while the
store answers, so neither a wrong clock nor an outage of the store makes anyone look dead.
"""

import fcntl
import json
import os
import time
from collections import Counter
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from math import inf
from pathlib import Path

import sqlalchemy as sql

from worker.records.recording import Recording, Result
from worker.records.rerun import WORKER_LOST, rerun
from worker.records.search import LIVE, Filter
from worker.records.store import Batch, Store, pieces_of, read, write
from worker.records.tables import CALL_BITS, calls, workers

SILENT_SECONDS = 8.0
# Having looked away for longer, we cannot say that the store was there to be written to.
BLINK_SECONDS = 3.0
CALLS_A_ROUND = 200

Census = Counter[tuple[str, str]]  # Live calls, by agent and node.


class Roll:
    def __init__(self, store: Store) -> None:
        self._store = store
        self._looked_at = -inf
        self._seen: dict[tuple[int, int], float] = {}  # When a worker was first seen with so many batches.

    @contextmanager
    def joined(self) -> Iterator[int]:
        """A new worker's number."""
        with self._store.transaction(writes=True) as db:
            number: int = db.scalar(workers.insert().values(batches=0).returning(workers.c.id))
        with ExitStack() as stack:
            if path := self._lock_path(number):
                stack.callback(os.close, lock := os.open(path, os.O_CREAT, 0o600))
                stack.callback(path.unlink, missing_ok=True)
                fcntl.flock(lock, fcntl.LOCK_EX)
            yield number

    def census(self, but: int) -> Census:
        query = sql.select(workers.c.census).where(workers.c.census.is_not(None), workers.c.id != but)
        total: Census = Counter()
        with self._store.transaction() as db:
            for written in db.scalars(query):
                total.update({(agent, node): count for agent, node, count in json.loads(written)})
        return total

    def settle_lost(self) -> int:
        """Gives a result to some of the calls of workers that have died. Returns how many."""
        with self._store.transaction() as db:
            busy = db.execute(
                sql.select(workers.c.id, workers.c.batches).where(workers.c.census.is_not(None))
            )
            states, now = [(worker, batches) for worker, batches in busy], time.monotonic()
        if now - self._looked_at > BLINK_SECONDS:
            self._seen = {
                state: at for state, at in self._seen.items() if self._looked_at - at > SILENT_SECONDS
            }
        self._seen, self._looked_at = {state: self._seen.get(state, now) for state in states}, now
        return sum(self._settle(*state) for state in states if self._is_dead(state, now))

    def _lock_path(self, worker: int) -> Path | None:
        return self._store.folder and self._store.folder / f"worker-{worker}.lock"

    def _is_dead(self, state: tuple[int, int], now: float) -> bool:
        if not (path := self._lock_path(state[0])):
            return now - self._seen[state] > SILENT_SECONDS
        try:
            with path.open() as lock:
                fcntl.flock(lock, fcntl.LOCK_SH | fcntl.LOCK_NB)
            path.unlink()
        except BlockingIOError:
            return False
        except FileNotFoundError:
            pass
        return True

    def _settle(self, worker: int, batches: int) -> int:
        its_calls = calls.c.id.between(worker << CALL_BITS, (worker + 1 << CALL_BITS) - 1)
        unfinished = Filter(end_reason=LIVE).select(calls.c.id).where(its_calls)
        with self._store.transaction() as db:
            # At random, so that the survivors share the work.
            found = read(db, list(db.scalars(unfinished.order_by(sql.func.random()).limit(CALLS_A_ROUND))))
            logs = {id: pieces_of(db, id) for id in found}
        results = {id: _lost(recording) for id, recording in found.items()}
        unchanged = (workers.c.id == worker) & (workers.c.batches == batches)
        with self._store.transaction(writes=True) as db:
            if not db.scalar(sql.select(workers.c.id).where(unchanged).with_for_update(skip_locked=True)):
                return 0
            left = set(db.scalars(unfinished))
            write(db, Batch(ended=(ended := [(id, results[id], logs[id]) for id in left & results.keys()])))
            if len(ended) == len(left):
                db.execute(workers.update().where(unchanged).values(census=None))
        return len(ended)


def _lost(recording: Recording) -> Result:
    (session := rerun(recording).session).abort(WORKER_LOST)
    return session.result()
