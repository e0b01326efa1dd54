"""One graph behaves the same on every carrier. Each test calls on all of them at once, in real time."""

import asyncio
from dataclasses import replace
from math import inf

import numpy as np
import pytest

from tests import carrier_side
from tests.graphs import agent, event, graph, intent, key, static
from tests.sounds import samples, tones
from worker.audio import codec
from worker.audio.files import write_wav
from worker.audio.formats import Format
from worker.callers.caller import Caller
from worker.callers.peers import PEERS
from worker.cli.options import MODEL_DIR
from worker.server.switchboard import stream_url
from worker.services.catalogue import Catalogue
from worker.simulate.script import Action, Script, from_keys

LINES = [(name, None) for name in PEERS] + [("telnyx", Format("alaw")), ("vonage", Format("pcm16", 24_000))]
LINES += [("exotel", Format("pcm16", 16_000)), ("plivo", Format("pcm16", 16_000))]
TRANSFER = {"tools_params": {"transfer_call": {"param": {"call_transfer_number": "+1 555 0111 123"}}}}
HANG_UP = Action("hangup")


@pytest.fixture
def agents(tmp_path):
    def node(id, seconds, hertz, *edges, **fields):
        write_wav(tmp_path / f"{id}.wav", tones(seconds, hertz))
        return static(id, *edges, say=f"{id} " * 9, audio_file=str(tmp_path / f"{id}.wav"), **fields)

    nodes = (
        node(
            "menu",
            0.6,
            400,
            key(1, "more"),
            key(2, "long"),
            key(0, "person"),
            key(9, "bye"),
            repeat_after_silence_seconds=1.5,
        ),
        node("more", 0.6, 600, key(9, "bye")),
        node("long", 45, 800, key(9, "bye"), intent("Wants to stop", "bye", phrases=["stop that now"])),
        node("person", 0.6, 1000, event("transfer_failed", "bye"), function_call="transfer_call"),
        node("bye", 0.61, 1200),
    )
    return [agent(graph(*nodes, api_tools=TRANSFER, transcriber={"provider": "openai"}), "menu")]


@pytest.fixture
def catalogue(stand_ins, embedded):
    stand_ins.transcripts = ["Stop that now."]
    return Catalogue(MODEL_DIR, embedded.audio_cache, environment=stand_ins.variables)


@pytest.fixture
def settings(settings, stand_ins):
    return replace(settings, carrier_variables=stand_ins.variables | carrier_side.VARIABLES)


def pitches(audio):
    """Each tone in turn, with its seconds."""
    pieces = samples(bytes(audio))[: len(audio) // 160 * 160].reshape(-1, 160)
    found = [50 * int(np.abs(np.fft.rfft(piece)).argmax()) for piece in pieces if piece.std() > 0.1]
    return [(hertz, found.count(hertz) / 50) for hertz in dict.fromkeys(found) if found.count(hertz) > 2]


@pytest.fixture
def everywhere(worker, result):
    async def call(name, format, steps, prepare):
        waits = []
        caller = Caller(record=True, format=format, observe=lambda *wait: waits.append(wait))
        prepare(caller)
        async with (
            asyncio.timeout(30),
            caller.dial(stream_url(worker.local_url, name, "menu"), {"token": "stream-secret"}),
        ):
            await caller.follow(Script(steps))
        saved = await result(caller.peer.call_id)
        return saved | {"carrier": name, "tones": pitches(caller.earpiece.heard), "waits": waits}

    return lambda steps, prepare=lambda _: None: asyncio.gather(
        *(call(*line, steps, prepare) for line in LINES)
    )


def roughly(*pairs):
    return [(hertz, pytest.approx(seconds, abs=0.05)) for hertz, seconds in pairs]


async def test_the_greeting_a_key_and_the_goodbye_are_heard_whole(everywhere):
    for call in await everywhere(from_keys("1,9")):
        assert call["tones"] == roughly((400, 0.6), (600, 0.6), (1200, 0.6)), call["carrier"]
        assert (call["node_path"], call["end_reason"], call["warnings"]) == (
            ["menu", "more", "bye"],
            "completed",
            [],
        )


async def test_keys_typed_ahead_cut_each_prompt(everywhere):
    for call in await everywhere([Action("press", "19")]):
        assert call["node_path"] == ["menu", "more", "bye"]
        assert sum(seconds for hertz, seconds in call["tones"] if hertz != 1200) < 0.5, call["carrier"]


async def test_words_cut_a_prompt(everywhere, voice):
    words = Action("say", audio=codec.without_trailing_silence(voice.speak("Stop that now")))
    for call in await everywhere([*from_keys("2"), Action("wait", seconds=1), words]):
        assert (call["node_path"], call["end_reason"]) == (["menu", "long", "bye"], "completed"), call[
            "carrier"
        ]
        assert 1 < dict(call["tones"])[800] < 4


async def test_silence_repeats_the_menu(everywhere):
    for call in await everywhere([Action("silence", seconds=1.5), Action("listen"), HANG_UP]):
        assert (call["tones"], call["end_reason"]) == (roughly((400, 1.2)), "caller_hung_up"), call["carrier"]
        assert abs(dict(call["waits"])["silence_error"]) < 0.3


async def test_a_lost_mark_delays_the_end_but_cuts_nothing(everywhere):
    def lose_marks(caller):
        caller.earpiece.__class__ = type(
            "Deaf", (type(caller.earpiece),), {"mark": lambda *_: None, "__slots__": ()}
        )

    for call in await everywhere(from_keys("9"), lose_marks):
        assert (call["tones"], call["end_reason"]) == (roughly((400, 0.6), (1200, 0.6)), "completed")
        assert "did not confirm" in call["warnings"][0]


async def test_a_prompt_longer_than_the_buffer_is_paced_without_a_gap(everywhere):
    for call in await everywhere([*from_keys("2"), Action("wait", seconds=12.5), Action("press", "9")]):
        assert [hertz for hertz, _ in call["tones"]] == [400, 800, 1200], call["carrier"]
        assert dict(call["tones"])[800] == pytest.approx(12.65, abs=0.3)
        assert not [wait for wait in call["waits"] if wait[0] == "gap" or wait[1] == inf]


async def test_a_transfer_follows_its_announcement(everywhere, stand_ins, api):
    for call in await everywhere(from_keys("0")):
        assert (call["end_reason"], call["transferred_to"]) == ("transferred", "+15550111123"), call[
            "warnings"
        ]
        assert call["tones"] == roughly((400, 0.6), (1000, 0.6))
        told = [str(request) for stage, request in stand_ins.requests if call["run_id"] in str(request)]
        if call["carrier"] in ("exotel", "asterisk"):
            ids = {"CallSid": call["run_id"], "call_id": call["run_id"], "token": "stream-secret"}
            told.append((await api.get(f"/transfer/{call['carrier']}", params=ids)).text)
        assert ["15550111123" in request for request in told] == [True], call["carrier"]


async def test_a_refused_transfer_takes_its_edge(everywhere, stand_ins):
    stand_ins.faults["transfer"] = "empty", 1
    for call in await everywhere(from_keys("0")):
        if call["carrier"] not in ("exotel", "asterisk"):
            assert (call["node_path"], call["end_reason"]) == (["menu", "person", "bye"], "completed")
            assert "HTTP 400" in call["warnings"][0]
    assert stand_ins.counts["hangup"] == 2  # Telnyx's, whose streams no webhook opened.
