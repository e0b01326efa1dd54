import asyncio
import sqlite3
import threading
import time
from contextlib import closing

import pytest

from tests.graphs import agent, graph, key, static
from worker import UserError
from worker.call import vocabulary as v
from worker.call.session import Session
from worker.records import search
from worker.records import writer as writing
from worker.records.rerun import rerun
from worker.records.search import Filter
from worker.records.store import Store
from worker.records.writer import Writer

AGENT = agent(graph(static("menu", key(1, "Menu"), key(2, "bye"), say="नमस्ते"), static("Menu", key(2, "bye"))))
OTHER = agent(graph(static("bye")), "other")


@pytest.fixture(autouse=True)
def hurried(monkeypatch):
    for name in ("BATCH_SECONDS", "RETRY_SECONDS", "TIDY_SECONDS", "SLOW_SECONDS"):
        monkeypatch.setattr(writing, name, 0.01)


@pytest.fixture
def store(tmp_path):
    with closing(Store(tmp_path)) as store:
        yield store


@pytest.fixture
async def writer(store):
    async with (writer := Writer(store, [AGENT, OTHER], True, 0)).running():
        yield writer


def execute(folder, statement):
    with closing(sqlite3.connect(folder / "calls.sqlite")) as db, db:
        return db.execute(statement).fetchall()


def call(writer, run_id="run", keys="", reason="caller_hung_up", at=None, agent=AGENT, **variables):
    session = Session(agent, run_id, variables, at or time.time())
    recorder = writer.begin(session, lambda: 9)
    recorder.tape.agent.play(b"sound of " + run_id.encode(), 0)
    for now, fact in enumerate(
        [v.Connected(), *map(v.KeyPressed, keys), *[v.Disconnected(reason)] * bool(reason)]
    ):
        recorder.handle(fact, now / 10)
    if reason:
        writer.end(recorder, session.result())
    return session.result()


async def until(condition):
    async with asyncio.timeout(10):
        while not condition():
            await asyncio.sleep(0.01)


def found(store, **tests):
    return [recording.header.run_id for recording in store.recordings(store.ids(Filter(**tests)))]


async def test_calls_outlive_the_worker_and_a_repeated_id_loses_none(store, tmp_path):
    async with (first := Writer(store, [AGENT], True, 0)).running():
        results = [call(first, reason="silence"), call(first, keys="1")]
        assert await first.result("run") == results[1]
        assert {path.stat().st_mode & 0o777 for path in tmp_path.iterdir()} == {0o600}
    assert await Writer(store, [], False, 0).result("run") == results[1]
    recordings = list(store.recordings(store.ids(Filter("run")), audio=True))
    assert [(r.result, r.problem, rerun(r).difference) for r in recordings] == [(r, "", "") for r in results]
    assert recordings[0].sounds[0].audio == b"sound of run"
    assert execute(tmp_path, "SELECT * FROM pieces") == []


async def test_filters_and_the_funnel(store, writer):
    call(writer, "a", "1", at=100, user_number="+1 (555) 010-0000")
    call(writer, "b", "", "silence", at=200, from_number="client:red")
    call(writer, "c", "12", at=300)
    call(writer, "d", at=400, agent=OTHER)
    call(writer, "e", at=500, reason=None)
    await until(lambda: len(found(store)) == 5)
    assert found(store, node="Menu") == ["a", "c"]
    assert found(store, node="bye", agent="test") == ["c"]
    assert found(store, since=200, until=400) == ["b", "c"]
    assert found(store, number="1555 0100000") + found(store, number="client:red") == ["a", "b"]
    assert found(store, end_reason="silence") + found(store, end_reason="live") == ["b", "e"]
    assert found(store, number="") == found(store, node="") == found(store, agent="") == []
    with store.transaction() as db:
        funnel = search.funnels(db, Filter())["test"]
        assert [row["run_id"] for row in search.summaries(db, Filter(agent="test"), 2)] == ["e", "c"]
    assert (funnel.calls, funnel.reached) == (3, {"menu": 3, "Menu": 2, "bye": 1})
    assert funnel.ended["menu"] == {"silence": 1}


async def test_only_the_calls_of_a_worker_that_is_gone_are_lost(store, writer):
    call(writer, "alive", reason=None)
    async with (other := Writer(store, [AGENT], True, 0)).running():
        call(other, "lost", "1", reason=None)
        await until(lambda: len(found(store)) == 2)
        assert store.settle_lost() == 0
    await until(lambda: found(store, end_reason="worker_lost", node="Menu") == ["lost"])
    assert (await writer.result("alive"))["end_reason"] is None
    assert rerun(next(store.recordings(store.ids(Filter("lost"))))).difference == ""


async def test_a_deleted_call_leaves_no_bytes_behind(store, writer, tmp_path):
    call(writer, "forget-me", user_number="+15550199")
    call(writer, "keep-me")
    await until(lambda: len(found(store)) == 2)
    store.delete(store.ids(Filter(number="15550199")))
    assert store.scrub()
    left = b"".join(path.read_bytes() for path in tmp_path.iterdir())
    assert [text in left for text in (b"keep-me", b"forget-me", b"15550199")] == [True, False, False]


async def test_old_calls_are_deleted_unless_they_are_live(store):
    async with (writer := Writer(store, [AGENT], True, keep_days=1)).running():
        for name, days, reason in (("live", 3, None), ("old", 1.1, "silence"), ("new", 0.9, "silence")):
            call(writer, name, at=time.time() - days * 86_400, reason=reason)
        await until(lambda: found(store) == ["live", "new"])


async def test_a_full_disk_is_reported_and_nothing_is_lost_once_it_has_room(store, writer, caplog):
    def limit(pages):
        with store.transaction() as db:
            db.exec_driver_sql(f"PRAGMA max_page_count={pages}")

    limit(1)
    results = [call(writer, f"run {n}", "12") for n in range(300)]
    await until(lambda: "disk is full" in caplog.text)
    assert await writer.result("run 0") == results[0]
    assert writer.metrics.get_sample_value("dialgraph_store_errors_total") > 0
    await until(lambda: limit(10**6) or len(found(store)) == 300)


async def test_a_stuck_disk_is_reported_and_past_the_limit_only_results_are_kept(
    store, writer, caplog, monkeypatch
):
    write, freed = store.write, threading.Event()
    monkeypatch.setattr(store, "write", lambda batch: freed.wait(10) and write(batch))
    monkeypatch.setattr(writing, "MAX_UNSAVED_BYTES", 3000)
    results = [call(writer, f"run {n}", "12") for n in range(9)]
    await until(lambda: "s behind" in caplog.text)
    freed.set()
    await until(lambda: len(found(store)) == 9)
    first, *_, last = recordings = list(store.recordings(store.ids(Filter())))
    assert [recording.result for recording in recordings] == results
    assert (first.problem, "could not keep its log" in last.problem) == ("", True)


def test_a_newer_or_foreign_file_is_refused_and_left_alone(tmp_path):
    Store(tmp_path).close()
    execute(tmp_path, "UPDATE format SET version = 99")
    with pytest.raises(UserError, match="format 99"):
        Store(tmp_path)
    (foreign := tmp_path / "other/calls.sqlite").parent.mkdir()
    foreign.write_text("notes " * 100)
    with pytest.raises(UserError, match="not a database"):
        Store(foreign.parent)
    assert foreign.read_text() == "notes " * 100
