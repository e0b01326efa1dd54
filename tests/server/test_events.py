import asyncio
import hmac
import json
from collections import Counter
from contextlib import AsyncExitStack
from dataclasses import replace

import aiomqtt
import httpx
import pytest
from fastapi import FastAPI, Request, Response
from websockets.asyncio.client import connect

from tests.graphs import agent, event, graph, key, static
from tests.server.conftest import Wire
from worker.hosting import hosting, listening
from worker.records import outbox
from worker.server import broker, events
from worker.server.run import running
from worker.server.switchboard import stream_url

WAIT = static(
    "wait",
    event("paid", "bye", interrupt=True),
    event("ping", "wait", interrupt=True),
    key(9, "bye"),
    say="Wait.",
)
BYE = static("bye", say="Bye.")


@pytest.fixture
async def hooks():
    """A webhook's server. It answers `hooks.status`."""
    app, received = FastAPI(), type("Hooks", (list,), {"status": 200})()

    @app.post("/results")
    async def take(request: Request):
        received.append((received.status, await request.body(), request.headers["dialgraph-signature"]))
        return Response(status_code=received.status)

    with listening("127.0.0.1", 0) as (listener, received.url):
        async with hosting(app, listener):
            yield received


@pytest.fixture
def agents(hooks):
    return [agent(graph(WAIT, BYE, webhook_url=f"{hooks.url}/results", hangup_after_silence=0), "menu")]


@pytest.fixture
def settings(settings):
    return replace(settings, webhook_token="hook-secret")


async def until(condition, seconds=15):
    async with asyncio.timeout(seconds):
        while not condition():
            await asyncio.sleep(0.02)


@pytest.fixture
async def fleet(settings, worker, silero):
    """Starts more workers on the same store. Each has an `api`, and can `call`."""

    async def start(**changes):
        kits = list(worker.switchboard.agents.values())
        started = await stack.enter_async_context(running(replace(settings, **changes), kits, silero))
        headers = {"Authorization": "Bearer api-secret"}
        api = await stack.enter_async_context(
            httpx.AsyncClient(base_url=started.local_url, headers=headers, trust_env=False)
        )

        async def call(call_id):
            socket = await stack.enter_async_context(
                connect(stream_url(started.local_url, "twilio", "menu"), proxy=None, max_queue=None)
            )
            await (wire := Wire(socket, call_id)).send(*wire.peer.opening({"token": "stream-secret"}))
            await wire.until_mark()
            return wire

        return type(
            "Member", (), {"api": api, "call": staticmethod(call), "broker": started.switchboard._broker}
        )

    async with AsyncExitStack() as stack:
        yield start


async def test_an_event_is_applied_once_and_refused_where_it_cannot_be(api, dial, result):
    async def post(body, run_id="a%2Fb"):
        return (
            await api.post(
                f"/v1/call/{run_id}/events", content=body if isinstance(body, str) else json.dumps(body)
            )
        ).status_code

    wire = await dial(call_id="a/b")
    await wire.until_mark()
    bad = [
        {"event": "dtmf:9"},
        {"event": "dtmf"},
        {},
        [],
        "{",
        {"event": "x", "properties": 1},
        '{"event":"x","properties":{"a":NaN}}',
    ]
    bad.append('{"event":"x","properties":{"a":' + "[" * 100 + "]" * 100 + "}}")
    assert [await post(body) for body in bad] == [422] * len(bad)
    assert (await post({"event": "x" * 70_000}), await post({"event": "paid"}, "nobody")) == (413, 404)
    assert [await post({"event": "ping", "id": 7, "timestamp": 1}) for _ in range(2)] == [202, 202]
    assert await post({"event": "paid", "properties": {"amount": 5, "_last_key": "1"}}) == 202
    await wire.play_out()
    saved = await result("a%2Fb")
    assert (saved["node_path"], saved["node_extracted_data"]) == (["wait", "wait", "bye"], {"amount": 5})
    assert await post({"event": "paid"}) == 404


async def test_a_call_that_cannot_keep_up_says_so(api, dial):
    await (await dial(call_id="c")).until_mark()
    statuses = [
        (await api.post("/v1/call/c/events", json={"event": "other"})).status_code for _ in range(101)
    ]
    assert statuses == [202] * 100 + [429]


async def test_without_a_broker_another_workers_call_is_not_said_to_be_gone(api, fleet, worker):
    await (await fleet()).call("far")
    await until(lambda: worker.switchboard.writer._stored_state("far") == "live")
    assert (await api.post("/v1/call/far/events", json={"event": "paid"})).status_code == 503


