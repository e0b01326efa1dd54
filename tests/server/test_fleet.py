"""Two workers on one PostgreSQL store, and how one of them stops."""

import asyncio
import time
from dataclasses import replace

import pytest
from websockets.exceptions import InvalidStatus

from tests.server.conftest import until
from tests.server.test_access import FORM, answer, parameters
from worker import UserError
from worker.records import portable
from worker.records.rerun import rerun
from worker.server.run import running


@pytest.fixture
def settings(settings, postgres):
    return replace(settings, store=postgres.new_database(), max_calls=3)


@pytest.fixture
def start_another(settings, worker, silero):
    return lambda: running(settings, list(worker.switchboard.agents.values()), silero)


@pytest.fixture
async def other(start_another):
    async with start_another() as other:
        yield other


async def test_a_ticket_is_good_once_on_any_worker_and_its_issuer_keeps_no_place_after(
    api, dial, worker, other
):
    ticket = parameters(await answer(api))
    await (await dial(call_id="CA1", parameters=ticket, at=other)).until_mark()
    await until(lambda: worker.switchboard.admission.count() == (0, 0, 0))
    await (await dial(call_id="CA1", parameters=ticket)).closed()
    assert "ticket had been used" in (await worker.switchboard.result("CA1"))["warnings"][0]
    assert list(other.switchboard.live) == ["CA1"]


async def test_any_worker_knows_of_a_live_call_and_then_its_result(api, dial, worker, other, result):
    await (wire := await dial(call_id="CA1", at=other)).press("2")
    async with asyncio.timeout(10):
        while await worker.switchboard.census() != {"menu": {"pin": 1}}:
            await asyncio.sleep(0.05)
    response = await api.get("/v1/call/CA1")
    assert (response.status_code, response.json()["node_path"]) == (202, ["menu", "pin"])
    await wire.press("1234#")
    await wire.play_out()
    assert (await result("CA1"))["end_reason"] == "completed"


async def test_draining_refuses_new_calls_and_keeps_every_promise(api, dial, worker):
    live, arriving, ticket = await dial(), await dial(start=False), parameters(await answer(api))
    draining = asyncio.create_task(worker.drain(60))
    refused = [await api.get("/readyz"), await answer(api, form=FORM | {"CallSid": "CA2"})]
    assert [(r.status_code, "stopping" in r.text) for r in refused] == [(503, True)] * 2
    assert (await api.get("/healthz")).status_code == 200
    with pytest.raises(InvalidStatus, match="503"):
        await dial(query="?token=stream-secret")
    assert await (await dial()).closed() == (1013, "the worker is stopping")

    await arriving.send(*arriving.peer.opening({"token": "stream-secret"}))
    for wire in (live, arriving):
        await wire.press("1")
        await wire.play_out()
    await asyncio.wait([draining], timeout=0.3)
    await (late := await dial(call_id="CA1", parameters=ticket)).until_mark()
    assert not draining.done()
    with pytest.raises(InvalidStatus, match="503"):
        await dial()
    await late.press("1")
    await late.play_out()
    await asyncio.wait_for(draining, 5)
    assert 'ended_calls_total{agent="menu",end_reason="completed"} 3.0' in (await api.get("/metrics")).text


@pytest.mark.parametrize("comes_back", [True, False])
async def test_stopping_while_the_store_is_away_loses_nothing(
    dial, start_another, postgres, settings, result, comes_back
):
    async def stop_during_an_outage():
        async with start_another() as other:
            await (wire := await dial(call_id="CA1", at=other)).press("1")
            await asyncio.to_thread(postgres.stop)
            await (wire := await dial(call_id="CA2", at=other)).press("1")
            await wire.play_out()
            other.switchboard.writer.give_up_at = time.monotonic() + 60 * comes_back

    await asyncio.wait(
        [stopping := asyncio.create_task(stop_during_an_outage())], timeout=3 if comes_back else 30
    )
    await asyncio.to_thread(postgres.start)
    if comes_back:
        await stopping
        assert (await result("CA2"))["end_reason"] == "completed"
        return
    with pytest.raises(UserError, match="did not take 2 calls"):
        await stopping
    saved = list(portable.read(next(settings.data_dir.glob("unsaved-*.jsonl"))))
    assert [(r.header.run_id, r.problem, rerun(r).difference) for r in saved] == [
        ("CA1", "", ""),
        ("CA2", "", ""),
    ]
