import pytest

from tests.graphs import agent, always, check, event, graph, key, llm, static
from tests.phone import MONDAY_NOON_UTC
from tests.recorded import RecordedPhone, RecordedTalk
from worker.call import vocabulary as v
from worker.call.session import Session
from worker.graph.messages import NOT_TRANSFERRED, ONE_MOMENT, TRANSFERRING
from worker.records.rerun import rerun
from worker.simulate.retake import compare
from worker.simulate.virtual import VirtualCall


def tools(name="transfer_call", number="+1 (555) 0111", tool=None, **params):
    declared = {"key": "transfer_call", "name": name, "description": "Wants a person"} | (tool or {})
    param = {"call_transfer_number": number, "call_sid": "%(call_sid)s"}
    return {
        "api_tools": {"tools": [declared], "tools_params": {name: {"url": None, "param": param} | params}}
    }


FORCED = {"function_call": "transfer_call"}


class Unanswered(RecordedPhone):
    """The carrier says nothing until the test does."""

    def obey(self, command):
        facts = super().obey(command)
        if isinstance(command, v.Transfer):
            self.job = command.id
            return []
        return facts

    def refuse(self):
        self.feed(v.Failed(self.job, "HTTP 400"))
        return self


class Choosing(RecordedTalk):
    def obey(self, command):
        if isinstance(command, v.Generate) and command.tools and "person" in command.lines[-1].content:
            self.log.append((self.now, command))
            self._answer("sentence", v.Chose(command.id, command.tools[0].name), v.Finished(command.id))
            return []
        return super().obey(command)


@pytest.mark.parametrize(
    ("node", "settings", "heard"),
    [
        (static("a", say="One second.", **FORCED), tools(), "One second."),
        (static("a", say="Right.", **FORCED), tools(pre_call_message="Hold on."), "Right. Hold on."),
        (llm("a", **FORCED), tools(), TRANSFERRING),
        (
            llm("a", function_call="human"),
            tools("human", tool={"pre_call_message": {"en": "Hold on."}}),
            "Hold on.",
        ),
        (llm("a", **FORCED), tools(param='{"call_transfer_number": "%(desk)s"}'), TRANSFERRING),
    ],
)
def test_a_forced_transfer_needs_no_model_and_follows_its_whole_announcement(node, settings, heard):
    phone = (
        RecordedTalk(node, variables={"desk": "+15550111"}, **settings)
        .press("1")
        .speak("Wait, stop.")
        .finish()
    )
    assert (phone.heard, phone.times(v.Transfer)) == ([heard], [pytest.approx(0.4 * len(heard.split()))])
    assert (phone.result["end_reason"], phone.result["transferred_to"]) == ("transferred", "+15550111")
    assert not phone.jobs(v.Generate)
    assert rerun(phone.recording).difference == ""


def test_a_model_can_choose_a_transfer_where_its_scope_allows():
    nodes = llm("a", key(1, "b")), llm("b", key(1, "a"))
    phone = Choosing(*nodes, **tools(scope="node", nodes=["b"])).answer("Get me a person.")
    assert not phone.session.ended
    phone.press("1").answer("Get me a person.")
    assert (phone.heard[-1], phone.result["end_reason"]) == (TRANSFERRING, "transferred")
    moved = compare(
        phone.recording, agent(graph(*nodes, **tools(number="+15550122", scope="node", nodes=["b"])))
    )
    assert moved.change == "on b: was transferred to +15550111, now to +15550122"


def test_a_caller_can_think_better_of_a_transfer_that_the_model_chose():
    phone = Choosing(llm("a", key(1, "bye")), **tools()).listen().speak("Get me a person.").wait(1.2)
    assert phone.said[-1] == TRANSFERRING
    assert not phone.speak("No, wait, never mind.").wait(0.5).listen().times(v.Transfer)


@pytest.mark.parametrize("where", ["own", "global"])
def test_a_refused_transfer_takes_its_edge(where):
    edges = [event("transfer_failed", "sorry")]
    phone = Unanswered(
        static("a", *edges * (where == "own"), **FORCED), global_edges=edges * (where == "global"), **tools()
    )
    assert phone.wait(2.1).refuse().finish().path == ["a", "sorry"]
    assert phone.result["warnings"] == ["The transfer from node 'a' failed: HTTP 400."]