async def test_a_signed_result_outlives_a_failing_webhook_and_the_worker(
    settings, agents, catalogue, silero, hooks, monkeypatch
):
    monkeypatch.setattr(outbox, "MAX_PAUSE_SECONDS", 0.3)
    hooks.status, kits = 500, list(map(catalogue.kit, agents))
    async with (
        running(settings, kits, silero) as first,
        connect(stream_url(first.local_url, "twilio", "menu"), proxy=None) as socket,
    ):
        await (wire := Wire(socket, "c")).send(
            *wire.peer.opening({"token": "stream-secret"}), wire.peer.stop()
        )
        await until(lambda: len(hooks) >= 2)
    hooks.status = 200
    async with running(settings, kits, silero):
        await until(lambda: hooks[-1][0] == 200)
    ((_, body, signature),) = [hook for hook in hooks if hook[0] == 200]
    at, digest = (part.partition("=")[2] for part in signature.split(","))
    assert (json.loads(body)["run_id"], digest) == (
        "c",
        hmac.digest(b"hook-secret", f"{at}.".encode() + body, "sha256").hex(),
    )


async def test_over_tls_events_come_in_and_progress_goes_out_but_retained_ones_do_nothing(fleet, mosquitto):
    topic = "dialgraph/calls/a%2F%23%2B"
    async with aiomqtt.Client(**mosquitto.login) as client:
        await client.publish(f"{topic}/events", '{"event": "paid"}', qos=1, retain=True)
        await client.subscribe([(f"{topic}/status", 1), (f"{topic}/result", 1)])
        member = await fleet(mqtt=mosquitto.tls_url, mqtt_ca=mosquitto.ca)
        await until(lambda: member.broker.is_connected)
        wire = await member.call("a/#+")
        await client.publish(f"{topic}/events", '{"event": "paid"}', qos=1, retain=True)
        for payload in ("", "{", '{"event": "dtmf:9"}', '{"event": "ping"}', '{"event": "paid"}'):
            await client.publish(f"{topic}/events", payload, qos=1)
        await wire.play_out()
        *statuses, result = [
            json.loads((await asyncio.wait_for(anext(client.messages), 5)).payload) for _ in range(4)
        ]
    assert [status["node_id"] for status in statuses] == result["node_path"] == ["wait", "wait", "bye"]


@pytest.mark.parametrize(
    ("spoil", "cause"),
    [(lambda m: m.tls_url, "certificate"), (lambda m: m.url.replace("word", "x"), "authorized")],
)
async def test_a_broker_that_cannot_be_used_is_reported_and_harms_no_call(
    fleet, mosquitto, caplog, spoil, cause
):
    member = await fleet(mqtt=spoil(mosquitto))
    wire = await member.call("c")
    await until(lambda: cause in caplog.text)
    assert (await member.api.post("/v1/call/c/events", json={"event": "paid"})).status_code == 202
    await wire.play_out()
    assert "p%40ss" not in caplog.text


async def test_not_found_is_said_only_when_it_is_sure(fleet, mosquitto, monkeypatch):
    async def status():
        return (await member.api.post("/v1/call/nobody/events", json={"event": "paid"})).status_code

    monkeypatch.setattr(events, "ACK_SECONDS", 0.2)
    monkeypatch.setattr(broker, "TIMEOUT_SECONDS", 0.5)
    member = await fleet(mqtt=mosquitto.url)
    await until(lambda: member.broker.is_settled)
    assert await status() == 404
    mosquitto.stop()
    await until(lambda: not member.broker.is_connected)
    assert await status() == 504


async def test_with_the_broker_restarted_midway_each_accepted_event_is_applied_once_and_no_result_is_lost(
    fleet, mosquitto, hooks
):
    async def send(number):
        """To the worker that does not hold the call, again and again until it is accepted."""
        body = {"event": "ping", "id": str(number), "properties": {f"n{number}": True}}
        for _ in range(50):
            statuses.append(
                (
                    await members[number % 2].api.post(f"/v1/call/c{(number + 1) % 20}/events", json=body)
                ).status_code
            )
            if statuses[-1] == 202:
                return
        pytest.fail("never accepted")

    async def sender(numbers):
        for number in numbers:
            await send(number)

    async def restart():
        await until(lambda: len(statuses) >= 400)
        await asyncio.to_thread(mosquitto.stop)
        await during.socket.close()
        await asyncio.sleep(1)
        await asyncio.to_thread(mosquitto.start)

    members, statuses = [await fleet(mqtt=mosquitto.url) for _ in range(2)], []
    ours = mosquitto.login | {"identifier": "results", "clean_session": False}
    async with aiomqtt.Client(**ours) as client:
        await client.subscribe("dialgraph/calls/+/result", 1)
    await until(lambda: all(member.broker.is_connected for member in members))
    wires, during = [await members[n % 2].call(f"c{n}") for n in range(20)], await members[0].call("during")
    await asyncio.gather(restart(), *(sender(range(start, 1000, 10)) for start in range(10)))
    for wire in wires:
        await wire.socket.close()
    results = {}
    async with asyncio.timeout(30), aiomqtt.Client(**ours) as client:
        while len(results) < 21:
            result = json.loads((await anext(client.messages)).payload)
            results[result["run_id"]] = result
    assert Counter(statuses).keys() == {202, 504}
    assert sum(len(result["node_path"]) - 1 for result in results.values()) == 1000
    assert {name for result in results.values() for name in result["node_extracted_data"]} == {
        f"n{n}" for n in range(1000)
    }
    await until(lambda: {json.loads(body)["run_id"] for _, body, _ in hooks} == results.keys())
