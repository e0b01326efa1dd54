import asyncio
import inspect
from dataclasses import replace
from typing import get_type_hints

import httpx
import pytest
from plivo.resources.calls import Calls
from telnyx.types.texml.accounts.call_calls_params import BodyWithURL
from twilio.rest.api.v2010.account.call import CallList

from tests import carrier_side
from tests.carrier_side import CALLED, CALLER, about, signed, stream_of
from tests.graphs import agent, event, graph, key, llm, static
from worker.callers.caller import Caller
from worker.records import dials
from worker.server import dialling
from worker.server.run import running

DIALLING = ["twilio", "plivo", "telnyx"]
REQUEST = {"agent_id": "remind", "recipient_phone_number": "+1 555 010 0123", "user_data": {"amount": 20}}
REMIND = static("remind", key(1, "bye"), event("paid", "thanks"), say="Pay {amount}.")
NODES = static("bye", say="Bye."), static("thanks", say="Got {sum}.")


@pytest.fixture
def agents():
    leaves_message = {"global_edges": [event("voicemail", "message")]}
    return [
        agent(graph(REMIND, *NODES), "remind"),
        agent(graph(REMIND, *NODES, static("message", say="Call us."), **leaves_message), "polite"),
        agent(graph(llm("a", key(1, "bye"), prompt="Greet {name}.", fallback_message="Hi.")), "prompted"),
    ]


@pytest.fixture
def settings(settings, stand_ins):
    return replace(
        settings, carrier_variables=stand_ins.variables | carrier_side.VARIABLES, from_number=CALLED
    )


@pytest.fixture
def place(api, stand_ins):
    async def place(carrier="twilio", **fields):
        """Returns the call's id, and functions that are the carrier's two kinds of callback."""
        response = await api.post("/call", json=REQUEST | {"carrier": carrier} | fields)
        assert response.status_code == 200, response.text
        sent = stand_ins.requests[-1][1]
        ends = about(carrier, "theirs") | {"From": CALLED, "To": CALLER, "Direction": "outbound"}
        answer_url, status_url = (
            sent.get("Url") or sent["answer_url"],
            sent.get("StatusCallback") or sent["hangup_url"],
        )

        async def report(client=api, **news):
            assert (await client.request(**signed(carrier, status_url, ends | news))).status_code == 200

        return response.json()["run_id"], lambda: api.request(**signed(carrier, answer_url, ends)), report

    return place


def verdict(carrier, is_machine):
    return (
        {"Machine": str(is_machine).lower()}
        if carrier == "plivo"
        else {"AnsweredBy": "machine_start" if is_machine else "human"}
    )


@pytest.mark.parametrize("carrier", DIALLING)
async def test_a_person_hears_nothing_until_detection_answers_and_then_their_own_reminder(
    api, worker, place, result, carrier
):
    run_id, answer, report = await place(carrier)
    assert (await api.get(f"/v1/call/{run_id}")).status_code == 202
    async with (
        asyncio.timeout(3),
        (caller := Caller("theirs")).dial(*stream_of(carrier, await answer(), worker.local_url)),
    ):
        await asyncio.sleep(0.3)
        assert not caller.agent_spoke.is_set()
        variables = worker.switchboard.live[run_id].session.parameters
        await report(**verdict(carrier, False))
        await caller.agent_spoke.wait()
    await report(CallStatus="completed")
    assert variables == {"amount": 20, "from_number": CALLED, "to_number": CALLER, "user_number": CALLER}
    assert (await result(run_id))["node_path"] == ["remind"]


@pytest.mark.parametrize(
    ("carrier", "name", "said"),
    [("twilio", "polite", ["Call us."]), ("plivo", "remind", []), ("telnyx", "remind", [])],
)
async def test_a_machine_hears_no_reminder_even_if_another_worker_gets_the_verdict(
    worker, settings, silero, place, result, carrier, name, said
):
    run_id, answer, report = await place(carrier, agent_id=name)
    async with (
        running(settings, list(worker.switchboard.agents.values()), silero) as other,
        httpx.AsyncClient(base_url=other.local_url, trust_env=False) as elsewhere,
        asyncio.timeout(10),
        Caller("theirs").dial(*stream_of(carrier, await answer(), worker.local_url)),
    ):
        await report(elsewhere, **verdict(carrier, True))
        await asyncio.Future()
    saved = await result(run_id)
    assert (
        saved["end_reason"],
        [line["text"] for line in saved["transcript"] if line["role"] == "agent"],
    ) == ("voicemail", said)


async def test_a_ticket_cannot_be_turned_on_another_dial(worker, place, dial):
    _, answer, _ = await place(machine_detection=False)
    _, parameters = stream_of("twilio", await answer(), worker.local_url)
    wire = await dial("remind", call_id="theirs", parameters=parameters | {"run_id": "other"})
    assert "not for this call" in (await wire.closed())[1]
    assert await (await dial("remind", call_id="theirs", parameters=parameters)).until_mark()


