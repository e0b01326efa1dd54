import base64
from dataclasses import replace

import httpx
import pytest
from fastapi import FastAPI, Request

from tests.graphs import agent, always, graph, key, llm, router, static, when
from worker.hosting import hosting, listening
from worker.server.run import running
from worker.services.mind import Mind


@pytest.fixture
async def bank():
    """The bodies that a tool has been sent, and its URL."""
    app, bodies = FastAPI(), []

    @app.post("/")
    async def verify(request: Request):
        bodies.append(await request.json())
        return {"ok": True}

    with listening("127.0.0.1", 0) as (listener, url):
        async with hosting(app, listener):
            yield bodies, url


@pytest.fixture
def catalogue(embedded):
    return replace(embedded, _made={k: x for k, x in embedded._made.items() if k != ("tools",)}, _hosted=[])


@pytest.fixture
def agents(agents, bank):
    form = {"variable": "pin", "secret": True, "max_digits": 6}
    teller = graph(
        static("pin", key("collected", "check"), say="PIN?", collect_digits=form),
        static(
            "check", when("ok", "eq", True, "menu"), always("pin", priority=1), say="", function_call="verify"
        ),
        static("menu", key(1, "menu"), key(2, "bye"), say="Hi {name}."),
        static("bye", say="Bye."),
        api_tools={"tools_params": {"verify": {"url": bank[1], "param": {"pin": "%(pin)s"}}}},
    )
    return [*agents, agent(teller, "teller")]


async def say(api, name, last=None, line="", **body):
    return await api.post(
        f"/v1/agents/{name}/chat", json={"state": last.json()["state"], "line": line} if last else body
    )


def heard(answer):
    return [beat["text"] for beat in answer.json()["timeline"] if beat["role"] == "agent"]


async def test_a_chat_goes_on_at_another_worker_and_runs_its_tool_once(api, worker, settings, silero, bank):
    kits = list(worker.switchboard.agents.values())
    async with (
        running(settings, kits, silero) as second,
        httpx.AsyncClient(base_url=second.local_url, headers=api.headers, trust_env=False) as other,
    ):
        asked = await say(api, "teller", variables={"name": "Ada"})
        assert (heard(asked), asked.json()["entry"]["secret"]) == (["PIN?"], True)
        verified = await say(other, "teller", asked, "/key 482193")
        assert heard(verified)[-1] == "Hi Ada."
        assert "482193" not in verified.text and b"482193" not in base64.urlsafe_b64decode(
            verified.json()["state"]
        )
        again = await say(api, "teller", asked, "/key 482193")
        assert (again.status_code, "already run" in again.text) == (409, True)
        done = (await say(other, "teller", await say(api, "teller", verified, "/key 1"), "/key 2")).json()
    assert (done["node_path"], done["state"]) == (["pin", "check", "menu", "menu", "bye"], None)
    assert bank[0] == [{"pin": "482193"}]


async def test_a_chat_does_not_give_away_the_secret_that_a_rule_wants(api, install):
    form = {"variable": "pin", "secret": True}
    guarded = graph(
        static("pin", key("collected", "check"), collect_digits=form),
        router("check", when("pin", "eq", "right-pin", "in"), always("out")),
    )
    install(guarded, "guarded")
    refused = await say(api, "guarded", await say(api, "guarded"), "/key 1111#")
    assert "it needs pin eq [secret]" in refused.text and "right-pin" not in refused.text


async def test_a_model_is_asked_each_thing_once(api, install):
    class Counter:
        asked = 0

        async def reply(self, job):
            self.asked += 1
            yield f"Answer {self.asked}."

    install(graph(llm("talk", key(1, "bye"))), "talker", mind=Mind(writer=Counter()))
    answers = [await say(api, "talker")]
    for line in ("Hello there", "And then?"):
        answers.append(await say(api, "talker", answers[-1], line))
    assert list(map(heard, answers)) == [["Answer 1."], ["Answer 2."], ["Answer 3."]]


async def test_a_chat_refuses_what_it_cannot_take_and_says_why(api, worker, monkeypatch):
    begun = await say(api, "shop")
    state = begun.json()["state"]
    refusals = {
        "damaged": await say(api, "shop", state=state[:50] + state[51:]),
        "graph has changed": await say(api, "teller", begun, "/key 1"),
        "no command '/dance'": await say(api, "shop", begun, "/dance"),
        "at most 2000 characters": await say(api, "shop", begun, "a" * 2001),
        "only when a chat begins": await say(api, "shop", state=state, variables={"a": 1}),
        "64,000 bytes": await say(api, "shop", variables={"a": "a" * 64_000}),
        "1,000,000 bytes": await say(api, "shop", state="a" * 1_000_000),
        "Invalid JSON": await api.post("/v1/agents/shop/chat", content=b"{"),
    }
    monkeypatch.setattr("worker.simulate.resumable.MAX_FACTS", 50)
    refusals["50 steps"] = await say(api, "shop", begun, "/key " + "7" * 100)
    monkeypatch.setattr("worker.server.console.trying.MAX_HISTORY_BYTES", 500)
    refusals["500 bytes"] = await say(api, "shop", begun, "a" * 500)
    for cause, answer in refusals.items():
        assert answer.is_client_error and cause in answer.json()["detail"]
