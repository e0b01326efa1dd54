"""Calls, in SQLite or PostgreSQL. Every method blocks, so a worker uses them from a thread."""

import json
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import sqlalchemy as sql
from sqlalchemy.exc import DBAPIError

from worker import UserError
from worker.records import database
from worker.records import tables as t
from worker.records.database import insert_new
from worker.records.recording import FORMAT_VERSION, Header, Recording, Result, Sound, decode_header
from worker.records.rerun import INTERNAL_ERROR, WORKER_LOST
from worker.records.search import Filter

FILE_NAME = "calls.sqlite"
CALLS_A_TRANSACTION = 200

Row = dict[str, Any]

_END_CALL = t.calls.update().where(t.calls.c.id == sql.bindparam("call"))


class StoreError(UserError):
    pass


@dataclass
class Batch:
    graphs: dict[str, str] = field(default_factory=dict)
    started: list[Row] = field(default_factory=list)  # With `agent` in place of a route, and `targets`.
    pieces: list[Row] = field(default_factory=list)
    sounds: list[Row] = field(default_factory=list)
    ended: list[tuple[int, Result, bytes]] = field(default_factory=list)  # With the whole log.
    worker: Row = field(default_factory=dict)  # Its row, as of this batch.


class Store:
    def __init__(self, data_dir: Path, url: str = "") -> None:
        path, self.folder, self.url = data_dir / FILE_NAME, None if url else data_dir, url
        self._engine = database.postgresql_engine(url) if url else database.sqlite_engine(path)
        self.name = str(self._engine.url.set(drivername="postgresql", query={}) if url else path)
        try:
            with self.transaction() as db:
                version = self._format(db)
            if version != t.FORMAT_VERSION:
                self._upgrade()
        except UserError:
            self.close()
            raise

    @contextmanager
    def transaction(self, writes: bool = False) -> Iterator[sql.Connection]:
        try:
            with self._engine.begin() as db:
                database.begin(db, writes)
                yield db
        except (DBAPIError, sql.exc.TimeoutError) as error:
            cause = str(getattr(error, "orig", "it is too busy")).partition("\n")[0]
            raise StoreError(f"Cannot use the store {self.name}: {cause}.") from error

    def close(self) -> None:
        self._engine.dispose()

    def write(self, batch: Batch) -> None:
        """Safe to repeat, since a connection can be lost after the commit and before the answer."""
        with self.transaction(writes=True) as db:
            if row := batch.worker:
                is_new = (t.workers.c.id == row["id"]) & (t.workers.c.batches < row["batches"])
                if not db.execute(t.workers.update().where(is_new).values(row)).rowcount:
                    return
            write(db, batch)

    def ids(self, which: Filter, limit: int | None = None) -> list[int]:
        """Of the newest calls that match, oldest first."""
        with self.transaction() as db:
            return list(db.scalars(which.newest(limit)))[::-1]

    def recordings(self, ids: list[int], audio: bool = False, log: bool = True) -> Iterator[Recording]:
        for group in _groups(ids, 1 if audio else CALLS_A_TRANSACTION):
            with self.transaction() as db:
                found = read(db, group, audio, log)
            yield from (found[id] for id in group if id in found)

    def delete(self, ids: list[int]) -> None:
        for group in _groups(ids, CALLS_A_TRANSACTION):
            with self.transaction(writes=True) as db:
                run_ids = sql.select(t.calls.c.run_id).where(t.calls.c.id.in_(group))
                db.execute(t.dials.delete().where(t.dials.c.run_id.in_(run_ids)))
                for column in (
                    t.calls.c.id,
                    t.records.c.call,
                    t.pieces.c.call,
                    t.sounds.c.call,
                    t.outbox.c.call,
                ):
                    db.execute(column.table.delete().where(column.in_(group)))

    def scrub(self) -> bool:
        return database.scrub(self._engine)

    def _format(self, db: sql.Connection) -> int | None:
        if not sql.inspect(db).has_table(t.format.name):
            return None
        if (version := db.scalar(sql.select(t.format.c.version))) not in (*t.MIGRATIONS, t.FORMAT_VERSION):
            raise UserError(
                f"{self.name} is in format {version}, from a newer Dialgraph. Upgrade to open it."
            )
        return int(version)

    def _upgrade(self) -> None:
        """All or nothing. It fails on a database where somebody else has tables by our names."""
        with self.transaction(writes=True) as db:
            database.take_turns(db)
            if (version := self._format(db)) is None:
                t.format.metadata.create_all(db, checkfirst=False)
            for step in range(version or t.FORMAT_VERSION, t.FORMAT_VERSION):
                for statement in t.MIGRATIONS[step]:
                    db.exec_driver_sql(statement)
            db.execute(t.format.delete())
            db.execute(t.format.insert().values(version=t.FORMAT_VERSION))


