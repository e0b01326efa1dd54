"""Random graphs, and random callers for them."""

from hypothesis import assume
from hypothesis import strategies as st

from tests.graphs import always, check, event, graph, intent, key, llm, router, static, when
from worker.call import vocabulary as v
from worker.graph.schema import OWN_EVENTS

IDS = "abcd"
targets = st.sampled_from([*IDS, "bye"])
rules = st.builds(
    when,
    st.sampled_from(["_silence_repeats", "_node_turns", "_total_turns", "n"]),
    st.sampled_from(["gte", "eq", "lt"]),
    st.integers(0, 3),
    targets,
)
edges = st.one_of(
    st.builds(key, st.sampled_from(["1", "2", "12", "*", "#", "invalid", "collected"]), targets),
    st.builds(event, st.sampled_from(["dtmf", "paid"]), targets, interrupt=st.booleans()),
    st.builds(always, targets),
    rules,
)
options = st.fixed_dictionaries(
    {},
    optional={
        "say": st.sampled_from(["", "You typed {n}. Thanks.", "Hello {name}."]),
        "repeat_after_silence_seconds": st.sampled_from([0.5, 5]),
        "wait_for_reply": st.booleans(),
        "interruptible": st.booleans(),
        "collect_digits": st.just({"variable": "n", "min_digits": 2, "max_digits": 3}),
    },
)


@st.composite
def nodes(draw):
    made = [
        router(id, *draw(st.lists(rules, max_size=2)), always(draw(targets)))
        if draw(st.integers(0, 5)) == 0
        else static(id, *draw(st.lists(edges, min_size=1, max_size=4)), **draw(options))
        for id in IDS
    ]
    assume(not check(graph(*made)).errors)
    return made


facts = st.one_of(
    st.builds(v.KeyPressed, st.sampled_from("12*#7")),
    st.builds(v.Played, st.integers(0, 9)),
    st.builds(v.Failed, st.integers(0, 9), st.just("down")),
    st.sampled_from([v.SpeechStarted(), v.SpeechEnded(), v.Tick(), v.EventReceived("paid")]),
)
scripts = st.lists(st.tuples(st.sampled_from([0, 0.1, 0.5, 2, 7]), facts), max_size=25)


talk_edges = st.lists(edges | st.builds(intent, st.just("Agrees"), targets), min_size=1, max_size=3)
delay = st.sampled_from([0, 0.2, 1.9, 3, None])
moves = st.one_of(
    st.tuples(
        st.just("speak"),
        st.sampled_from(["Yes.", "Why?", "", "Okay.", "4 7 2", "This is node"]),
        st.sampled_from([0.1, 1, 3]),
    ),
    st.tuples(st.just("press"), st.sampled_from(["1", "7", "12#"])),
    st.tuples(st.just("send"), st.just("paid")),
)


@st.composite
def talking_nodes(draw):
    made = [
        router(id, intent("Agrees", draw(targets)), always("bye"))
        if id == "d"
        else draw(st.sampled_from([static, llm]))(id, *draw(talk_edges), **draw(options))
        for id in draw(st.permutations(IDS))
    ]
    assume(not check(graph(*made)).errors)
    return made


delays = st.fixed_dictionaries({"transcript": delay, "routing": delay, "sentence": delay})
talks = st.lists(st.tuples(st.sampled_from([0, 0.3, 0.6, 2, 6]), moves), max_size=15)


TOOLS = {
    "tools": [
        {"name": "look", "parameters": {"properties": {"order": {"type": "string"}}}},
        {"name": "end_call"},
    ],
    "tools_params": {
        "look": {"url": "https://x.example/{name}"},
        "transfer_call": {"param": {"call_transfer_number": "+15550100"}},
    },
}
any_edge = st.one_of(
    edges,
    st.builds(intent, st.just("Agrees"), targets),
    st.builds(
        intent, st.just("Counts"), targets, parameters=st.just({"n": "integer"}), phrases=st.just(["okay"])
    ),
    st.builds(event, st.sampled_from(OWN_EVENTS), targets),
    st.builds(always, targets, priority=st.just(101)),
    st.builds(when, st.just("pin"), st.just("eq"), st.just("12"), targets),
)
FIELDS = [
    ("static_message", ""),
    ("static_message", "You typed {n}. Thanks, {name}."),
    ("static_message", {"en": "Hello {name}.", "hi": "Namaste {name}."}),
    ("fallback_message", "Sorry about that."),
    ("repeat_after_silence_seconds", 0.5),
    ("repeat_after_silence_seconds", 5),
    ("wait_for_reply", False),
    ("interruptible", False),
    ("number_of_words_for_interruption", 0),
    ("collect_digits", {"variable": "n", "min_digits": 2, "max_digits": 3}),
    ("collect_digits", {"variable": "pin", "secret": True}),
    ("collect_digits", {"variable": "pin", "secret": True, "max_digits": 2}),
    ("function_call", "look"),
    ("function_call", "look"),
    ("function_call", "transfer_call"),
    ("rag_config", {"vector_id": "handbook"}),
]
SETTINGS = [
    ("agent_welcome_message", "Welcome, {name}."),
    ("transcriber", {"endpointing": 2500}),
    ("global_edges", [key("*", "a"), event("tool_failed", "b"), event("voicemail", "c")]),
    ("global_edges", [intent("Wants to stop", "bye"), when("_total_turns", "gte", 4, "bye")]),
    ("global_edges", [when("pin", "eq", "12", "a")]),
    ("task_config", {"call_terminate": 12}),
    ("task_config", {"call_terminate": 90, "call_hangup_message": "Goodbye, {name}."}),
]


@st.composite
def whole_graphs(draw):
    """With every kind of node, edge and tool. Node d is a router."""
    made = [router("d", *draw(st.lists(rules | st.builds(intent, st.just("Agrees"), targets), max_size=2)))]
    made[0]["edges"] = [edge for edge in made[0]["edges"] if edge["to_node_id"] != "d"]
    made[0]["edges"].append(always(draw(st.sampled_from("abc"))))
    for id in ("c", "b", "a", "bye"):
        own = draw(st.lists(any_edge, min_size=1, max_size=3)) if id in IDS else []
        fields = dict(draw(st.lists(st.sampled_from(FIELDS), max_size=3)))
        made.append(draw(st.sampled_from([llm, static]))(id, *own, **fields))
    fields = {"current_node_id": draw(st.sampled_from(IDS)), "task_config": {"call_terminate": 90}}
    fields["rag_config"] = draw(st.sampled_from([{"vector_id": "prices"}, None]))
    document = graph(
        *made, api_tools=TOOLS, **fields | dict(draw(st.lists(st.sampled_from(SETTINGS), max_size=3)))
    )
    assume(not check(document).errors)
    return document