def test_with_no_edge_the_caller_is_told_and_a_slow_carrier_leaves_no_dead_air():
    phone = Unanswered(static("a", **FORCED), **tools()).finish()
    assert phone.said[1:] == [ONE_MOMENT.text, ONE_MOMENT.text, NOT_TRANSFERRED.text]
    assert (phone.result["end_reason"], len(phone.times(v.Transfer))) == ("transfer_failed", 1)
    waiting = Unanswered(static("a", key(1, "bye"), **FORCED), **tools()).wait(2.1).refuse().listen()
    assert waiting.press("1").path == ["a", "bye"]


def test_a_transfer_that_keeps_failing_does_not_go_round_for_ever():
    phone = RecordedPhone(
        static("a", event("transfer_failed", "a"), **FORCED), **tools(number="{desk}")
    ).finish()
    assert (phone.result["end_reason"], phone.times(v.Transfer)) == ("graph_loop", [])


@pytest.mark.parametrize(
    ("answer", "reason"),
    [(v.Transferred, "transferred"), (lambda id: v.Failed(id, "gone"), "caller_hung_up")],
)
def test_a_stream_that_closes_before_the_carrier_answers_is_not_yet_a_hang_up(answer, reason):
    phone = Unanswered(static("a", event("transfer_failed", "b"), **FORCED), **tools()).wait(2.1)
    phone.feed(v.Disconnected())
    phone.wait(3).feed(answer(phone.job))
    assert (phone.result["end_reason"], phone.path, len(phone.said)) == (reason, ["a"], 1)


def test_a_transfer_with_nowhere_to_go_is_found_before_any_call():
    assert [error.code for error in check(graph(static("a", **FORCED), **tools(number="soon"))).errors] == [
        "invalid_transfer_number"
    ]
    assert check(graph(llm("a", prompt="", **FORCED), **tools())).as_json() == {
        "valid": True,
        "errors": [],
        "warnings": [],
    }


class Placed(RecordedTalk):
    def __init__(self, *nodes, **fields):
        self.log, self.routes, self.delays = [], {}, {"transcript": 0.1}
        VirtualCall.__init__(self, Session(agent(graph(*nodes, **fields)), "run", {}, MONDAY_NOON_UTC), 6)


ASK = static("ask", always("private"), event("voicemail", "message"), repeat_after_silence_seconds=3)


@pytest.mark.parametrize(("fact", "at"), [(v.Screened(), 2), (v.KeyPressed("1"), 2), (v.Tick(), 6)])
def test_a_placed_call_is_silent_until_a_person_is_found_or_the_deadline(fact, at):
    phone = Placed(ASK, agent_welcome_message="Hello.").speak("Yes, it is me.").wait(1.4)
    phone.feed(fact)
    assert (phone.wait(5).times(v.Say)[0], phone.said[0], phone.path) == (at, "Hello.", ["ask"])
    assert not phone.jobs(v.Transcribe)


def test_a_message_waits_for_the_machines_greeting_to_end():
    phone = Placed(ASK)
    phone.schedule(2, v.EventReceived("voicemail"))
    phone.schedule(3, v.Screened())
    phone.speak("Yes, you have reached me, so leave a message.", seconds=9).send("voicemail").finish()
    assert (phone.times(v.Say), phone.path, phone.result["end_reason"]) == (
        [11.5],
        ["ask", "message"],
        "voicemail",
    )
    assert rerun(phone.recording).difference == compare(phone.recording, phone.session.agent).change == ""


def test_a_late_verdict_stops_the_call_and_with_no_edge_ends_it():
    phone = Placed(static("ask", always("private"))).wait(7).send("voicemail")
    assert (phone.times(v.StopSpeaking), phone.ending) == ([7], [(7, "voicemail")])


def test_an_edge_for_voicemail_does_not_make_a_silent_call_last_for_ever():
    phone = RecordedPhone(llm("a", event("voicemail", "message"), fallback_message="Hi.")).finish()
    assert phone.result["end_reason"] == "silence"
