import asyncio
import sqlite3
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import psycopg
import pytest
import sqlalchemy as sql

from tests.graphs import agent, graph, key, static
from worker import UserError
from worker.call import vocabulary as v
from worker.call.session import Session
from worker.metrics import Metrics
from worker.records import roll, search, tables, upkeep
from worker.records import writer as writing
from worker.records.outbox import Outbox
from worker.records.rerun import rerun
from worker.records.roll import Roll
from worker.records.search import Filter
from worker.records.spent import spend, spent_among
from worker.records.store import Store, StoreError
from worker.records.writer import Writer

AGENT = agent(graph(static("menu", key(1, "Menu"), key(2, "bye"), say="नमस्ते"), static("Menu", key(2, "bye"))))
OTHER = agent(graph(static("bye")), "other")


@pytest.fixture(autouse=True)
def hurried(monkeypatch):
    for name in ("BATCH_SECONDS", "RETRY_SECONDS", "SLOW_SECONDS"):
        monkeypatch.setattr(writing, name, 0.01)
    monkeypatch.setattr(upkeep, "WATCH_SECONDS", 0.02)
    monkeypatch.setattr(upkeep, "EXPIRE_SECONDS", 0.02)
    monkeypatch.setattr(roll, "SILENT_SECONDS", 1)
    monkeypatch.setattr(roll, "BLINK_SECONDS", 0.5)


def only(database):
    return pytest.mark.parametrize("url", [database], indirect=True)


@pytest.fixture(params=["sqlite", "postgresql"])
def url(request):
    return request.getfixturevalue("postgres").new_database() if request.param == "postgresql" else ""


@pytest.fixture
def store(tmp_path, url):
    with closing(Store(tmp_path, url)) as store:
        yield store


def new_writer(store):
    return Writer(store, [AGENT, OTHER], True, Metrics(), lambda agent: ["hook"])


@pytest.fixture
async def writer(store):
    async with (writer := new_writer(store)).running():
        yield writer


@pytest.fixture
async def watched(store):
    watching = asyncio.create_task(upkeep.keep_watch(store, Metrics()))
    yield
    watching.cancel()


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
    return session.result() if reason else lambda: finish(writer, session, recorder)


def finish(writer, session, recorder):
    recorder.handle(v.Disconnected(), 5)
    writer.end(recorder, session.result())


async def until(condition):
    async with asyncio.timeout(10):
        while not condition():
            await asyncio.sleep(0.01)


def found(store, **tests):
    return [recording.header.run_id for recording in store.recordings(store.ids(Filter(**tests)))]


async def test_calls_outlive_the_worker_and_a_repeated_id_loses_none(store, tmp_path):
    async with (first := new_writer(store)).running():
        results = [call(first, reason="silence"), call(first, keys="1")]
        assert await first.result("run") == results[1]
        assert {path.stat().st_mode & 0o777 for path in tmp_path.iterdir()} <= {0o600}
    assert await new_writer(store).result("run") == results[1]
    recordings = list(store.recordings(store.ids(Filter("run")), audio=True))
    assert [(r.result, r.problem, rerun(r).difference) for r in recordings] == [(r, "", "") for r in results]
    assert recordings[0].sounds[0].audio == b"sound of run"
    with store.transaction() as db:
        assert db.execute(sql.select(tables.pieces)).all() == []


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


async def test_only_the_calls_of_a_worker_that_is_gone_are_lost(store, writer, watched, monkeypatch):
    monkeypatch.setattr(roll, "CALLS_A_ROUND", 2)
    call(writer, "alive", reason=None)
    async with (other := new_writer(store)).running():
        for _ in range(5):
            call(other, "lost", "1", reason=None)
        await until(lambda: len(found(store)) == 6)
        assert await writer.census() == {("test", "menu"): 1, ("test", "Menu"): 5}
    await until(lambda: found(store, end_reason="worker_lost", node="Menu") == ["lost"] * 5)
    assert (await writer.result("alive"))["end_reason"] is None
    assert await writer.census() == {("test", "menu"): 1}
    assert rerun(next(store.recordings(store.ids(Filter("lost"))))).difference == ""
    assert len(Outbox(store, "hook").claim(time.time(), 9, 9)) == 5


