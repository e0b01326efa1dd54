"""Random recorded calls on random graphs."""

from copy import deepcopy
from pathlib import Path

from hypothesis import assume, given, settings
from hypothesis import strategies as st

from tests.chance import delays, nodes, scripts, talking_nodes, talks
from tests.graphs import agent, check, graph, static
from tests.phone import DeafPhone, SlowVoicePhone
from tests.recorded import Recorded, RecordedPhone, RecordedTalk
from worker.call.vocabulary import Disconnected
from worker.simulate import script_writing, yaml_text
from worker.simulate.retake import compare
from worker.simulate.scenario import Scenario
from worker.simulate.script import parse

SHORT = {"task_config": {"call_terminate": 200}}
KINDS = [RecordedPhone, *(type(kind.__name__, (Recorded, kind), {}) for kind in (DeafPhone, SlowVoicePhone))]


@st.composite
def calls(draw):
    talking = draw(st.booleans())
    made = deepcopy(draw(talking_nodes() if talking else nodes()))
    if draw(st.booleans()):
        for node in (node for node in made if "collect_digits" in node):
            node["collect_digits"]["secret"] = True
    if talking:
        phone = RecordedTalk(*made, routes={"Yes.": (0, {})}, delays=draw(delays), **SHORT)
        for pause, (move, *arguments) in draw(talks):
            getattr(phone.wait(pause), move)(*arguments)
    else:
        phone = draw(st.sampled_from(KINDS))(*made, variables={"name": "caller"}, **SHORT)
        for pause, fact in draw(scripts):
            phone.wait(pause).feed(fact)
    return graph(*made, **SHORT), phone.finish()


@settings(max_examples=300)
@given(calls(), st.data())
def test_a_changed_edge_is_reported_on_just_the_calls_that_crossed_it(call, data):
    document, phone = call
    edited = deepcopy(document)
    node = data.draw(st.sampled_from(edited["nodes"][:4]))
    index = data.draw(st.integers(0, len(node["edges"]) - 1))
    node["edges"][index]["to_node_id"] = "elsewhere"
    edited["nodes"].append(static("elsewhere"))
    assume(not check(edited).errors)
    assume(not any("keeps returning" in d["reason"] for d in phone.result["decisions"]))
    crossed = any((d["node_id"], d["edge_index"]) == (node["id"], index) for d in phone.result["decisions"])
    comparison = compare(phone.recording, agent(edited))
    assert comparison.change.endswith("now goes to elsewhere") if crossed else not comparison.change
    assert not comparison.stuck


polite_moves = st.one_of(
    st.tuples(st.just("speak"), st.sampled_from(["Yes.", "Why not then?"])),
    st.tuples(st.just("press"), st.sampled_from(["1", "2", "7", "12#"]), st.just(0.2)),
)


def polite_call(made, script):
    """The caller hears each prompt out."""
    phone = RecordedTalk(*made, routes={"Yes.": (0, {})}, variables={"name": "caller"})
    for pause, (move, *arguments) in script:
        phone.run(until=phone.now + 60, done=lambda: phone.session.awaits_caller)
        assume(phone.session.awaits_caller or phone.session.ended)
        getattr(phone.wait(pause), move)(*arguments).wait(0.5)
    phone.run(until=phone.now + 60, done=lambda: phone.session.awaits_caller)
    assume(phone.session.awaits_caller or phone.session.ended)
    phone.wait(0.05).feed(Disconnected())
    return phone


polite_scripts = st.lists(st.tuples(st.sampled_from([0.1, 0.3]), polite_moves), max_size=6)


@settings(max_examples=200)
@given(
    nodes(),
    polite_scripts,
    st.sampled_from(["Hi.", "Now listen, for this is a far longer prompt than it was."]),
)
def test_prompts_of_another_length_are_no_difference(made, script, words):
    phone = polite_call(made, [step for step in script if step[1][0] == "press"])
    edited = [node | {"static_message": words} if node.get("static_message") else node for node in made]
    comparison = compare(phone.recording, agent(graph(*edited)))
    assert (comparison.change, comparison.stuck) == ("", "")


@settings(max_examples=200)
@given(talking_nodes() | nodes(), polite_scripts)
def test_a_call_turns_into_a_scenario_that_passes_with_no_model(made, script):
    made = [
        node | {"static_message": "Hello there."} if node.get("static_message") == "" else node
        for node in made
    ]
    phone = polite_call(made, script)
    text = yaml_text.dump(script_writing.scenario(phone.recording, "agent.json"))
    (written,) = parse(text.encode(), Path("call.yaml"))
    assert Scenario(written, phone.session.agent).follow() == "", text
