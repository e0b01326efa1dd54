import asyncio
import io
import wave
from pathlib import Path

import pytest

from tests.graphs import graph, key, static
from tests.server.console.conftest import MARKUP
from worker.audio import codec
from worker.graph.messages import Phrase
from worker.server.console import chores
from worker.server.console.aside import Aside
from worker.simulate.scenario import Scenario
from worker.simulate.script import parse

AGENT_PARTS = ["", "/graph", "/funnel", "/clip"]
CALL_PARTS = ["/timeline", "/graph", "/audio", "/scenario"]


async def test_the_page_is_open_and_all_that_it_shows_needs_the_token(api):
    del api.headers["Authorization"]
    page = await api.get("/")
    assert "default-src 'none'" in page.headers["Content-Security-Policy"] and "<title>" in page.text
    script = await api.get("/console/main.js")
    again = await api.get("/console/main.js", headers={"If-None-Match": script.headers["ETag"]})
    assert (script.status_code, again.status_code) == (200, 304)
    assert (await api.get("/console/..%2Fpage.py")).status_code == 404
    reads = ["/v1/agents", "/v1/calls", *(f"/v1/agents/shop{part}" for part in AGENT_PARTS)]
    answers = [await api.get(path) for path in reads + [f"/v1/calls/a{part}" for part in CALL_PARTS]]
    answers += [await api.post(f"/v1/agents/shop/{part}") for part in ("chat", "ticket")]
    assert {answer.status_code for answer in answers} == {401}


async def test_a_reloaded_graph_is_drawn_anew_with_no_credential_and_an_old_call_keeps_its_own(
    api, worker, install, call
):
    await call("old", "21")
    about = (await api.get("/v1/agents/shop")).json()
    assert about["variables"] == {"name": None, "api_key": "[secret]", "tier": "gold"}
    assert [finding["node_id"] for finding in about["warnings"]] == ["orphan"]
    before = (await api.get("/v1/agents/shop/graph")).json()

    tool = {"url": "http://127.0.0.1/hunter2", "api_token": "hunter2", "headers": {"X": "hunter2"}}
    edited = graph(
        static("new", key(1, "new"), function_call="look"), api_tools={"tools_params": {"look": tool}}
    )
    install(edited, "shop")
    listed, described, drawn = [await api.get(f"/v1/agents{part}") for part in ("", "/shop", "/shop/graph")]
    assert listed.json()[0]["graph_version"] != about["graph_version"]
    assert [(node["id"], node["traits"]) for node in drawn.json()["nodes"]] == [
        (None, []),
        ("new", ["Runs look"]),
    ]
    assert "hunter2" not in listed.text + described.text + drawn.text
    assert (await api.get("/v1/calls/old/graph")).json() == before
    path = (await api.get("/v1/calls/old/graph?path_only=true")).json()
    names = [node["title"] for node in path["nodes"]]
    assert {(names[edge["source"]], names[edge["target"]]) for edge in path["edges"]} == {
        ("Start", "menu"),
        ("menu", MARKUP),
        ("menu", "bye"),
        (MARKUP, "bye"),
    }
    worker.withdraw("shop")
    assert {(await api.get(f"/v1/agents/shop{part}")).status_code for part in AGENT_PARTS} == {404}


async def test_a_clip_is_what_callers_hear(api, worker):
    heard = worker.switchboard.agents["shop"].clips.get(Phrase("Bye."))
    assert (await api.get("/v1/agents/shop/clip?node=bye")).content == codec.wav(codec.decode(heard))
    assert (
        len((await api.get("/v1/agents/shop/clip?node=menu")).content) > 4000
    )  # Its variable is read by name.
    assert (await api.get("/v1/agents/shop/clip?node=nowhere")).json() == {
        "detail": "There is no node 'nowhere'."
    }


@pytest.mark.parametrize("database", ["sqlite", "postgresql"], indirect=True)
async def test_calls_are_found_counted_told_played_and_saved(api, call, agents):
    odd = "a/b?c#d"
    await asyncio.gather(
        call(odd, "14821", from_number="+15550100"),
        call("left", "1", "caller_hung_up"),
        call("on", "1", "live"),
    )

    async def found(**filters):
        return {each["run_id"] for each in (await api.get("/v1/calls", params=filters)).json()}

    assert await found(agent="shop", since="2020-01-01T00:00Z") == {odd, "left", "on"}
    assert await found(node="bye") == await found(number="1 555 0100") == {odd}
    assert await found(until="2020-01-01T00:00Z") == set()
    for bad in ({"limit": 501}, {"since": "soon"}, {"agnet": "shop"}, {"node": "x" * 300}):
        assert (await api.get("/v1/calls", params=bad)).json()["detail"][0]["loc"][-1] in bad
    assert (await api.get("/v1/agents")).json()[0]["live"] == {"pin": 1}
    assert (await api.get("/v1/agents/shop/funnel?hours=1")).json() == {
        "calls": 2,
        "reached": {"menu": 2, "pin": 2, "bye": 1},
        "ended": {"bye": {"completed": 1}, "pin": {"caller_hung_up": 1}},
    }

    timeline, _, audio, scenario = [await api.get(f"/v1/calls/a%2Fb%3Fc%23d{part}") for part in CALL_PARTS]
    told = timeline.json()
    first = next(beat for beat in told["timeline"] if beat["role"] == "route")
    assert (first["decision"]["reason"], first["decision"]["to_node_id"]) == ("key 1", "pin")
    assert "paid (bye)" in first["passed_over"][0]
    assert [visit[0] for visit in told["visits"]] == told["node_path"] == ["menu", "pin", "bye"]
    assert '"4821"' not in timeline.text and "pressed a hidden digit" in timeline.text
    assert told["has_audio"] and wave.open(io.BytesIO(audio.content)).getnchannels() == 2  # noqa: SIM115
    (script,) = parse(scenario.content, Path("saved.test.yaml"))
    assert "graph: shop.json" in scenario.text and not Scenario(script, agents[0]).follow()
    assert (await api.get("/v1/calls/on/timeline")).json()["end_reason"] is None
    assert {(await api.get(f"/v1/calls/nobody{part}")).status_code for part in CALL_PARTS} == {404}


async def test_a_ticket_is_not_the_stream_token_and_a_full_worker_gives_none(api, settings):
    answers = [await api.post("/v1/agents/shop/ticket") for _ in range(settings.max_calls + 1)]
    assert [answer.status_code for answer in answers] == [200] * settings.max_calls + [503]
    assert "limit" in answers[-1].text and settings.stream_token not in answers[0].text


async def test_work_is_shared_unless_it_failed(worker, monkeypatch):
    async def timed(chore, outcome):
        runs.append(outcome)
        if not outcome:
            raise OSError
        return outcome, 0

    runs, aside = [], Aside(worker.switchboard.writer.store)
    monkeypatch.setattr(aside, "_timed", timed)
    with pytest.raises(OSError):
        await aside.shared("key", chores.drawing, b"")
    assert await asyncio.gather(*(aside.shared("key", chores.drawing, x) for x in (b"a", b"b"))) == [
        b"a",
        b"a",
    ]
    assert [await aside.shared("stale", chores.funnel, x, seconds=0) for x in (b"c", b"d")] == [b"c", b"d"]
    assert runs == [b"", b"a", b"c", b"d"]
