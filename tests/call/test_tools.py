import json
from pathlib import Path

import pytest

from tests.graphs import agent, always, check, event, graph, intent, key, llm, static, when
from tests.recorded import RecordedTalk
from worker.call import vocabulary as v
from worker.graph.messages import ONE_MOMENT, TROUBLE
from worker.records.rerun import rerun
from worker.simulate import script_writing, yaml_text
from worker.simulate.retake import compare
from worker.simulate.scenario import Scenario
from worker.simulate.script import parse

SCHEMA = {
    "type": "object",
    "properties": {"order": {"type": "string"}, "pin": {"type": "string"}},
    "required": ["order"],
}
FORCED = {"function_call": "look"}


def tools(schema=None, **params):
    declared = [
        {"type": "function", "function": {"name": "look", "description": "Looks", "parameters": schema}}
    ]
    return {
        "api_tools": {
            "tools": declared,
            "tools_params": {"look": {"url": "https://x.example/{account}"} | params},
        }
    }


class Working(RecordedTalk):
    """Tools answer from `responses` in turn. The model picks its first tool when a turn ends in "check"."""

    def __init__(self, *nodes, responses=({"ok": True},), seconds=1, insists=False, passages=0.02, **fields):
        self.responses, self.seconds, self.insists, self.passages = (
            list(responses),
            seconds,
            insists,
            passages,
        )
        super().__init__(*nodes, **fields)

    def obey(self, command):
        match command:
            case v.CallTool(id):
                response = self.responses.pop(0) if self.responses[1:] else self.responses[0]
                answers = [v.Failed(id, "HTTP 500") if response is None else v.Returned(id, response)]
                seconds = self.seconds
            case v.Retrieve(id, ids, query):
                answers, seconds = [v.Retrieved(id, [f"{{{ids[0]}}} on {query}"])], self.passages
            case v.Generate(id, _, lines, offered, must) if offered and (
                must or self.insists or lines[-1].content.endswith("check")
            ):
                answers, seconds = (
                    [v.Chose(id, offered[0].name, {"order": "7", "account": "other"}), v.Finished(id)],
                    0.3,
                )
            case _:
                return super().obey(command)
        self.log.append((round(self.now, 3), command))
        for answer in answers:
            self.schedule(self.now + seconds, answer)
        return []


def assert_replays(phone):
    comparison = compare(phone.finish().recording, phone.session.agent)
    assert (rerun(phone.recording).difference, comparison.change, comparison.stuck) == ("", "", "")


PIN_FLOW = (
    static("pin", key("collected", "check"), collect_digits={"variable": "pin", "secret": True}),
    static("check", when("ok", "eq", True, "menu"), always("pin", priority=1), say="Checking.", **FORCED),
    static("menu", key(1, "bye")),
)


def test_a_keypad_flow_checks_a_secret_with_no_model_and_keys_typed_meanwhile_wait_for_the_next_menu():
    phone = Working(
        *PIN_FLOW, responses=[{"ok": False}, {"ok": True}], has_model=False, **tools(param={"pin": "%(pin)s"})
    )
    phone.press("1111#").wait(1.5).press("738495#").wait(0.2).press("1").finish()
    assert phone.path == ["pin", "check", "pin", "check", "menu", "bye"]
    assert [job.values for job in phone.jobs(v.CallTool)] == [{"pin": "[secret]"}] * 2
    assert "738495" not in phone.stored
    assert_replays(phone)


def test_no_key_typed_ahead_and_no_event_gets_past_the_rules_on_a_response():
    node = static(
        "a", when("ok", "eq", False, "no"), key(1, "in"), event("go", "in", interrupt=True), **FORCED
    )
    for response, last in ((False, "no"), (True, "in")):
        assert Working(node, responses=[{"ok": response}], **tools()).press("1").finish().path == ["a", last]
        assert Working(node, responses=[{"ok": response}], **tools()).send("go").finish().path == ["a", last]


