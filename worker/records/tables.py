"""The store's tables."""

import hashlib
import json
import re
from typing import Any

import sqlalchemy as sql
from sqlalchemy import BigInteger, Column, Double, Index, Integer, LargeBinary, Table

# The statements that take a store from each format to the next, in either database.
MIGRATIONS = {
    1: (
        "ALTER TABLE workers DROP COLUMN started_at",
        "ALTER TABLE workers ADD COLUMN batches BIGINT NOT NULL DEFAULT 0",
        "ALTER TABLE workers ADD COLUMN census TEXT",
        "UPDATE workers SET census = '[]'",
        "ALTER TABLE webhooks RENAME TO spent",
    )
}
FORMAT_VERSION = len(MIGRATIONS) + 1
# A call's id is its worker's number and then a count, so making one needs no trip to the store.
CALL_BITS = 32

MAX_NUMBER_CHARACTERS = 256  # PostgreSQL cannot index long text.


class Text(sql.TypeDecorator[str]):
    """A caller's NUL, which PostgreSQL refuses, would otherwise hold up everyone's batch."""

    impl, cache_ok = sql.Text, True

    def process_bind_param(self, value: str | None, _: Any) -> str | None:
        return value and value.encode(errors="replace").replace(b"\0", b"\\0").decode()


_Id = BigInteger().with_variant(Integer, "sqlite")
_metadata = sql.MetaData()
format = Table("format", _metadata, Column("version", Integer, primary_key=True, autoincrement=False))

workers = Table(
    "workers",
    _metadata,
    Column("id", Integer, primary_key=True),
    Column("batches", BigInteger, nullable=False),  # How many it has written.
    Column("census", Text),  # Where its live calls are. Null when every call of its has a result here.
)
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
# Webhooks and tickets that have been used.
spent = Table("spent", _metadata, Column("digest", LargeBinary, primary_key=True))


def route(agent: str, end_reason: str | None, path: list[str]) -> dict[str, Any]:
    nodes = "\n".join(["", *map(json.dumps, dict.fromkeys(path)), ""])
    row = {"agent": agent, "end_reason": end_reason, "nodes": nodes, "last_node": path[-1] if path else None}
    return row | {"id": int.from_bytes(hashlib.sha256(repr(row).encode()).digest()[:8]) >> 1}


def number(written: Any) -> str | None:
    """A phone number without its spacing. A SIP or client address stays as it is."""
    text = "" if written is None else str(written).strip()[:MAX_NUMBER_CHARACTERS]
    return (re.sub(r"[-(). ]", "", text) if re.fullmatch(r"[-+(). \d]+", text) else text) or None
