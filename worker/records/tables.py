"""The store's tables, and opening it."""

import hashlib
import json
import re
import sqlite3
from pathlib import Path
from typing import Any

import sqlalchemy as sql
from sqlalchemy import BigInteger, Column, Double, Index, Integer, LargeBinary, Table, Text
from sqlalchemy.exc import DBAPIError

from worker import UserError

FORMAT_VERSION = 1
# A call's id is its worker's number and then a count, so making one needs no trip to the store.
CALL_BITS = 32

_Id = BigInteger().with_variant(Integer, "sqlite")
_metadata = sql.MetaData()
_format = Table("format", _metadata, Column("version", Integer, primary_key=True))

workers = Table("workers", _metadata, Column("id", Integer, primary_key=True), Column("started_at", Double))
graphs = Table("graphs", _metadata, Column("version", Text, primary_key=True), Column("document", Text))
# Calls that went the same way share a route. There are few, which keeps any mix of filters quick.
routes = Table(
    "routes",
    _metadata,
    Column("id", _Id, primary_key=True, autoincrement=False),
    Column("agent", Text, nullable=False),
    Column("end_reason", Text, index=True),  # Null while live.
    Column("nodes", Text, nullable=False),  # Those entered, each once, as lines of JSON.
    Column("last_node", Text),
)
calls = Table(
    "calls",
    _metadata,
    Column("id", _Id, primary_key=True, autoincrement=False),
    # Not unique: a carrier can connect one call to several streams in turn, and each leaves a result.
    Column("run_id", Text, nullable=False, index=True),
    Column("started_at", Double, nullable=False, index=True),
    Column("seconds", Double),
    Column("number", Text),
    Column("route", BigInteger, nullable=False),
    Column("graph", Text, nullable=False),
    Index("calls_by_route", "route", "started_at"),
    Index("calls_by_number", "number", "started_at"),
)
# A live call's log grows here a piece at a time. When the call ends, it moves to `records`.
pieces = Table(
    "pieces",
    _metadata,
    Column("id", _Id, primary_key=True),
    Column("call", BigInteger, nullable=False, index=True),
    Column("lines", LargeBinary, nullable=False),
)
records = Table(
    "records",
    _metadata,
    Column("call", _Id, primary_key=True, autoincrement=False),
    Column("result", LargeBinary, nullable=False),
    Column("lines", LargeBinary, nullable=False),
)
sounds = Table(
    "sounds",
    _metadata,
    Column("id", _Id, primary_key=True),
    Column("call", BigInteger, nullable=False, index=True),
    Column("side", Text, nullable=False),
    Column("at", Double, nullable=False),
    Column("audio", LargeBinary, nullable=False),
)
dials = Table(
    "dials",
    _metadata,
    Column("run_id", Text, primary_key=True),
    Column("key", Text, nullable=False, unique=True),  # For idempotency.
    Column("request", Text, nullable=False),  # A digest.
    Column("agent", Text, nullable=False),
    Column("at", Double, nullable=False),
    Column("status", Text, nullable=False, index=True),
    Column("variables", Text, nullable=False),  # Emptied once the call has a record of its own.
    Column("is_machine", sql.Boolean),
)
# A row is made as its call begins, so that a call whose worker dies is owed its result too.
outbox = Table(
    "outbox",
    _metadata,
    Column("call", BigInteger, primary_key=True),
    Column("target", Text, primary_key=True),
    Column("due_at", Double),  # Null until the call ends.
    Column("tries", Integer, nullable=False, default=0),
    Index("outbox_by_time", "target", "due_at"),
)
webhooks = Table("webhooks", _metadata, Column("digest", LargeBinary, primary_key=True))


def route(agent: str, end_reason: str | None, path: list[str]) -> dict[str, Any]:
    nodes = "\n".join(["", *map(json.dumps, dict.fromkeys(path)), ""])
    row = {"agent": agent, "end_reason": end_reason, "nodes": nodes, "last_node": path[-1] if path else None}
    return row | {"id": int.from_bytes(hashlib.sha256(repr(row).encode()).digest()[:8]) >> 1}


def number(written: Any) -> str | None:
    """A phone number without its spacing. A SIP or client address stays as it is."""
    text = "" if written is None else str(written).strip()
    return (re.sub(r"[-(). ]", "", text) if re.fullmatch(r"[-+(). \d]+", text) else text) or None


def insert_new(table: Table) -> sql.Insert:
    return table.insert().prefix_with("OR IGNORE")


def connect(path: Path) -> sql.Engine:
    if not path.exists():
        path.touch(0o600)
    engine = sql.create_engine(sql.URL.create("sqlite", database=str(path)), hide_parameters=True)
    sql.event.listen(engine, "connect", _configure)
    # Left to itself, the driver would give each read a snapshot of its own.
    sql.event.listen(
        engine, "begin", lambda db: db.exec_driver_sql(db.get_execution_options().get("begin", "BEGIN"))
    )
    try:
        with engine.connect() as db:
            version = (
                db.scalar(sql.select(_format.c.version)) if sql.inspect(db).has_table("format") else None
            )
        if version is None:
            with engine.execution_options(begin="BEGIN IMMEDIATE").begin() as db:  # Workers take turns.
                _metadata.create_all(db)
                db.execute(insert_new(_format).values(version=FORMAT_VERSION))
    except DBAPIError as error:
        raise UserError(f"Cannot open the store {path}: {error.orig}.") from error
    if version not in (None, FORMAT_VERSION):
        raise UserError(f"{path} is in format {version}, from a newer Dialgraph. Upgrade to open it.")
    return engine


def _configure(db: sqlite3.Connection, _: Any) -> None:
    db.isolation_level = None
    # Each commit reaches the disk, and what is deleted is overwritten.
    for pragma in ("journal_mode=WAL", "synchronous=FULL", "secure_delete=ON", "journal_size_limit=67108864"):
        db.execute(f"PRAGMA {pragma}")