def test_a_message_with_variables_waits_for_the_response_and_a_closing_node_for_both():
    phone = Working(
        static("a", say="You have {balance}.", **FORCED), responses=[{"balance": 5}], seconds=3, **tools()
    )
    assert (phone.finish().said, phone.result["end_reason"]) == (
        [ONE_MOMENT.text, "You have 5."],
        "completed",
    )
    assert Working(static("a", say="Done.", **FORCED), seconds=2, **tools()).finish().ending == [
        (2, "completed")
    ]


@pytest.mark.parametrize(("responses", "seconds"), [([None], 1), ([{}], 11)])
def test_a_failure_takes_its_edge_and_never_the_one_for_success(responses, seconds):
    options = {"responses": responses, "seconds": seconds, **tools()}
    assert Working(
        static("a", always("done"), event("tool_failed", "sorry"), **FORCED), **options
    ).finish().path == ["a", "sorry"]
    phone = Working(static("a", always("done"), **FORCED), **options).finish()
    assert (phone.path, phone.result["end_reason"], phone.said[-1]) == (["a"], "tool_failed", TROUBLE.text)


def test_an_old_response_cannot_satisfy_a_rule_and_none_sets_a_built_in_or_a_secret():
    nodes = (*PIN_FLOW[:2], static("menu", key(1, "pin")))
    phone = Working(
        *nodes,
        responses=[{"ok": True, "_node_turns": 9, "pin": "1", "session_token": "LEAK"}, "busy"],
        **tools(),
    )
    assert phone.press("1#").wait(2).data == {"ok": True, "session_token": "[secret]"}
    assert (phone.press("12#").wait(2).path[-1], phone.data) == ("pin", {"look": "busy"})
    assert "LEAK" not in phone.stored
    assert_replays(phone)


def test_a_hang_up_waits_for_the_result():
    phone = Working(static("a", always("done"), **FORCED), **tools()).wait(0.5)
    phone.feed(v.Disconnected())
    assert (phone.finish().ending, phone.data, phone.path) == ([(1, "caller_hung_up")], {"ok": True}, ["a"])


def test_a_models_tool_runs_once_however_the_caller_interrupts_and_the_model_is_told():
    phone = Working(
        llm("a", key(1, "bye")),
        seconds=3,
        insists=False,
        **tools(SCHEMA, pre_call_message="Let me look that up."),
    )
    phone.listen().speak("Please check").wait(1).speak("Hello, are you there at all?").wait(0.5).listen()
    assert [job.arguments for job in phone.jobs(v.CallTool)] == [{"order": "7"}]
    assert 'look {"order": "7"} returned {"ok": true}' in phone.jobs(v.Generate)[-1].lines[-1].content
    assert phone.turns[-1] == "Hello, are you there at all?"
    assert_replays(phone)


def test_a_model_that_keeps_asking_for_the_same_thing_gets_it_once_and_must_then_speak():
    phone = Working(llm("a", key(1, "bye")), insists=True, **tools(SCHEMA)).listen()
    assert (len(phone.jobs(v.CallTool)), phone.heard) == (1, ["Model says hello there now."])


def test_a_forced_tool_gets_its_arguments_from_the_model_once_a_visit_and_then_routes():
    nodes = (
        llm("a", when("ok", "eq", False, "no"), intent("Agrees", "bye"), **FORCED),
        PIN_FLOW[0],
        static("check"),
    )
    phone = Working(*nodes, agent_welcome_message="Hi.", **tools(SCHEMA)).answer("Why?")
    (offered,), *later = [job.tools for job in phone.jobs(v.Generate)]
    assert (list(offered.schema["properties"]), any(later), len(phone.jobs(v.CallTool))) == (
        ["order"],
        False,
        1,
    )
    assert Working(*nodes, responses=[{"ok": False}], **tools(SCHEMA)).finish().path == ["a", "no"]


def test_a_model_is_told_of_a_failure_that_no_edge_takes():
    phone = Working(llm("a", always("done"), **FORCED), responses=[None], **tools()).listen()
    assert (phone.path, "failed: HTTP 500" in phone.jobs(v.Generate)[-1].lines[-1].content) == (["a"], True)


