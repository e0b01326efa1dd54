"""All that differs between SQLite and PostgreSQL."""

import sqlite3
from importlib import import_module
from pathlib import Path
from typing import Any, cast

import sqlalchemy as sql
from sqlalchemy.exc import ArgumentError

from worker import UserError

CONNECTIONS = 4
# So that a server that has vanished is an error within seconds. The URL can set each.
_PATIENCE = {"connect_timeout": 3, "tcp_user_timeout": 5000, "keepalives_idle": 2, "keepalives_interval": 1}
# What starts a transaction that reads, and one that writes. A read sees one moment throughout. A writer that
# freezes must not keep its locks for ever.
_BEGIN = {
    "sqlite": ("BEGIN", "BEGIN IMMEDIATE"),
    "postgresql": (
        "SET TRANSACTION ISOLATION LEVEL REPEATABLE READ",
        "SET LOCAL idle_in_transaction_session_timeout = '10s'",
    ),
}


def sqlite_engine(path: Path) -> sql.Engine:
    if not path.exists():
        path.touch(0o600)
    engine = sql.create_engine(sql.URL.create("sqlite", database=str(path)), hide_parameters=True)
    sql.event.listen(engine, "connect", _configure_sqlite)
    return engine


def postgresql_engine(written: str) -> sql.Engine:
    try:
        url = sql.make_url(written)
        if url.get_backend_name() not in ("postgresql", "postgres") or "@" in (url.host or ""):
            raise ValueError
    except (ArgumentError, ValueError):
        raise UserError(
            "Give --store as postgresql://USER:PASSWORD@HOST:PORT/DATABASE. Write @ in a password as %40."
        ) from None
    return sql.create_engine(
        url.set(drivername="postgresql+psycopg"),
        connect_args={name: value for name, value in _PATIENCE.items() if name not in url.query},
        client_encoding="utf8",
        hide_parameters=True,
        pool_pre_ping=True,
        pool_size=CONNECTIONS,
        max_overflow=0,
        pool_timeout=10,
    )


def begin(db: sql.Connection, writes: bool) -> None:
    db.exec_driver_sql(_BEGIN[db.dialect.name][writes])


def take_turns(db: sql.Connection) -> None:
    """Waits until no other transaction that has called this is open. In SQLite, writers always do."""
    if db.dialect.name == "postgresql":
        db.execute(sql.select(sql.func.pg_advisory_xact_lock(sql.func.hashtext("dialgraph"))))


def insert_new(db: sql.Connection, table: sql.Table) -> sql.Insert:
    """Passes over rows whose key is taken."""
    dialect = import_module(f"sqlalchemy.dialects.{db.dialect.name}")  # Each takes a while to load.
    return cast(sql.Insert, dialect.insert(table).on_conflict_do_nothing())


def scrub(engine: sql.Engine) -> bool:
    """Empties SQLite's write-ahead log, which has copies of what was deleted. Returns whether it could."""
    with engine.connect() as db:
        return engine.name != "sqlite" or not db.exec_driver_sql("PRAGMA wal_checkpoint(TRUNCATE)").scalar()


def _configure_sqlite(db: sqlite3.Connection, _: Any) -> None:
    db.isolation_level = None  # Left to itself, the driver would give each read a snapshot of its own.
    # Each commit reaches the disk, and what is deleted is overwritten.
    for pragma in ("journal_mode=WAL", "synchronous=FULL", "secure_delete=ON", "journal_size_limit=67108864"):
        db.execute(f"PRAGMA {pragma}")
