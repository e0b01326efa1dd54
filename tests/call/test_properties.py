"""Random callers on random graphs."""

import json
from itertools import pairwise

from hypothesis import assume, given, settings
from hypothesis import strategies as st

from tests.graphs import always, check, event, graph, intent, key, llm, router, static, when
from tests.phone import DeafPhone, Phone, SlowVoicePhone, Talk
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


def play(kind, made, script):
    phone = kind(*made, variables={"name": "caller"}, task_config={"call_terminate": 200})
    for pause, fact in script:
        phone.wait(pause).feed(fact)
    return phone.finish()


@settings(max_examples=300)
@given(st.sampled_from([Phone, DeafPhone, SlowVoicePhone]), nodes(), scripts)
def test_every_call_ends_once_along_real_edges_and_the_same_way_twice(kind, made, script):
    phone = play(kind, made, script)
    assert len(phone.ending) == 1
    assert isinstance(phone.log[-1][1], v.HangUp)
    assert phone.ending[0][0] <= 200
    allowed = {(node["id"], edge["to_node_id"]) for node in made for edge in node["edges"]}
    assert set(pairwise(phone.path)) <= allowed
    moves = [decision["to_node_id"] for decision in phone.result["decisions"] if decision["to_node_id"]]
    assert moves == phone.path[1:]
    assert not any("{" in text or "typed ." in text for text in phone.said)
    assert json.dumps(play(kind, made, script).result) == json.dumps(phone.result)


@given(st.text("0123456789", min_size=1, max_size=20), st.floats(0, 4.9))
def test_any_number_typed_at_any_pace_arrives_whole(digits, gap):
    entry = static("entry", key("collected", "bye"), collect_digits={"variable": "n"})
    assert Phone(entry, global_edges=[key(0, "operator")]).press(f"{digits}#", gap).data == {"n": digits}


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


class Watched(Talk):
    """Notes the longest that a caller who was owed an answer heard nothing."""

    dead_air = quiet_since = 0.0

    def feed(self, fact):
        session = self.session
        callers_move = session.awaits_caller or session._keypad.typing or session._hearing.has_floor
        if not (callers_move or session.ended):
            self.dead_air = max(self.dead_air, self.now - max(self.quiet_since, self._playing_until))
        else:
            self.quiet_since = self.now
        if isinstance(fact, v.KeyPressed):
            self.quiet_since = self.now
        super().feed(fact)


@settings(max_examples=400)
@given(
    st.data(),
    st.fixed_dictionaries({"transcript": delay, "routing": delay, "sentence": delay}),
    st.lists(st.tuples(st.sampled_from([0, 0.3, 0.6, 2, 6]), moves), max_size=15),
)
def test_every_conversation_ends_once_with_no_dead_air_whatever_the_services_do(data, delays, script):
    made = [
        router(id, intent("Agrees", data.draw(targets)), always("bye"))
        if id == "d"
        else data.draw(st.sampled_from([static, llm]))(id, *data.draw(talk_edges), **data.draw(options))
        for id in data.draw(st.permutations(IDS))
    ]
    assume(not check(graph(*made)).errors)
    phone = Watched(*made, routes={"Yes.": (0, {})}, delays=delays, task_config={"call_terminate": 200})
    for pause, (move, *arguments) in script:
        getattr(phone.wait(pause), move)(*arguments)
    assert len(phone.finish().ending) == 1
    assert phone.dead_air <= 5
    assert set(pairwise(phone.path)) <= {
        (node["id"], edge["to_node_id"]) for node in made for edge in node["edges"]
    }
