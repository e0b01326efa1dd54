import asyncio
import resource
import time
from dataclasses import replace

import pytest
from websockets.exceptions import InvalidStatus

from tests.server.test_access import FORM, answer, parameters
from worker.metrics import Metrics
from worker.open_files import SPARE, raise_open_file_limit
from worker.runtime import strain
from worker.runtime.strain import Strain


@pytest.fixture
def settings(settings):
    return replace(settings, max_calls=2)


async def test_past_the_limit_calls_are_refused_where_a_carrier_can_fail_over(dial, api, result):
    wires = [await dial(call_id=name) for name in "ab"]
    await wires[1].until_mark()
    with pytest.raises(InvalidStatus, match="503"):
        await dial()
    assert [(await answer(api)).status_code, (await api.get("/readyz")).status_code] == [503, 503]
    assert "dialgraph_refused_calls_total 2.0" in (await api.get("/metrics")).text
    await wires[0].press("1")
    await wires[0].play_out()
    assert (await result("a"))["end_reason"] == "completed"
    assert await (await dial()).until_mark()


async def test_a_ticket_keeps_its_place(dial, api):
    await (await dial()).until_mark()
    ticket = parameters(await answer(api))
    assert (await answer(api, form=FORM | {"CallSid": "CA2"})).status_code == 503
    assert (await (await dial()).closed())[0] == 1013
    assert await (await dial(call_id="CA1", parameters=ticket)).until_mark()


async def test_streams_that_connect_together_cannot_overshoot(dial, worker):
    wires = [await dial(start=False) for _ in range(3)]
    for wire in wires:
        await wire.send(*wire.peer.opening({"token": "stream-secret"}))
    assert ((await wires[2].closed())[0], len(worker.switchboard.live)) == (1013, 2)


@pytest.mark.parametrize(
    ("trouble", "cause"),
    [
        (lambda gauge: time.sleep(0.04), "event loop is lagging"),
        (lambda gauge: gauge.judged(0.1, 0), "voice detection is lagging"),
        (lambda gauge: gauge.judged(0.01, cpu_seconds=0.5), "core is full"),
    ],
)
async def test_strain_turns_calls_away_until_it_passes(monkeypatch, trouble, cause):
    monkeypatch.setattr(strain, "SAMPLE_SECONDS", 0.01)
    gauge = Strain(Metrics())
    watching = asyncio.create_task(gauge.watch())
    async with asyncio.timeout(10):
        while cause not in (gauge.excess(100) or ""):
            trouble(gauge)
            await asyncio.sleep(0.002)
        while "a moment ago" not in gauge.excess(100):
            await asyncio.sleep(0.01)
    assert gauge.excess(99) is None
    watching.cancel()


def test_the_open_file_limit_is_raised():
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (min(soft, 500), hard))
    assert (
        raise_open_file_limit() + SPARE == resource.getrlimit(resource.RLIMIT_NOFILE)[0] >= min(hard, 10_240)
    )
