"""Spoken calls in real time, on hosted services' stand-ins."""

import asyncio

import pytest

from tests.graphs import agent, graph, intent, key, llm, static
from tests.sounds import frames
from worker.audio import codec
from worker.callers.caller import Caller
from worker.cli.options import MODEL_DIR
from worker.graph.messages import APOLOGY, UNHEARD
from worker.server.switchboard import stream_url
from worker.services.catalogue import Catalogue

ELEVEN = {"provider": "elevenlabs", "provider_config": {"voice_id": "a" * 20}}
NODES = (
    llm("confirm", intent("Confirms identity", "remind"), key(1, "bye"), fallback_message="Press 1."),
    llm("remind", intent("Promises to pay", "bye", parameters={"day": "string"})),
    static("bye", say="Bye."),
)


@pytest.fixture
def agents():
    return [
        agent(
            graph(*NODES, transcriber={"provider": "deepgram"}, synthesizer=ELEVEN, model="gpt-4.1-mini"),
            "vendors",
        ),
        agent(
            graph(*NODES, transcriber={"provider": "openai"}, synthesizer={"provider": "openai"}), "openai"
        ),
        agent(graph(static("a", say="Hi. {name}."), synthesizer=ELEVEN), "personal"),
    ]


@pytest.fixture
def catalogue(stand_ins, tmp_path):
    stand_ins.reply = "Reply {n}."
    return Catalogue(MODEL_DIR, tmp_path / "audio", environment=stand_ins.variables)


@pytest.fixture(scope="module")
def speech(voice):
    return codec.without_trailing_silence(voice.speak("That is me"))


@pytest.fixture
def call(worker, result, speech):
    async def call(name, *moves):
        caller = Caller()
        async with (
            asyncio.timeout(30),
            caller.dial(
                stream_url(worker.local_url, "twilio", name), {"token": "stream-secret", "name": "Red"}
            ),
        ):
            for move in moves:
                await caller.listen()
                await (caller.say(speech) if move == "speak" else asyncio.sleep(0, caller.press(move)))
            await asyncio.Future()
        saved = await result(caller.peer.call_id)
        return saved | {"lines": [line["text"] for line in saved["transcript"]]}

    return call


def counts(worker, name):
    samples = (sample for family in worker.metrics.registry.collect() for sample in family.samples)
    return {" ".join(s.labels.values()): s.value for s in samples if s.name == f"dialgraph_{name}"}


@pytest.mark.parametrize("name", ["vendors", "openai"])
async def test_a_caller_talks_their_way_through(call, stand_ins, worker, name):
    stand_ins.delays["routing"] = 0.2
    stand_ins.transcripts = ["I confirm.", "I promise, Friday."]
    saved = await call(name, "speak", "speak")
    assert (saved["node_path"], saved["warnings"]) == (["confirm", "remind", "bye"], [])
    assert saved["node_extracted_data"] == {"day": "I promise, Friday."}
    assert [line[:5] for line in saved["lines"]] == ["Reply", "I con", "Reply", "I pro", "Bye."]
    timed = counts(worker, "stage_seconds_count")
    assert timed.keys() == {"first_audio", "turn_to_audio", "transcript", "routing", "sentence", "voice"}
    assert (timed["first_audio"], timed["turn_to_audio"], counts(worker, "service_errors_total")) == (
        1,
        2,
        {},
    )
    assert counts(worker, "stage_seconds_sum")["routing"] >= 0.2 * timed["routing"]


async def test_with_every_service_down_the_fallback_plays_and_keys_work(call, stand_ins):
    stand_ins.faults = dict.fromkeys(("transcript", "routing", "sentence", "audio"), ("error", 1))
    saved = await call("vendors", "speak", "1")
    assert saved["lines"] == ["Press 1.", UNHEARD.text, "Press 1.", "1", "Bye."]
    assert saved["end_reason"] == "completed"


@pytest.mark.parametrize("fault", ["error", "hang"])
async def test_a_voice_that_fails_is_replaced_by_an_apology(call, stand_ins, worker, fault):
    stand_ins.faults["audio"] = fault, 1
    assert (await call("personal"))["lines"] == [f"Hi. {APOLOGY.text}"]
    assert counts(worker, "service_errors_total") == {"voice late" if fault == "hang" else "voice failed": 1}


async def test_speech_clears_the_carriers_buffer_and_late_audio_is_dropped(dial, stand_ins, speech):
    stand_ins.reply, stand_ins.transcripts = "This goes on and on. " * 5, ["Wait."]
    wire = await dial("vendors")
    await wire.socket.recv()
    stand_ins.faults["sentence"] = "hang", 1
    await wire.send(*map(wire.peer.media, frames(speech + codec.SILENCE * 8000)))
    while wire.peer.receive(await asyncio.wait_for(wire.socket.recv(), 5)).event != "clear":
        pass
    with pytest.raises(TimeoutError):
        await asyncio.wait_for(wire.socket.recv(), 1)


async def test_a_stall_on_the_network_does_not_end_a_turn(dial, stand_ins, speech, result):
    wire = await dial("openai", call_id="CA1")
    await wire.send(wire.peer.mark((await wire.until_mark())[-1]["mark"]["name"]))
    await wire.send(*map(wire.peer.media, frames(speech[:2400])))
    await asyncio.sleep(0.7)
    await wire.send(*map(wire.peer.media, frames(speech[2400:] + codec.SILENCE * 8000)))
    await wire.until_mark()
    await wire.socket.close()
    assert (len((await result("CA1"))["decisions"]), stand_ins.counts["transcript"]) == (1, 1)


async def test_hanging_up_mid_turn_leaves_no_work_behind(dial, stand_ins, speech, result):
    def ours():
        names = (task.get_coro().__qualname__ for task in asyncio.all_tasks())
        return [name for name in names if name.startswith(("LiveCall", "_Ear", "Clips"))]

    stand_ins.faults = dict.fromkeys(("routing", "audio"), ("hang", 1))
    wire = await dial("vendors", call_id="CA1")
    await wire.send(*map(wire.peer.media, frames(speech + codec.SILENCE * 8000)))
    async with asyncio.timeout(5):
        while not stand_ins.counts["routing"]:
            await asyncio.sleep(0.01)
        assert ours()
        await wire.socket.close()
        while ours():
            await asyncio.sleep(0.01)
    assert (await result("CA1"))["end_reason"] == "caller_hung_up"
