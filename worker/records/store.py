"""Calls on disk. Every method blocks, so a worker uses them from a thread."""

import fcntl
import json
import os
import time
import zlib
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import sqlalchemy as sql
from sqlalchemy.exc import DBAPIError

from worker import UserError
from worker.records import tables as t
from worker.records.recording import FORMAT_VERSION, Header, Recording, Result, Sound, decode_header
from worker.records.rerun import INTERNAL_ERROR, WORKER_LOST, rerun
from worker.records.search import LIVE, Filter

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


class Store:
    def __init__(self, data_dir: Path) -> None:
        self._data_dir, self._engine = data_dir, t.connect(data_dir / FILE_NAME)

    @contextmanager
    def transaction(self, writes: bool = False) -> Iterator[sql.Connection]:
        try:
            with (
                self._engine.connect() as db,
                db.execution_options(begin="BEGIN" + " IMMEDIATE" * writes).begin(),
            ):
                yield db
        except DBAPIError as error:
            raise StoreError(f"Cannot use the store {self._data_dir / FILE_NAME}: {error.orig}.") from error

    def close(self) -> None:
        self._engine.dispose()

    @contextmanager
    def working(self) -> Iterator[int]:
        """A new worker's number. It holds a lock, which the kernel lets go of however the worker dies."""
        with self.transaction(writes=True) as db:
            number: int = db.scalar(
                t.workers.insert().values(started_at=time.time()).returning(t.workers.c.id)
            )
        with ExitStack() as stack:
            stack.callback(os.close, lock := os.open(path := self._lock_path(number), os.O_CREAT, 0o600))
            stack.callback(path.unlink, missing_ok=True)
            fcntl.flock(lock, fcntl.LOCK_EX)
            yield number

    def write(self, batch: Batch) -> None:
        with self.transaction(writes=True) as db:
            _write(db, batch)

    def ids(self, which: Filter, limit: int | None = None) -> list[int]:
        """Of the newest calls that match, oldest first."""
        with self.transaction() as db:
            return list(db.scalars(which.newest(limit)))[::-1]

    def recordings(self, ids: list[int], audio: bool = False, log: bool = True) -> Iterator[Recording]:
        for group in _groups(ids, 1 if audio else CALLS_A_TRANSACTION):
            with self.transaction() as db:
                found = _read(db, group, audio, log)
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
        """Empties the write-ahead log, which has copies of what was deleted. Returns whether it could."""
        with self._engine.connect() as db:
            return (
                not db.execution_options(begin="").exec_driver_sql("PRAGMA wal_checkpoint(TRUNCATE)").scalar()
            )

    def settle_lost(self, limit: int | None = None) -> int:
        """Gives a result to the calls of workers that have died. Returns how many there were."""
        live = self.ids(Filter(end_reason=LIVE))
        dead = set(filter(self._is_dead, {id >> t.CALL_BITS for id in live}))
        lost = [id for id in live if id >> t.CALL_BITS in dead][:limit]
        for group in _groups(lost, 20):
            with self.transaction(writes=True) as db:
                unfinished = {id: found for id, found in _read(db, group).items() if not found.result}
                _write(
                    db, Batch(ended=[(id, _lost(found), _pieces(db, id)) for id, found in unfinished.items()])
                )
        return len(lost)

    def _lock_path(self, worker: int) -> Path:
        return self._data_dir / f"worker-{worker}.lock"

    def _is_dead(self, worker: int) -> bool:
        try:
            with (path := self._lock_path(worker)).open() as lock:
                fcntl.flock(lock, fcntl.LOCK_SH | fcntl.LOCK_NB)
            path.unlink()
        except BlockingIOError:
            return False
        except FileNotFoundError:
            pass
        return True


def _groups(ids: list[int], size: int) -> Iterator[list[int]]:
    return (ids[start : start + size] for start in range(0, len(ids), size))


def _write(db: sql.Connection, batch: Batch) -> None:
    def run(statement: Any, rows: list[Row]) -> None:
        if rows:
            db.execute(statement, rows)

    def route_id(*route: Any) -> Any:
        row = t.route(*route)
        routes[row["id"]] = row
        return row["id"]

    routes: dict[int, Row] = {}
    run(t.insert_new(t.graphs), [{"version": v, "document": graph} for v, graph in batch.graphs.items()])
    run(t.calls.insert(), [row | {"route": route_id(row["agent"], None, [])} for row in batch.started])
    run(
        t.outbox.insert(),
        [{"call": row["id"], "target": to} for row in batch.started for to in row.get("targets", ())],
    )
    run(t.pieces.insert(), batch.pieces)
    run(t.sounds.insert(), batch.sounds)
    endings, records = [], []
    for id, result, lines in batch.ended:
        route = route_id(result["agent"], result["end_reason"], result["node_path"])
        endings.append({"call": id, "route": route, "seconds": result["timings"]["duration_seconds"]})
        packed = zlib.compress(json.dumps(result).encode(), 1)
        records.append({"call": id, "result": packed, "lines": zlib.compress(lines, 1)})
    run(_END_CALL, endings)
    run(t.records.insert(), records)
    run(t.insert_new(t.routes), list(routes.values()))
    if records:
        ids = [row["call"] for row in records]
        db.execute(t.pieces.delete().where(t.pieces.c.call.in_(ids)))
        db.execute(t.outbox.update().where(t.outbox.c.call.in_(ids)).values(due_at=0))


def _pieces(db: sql.Connection, id: int) -> bytes:
    return b"".join(
        db.scalars(sql.select(t.pieces.c.lines).where(t.pieces.c.call == id).order_by(t.pieces.c.id))
    )


def _read(db: sql.Connection, ids: list[int], audio: bool = False, log: bool = True) -> dict[int, Recording]:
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
            lines = (zlib.decompress(row.lines) if row.result else _pieces(db, row.id)).splitlines()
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


def _lost(recording: Recording) -> Result:
    (session := rerun(recording).session).abort(WORKER_LOST)
    return session.result()
