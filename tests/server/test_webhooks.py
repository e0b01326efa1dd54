import asyncio
from dataclasses import replace
from urllib.parse import urlencode
from xml.etree.ElementTree import fromstring

import httpx
import pytest
from twilio.request_validator import RequestValidator

from tests import carrier_side
from tests.carrier_side import CALLER, PUBLIC, about, signed, stream_of
from tests.graphs import agent, graph, static
from worker.callers.caller import Caller
from worker.carriers.accounts import accounts
from worker.carriers.accounts.account import ForgedError, Hook
from worker.server.run import running
from worker.standins.behaviour import KEY

SIGNING = ["twilio", "plivo", "telnyx", "vonage"]
ANSWERING = [*SIGNING, "exotel"]


@pytest.fixture
def agents():
    return [agent(graph(static("hi", say="Hi.")), "my agent")]


@pytest.fixture
def settings(settings):
    return replace(
        settings,
        carrier_variables={"TWILIO_AUTH_TOKEN": KEY, "PLIVO_AUTH_TOKEN": KEY} | carrier_side.VARIABLES,
    )


@pytest.fixture
async def other(settings, worker, silero):
    """A second worker on the same store."""
    async with running(settings, list(worker.switchboard.agents.values()), silero) as other:
        yield other


def answer(carrier, variables=None, **options):
    query = f"?{urlencode(variables)}" if variables else ""
    return signed(
        carrier, f"{PUBLIC}/answer/{carrier}/my%20agent{query}", about(carrier, "call-1"), **options
    )


@pytest.mark.parametrize("carrier", ANSWERING)
async def test_the_number_and_variables_reach_whichever_worker_gets_the_stream(api, other, carrier):
    given = {"name": '"/><Hangup/> & é', "b": "a,b;c=d", "amount.json": "2.5"}
    url, parameters = stream_of(carrier, await api.request(**answer(carrier, given)), other.local_url)
    async with asyncio.timeout(10), (caller := Caller("call-1")).dial(url, parameters):
        await caller.agent_spoke.wait()
        variables = other.switchboard.live["call-1"].session.parameters
    expected = {
        "name": given["name"],
        "b": given["b"],
        "amount": 2.5,
        "from_number": CALLER,
        "user_number": CALLER,
    }
    assert variables == expected | {"to_number": carrier_side.CALLED}


@pytest.mark.parametrize("carrier", ANSWERING)
async def test_a_replayed_request_gets_no_ticket_from_any_worker(api, other, carrier):
    request = answer(carrier)
    assert (await api.request(**request)).status_code == 200
    async with httpx.AsyncClient(base_url=other.local_url, trust_env=False) as second:
        responses = [await client.request(**request) for client in (api, second)]
    assert [(r.status_code, "answered before" in r.text) for r in responses] == [(403, True)] * 2


@pytest.mark.parametrize("carrier", ANSWERING)
async def test_a_forged_request_gets_no_ticket(api, carrier):
    good = answer(carrier)
    forgeries = [
        good | {"headers": {}},
        good | {"headers": {name: f"{value[:-9]}AAAAAAAA=" for name, value in good["headers"].items()}},
    ]
    if carrier in SIGNING:
        forgeries.append(good | {"content": good["content"].replace("0100", "0111")})
    if carrier in ("twilio", "plivo"):
        forgeries.append(good | {"url": good["url"] + "?name=other"})
    if carrier in ("telnyx", "vonage"):
        forgeries += [
            answer(carrier, age=400),
            good | {"method": "GET", "content": "", "url": good["url"] + "?uuid=x&CallSid=x"},
        ]
    assert [(await api.request(**forgery)).status_code for forgery in forgeries] == [403] * len(forgeries)
    assert (await api.request(**good)).status_code == 200


@pytest.mark.parametrize("carrier", ANSWERING)
async def test_variables_past_the_carriers_limit_are_refused_by_that_limit(api, carrier):
    response = await api.request(**answer(carrier, {"name": "x" * 2100}))
    assert (response.status_code, "characters" in response.text) == (400, True)


@pytest.mark.parametrize(
    "signed_url", ["https://x.example/a?b=1", "https://x.example:443/a?b=1", "https://x.example:8/a?b=1"]
)
@pytest.mark.parametrize("requested", ["https://x.example/a?b=1", "https://x.example:8/a?b=1"])
def test_signatures_agree_with_twilios_sdk_about_ports(signed_url, requested):
    request, twilio = (
        signed("twilio", signed_url, {"A": "1"}),
        accounts({"TWILIO_AUTH_TOKEN": KEY}, "")["twilio"],
    )
    signature = request["headers"]["X-Twilio-Signature"]
    hook = Hook("POST", requested, {"x-twilio-signature": signature}, b"A=1")
    if RequestValidator(KEY).validate(requested, {"A": "1"}, signature):
        assert twilio.verify(hook, 0) == signature
    else:
        with pytest.raises(ForgedError):
            twilio.verify(hook, 0)


async def test_answers_keep_the_call_up_and_end_it_with_the_stream(api):
    plivo, telnyx = [fromstring((await api.request(**answer(name))).text) for name in ("plivo", "telnyx")]
    assert [(verb.tag, verb.get("keepCallAlive"), verb.get("bidirectional")) for verb in plivo] == [
        ("Stream", "true", "true")
    ]
    assert [verb.tag for verb in telnyx] == ["Connect", "Hangup"]
    assert (telnyx[0][0].get("bidirectionalMode"), telnyx[0][0].get("enableReconnect")) == ("rtp", "false")


async def test_only_the_carrier_learns_where_to_transfer(api, dial, result):
    request = signed("plivo", f"{PUBLIC}/transfer/plivo?to=%2B15550111", about("plivo", "c"))
    assert fromstring((await api.request(**request)).text).findtext("Dial/Number") == "+15550111"
    assert (await api.request(**request | {"url": "/transfer/plivo?to=%2B15550666"})).status_code == 403
    await (await dial("my agent", call_id="c")).play_out()
    assert (await api.get("/transfer/exotel?CallSid=c")).status_code == 403
    assert (await api.get("/transfer/exotel?CallSid=c&token=stream-secret")).status_code == 302
    assert (await api.get("/transfer/asterisk?call_id=c&token=stream-secret")).text == ""