@pytest.mark.parametrize("carrier", DIALLING)
async def test_calls_that_nobody_answers_leave_one_result_each(worker, place, result, carrier):
    for status, reason in {"busy": "busy", "no-answer": "no_answer", "failed": "dial_failed"}.items():
        run_id, _, report = await place(carrier)
        for each in ("ringing", status, "completed"):
            await report(CallStatus=each)
        assert [(await result(run_id))[name] for name in ("end_reason", "node_path")] == [reason, []]


async def test_requests_use_only_fields_that_the_carriers_sdks_have(place, stand_ins):
    def plain(names):
        return {name.replace("_", "").lower() for name in names}

    known = {
        "twilio": inspect.signature(CallList.create).parameters,
        "plivo": inspect.signature(Calls.create).parameters,
        "telnyx": get_type_hints(BodyWithURL),
    }
    for carrier in DIALLING:
        await place(carrier)
        assert plain(stand_ins.requests[-1][1]) - plain(known[carrier]) == {"path"}


async def test_a_key_rings_a_phone_once_however_many_ask_at_once(api, stand_ins):
    def post(**fields):
        return api.post(
            "/call", json=REQUEST | {"carrier": "twilio"} | fields, headers={"Idempotency-Key": "k"}
        )

    stand_ins.delays["dial"] = 0.1
    answers = [response.json() for response in await asyncio.gather(*(post() for _ in range(8)))]
    assert (
        len({a["run_id"] for a in answers}),
        sum(a["repeated"] for a in answers),
        stand_ins.counts["dial"],
    ) == (1, 7, 1)
    assert (await post(user_data={"amount": 21})).status_code == 409


@pytest.mark.parametrize("fault", ["hang", "error"])
async def test_an_unanswered_request_is_never_sent_again(monkeypatch, stand_ins, api, worker, result, fault):
    monkeypatch.setattr(worker.switchboard.control._client, "timeout", 0.2)
    stand_ins.faults["dial"] = fault, 1
    body = REQUEST | {"carrier": "plivo", "idempotency_key": "k"}
    first, second = await api.post("/call", json=body), await api.post("/call", json=body)
    assert (first.status_code, second.json()["status"], stand_ins.counts["dial"]) == (504, "unconfirmed", 1)
    assert first.json()["detail"]["run_id"] == (run_id := second.json()["run_id"])
    monkeypatch.setitem(dials.PATIENCE_SECONDS, "unconfirmed", 0)
    sweeping = asyncio.create_task(dialling.Dialler(worker.switchboard, "").sweep())
    assert "never said" in (await result(run_id))["warnings"][0]
    sweeping.cancel()


async def test_a_refusal_leaves_a_result_and_frees_its_key(api, stand_ins, result):
    stand_ins.faults["dial"] = "empty", 1
    refused = await api.post("/call", json=(body := REQUEST | {"carrier": "telnyx", "idempotency_key": "k"}))
    saved = await result(refused.json()["detail"]["run_id"])
    assert (refused.status_code, saved["end_reason"], "cannot be called" in saved["warnings"][0]) == (
        502,
        "dial_failed",
        True,
    )
    stand_ins.faults.clear()
    assert (await api.post("/call", json=body)).json()["repeated"] is False


async def test_a_request_that_could_not_work_is_refused_before_dialling(api, stand_ins):
    for fields, cause in [
        ({"user_data": {}}, "need amount."),
        ({"user_data": {"amount": " "}}, "need amount."),
        ({"user_data": {"amount": "x" * 600}}, "499 characters"),
        ({"user_data": {"amount": 1, "note": "\0"}}, "control character"),
        ({"user_data": {"amount": 1, "run_id": "x"}}, "cannot have 'run_id'"),
        ({"recipient_phone_number": "5550100123"}, "country code"),
        ({"recipient_phone_number": "+15550100123<+15550100124"}, "country code"),
        ({"agent_id": "nobody"}, "no agent"),
        ({"carrier": "exotel"}, "not on 'exotel'"),
        ({"carrier": None}, "twilio or plivo or telnyx"),
        ({"userdata": {}}, "userdata"),
    ]:
        response = await api.post("/call", json=REQUEST | {"carrier": "twilio"} | fields)
        assert (response.status_code in (404, 422), cause in response.json()["detail"]) == (True, True), cause
    assert (await api.post("/call", json=REQUEST, headers={"Authorization": ""})).status_code == 401
    assert not stand_ins.counts["dial"]
    prompted = await api.post("/call", json=REQUEST | {"carrier": "twilio", "agent_id": "prompted"})
    assert "'name'" in prompted.json()["warnings"][0]
