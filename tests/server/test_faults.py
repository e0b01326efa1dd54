"""Peers that misbehave. Each test ends by checking that a call beside them was not touched."""

import asyncio
import json
from contextlib import suppress

import pytest
from websockets.exceptions import ConnectionClosed, InvalidStatus

from worker import hosting
from worker.server import bodies, socket, stream


@pytest.fixture(autouse=True)
async def bystander(dial, result):
    wire = await dial(call_id="bystander")
    await wire.until_mark()
    yield
    await wire.press("1")
    await wire.play_out()
    assert (await result("bystander"))["end_reason"] == "completed"


@pytest.mark.parametrize(
    "frame",
    [
        b"not json",
        b"[]",
        b'{"event": 5}',
        b'{"event": "media"}',
        b'{"event": "media", "media": {"payload": "%%%"}}',
        b'{"event": "dtmf", "dtmf": {"digit": null}}',
        b'{"event": "x", "y": ' + b"[" * 100_000 + b"}",
    ],
    ids=lambda frame: frame[:30].decode(),
)
async def test_a_malformed_frame_ends_its_call_with_the_cause(dial, result, caplog, frame):
    wire = await dial(call_id="CA1")
    await wire.send(frame)
    code, reason = await wire.closed()
    saved = await result("CA1")
    assert (code, saved["end_reason"]) == (1008, "stream_error")
    assert all("malformed frame" in text for text in (reason, caplog.text, saved["warnings"][0]))


async def test_harmless_oddities_are_ignored(dial, result):
    wire = await dial(call_id="CA1", start=False)
    peer = wire.peer
    await wire.send(peer.media(b"\xff"), peer.key("2"), *peer.opening({"token": "stream-secret"}))
    await wire.send(
        b'{"event": "new"}',
        b'{"event": "media", "media": {"payload": ""}}',
        peer.mark("x"),
        peer.mark("٣٣"),
        peer.key("W"),
    )
    await wire.socket.ping()
    await wire.send([peer.key("1")[:9], peer.key("1")[9:]])
    await wire.play_out()
    assert (await result("CA1"))["node_path"] == ["menu", "bye"]


async def test_a_message_that_comes_twice_or_late_counts_once(dial, result):
    wire = await dial(call_id="CA1")
    first, frame, second = wire.peer.key("9"), wire.peer.media(bytes(160)), wire.peer.key("9")
    await wire.send(frame, first, first, second, frame, first, wire.peer.key("1"))
    await wire.play_out()
    assert (await result("CA1"))["node_path"] == ["menu", "menu", "menu", "bye"]


async def test_an_unknown_agent_is_refused_by_name(dial, caplog):
    with pytest.raises(InvalidStatus, match="404"):
        await dial("nobody")
    assert "unknown agent 'nobody'" in caplog.text


async def test_a_stream_that_never_starts(dial, caplog, monkeypatch):
    monkeypatch.setattr(stream, "START_SECONDS", 0.2)
    assert (await (await dial(start=False)).closed())[0] == 1008
    assert "did not start" in caplog.text


async def test_another_codec_is_refused_by_name(dial):
    wire = await dial(start=False)
    await wire.send(wire.peer.opening({"token": "stream-secret"})[1].replace(b"mulaw", b"opus"))
    assert "audio/x-opus" in (await wire.closed())[1]


async def test_a_second_stream_cannot_take_over_a_call(dial):
    assert "already has a stream" in (await (await dial(call_id="bystander")).closed())[1]


async def test_a_huge_message(dial, result):
    wire = await dial(call_id="CA1")
    await wire.until_mark()
    with suppress(ConnectionClosed):
        await wire.send(json.dumps({"event": "x" * 300_000}))
    assert (await result("CA1"))["end_reason"] == "stream_error"


@pytest.mark.parametrize(("kind", "count"), [("frames", 6000), ("keys", 400)])
async def test_a_flood(dial, result, kind, count):
    wire = await dial(call_id="CA1", max_queue=None)
    with suppress(ConnectionClosed):
        await wire.send(
            *(wire.peer.key("9") if kind == "keys" else wire.peer.media(bytes(160)) for _ in range(count))
        )
    assert "ten times more" in (await result("CA1"))["warnings"][0]


async def test_a_peer_that_stops_reading(dial, result, monkeypatch):
    monkeypatch.setattr(socket, "SEND_SECONDS", 0.2)
    monkeypatch.setattr(stream, "KEY_UNITS", 0)
    wire = await dial(call_id="CA1")
    wire.socket.transport.pause_reading()
    with suppress(ConnectionClosed):
        for _ in range(2000):
            await wire.press("9")
            await asyncio.sleep(0)
    assert "stopped reading" in (await result("CA1"))["warnings"][-1]


GET = b"GET /healthz HTTP/1.1\r\nHost: x\r\n"


@pytest.mark.parametrize(
    ("pieces", "answer"),
    [
        ([], b""),
        ([GET], b""),
        ([GET + b"\r\n", GET], b"200 OK"),
        ([GET + b"X: ", *[b"x" * 40_000] * 2], b"head is over the limit"),
        (
            [b"POST /answer/twilio/menu HTTP/1.1\r\nHost: x\r\nContent-Length: 9\r\n\r\n"],
            b"did not come within",
        ),
    ],
    ids=["nothing", "half", "half-a-second-request", "huge", "no-body"],
)
async def test_a_request_that_never_ends_is_cut_off(api, monkeypatch, pieces, answer):
    monkeypatch.setattr(hosting, "HEAD_SECONDS", 0.5)
    monkeypatch.setattr(bodies, "BODY_SECONDS", 0.2)
    reader, writer = await asyncio.open_connection(api.base_url.host, api.base_url.port)
    heard = b""
    for piece in pieces:
        writer.write(piece)
        heard += await reader.read(999) if piece.endswith(b"\r\n\r\n") else b""
    assert answer in heard + await asyncio.wait_for(reader.read(), 4)
    writer.close()
