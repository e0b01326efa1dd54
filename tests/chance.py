"""Random graphs, and random callers for them."""

from hypothesis import assume
from hypothesis import strategies as st

from tests.graphs import always, check, event, graph, intent, key, llm, router, static, when
from worker.call import vocabulary as v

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