@only("postgresql")
async def test_an_outage_loses_no_call_and_makes_no_worker_look_dead(
    store, writer, watched, postgres, caplog
):
    hang_up = call(writer, "throughout", reason=None)
    await until(lambda: found(store))
    await asyncio.to_thread(postgres.stop)
    try:
        result = call(writer, "meanwhile", "12")
        back_at = time.monotonic() + 1.5 * roll.SILENT_SECONDS
        await until(lambda: time.monotonic() > back_at and "wait in memory" in caplog.text)
    finally:
        await asyncio.to_thread(postgres.start)
    await until(lambda: len(found(store)) == 2)
    assert (found(store, end_reason="live"), await writer.result("meanwhile")) == (["throughout"], result)
    hang_up()
    await until(lambda: not found(store, end_reason="live"))
    assert "lost with their worker" not in caplog.text and postgres.password not in caplog.text


@only("postgresql")
async def test_a_worker_that_was_taken_for_dead_has_the_last_word(store, writer, watched, monkeypatch):
    hang_up, outbox = call(writer, reason=None), Outbox(store, "hook")
    await until(lambda: found(store))
    write, thawed = store.write, threading.Event()
    monkeypatch.setattr(store, "write", lambda batch: thawed.wait(10) and write(batch))
    await until(lambda: found(store, end_reason="worker_lost"))
    stale = outbox.claim(time.time(), 9, 60)
    hang_up()
    thawed.set()
    await until(lambda: found(store, end_reason="caller_hung_up"))
    outbox.settle(stale, [], time.time())
    letters = stale + outbox.claim(time.time(), 9, 60)
    assert [letter.result["end_reason"] for letter in letters] == ["worker_lost", "caller_hung_up"]


async def test_a_batch_whose_answer_was_lost_is_written_once(store, writer, monkeypatch):
    def write(batch):
        real(batch)
        if batch.worker["batches"] not in tried:
            tried.add(batch.worker["batches"])
            raise StoreError("The connection was lost.")

    real, tried = store.write, set()
    monkeypatch.setattr(store, "write", write)
    hang_up = call(writer, keys="1", reason=None)
    await until(lambda: len(tried) > 1)
    (live,) = store.recordings(store.ids(Filter()), audio=True)
    assert (len(live.entries), len(live.sounds), live.problem) == (2, 1, "")
    hang_up()
    await until(lambda: found(store, end_reason="caller_hung_up"))


async def test_no_callers_text_can_hold_up_the_batch(store, writer):
    call(writer, "nul\0", user_number="\0" + "".join(chr(0x4E00 + n * 7 % 20_000) for n in range(9000)))
    call(writer, "next")
    await until(lambda: len(found(store)) == 2)
    assert (await writer.result("nul\0"))["run_id"] == "nul\0"


async def test_workers_that_race_each_get_different_letters_and_only_one_spends_a_ticket(store, writer):
    for number in range(200):
        call(writer, f"run {number}")
    await until(lambda: len(found(store)) == 200)
    with ThreadPoolExecutor(4) as pool:
        claims = pool.map(lambda _: Outbox(store, "hook").claim(time.time(), 10, 60), range(25))
        assert sorted(letter.call for letters in claims for letter in letters) == sorted(store.ids(Filter()))
        assert sum(pool.map(lambda _: spend(store, "ticket"), range(20))) == 1
    assert spent_among(store, ["other", "ticket"]) == ["ticket"]


def test_workers_can_start_together_on_a_new_store(tmp_path, url):
    def start(_):
        with closing(Store(tmp_path, url)) as store, Roll(store).joined() as number:
            return number

    with ThreadPoolExecutor(4) as pool:
        assert sorted(pool.map(start, range(4))) == [1, 2, 3, 4]


