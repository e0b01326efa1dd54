import logging
from base64 import b64encode
from urllib.parse import urlencode
from xml.etree.ElementTree import fromstring

import pytest
from twilio.request_validator import RequestValidator
from websockets.exceptions import InvalidStatus

from worker.server.access import Tickets
from worker.server.logs import logging_to_stderr
from worker.server.tokens import ensure_token

PATH = "/answer/twilio/menu"
FORM = {"CallSid": "CA1", "From": "+15550100", "To": "+15550199", "FromCity": "São Paulo", "Blank": ""}


def signature(url, form, token="twilio-secret"):
    return {"X-Twilio-Signature": RequestValidator(token).compute_signature(url, form)}


async def answer(api, query="", form=FORM):
    return await api.post(PATH + query, data=form, headers=signature(f"https://x.example{PATH}{query}", form))


def parameters(response):
    return {item.get("name"): item.get("value") for item in fromstring(response.text).iter("Parameter")}


async def test_a_signed_webhook_leads_to_a_call_with_its_variables(api, dial, result):
    name = '"/><Hangup/> & é'
    response = await answer(api, f"?{urlencode({'name': name})}")
    (connect,) = fromstring(response.text)
    assert [connect.tag, *(child.get("url") for child in connect)] == [
        "Connect",
        "wss://x.example/stream/twilio/menu",
    ]
    assert "stream-secret" not in response.text
    wire = await dial(call_id="CA1", parameters=parameters(response))
    await wire.press("3")
    await wire.play_out()
    assert (await result("CA1"))["transcript"][-1]["text"] == f"Hi. You are {name}. From +15550100."


async def test_a_webhook_by_get(api):
    path = f"{PATH}?{urlencode(FORM | {'name': 'Red'})}"
    response = await api.get(path, headers=signature(f"https://x.example{path}", {}))
    assert parameters(response).keys() == {"name", "from_number", "to_number", "user_number", "ticket"}


@pytest.mark.parametrize(
    "headers",
    [
        {},
        signature(f"https://x.example{PATH}", FORM, "another-token"),
        signature(f"https://x.example{PATH}", FORM | {"From": "+15550111"}),
        signature(f"https://y.example{PATH}", FORM) | {"Host": "y.example", "X-Forwarded-Proto": "https"},
    ],
)
async def test_a_forged_webhook_gets_no_ticket(api, headers):
    assert (await api.post(PATH, data=FORM, headers=headers)).status_code == 403


@pytest.mark.parametrize(("value", "cause"), [("x" * 500, "499 characters"), ("%00", "control character")])
async def test_a_variable_that_twilio_cannot_carry_is_refused(api, value, cause):
    response = await answer(api, f"?name={value}")
    assert (response.status_code, cause in response.text) == (400, True)


async def test_a_ticket_opens_one_stream_for_one_call(api, dial):
    ticket = parameters(await answer(api))
    for wrong in ({"call_id": "CA2"}, {"call_id": "CA1", "agent": "impatient"}):
        assert "not for this call" in (await (await dial(parameters=ticket, **wrong)).closed())[1]
    first = await dial(call_id="CA1", parameters=ticket)
    await first.until_mark()
    await first.socket.close()
    assert "has been used" in (await (await dial(call_id="CA1", parameters=ticket)).closed())[1]


def test_any_worker_with_the_token_can_check_a_ticket_until_it_expires():
    call = ("twilio", "menu", "CA1")
    ticket = Tickets("secret").issue(*call, now=1000)
    assert Tickets("secret").refusal(ticket, *call, now=1060) is None
    assert "expired" in Tickets("secret").refusal(ticket, *call, now=1061)
    assert Tickets("other").refusal(ticket, *call, now=1000)
    assert Tickets("secret").refusal(ticket.replace("1060", "9060", 1), *call, now=2000)


@pytest.mark.parametrize(
    "given", [{}, {"token": ""}, {"token": "api-secret"}, {"token": [1]}, {"ticket": None}]
)
async def test_streams_are_closed_by_default(dial, api, given):
    wire = await dial(call_id="CA1", parameters=given)
    assert (await wire.closed())[0] == 1008
    assert not wire.socket.recv_messages.frames
    assert (await api.get("/v1/call/CA1")).status_code == 404


async def test_a_wrong_token_in_the_query_fails_the_handshake(dial):
    with pytest.raises(InvalidStatus, match="403"):
        await dial(query="?token=wrong")


@pytest.mark.parametrize(
    "how",
    [
        {"parameters": {"token": "stream-secret", "copy": "stream-secret"}},
        {"query": "?token=stream-secret"},
        {"additional_headers": {"Authorization": "Bearer stream-secret"}},
        {"additional_headers": {"Authorization": f"Basic {b64encode(b'x:stream-secret').decode()}"}},
    ],
)
async def test_the_token_opens_a_stream_and_becomes_no_variable(dial, result, caplog, how):
    caplog.set_level(logging.DEBUG, "worker")
    wire = await dial(call_id="CA1", **{"parameters": {}} | how)
    await wire.press("3")
    await wire.play_out()
    assert (await result("CA1"))["transcript"][-1]["text"] == "Hi."
    assert "stream-secret" not in caplog.text


@pytest.mark.parametrize("header", ["", "Bearer", "Bearer stream-secret"])
async def test_the_api_is_closed_and_the_probes_are_open(api, header):
    api.headers["Authorization"] = header
    responses = [
        api.get("/v1/call/x"),
        api.post("/graph-agent/validate"),
        api.get("/healthz"),
        api.get("/readyz"),
    ]
    assert [(await response).status_code for response in responses] == [401, 401, 200, 200]


def test_a_token_that_strays_into_a_log_line_is_masked(capsys):
    with logging_to_stderr(logging.INFO, ["hunter2", ""]):
        logging.getLogger("worker").info("unknown agent %r", "hunter2")
    assert capsys.readouterr().err.endswith("unknown agent '[token]'\n")


def test_generated_tokens_are_private_and_last(tmp_path):
    assert ensure_token(tmp_path, "api") == ensure_token(tmp_path, "api") != ensure_token(tmp_path, "stream")
    assert {path.stat().st_mode & 0o777 for path in tmp_path.iterdir()} == {0o600}
