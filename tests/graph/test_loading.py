import copy
import json
from pathlib import Path

import jsonschema
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.graphs import agent, always, check, graph, intent, key, llm, router, static, when
from worker.cli.options import EXAMPLES
from worker.graph.document import MAX_BYTES
from worker.graph.json_schema import json_schema
from worker.graph.loading import find_graphs, load, load_file

BARE = graph(static("menu", key(1, "bye"), repeat_after_silence_seconds=4))
NESTED = {"agent_type": "graph_agent", "agent_flow_type": "streaming", "llm_config": BARE}
FLAT = {"agent_type": "graph_agent", **BARE}
PUBLISHED = json.loads((Path(__file__).parents[2] / "docs/graph.schema.json").read_text())


def tasks(llm_agent):
    summary = {"tools_config": {"llm_agent": {"agent_type": "simple_llm_agent"}}}
    talk = {"tools_config": {"llm_agent": llm_agent}, "task_config": {"call_terminate": 90}}
    return {"agent_type": "other", "agent_welcome_message": "Hello.", "tasks": [summary, talk]}


SHAPES = {
    "create request": {"agent_config": tasks(NESTED), "agent_prompts": {"task_1": {}}},
    "fetched agent": {"id": "7", "agent_name": "x", "nodes": [{"foreign": 1}], **tasks(NESTED)},
    "bare llm_agent": NESTED,
    "flat llm_agent": FLAT,
    "wrapped flat llm_agent": {"agent_config": tasks(FLAT)},
    "bare config": BARE,
}


@pytest.mark.parametrize("shape", SHAPES)
def test_every_wrapper_gives_the_same_graph(shape):
    assert agent(SHAPES[shape]).graph.nodes == agent(BARE).graph.nodes
    idle = ["agent_prompts"] if shape == "create request" else []
    assert [warning.message.split()[0] for warning in check(SHAPES[shape]).warnings] == idle


@pytest.mark.parametrize("shape", SHAPES)
def test_the_published_schema_checks_inside_every_wrapper(shape):
    jsonschema.validate(SHAPES[shape], PUBLISHED)
    with pytest.raises(jsonschema.ValidationError):
        jsonschema.validate(json.loads(json.dumps(SHAPES[shape]).replace('"static"', '"statik"')), PUBLISHED)


def test_the_published_schema_is_current():
    assert json_schema() == PUBLISHED, "Run: dialgraph schema > docs/graph.schema.json"


def test_a_wrappers_settings_apply():
    loaded = agent(SHAPES["create request"]).graph
    assert (loaded.agent_welcome_message, loaded.task_config.call_terminate) == ("Hello.", 90)


def test_null_means_unset():
    unset = dict.fromkeys(["prompt", "node_type", "edges", "examples", "rag_config", "function_call"])
    edge = {"to_node_id": "b", **dict.fromkeys(["condition", "condition_type", "priority", "parameters"])}
    document = {"current_node_id": "a", "context_data": None, "task_config": {"hangup_after_silence": None}}
    document["nodes"] = [{"id": "a", **unset, "edges": [edge]}, {"id": "b", **unset}]
    loaded = agent(document).graph
    assert (loaded.nodes[1].node_type, loaded.nodes[0].edges[0].rank) == ("llm", 100)
    jsonschema.validate(document, PUBLISHED)


def test_numeric_strings_and_numeric_ids_are_coerced():
    loaded = agent({"current_node_id": 1, "nodes": [static(1, key(1, 1), repeat_after_silence_seconds="4")]})
    assert loaded.steps["1"].silence_seconds == 4


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_byte_order_marks(encoding):
    loaded, _ = load(json.dumps(graph(static("a", say="Café")), ensure_ascii=False).encode(encoding))
    assert loaded.steps["a"].message == "Café"


@pytest.mark.parametrize(
    ("data", "code", "words"),
    [
        (b'{\n "nodes": [\n  {"id" "a"}]}', "invalid_json", "line 3, column 9"),
        (b'{"nodes": [1,]}', "invalid_json", "Remove the last comma"),
        (b"{ // mine\n}", "invalid_json", "no comments"),
        (b"", "invalid_json", "is empty"),
        (b"```json\n{}\n```", "invalid_json", "Remove the ```"),
        ('{"a": "café"}'.encode("cp1252"), "invalid_json", "UTF-8"),
        (b'{"a": "\\ud800"}', "invalid_json", "UTF-8"),
        (b'{"context_data": {"a": NaN}}', "invalid_json", "'a' is nan"),
        (b'{"context_data": {"a": 1e999}}', "invalid_json", "'a' is inf"),
        (b"[]", "not_a_graph", "one JSON object"),
        (b'{"tasks": [{}]}', "not_a_graph", "graph_agent"),
        (b"[" * 70 + b"]" * 70, "too_deep", "64"),
        (b"[" * 100_000, "too_deep", "64"),
        (b" " * (MAX_BYTES + 1), "too_large", "4,000,000"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_unusable_files_name_their_cause(data, code, words):
    loaded, report = load(data)
    assert (loaded, [error.code for error in report.errors]) == (None, [code])
    assert words in report.errors[0].message


def test_only_a_graph_from_a_file_has_its_recordings_looked_for(tmp_path):
    (path := tmp_path / "a.json").write_text(json.dumps(graph(static("a", audio_file="a.wav"))))
    assert not load(path.read_bytes())[1].errors
    assert [error.code for error in load_file(path)[1].errors] == ["missing_audio_file"]
    (tmp_path / "a.wav").touch()
    assert load_file(path)[0].steps["a"].recording == tmp_path / "a.wav"


@pytest.mark.parametrize("path", find_graphs([EXAMPLES]), ids=lambda path: path.stem)
def test_the_examples_are_clean(path):
    assert load_file(path)[1].as_json() == {"valid": True, "errors": [], "warnings": []}
    jsonschema.validate(json.loads(path.read_text()), PUBLISHED)


RICH = graph(
    static("a", key(1, "b"), collect_digits={"variable": "n"}, rag_config={"vector_id": "v"}),
    router("b", when("n", "eq", 1, "c"), always("a")),
    llm("c", intent("Yes", "bye", parameters={"x": {"type": "string"}}), llm_config={"model": "m"}),
    global_edges=[key(0, "a")],
    task_config={"call_terminate": 5},
    context_data={"timezone": "UTC"},
    api_tools={"tools": [{"name": "t"}], "tools_params": {"t": {"url": "u"}}},
)
junk = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text("a1_{}", max_size=3),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(st.sampled_from(["id", "x"]), inner),
    max_leaves=3,
)


def slots(value):
    for name in value if isinstance(value, dict) else range(len(value)) if isinstance(value, list) else ():
        yield value, name
        yield from slots(value[name])


@settings(max_examples=600)
@given(st.lists(st.tuples(st.integers(0, 999), junk), min_size=1, max_size=3))
def test_any_damage_gives_an_agent_or_errors_but_never_a_crash(damage):
    document = copy.deepcopy(RICH)
    for index, value in damage:
        places = list(slots(document))
        holder, name = places[index % len(places)]
        holder[name] = copy.deepcopy(value)
    loaded, report = load(json.dumps(document).encode())
    assert (loaded is None) == bool(report.errors)
