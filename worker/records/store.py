"""Finished calls' results, in SQLite."""

import asyncio
import logging
from contextlib import suppress
from pathlib import Path
from typing import Any

import sqlalchemy as sql
from sqlalchemy.exc import DBAPIError

from worker import UserError

log = logging.getLogger(__name__)

FORMAT_VERSION = 1
BATCH_SECONDS = 0.05
RETRY_SECONDS = 2.0

Result = dict[str, Any]

_metadata = sql.MetaData()
_format = sql.Table("format", _metadata, sql.Column("version", sql.Integer, primary_key=True))
_calls = sql.Table(
    "calls",
    _metadata,
    sql.Column("id", sql.Integer, primary_key=True),
    # Not unique: a carrier can connect one call to several streams in turn, and each leaves a result.
    sql.Column("run_id", sql.Text, nullable=False, index=True),
    sql.Column("agent", sql.Text, nullable=False),
    sql.Column("started_at", sql.Text, nullable=False),
    sql.Column("end_reason", sql.Text, nullable=False),
    sql.Column("result", sql.JSON, nullable=False),
)


class Store:
    """Writes off the event loop. A result stays in memory, and readable, until the disk has it."""

    def __init__(self, path: Path) -> None:
        path.touch(0o600)
        url = sql.URL.create("sqlite", database=str(path))
        self._engine = sql.create_engine(url, hide_parameters=True)
        try:
            with self._engine.begin() as db:
                db.exec_driver_sql("PRAGMA journal_mode=WAL")
                db.exec_driver_sql("BEGIN IMMEDIATE")  # Workers that start together take turns.
                _format.create(db, checkfirst=True)
                if (version := db.scalar(sql.select(_format.c.version))) is None:
                    _metadata.create_all(db)
                    db.execute(_format.insert().values(version=FORMAT_VERSION))
        except DBAPIError as error:
            raise UserError(f"Cannot open the store {path}: {error.orig}.") from error
        if version not in (None, FORMAT_VERSION):
            raise UserError(f"{path} is in format {version}, from a newer Dialgraph. Upgrade to open it.")
        self._unsaved: list[Result] = []
        self._writer: asyncio.Task[None] | None = None
        self._closing = asyncio.Event()

    def save(self, result: Result) -> None:
        self._unsaved.append(result)
        if self._writer is None or self._writer.done():
            self._writer = asyncio.create_task(self._write_all())

    async def get(self, run_id: str) -> Result | None:
        """The latest result with this id."""
        unsaved = next((result for result in reversed(self._unsaved) if result["run_id"] == run_id), None)
        return unsaved or await asyncio.to_thread(self._select, run_id)

    async def close(self) -> None:
        self._closing.set()
        if self._writer:
            await self._writer
        self._engine.dispose()

    async def _write_all(self) -> None:
        pause = BATCH_SECONDS
        while self._unsaved:
            with suppress(TimeoutError):
                await asyncio.wait_for(self._closing.wait(), pause)
            batch, last_try = self._unsaved.copy(), self._closing.is_set()
            try:
                await asyncio.to_thread(self._insert, batch)
            except DBAPIError as error:
                log.error("Cannot save %d results, which are still in memory: %s", len(batch), error.orig)
                pause = RETRY_SECONDS
                if last_try:
                    raise UserError(f"{len(batch)} results could not be saved: {error.orig}.") from error
            else:
                del self._unsaved[: len(batch)]
                pause = BATCH_SECONDS

    def _insert(self, results: list[Result]) -> None:
        columns = ("run_id", "agent", "end_reason")
        rows = [
            {name: result[name] for name in columns}
            | {"started_at": result["timings"]["started_at"], "result": result}
            for result in results
        ]
        with self._engine.begin() as db:
            db.execute(_calls.insert(), rows)

    def _select(self, run_id: str) -> Result | None:
        query = sql.select(_calls.c.result).where(_calls.c.run_id == run_id).order_by(_calls.c.id.desc())
        with self._engine.connect() as db:
            result: Result | None = db.scalar(query.limit(1))
        return result
