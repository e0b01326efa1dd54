import asyncio
import gc
import json
import logging
from itertools import cycle

import pytest

from tests.sounds import frames, hiss
from worker.audio import codec
from worker.call.session import Session
from worker.callers.caller import Caller
from worker.graph.messages import Phrase
from worker.runtime.live import LiveCall
from worker.server.switchboard import stream_url
from worker.simulate.script import Action, Script, from_keys

TOKEN = {"token": "stream-secret"}


async def test_a_real_time_caller_hears_every_sample_and_leaves_a_result(worker, clips, result, caplog):
    caplog.set_level(logging.INFO, "worker")
    caller = Caller("CA1", record=True)
    async with caller.dial(stream_url(worker.local_url, "twilio", "menu"), TOKEN):
        await caller.follow(Script(from_keys("1")))
    assert caller.earpiece.heard.lstrip(codec.SILENCE).startswith(
        clips.get(Phrase("Press one.")).lstrip(codec.SILENCE)
    )
    assert caller.earpiece.heard.endswith(clips.get(Phrase("Goodbye.")))
    saved = await result("CA1")
    assert (saved["agent"], saved["node_path"], saved["end_reason"]) == ("menu", ["menu", "bye"], "completed")
    assert ([line["text"] for line in saved["transcript"]], saved["warnings"]) == (
        ["Press one.", "1", "Goodbye."],
        [],
    )
    assert "call 'CA1' menu -> bye: keypad edge 0 (key 1)" in caplog.messages


async def test_speech_holds_the_silence_timer_and_hiss_does_not(worker, voice, result):
    async def repeats(call_id, sound):
        caller = Caller(call_id, cycle(frames(sound)))
        async with caller.dial(stream_url(worker.local_url, "twilio", "impatient"), TOKEN):
            await asyncio.sleep(3)
        return len((await result(call_id))["decisions"])

    talk = voice.speak("Hold on while I look for my card because it has to be in one of these drawers")
    talking, hissing = await asyncio.gather(repeats("talk", talk), repeats("hiss", hiss(4, 0.05)))
    assert talking == 0 < hissing


async def test_speech_ends_when_frames_stop_in_the_middle_of_a_word(dial, voice, result):
    wire = await dial("impatient", call_id="CA1")
    await wire.send(*map(wire.peer.media, frames(voice.speak("Wait a moment while I look")[:8000])))
    await wire.until_mark()
    await wire.until_mark()
    await wire.socket.close()
    assert 0 < (await result("CA1"))["timings"]["caller_speech_seconds"] < 5


async def test_the_agents_own_track_is_not_the_caller(dial, voice, result):
    wire = await dial("impatient", call_id="CA1")
    echo = map(wire.peer.media, frames(voice.speak("Wait a moment while I look")))
    await wire.send(*(frame.replace(b"inbound", b"outbound") for frame in echo))
    await wire.until_mark()
    await wire.until_mark()
    await wire.socket.close()
    assert (await result("CA1"))["timings"]["caller_speech_seconds"] == 0


async def test_a_key_clears_the_carriers_buffer_long_after_sending_finished(dial):
    wire = await dial()
    await wire.until_mark()
    await wire.press("1")
    assert [message["event"] for message in await wire.until_mark()] == ["clear", "media", "mark"]


async def test_each_caller_hears_their_own_name(dial, result, clips):
    wires = [await dial(call_id=name, parameters=TOKEN | {"name": name}) for name in ("Red", "Blue")]
    for wire in wires:
        await wire.press("3")
    await asyncio.gather(*(wire.play_out() for wire in wires))
    for name in ("Red", "Blue"):
        assert (await result(name))["transcript"][-1]["text"] == f"Hi. You are {name}."
        assert clips.get(Phrase(f"You are {name}.", personal=True))


async def test_a_live_call_answers_202_and_an_unknown_one_404(dial, api):
    await (await dial(call_id="a/b?c")).until_mark()
    live = await api.get("/v1/call/a%2Fb%3Fc")
    assert (live.status_code, live.json()["end_reason"]) == (202, None)
    assert (await api.get("/v1/call/other")).status_code == 404


@pytest.mark.parametrize("how", ["stop", "close", "abort"])
async def test_any_hang_up_leaves_a_result_and_releases_the_call(dial, result, how):
    wire = await dial(call_id="CA1", parameters=TOKEN | {"name": "Green"})
    await wire.until_mark()
    if how == "abort":
        wire.socket.transport.abort()
    else:
        await (wire.send(wire.peer.stop()) if how == "stop" else wire.socket.close())
    assert (await result("CA1"))["end_reason"] == "caller_hung_up"
    await wire.closed()
    await asyncio.sleep(0.05)
    gc.collect()
    assert not [thing for thing in gc.get_objects() if type(thing) is LiveCall]


async def test_a_bug_ends_only_its_own_call(dial, result, monkeypatch):
    good, bad = await dial(call_id="good"), await dial(call_id="bad")
    handle = Session.handle
    await bad.until_mark()
    monkeypatch.setattr(Session, "handle", lambda s, *args: 1 / 0 if s.run_id == "bad" else handle(s, *args))
    for wire in (bad, good):
        await wire.press("1")
        await wire.play_out()
    assert [(await result(name))["end_reason"] for name in ("bad", "good")] == ["internal_error", "completed"]


async def test_validate_over_http(api, tmp_path):
    node = {"id": "a", "node_type": "static", "audio_file": str(tmp_path / "absent.wav")}
    body = {"current_node_id": "a", "nodes": [node]}
    assert (await api.post("/graph-agent/validate", json=body)).json()["valid"]
    node["edges"] = [{"to_node_id": "${PATH}", "condition_type": "unconditional"}]
    (error,) = (await api.post("/graph-agent/validate", content=json.dumps(body).encode("utf-8-sig"))).json()[
        "errors"
    ]
    assert (error["code"], error["node_id"], error["edge_index"]) == ("unknown_target", "a", 0)
    assert "'${PATH}'" in error["message"]
    assert "line 1, column 2" in (await api.post("/graph-agent/validate", content="{")).text
    assert (await api.post("/graph-agent/validate", content=bytes(4_000_001))).status_code == 413


async def test_a_caller_who_leaves_half_way_through_a_number_is_owed_no_answer(worker):
    waits = []
    caller = Caller(observe=lambda kind, seconds: waits.append(kind))
    async with caller.dial(stream_url(worker.local_url, "twilio", "menu"), TOKEN):
        await caller.agent_spoke.wait()
        with pytest.raises(TimeoutError):
            await asyncio.wait_for(caller.follow(Script([Action("press", "2" + "1" * 30 + "#")])), 0.5)
        await caller.await_answer()
    assert waits == ["first_audio"]
