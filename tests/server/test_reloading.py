import asyncio
import json

import pytest
import soundfile
from websockets.exceptions import InvalidStatus

from tests.graphs import graph, key, llm, static
from tests.server.conftest import until
from worker.cli.options import MODEL_DIR
from worker.cli.validate import load_agents
from worker.server import reloading
from worker.server.reloading import Reloader
from worker.services.catalogue import Catalogue

VOICE = {"provider": "elevenlabs", "provider_config": {"voice_id": "a" * 20}}


def menu(farewell, **fields):
    return graph(
        static("menu", key(1, "bye"), say="Hi."), static("bye", say=farewell, **fields), synthesizer=VOICE
    )


@pytest.fixture
def catalogue(stand_ins, tmp_path):
    return Catalogue(MODEL_DIR, tmp_path / "clips", environment=stand_ins.variables)


@pytest.fixture
def folder(tmp_path):
    (folder := tmp_path / "graphs").mkdir()
    (folder / "menu.json").write_text(json.dumps(menu("Old.")))
    return folder


@pytest.fixture
def agents(folder):
    return load_agents([folder])


@pytest.fixture
async def edit(worker, folder, agents, catalogue, monkeypatch, caplog):
    """Returns once the worker has said what it makes of the change."""

    async def edit(content, verdict, name="menu.json"):
        caplog.clear()
        if content is None:
            (folder / name).unlink()
        else:
            (folder / name).write_bytes(
                content if isinstance(content, bytes) else json.dumps(content).encode()
            )
        await until(lambda: verdict in caplog.text)

    caplog.set_level("INFO", "worker")
    monkeypatch.setattr(reloading, "POLL_SECONDS", 0.01)
    monkeypatch.setattr(reloading, "RETRY_SECONDS", 0.2)
    watching = asyncio.create_task(Reloader([folder], agents, catalogue).watch(worker))
    yield edit
    watching.cancel()


@pytest.fixture
def farewell(dial, result):
    async def farewell(wire=None):
        await (wire := wire or await dial()).press("1")
        await wire.play_out()
        return (await result(wire.peer.call_id))["transcript"][-1]["text"]

    return farewell


async def test_new_calls_get_the_edit_ready_rendered_and_live_ones_keep_theirs(edit, dial, farewell, api):
    await (live := await dial()).until_mark()
    await edit(menu("New."), "now serves")
    assert [await farewell(), await farewell(live)] == ["New.", "Old."]
    assert 'outcome="miss"' not in (await api.get("/metrics")).text


@pytest.mark.parametrize(
    ("broken", "cause"),
    [
        (b'{"nodes": [', "JSON"),
        (menu("New.") | {"current_node_id": "nowhere"}, "nowhere"),
        (graph(llm("menu", key(1, "bye")), synthesizer=VOICE, model="no-such-model"), "has no model"),
        (menu("New.") | {"synthesizer": {"provider": "polly"}}, "not supported"),
    ],
)
async def test_a_broken_edit_leaves_the_old_version_and_does_not_spoil_the_next(
    edit, farewell, broken, cause
):
    await edit(broken, cause)
    assert await farewell() == "Old."
    await edit(menu("Mended."), "now serves")
    assert await farewell() == "Mended."


async def test_an_edit_waits_for_a_voice_that_is_down(edit, farewell, stand_ins, caplog):
    stand_ins.faults["audio"] = "error", 1
    await edit(menu("New."), "Cannot render")
    assert await farewell() == "Old."
    stand_ins.faults.clear()
    await until(lambda: "now serves" in caplog.text)
    assert await farewell() == "New."


async def test_graphs_come_and_go_with_their_files(edit, dial, farewell):
    await edit(menu("Other."), "now serves", "other.json")
    await (live := await dial("other")).until_mark()
    arriving = await dial("other", start=False)
    await edit(None, "has gone", "other.json")
    with pytest.raises(InvalidStatus, match="404"):
        await dial("other")
    await arriving.send(*arriving.peer.opening({"token": "stream-secret"}))
    assert await arriving.closed() == (1008, "unknown agent 'other'")
    assert await farewell(live) == "Other."
    await edit(None, "stay as they are")
    assert await farewell() == "Old."


async def test_a_new_recording_is_an_edit_too(edit, dial, folder, tmp_path):
    async def farewell_bytes(wire):
        await wire.press("1")
        return sum(len(wire.peer.receive(json.dumps(message)).audio) for message in await wire.until_mark())

    for name, samples in ((folder / "bye.wav", 800), (tmp_path / "longer.wav", 1600)):
        soundfile.write(name, [0.1] * samples, 8000)
    await edit(menu("Bye.", audio_file="bye.wav"), "now serves")
    await (before := await dial()).until_mark()
    await edit((tmp_path / "longer.wav").read_bytes(), "now serves", "bye.wav")
    await (after := await dial()).until_mark()
    assert [await farewell_bytes(before), await farewell_bytes(after)] == [800, 1600]