def _groups(ids: list[int], size: int) -> Iterator[list[int]]:
    return (ids[start : start + size] for start in range(0, len(ids), size))


def write(db: sql.Connection, batch: Batch) -> None:
    """A call's own result replaces the one that it got when its worker was taken for dead."""

    def run(statement: Any, rows: list[Row]) -> None:
        if rows:
            db.execute(statement, rows)

    def route_id(*route: Any) -> Any:
        row = t.route(*route)
        routes[row["id"]] = row
        return row["id"]

    routes: dict[int, Row] = {}
    run(insert_new(db, t.calls), [row | {"route": route_id(row["agent"], None, [])} for row in batch.started])
    run(
        insert_new(db, t.outbox),
        [{"call": row["id"], "target": to} for row in batch.started for to in row.get("targets", ())],
    )
    run(t.pieces.insert(), batch.pieces)
    run(t.sounds.insert(), batch.sounds)
    for start in range(0, len(batch.ended), CALLS_A_TRANSACTION):
        endings, records = [], []
        for id, result, lines in batch.ended[start : start + CALLS_A_TRANSACTION]:
            route = route_id(result["agent"], result["end_reason"], result["node_path"])
            endings.append({"call": id, "route": route, "seconds": result["timings"]["duration_seconds"]})
            packed = zlib.compress(json.dumps(result).encode(), 1)
            records.append({"call": id, "result": packed, "lines": zlib.compress(lines, 1)})
        ids = [row["call"] for row in records]
        for table in (t.pieces, t.records):
            db.execute(table.delete().where(table.c.call.in_(ids)))
        run(_END_CALL, endings)
        run(t.records.insert(), records)
        db.execute(t.outbox.update().where(t.outbox.c.call.in_(ids)).values(due_at=0, tries=0))
    # Other workers write these very rows, so they come last and in order, and nobody deadlocks.
    run(insert_new(db, t.graphs), [{"version": v, "document": g} for v, g in sorted(batch.graphs.items())])
    run(insert_new(db, t.routes), [routes[id] for id in sorted(routes)])


def pieces_of(db: sql.Connection, id: int) -> bytes:
    return b"".join(
        db.scalars(sql.select(t.pieces.c.lines).where(t.pieces.c.call == id).order_by(t.pieces.c.id))
    )


def read(db: sql.Connection, ids: list[int], audio: bool = False, log: bool = True) -> dict[int, Recording]:
    query = sql.select(t.calls, t.routes.c.agent, t.records.c.result, t.records.c.lines).where(
        t.calls.c.id.in_(ids)
    )
    query = query.join_from(t.calls, t.routes, t.calls.c.route == t.routes.c.id)
    rows = db.execute(query.outerjoin(t.records, t.records.c.call == t.calls.c.id)).all()
    wanted = t.graphs.c.version.in_({row.graph for row in rows})
    graphs: dict[str, str] = dict(db.execute(sql.select(t.graphs).where(wanted)).all())
    found = {}
    for row in rows:
        header = Header(FORMAT_VERSION, row.run_id, row.agent, row.started_at, row.graph)
        recording = found[row.id] = Recording(header, graphs.get(row.graph, ""))
        try:
            recording.result = row.result and json.loads(zlib.decompress(row.result))
            lines = (zlib.decompress(row.lines) if row.result else pieces_of(db, row.id)).splitlines()
            recording.header = decode_header(lines[0]) if lines else header
        except (zlib.error, ValueError) as error:
            recording.problem, lines = f"it is damaged ({error})", []
        if log or not row.result:
            recording.add_entries(lines[1:])
            recording.problem = recording.problem or _shortfall(recording)
        if audio:
            heard = sql.select(t.sounds.c.side, t.sounds.c.at, t.sounds.c.audio).where(
                t.sounds.c.call == row.id
            )
            recording.sounds = [Sound(*sound) for sound in db.execute(heard.order_by(t.sounds.c.id))]
    return found


def _shortfall(recording: Recording) -> str:
    result, entries = recording.result, recording.entries
    is_whole = not result or result["end_reason"] in (WORKER_LOST, INTERNAL_ERROR)
    if is_whole or recording.has_ending:
        return ""
    return f"the worker could not keep its log past {entries[-1].at if entries else 0:.1f} s"