async def test_a_store_in_format_1_is_migrated_whole(store, tmp_path, url):
    async with (writer := new_writer(store)).running():
        result = call(writer, "finished", "12")
    assert spend(store, "webhook")
    with store.transaction(writes=True) as db:
        for change in ("DROP COLUMN batches", "DROP COLUMN census", "ADD COLUMN started_at DOUBLE PRECISION"):
            db.exec_driver_sql(f"ALTER TABLE workers {change}")
        db.exec_driver_sql("ALTER TABLE spent RENAME TO webhooks")
        db.exec_driver_sql("UPDATE format SET version = 1")
    with closing(Store(tmp_path, url)) as migrated:
        async with (writer := new_writer(migrated)).running():
            call(writer, "new")
            assert (await writer.result("finished"), spend(migrated, "webhook")) == (result, False)
        assert found(migrated) == ["finished", "new"]


@only("postgresql")
def test_a_database_with_somebody_elses_tables_is_refused(tmp_path, url):
    with psycopg.connect(url) as db:
        db.execute("CREATE TABLE calls (note text)")
    with pytest.raises(UserError, match='"calls" already exists'):
        Store(tmp_path, url)


@pytest.mark.parametrize(
    ("given", "cause"),
    [
        ("mysql://u:hunter2@127.0.0.1/d", "Give --store as"),
        ("postgresql://u:x@hunter2@127.0.0.1/d", "Give --store as"),
        ("hunter2", "Give --store as"),
        ("postgres://u:hunter2@127.0.0.1:{}/d?password=hunter2", "refused"),
    ],
)
def test_a_bad_url_is_named_without_its_password(tmp_path, closed_port, given, cause):
    with pytest.raises(UserError, match=cause) as raised:
        Store(tmp_path, given.format(closed_port))
    assert "hunter2" not in str(raised.value)


@only("sqlite")
async def test_a_deleted_call_leaves_no_bytes_behind(store, writer, tmp_path):
    call(writer, "forget-me", user_number="+15550199")
    call(writer, "keep-me")
    await until(lambda: len(found(store)) == 2)
    store.delete(store.ids(Filter(number="15550199")))
    assert store.scrub()
    left = b"".join(path.read_bytes() for path in tmp_path.iterdir())
    assert [text in left for text in (b"keep-me", b"forget-me", b"15550199")] == [True, False, False]


async def test_old_calls_are_deleted_unless_they_are_live(store, writer):
    expiring = asyncio.create_task(upkeep.keep_expiring(store, days=1))
    for name, days, reason in (("live", 3, None), ("old", 1.1, "silence"), ("new", 0.9, "silence")):
        call(writer, name, at=time.time() - days * 86_400, reason=reason)
    await until(lambda: found(store) == ["live", "new"])
    expiring.cancel()


@only("sqlite")
async def test_a_full_disk_is_reported_and_nothing_is_lost_once_it_has_room(store, writer, caplog):
    def limit(pages):
        with store.transaction() as db:
            db.exec_driver_sql(f"PRAGMA max_page_count={pages}")

    limit(1)
    results = [call(writer, f"run {n}", "12") for n in range(300)]
    await until(lambda: "disk is full" in caplog.text)
    assert await writer.result("run 0") == results[0]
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


@only("sqlite")
async def test_closing_does_not_wait_for_ever_on_a_store_that_hangs(store, monkeypatch):
    monkeypatch.setattr(store, "write", lambda batch: freed.wait(10))
    monkeypatch.setattr(writing, "HUNG_SECONDS", 0.05)
    freed = threading.Event()
    with pytest.raises(writing.UnsavedError) as raised:
        async with (writer := new_writer(store)).running():
            result = call(writer, keys="12")
    freed.set()
    assert [recording.result for recording in raised.value.recordings] == [result]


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
