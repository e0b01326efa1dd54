"""Calls that we have asked a carrier to place, until they connect or come to nothing. Every method blocks."""

import json
from typing import Any

import sqlalchemy as sql

from worker.records.database import insert_new
from worker.records.store import Store
from worker.records.tables import dials

QUEUED, UNCONFIRMED, CONNECTED, UNANSWERED = "queued", "unconfirmed", "connected", "unanswered"
# How long a dial may go with no word from the carrier. One that it accepted may be far back in a queue.
PATIENCE_SECONDS = {UNCONFIRMED: 900, QUEUED: 86_400}

Dial = dict[str, Any]


class Dials:
    def __init__(self, store: Store) -> None:
        self._store = store

    def add(self, dial: Dial) -> Dial:
        """Returns the dial that has its key: this one, unless there was one before."""
        with self._store.transaction(writes=True) as db:
            db.execute(
                insert_new(db, dials).values(
                    dial | {"status": UNCONFIRMED, "variables": json.dumps(dial["variables"])}
                )
            )
            return dict(db.execute(sql.select(dials).where(dials.c.key == dial["key"])).mappings().one())

    def get(self, run_id: str) -> Dial | None:
        with self._store.transaction() as db:
            row = db.execute(sql.select(dials).where(dials.c.run_id == run_id)).mappings().first()
        return dict(row) if row else None

    def update(self, run_id: str, *tests: Any, **values: Any) -> bool:
        with self._store.transaction(writes=True) as db:
            return bool(
                db.execute(dials.update().where(dials.c.run_id == run_id, *tests).values(values)).rowcount
            )

    def confirm(self, run_id: str) -> None:
        self.update(run_id, dials.c.status == UNCONFIRMED, status=QUEUED)

    def close(self, run_id: str, status: str) -> Dial | None:
        """Returns the dial if it was open, so that only one worker writes its result."""
        dial = self.get(run_id)
        was_open = self.update(run_id, dials.c.status.in_(PATIENCE_SECONDS), status=status, variables="{}")
        return dial | {"variables": json.loads(dial["variables"])} if dial and was_open else None

    def overdue(self, now: float) -> list[str]:
        late = (
            (dials.c.status == status) & (dials.c.at < now - seconds)
            for status, seconds in PATIENCE_SECONDS.items()
        )
        with self._store.transaction() as db:
            return list(db.scalars(sql.select(dials.c.run_id).where(sql.or_(*late)).limit(100)))
