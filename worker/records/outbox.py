"""Results that are owed to a webhook or a broker. Every method blocks."""

import json
import zlib
from typing import NamedTuple

import sqlalchemy as sql

from worker.records.recording import Result
from worker.records.store import Store
from worker.records.tables import outbox, records

MAX_PAUSE_SECONDS = 600


class Letter(NamedTuple):
    call: int
    tries: int
    lease: float
    result: Result


def due_targets(store: Store, among: list[str], now: float) -> list[str]:
    query = sql.select(outbox.c.target).where(outbox.c.target.in_(among), outbox.c.due_at <= now).distinct()
    with store.transaction() as db:
        return list(db.scalars(query))


class Outbox:
    def __init__(self, store: Store, target: str) -> None:
        self._store, self._is_ours = store, outbox.c.target == target

    def claim(self, now: float, count: int, seconds: float) -> list[Letter]:
        """Some that are due. No other worker takes them for so many seconds."""
        due = sql.select(outbox.c.call, outbox.c.tries).where(self._is_ours, outbox.c.due_at <= now)
        with self._store.transaction(writes=True) as db:
            tries = dict(
                db.execute(due.order_by(outbox.c.due_at).limit(count).with_for_update(skip_locked=True)).all()
            )
            db.execute(
                outbox.update().where(self._is_ours, outbox.c.call.in_(tries)).values(due_at=now + seconds)
            )
            packed = db.execute(
                sql.select(records.c.call, records.c.result).where(records.c.call.in_(tries))
            ).all()
        return [
            Letter(call, tries[call], now + seconds, json.loads(zlib.decompress(result)))
            for call, result in packed
        ]

    def settle(self, delivered: list[Letter], failed: list[Letter], now: float) -> None:
        """Of one claim. A letter whose time has changed since then has a newer result, and is still owed."""
        held = self._is_ours & (outbox.c.due_at == (delivered + failed)[0].lease)
        with self._store.transaction(writes=True) as db:
            db.execute(outbox.delete().where(held, outbox.c.call.in_([letter.call for letter in delivered])))
            for call, tries, *_ in failed:
                again = {"tries": tries + 1, "due_at": now + min(2 ** min(tries, 20), MAX_PAUSE_SECONDS)}
                db.execute(outbox.update().where(held, outbox.c.call == call).values(again))
