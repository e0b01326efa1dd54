import pytest

from tests.graphs import always, check, event, graph, intent, key, llm, router, static, when

BYE = static("bye")
ONE = key(1, "bye")


def raw(*nodes, **fields):
    return {"current_node_id": "a", "nodes": list(nodes), **fields}


def found(findings):
    return [(finding.code, *finding.place) for finding in findings]


def asking(**parameters):
    return graph(llm("a", intent("Yes", "bye", parameters=parameters)))


ERRORS = [
    (raw(), "empty_graph", None, None, "Add one"),
    ({"nodes": [BYE]}, "missing_start", None, None, "current_node_id"),
    (raw(BYE, current_node_id="bey"), "unknown_start", None, None, "Did you mean 'bye'"),
    (raw(static("a"), static("a")), "duplicate_id", "a", None, "Rename"),
    (raw(static("a"), {"prompt": "Hi"}), "missing_id", "(unnamed)", None, "Add it"),
    (raw(static("a", ONE, key(2, "byee")), BYE), "unknown_target", "a", 1, "Did you mean 'bye'"),
    (raw(static("a", ONE), BYE, global_edges=[key(0, "x")]), "unknown_target", None, 0, "Add it"),
    (raw(static("a", {"to_node": "a"})), "invalid_field", "a", 0, "Rename 'to_node' to 'to_node_id'"),
    (graph(llm("a", ONE, function_call="pay")), "unknown_tool", "a", None, "api_tools"),
    (graph(static("a", ONE | {"condition_type": "key"})), "unknown_condition_type", "a", 0, "'event'"),
    (graph(static("a", when("x", "==", 1, "bye"))), "unknown_operator", "a", 0, "'eq'"),
    (graph(static("a", when("x", "eq", None, "bye"))), "invalid_expression", "a", 0, "Add the value"),
    (graph(static("a", when("", "eq", 1, "bye"))), "invalid_expression", "a", 0, "variable"),
    (graph(static("a", ONE | {"condition_type": "expression"})), "invalid_expression", "a", 0, "conditions"),
    (graph(static("a", event("", "bye"))), "missing_event_name", "a", 0, "dtmf:1"),
    (graph(llm("a", ONE, rag_config={"similarity_top_k": 3})), "missing_vector_id", "a", None, "vector_id"),
    (asking(confidence="number"), "invalid_parameters", "a", 0, "reserved"),
    (asking(day="date"), "invalid_parameters", "a", 0, "unknown type"),
    (asking(n={"type": "number", "allowed_values": [1]}), "invalid_parameters", "a", 0, "allowed_values"),
    (asking(n=["string"]), "invalid_parameters", "a", 0, "parameters.n"),
    (graph(router("a", always("bye"), prompt="Hi")), "router_speaks", "a", None, "Remove"),
    (graph(router("a", always("bye"), ONE)), "router_event_edge", "a", 1, "Move"),
    (graph(router("a", when("x", "eq", 1, "bye"))), "router_without_catch_all", "a", None, "unconditional"),
    (graph(router("a", always("b")), router("b", always("a"))), "router_cycle", "a", None, "a -> b -> a"),
    (graph(static("a", always("a"), wait_for_reply=False)), "loop_without_caller", "a", None, "a -> a"),
    (graph(BYE, model="gpt-5.4-mini", reasoning_effort="minimal"), "unsupported_effort", None, None, "none"),
    (graph(BYE, context_data={"timezone": "Asia/Kolkota"}), "unknown_timezone", None, None, "Asia/Kolkata"),
    (graph(static("a", ONE, collect_digits={"variable": "_x"})), "reserved_variable", "a", None, "built in"),
    (graph(static("a", ONE, repeat_after_silence_seconds=-1)), "invalid_field", "a", None, "not -1"),
    (
        graph(static("a", ONE, collect_digits={"variable": "x", "min_digits": 5, "max_digits": 4})),
        *("invalid_field", "a", None, "Lower it"),
    ),
]
RULE = when("x", "eq", 1, "bye")
WARNINGS = [
    (graph(static("a"), static("b")), "unreachable_node", "b", None, "Add an edge"),
    (graph(llm("a", ONE, prompt="")), "missing_prompt", "a", None, "Add one"),
    (graph(llm("a", ONE, prompt="", static_message="Hi")), "missing_prompt", "a", None, '"static"'),
    (graph(static("a", say=" ")), "missing_message", "a", None, "static_message"),
    (graph(llm("a")), "llm_node_ends_call", "a", None, "Add an edge"),
    (graph(llm("a", ONE, intent("", "bye"))), "unworded_intent", "a", 1, "condition"),
    (graph(static("a", RULE, RULE)), "shared_priority", "a", 1, "Set priority"),
    (graph(static("a", always("b")), static("b", always("a"))), "loop_without_caller", "a", None, "way out"),
    (graph(static("a", ONE, event("dtmf_1", "b"))), "edge_never_fires", "a", 1, "Edge 0"),
    (graph(static("a", always("bye"), RULE)), "edge_never_fires", "a", 1, "priority"),
    (graph(llm("a", intent("Yes", "b"), always("bye"))), "edge_never_fires", "a", 0, "above 100"),
    (graph(static("a", key("collected", "bye"))), "edge_never_fires", "a", 0, "collect_digits"),
    (graph(static("a", when("_silence_repeats", "gte", 2, "b"))), "edge_never_fires", "a", 0, "repeat_after"),
    (graph(static("a", when("_node_turn", "gte", 2, "b"))), "edge_never_fires", "a", 0, "'_node_turns'"),
    (graph(static("a", when("x", "in", "a,b", "b"))), "edge_never_fires", "a", 0, "list"),
    (graph(static("a", when("current_hour", "lt", 9, "b"))), "missing_timezone", "a", 0, "context_data"),
    (graph(static("a", ONE, repeat_after_silence=5)), "unknown_field", "a", None, "silence_seconds'"),
    (graph(static("a", ONE, waitForReply=False)), "unknown_field", "a", None, "'wait_for_reply'"),
    (graph(static("a", ONE | {"priorty": 1})), "unknown_field", "a", 0, "'priority'"),
    (graph(static("a", ONE, hangup_after_silence=5)), "unknown_field", "a", None, "task_config"),
    (graph(static("a", event("press_1", "bye"))), "key_name", "a", 0, "'dtmf:1'"),
    (graph(static("a", event("DTMF:2", "bye"))), "key_name", "a", 0, "'dtmf:2'"),
    (graph(static("a", event("dtmf_star", "bye"))), "key_name", "a", 0, "'dtmf:*'"),
    (graph(static("a", event("3", "bye"))), "key_name", "a", 0, "'dtmf:3'"),
    (graph(BYE, task_config={"ambient_noise": True}), "no_effect", None, None, "ambient_noise"),
    (graph(static("a", repeat_after_silence_seconds=3)), "no_effect", "a", None, "without edges"),
    (graph(static("a", examples=["Hi"])), "no_effect", "a", None, "no model replies"),
    (graph(static("a", rag_config={"vector_id": "v"})), "no_effect", "a", None, "no model replies"),
    (graph(llm("a", ONE, routing_model="m")), "no_effect", "a", None, "no intents"),
    (graph(static("a", key(1, "b", function_name="f"))), "no_effect", "a", 0, "intent edges"),
    (graph(BYE, output={"provider": "twilio"}), "no_effect", None, None, "output"),
    (
        graph(BYE, api_tools={"tools_params": {"t": {"url": "http://x"}}}),
        "no_effect",
        None,
        None,
        "No node forces",
    ),
    (graph(static("a", {"to_node_id": "b", "event_name": "dtmf:1"})), "no_effect", "a", 0, '"event"'),
    (
        graph(
            static("a", ONE, collect_digits={"variable": "pin", "secret": True}), static("bye", say="{pin}")
        ),
        *("secret_spoken", "bye", None, "Remove"),
    ),
]