def test_a_model_can_end_the_call_if_the_graph_offers_it():
    phone = Working(llm("a", key(1, "b")), api_tools={"tools": [{"name": "end_call"}]}).answer("Just check")
    assert (phone.heard[-1], phone.result["end_reason"]) == ("Goodbye.", "completed")


def test_a_changed_request_is_not_given_the_old_response():
    node = static("a", always("done"), **FORCED)
    recording = Working(node, variables={"account": "1"}, **tools()).finish().recording
    assert compare(recording, agent(graph(node, **tools(api_token="Bearer ${OTHER}")))).stuck == ""
    assert "real tools never run" in compare(recording, agent(graph(node, **tools(method="PUT")))).stuck


@pytest.mark.parametrize("nodes", [PIN_FLOW, [llm("a", when("ok", "eq", True, "bye"))]])
def test_a_call_with_tools_becomes_a_scenario_that_needs_neither_model_nor_api(nodes):
    phone = Working(*nodes, responses=[{"ok": False}, {"ok": True}], **tools(SCHEMA))
    for _ in range(2):
        phone.listen().press("12#") if nodes is PIN_FLOW else phone.answer("Please check")
    text = yaml_text.dump(script_writing.scenario(phone.finish().recording, "agent.json"))
    assert len(phone.jobs(v.CallTool)) == 2
    assert Scenario(parse(text.encode(), Path("s"))[0], phone.session.agent).follow() == "", text


def test_retrieval_overlaps_routing_for_whichever_node_replies():
    nodes = (
        static("a", intent("Asks", "b")),
        llm("b", key(1, "a"), rag_config={"vector_id": "own", "similarity_top_k": 3}),
    )
    phone = Working(*nodes, routes={"fees?": (0, {})}, passages=0.2, rag_config={"vector_id": "all"}).answer(
        "What fees?"
    )
    assert phone.times(v.Retrieve) == phone.times(v.Route)
    assert [(job.vector_ids, job.top_k) for job in phone.jobs(v.Retrieve)] == [(["own"], 3)]
    assert phone.jobs(v.Generate)[0].lines[0].content.endswith("{own} on What fees?")
    assert_replays(phone)


def test_a_late_retrieval_costs_the_reply_its_passages_and_no_more():
    phone = Working(llm("a", key(1, "bye")), passages=9, rag_config={"vector_id": "all"}).answer("What fees?")
    assert phone.times(v.Generate)[1] - phone.times(v.Retrieve)[0] == pytest.approx(0.5)
    assert (len(phone.heard), "it was late" in phone.result["warnings"][0]) == (2, True)


@pytest.mark.parametrize(
    ("params", "cause"),
    [
        ({"url": "https://{host}/a"}, "change its host"),
        ({"url": "https://x.example{path}"}, "change its host"),
        ({"url": "${BASE}%(path)s"}, "change its host"),
        ({"url": "{base}/a"}, "change its host"),
        ({"pre_call_webhook_url": "https://x.example:{{port}}/a"}, "change its host"),
        ({"headers": {"host": "{host}"}}, "Host header"),
        ({"url": "file:///etc/passwd"}, "must begin with"),
        ({"url": ""}, "cannot run"),
        ({"param": "{'a': 1}"}, "not JSON"),
        ({"param": [1], "method": "get"}, "must be an object"),
        ({"method": "FETCH"}, "methods"),
    ],
)
def test_a_tool_that_could_not_work_safely_is_an_error(params, cause):
    assert cause in json.dumps(check(graph(static("a", **FORCED), **tools(**params))).as_json()["errors"])


@pytest.mark.parametrize(
    ("edges", "path"), [([], ["a"]), ([event("voicemail", "message")], ["a", "message"])]
)
def test_late_news_of_a_machine_stops_us_at_once_but_waits_for_the_tool(edges, path):
    phone = Working(static("a", always("private"), *edges, **FORCED), seconds=2, **tools())
    phone.wait(0.5).send("voicemail").finish()
    assert (phone.times(v.StopSpeaking), phone.path, phone.data) == ([0.5], path, {"ok": True})
    assert phone.result["end_reason"] == "voicemail"
