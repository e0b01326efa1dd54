import asyncio
import sqlite3
from contextlib import closing

import pytest

from tests.graphs import static
from tests.phone import Phone
from worker import UserError
from worker.records import store
from worker.records.store import Store

RESULT = Phone(static("bye", say="नमस्ते")).finish().result


def execute(path, statement):
    with closing(sqlite3.connect(path)) as db, db:
        return db.execute(statement).fetchall()


async def test_results_outlive_the_worker_and_a_repeated_id_loses_none(tmp_path):
    first = Store(path := tmp_path / "calls.sqlite")
    first.save(RESULT | {"end_reason": "silence"})
    first.save(RESULT)
    assert await first.get("run") == RESULT
    await first.close()
    assert await Store(path).get("run") == RESULT
    assert execute(path, "SELECT end_reason FROM calls") == [("silence",), ("completed",)]
    assert path.stat().st_mode & 0o777 == 0o600


async def test_a_failed_write_is_reported_and_tried_again(tmp_path, caplog, monkeypatch):
    monkeypatch.setattr(store, "RETRY_SECONDS", 0.01)
    results = Store(path := tmp_path / "calls.sqlite")
    execute(path, "ALTER TABLE calls RENAME TO away")
    results.save(RESULT)
    async with asyncio.timeout(10):
        while "Cannot save 1 results" not in caplog.text:
            await asyncio.sleep(0.01)
    assert await results.get("run") == RESULT
    execute(path, "ALTER TABLE away RENAME TO calls")
    await results.close()
    assert execute(path, "SELECT run_id FROM calls") == [("run",)]


async def test_a_newer_or_foreign_file_is_refused_and_left_alone(tmp_path):
    await Store(newer := tmp_path / "newer").close()
    execute(newer, "UPDATE format SET version = 99")
    (foreign := tmp_path / "foreign").write_text("notes " * 100)
    for path, cause in ((newer, "format 99"), (foreign, "not a database")):
        with pytest.raises(UserError, match=cause):
            Store(path)
    assert foreign.read_text() == "notes " * 100
