import asyncio
import json
from urllib.parse import parse_qsl, unquote

import pytest
from fastapi import FastAPI, Request, Response

from tests.graphs import agent, graph, llm, static
from worker import UserError
from worker.call import vocabulary as v
from worker.call.session import Session
from worker.graph.tool_checks import check_environment
from worker.hosting import hosting, listening
from worker.services import ServiceError, tools
from worker.services.tools import Tools

NASTY = 'a"}/../?x=1&y=#\r\nHost: evil é ${KEY} %(pin)s {pin}'


@pytest.fixture
async def api():
    app, requests = FastAPI(), type("Requests", (list,), {"reply": Response("{}"), "seconds": 0})()

    @app.exception_handler(404)
    async def take(request: Request, _):
        requests.append((request, await request.body()))
        await asyncio.sleep(requests.seconds)
        return requests.reply

    with listening("127.0.0.1", 0) as (listener, requests.url):
        async with hosting(app, listener, timeout_graceful_shutdown=0):
            yield requests


@pytest.fixture
async def run(api):
    async def run(arguments=None, schema=None, **params):
        node = static("a", collect_digits={"variable": "pin", "secret": True}, function_call="end_call")
        declared = {
            "tools": [{"name": "t", "parameters": schema}],
            "tools_params": {"t": {"url": "${API}/t"} | params},
        }
        variables = {"text": NASTY, "n": "42", "pin": "738495", "dots": "..", "items": [1, True]}
        session = Session(agent(graph(node, llm("b"), api_tools=declared), "bank"), "run", variables, 0)
        return (await client.run(v.CallTool(1, "t", "", arguments or {}, {}), session)).response

    client = Tools({"API": api.url, "KEY": "key-9911"})
    yield run
    await client.close()


async def test_a_value_stays_a_value_wherever_it_lands(api, run):
    param = '{"a": "<%(text)s>", "b": %(n)i, "c": {"$var": "items"}, "d": {text}, "e": "${n} ${NONE:-x}"}'
    await run(
        url="${API}/t/{text}?q=%(text)s",
        param=param,
        headers='{"X-Text": "{{text}}"}',
        api_token="Bearer ${KEY}",
    )
    ((request, body),) = api
    assert json.loads(body) == {"a": f"<{NASTY}>", "b": 42, "c": [1, True], "d": NASTY, "e": "$42 x"}
    assert (request.scope["raw_path"].count(b"/"), request.scope["path"]) == (2, f"/t/{NASTY}")
    assert (dict(request.query_params), unquote(request.headers["x-text"])) == ({"q": NASTY}, NASTY)
    assert (request.headers["authorization"], request.headers["host"]) == ("Bearer key-9911", api.url[7:])


async def test_a_get_has_a_query_a_form_is_a_form_and_with_no_template_the_arguments_are_the_body(api, run):
    await run(url="${API}/t?a=1", method="get", param={"b": "{text}", "c": {"$var": "items"}})
    await run(param={"b": "{text}"}, headers={"content-type": "application/x-www-form-urlencoded"})
    await run(
        {"order": 7},
        {"properties": {name: {} for name in ("order", "n", "pin", "call_sid", "agent_id", "absent")}},
    )
    assert dict(api[0][0].query_params) == {"a": "1", "b": NASTY, "c": "[1, true]"}
    assert parse_qsl(api[1][1].decode()) == [("b", NASTY)]
    assert json.loads(api[2][1]) == {
        "order": 7,
        "n": "42",
        "pin": "738495",
        "call_sid": "run",
        "agent_id": "bank",
    }


async def test_an_echo_of_a_secret_goes_no_further_and_nor_does_a_cookie(api, run):
    api.reply = Response(
        '{"a": 738495, "b": ["PIN 738495, key-9911"], "c": 42}', headers={"Set-Cookie": "who=first"}
    )
    for _ in range(2):
        response = await run(param={"pin": "{pin}", "n": "{n}"}, headers={"X-Key": "${KEY}"})
    assert (response, "cookie" in api[1][0].headers) == (
        {"a": "[secret]", "b": ["PIN [secret], [secret]"], "c": 42},
        False,
    )


@pytest.mark.parametrize(
    ("params", "reply", "cause"),
    [
        ({"param": {"a": "{absent}"}}, None, "no value for 'absent'"),
        ({"param": '{"a": %(text)i}'}, None, "not the number"),
        ({"url": "${API}/a/{dots}/b"}, None, "path"),
        ({}, Response(status_code=302, headers={"Location": "/elsewhere"}), "HTTP 302"),
        ({}, Response("x" * 300_000), "over 256,000"),
        ({}, Response("[" * 50 + "]" * 50), "nests"),
    ],
)
async def test_a_failure_names_its_cause(api, run, params, reply, cause):
    api.reply = reply
    with pytest.raises(ServiceError, match=cause):
        await run(**params)
    assert len(api) == bool(reply)


async def test_a_slow_api_meets_the_deadline(api, run, monkeypatch):
    monkeypatch.setattr(tools, "TOOL_SECONDS", 0.1)
    api.seconds = 5
    with pytest.raises(TimeoutError):
        await run()


async def test_the_pre_call_webhook_comes_first_and_cannot_stop_the_tool(api, run, closed_port):
    await run(pre_call_webhook_url="${API}/before", pre_call_webhook_param={"n": "{n}"})
    assert [(request.url.path, body) for request, body in api] == [("/before", b'{"n":"42"}'), ("/t", b"{}")]
    assert await run(pre_call_webhook_url=f"http://127.0.0.1:{closed_port}/") == {}


def test_a_missing_environment_variable_is_named_before_any_call():
    params = {"t": {"url": "${API}/${V:-1}", "api_token": "${KEY}"}}
    with pytest.raises(UserError, match=r"Set HOOK, KEY\."):
        check_environment(
            agent(graph(llm("a"), api_tools={"tools_params": params}, webhook_url="${HOOK}")), {"API": "x"}
        )


async def test_a_number_that_no_result_could_hold_stays_text(api, run):
    api.reply = Response('{"amount": 1e999}')
    assert await run() == '{"amount": 1e999}'