@pytest.mark.parametrize(("document", "code", "node", "edge", "fix"), ERRORS, ids=[row[1] for row in ERRORS])
def test_errors(document, code, node, edge, fix):
    errors = check(document).errors
    assert found(errors) == [(code, node, edge)]
    assert fix in errors[0].message


@pytest.mark.parametrize(("document", "code", "node", "edge", "fix"), WARNINGS, ids=[w[1] for w in WARNINGS])
def test_warnings(document, code, node, edge, fix):
    report = check(document)
    assert not report.errors
    assert any(fix in w.message for w in report.warnings if (w.code, *w.place) == (code, node, edge))


@pytest.mark.parametrize(
    "document",
    [
        graph(static("a", ONE, name="A", position={"x": 1}, is_start=True, type="start", config={})),
        graph(static("a", event("keyboard_connected", "bye"), event("payment_1", "bye"))),
        graph(static("a", ONE, key(12, "bye"), event("dtmf", "bye"), key("invalid", "a"))),
        graph(router("a", always("bye"), RULE)),
        graph(static("a", when("current_hour", "lt", 9, "b")), context_data={"timezone": "UTC"}),
        graph(static("a", event("paid", "bye"), always("a"), wait_for_reply=False)),
    ],
)
def test_sound_graphs_draw_no_findings(document):
    assert check(document).as_json() == {"valid": True, "errors": [], "warnings": []}


def test_every_problem_shows_at_once():
    report = check(
        raw(
            static("a", when("x", "is", 1, "b"), key(2, "nowhere"), repeat_after_silence_seconds="soon"),
            router("b", when("x", "eq", 1, "a")),
            static("c", ONE, interuptible=False),
            BYE,
        )
    )
    assert set(found(report.errors)) == {
        ("unknown_operator", "a", 0),
        ("unknown_target", "a", 1),
        ("invalid_field", "a", None),
        ("router_without_catch_all", "b", None),
    }
    assert {("unknown_field", "c", None), ("unreachable_node", "c", None)} < set(found(report.warnings))


def test_a_graph_of_llm_nodes_and_intent_edges_is_valid():
    config = asking(day="string") | {"provider": "openai", "model": "gpt-4.1-mini"}
    assert not check({"agent_type": "graph_agent", "llm_config": config}).errors


def test_a_long_chain_needs_no_recursion():
    assert not check(graph(*(router(f"r{n}", always(f"r{n + 1}")) for n in range(3000)))).errors


@pytest.mark.parametrize(("provider", "codes"), [("openai", []), ("anthropic", ["no_effect"])])
def test_a_node_cannot_switch_provider(provider, codes):
    report = check(graph(llm("a", key(1, "bye"), llm_config={"provider": provider})))
    assert [warning.code for warning in report.warnings] == codes
