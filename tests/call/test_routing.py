import pytest

from tests.graphs import always, event, key, llm, router, static, when
from tests.phone import Phone
from worker.call import vocabulary as v

TRUE = ("execution_id", "exists", None)


def test_the_welcome_plays_before_a_static_start():
    phone = Phone(static("menu", key(1, "bye")), agent_welcome_message="Hello there.").listen()
    assert phone.heard == ["Hello there.", "This is node menu speaking."]


@pytest.mark.parametrize(("welcome", "heard"), [("Hello.", "Hello."), ("", "How can I help?")])
def test_an_llm_start_speaks_only_without_a_welcome(welcome, heard):
    node = llm("talk", key(1, "bye"), fallback_message="How can I help?")
    assert Phone(node, agent_welcome_message=welcome).listen().heard == [heard]


def test_routers_chain_silently_and_are_in_the_path():
    phone = Phone(router("a", always("b")), router("b", always("bye")))
    assert (phone.path, phone.said) == (["a", "b", "bye"], ["This is node bye speaking."])


def test_a_routers_catch_all_comes_last_whatever_its_priority():
    node = router("pick", always("rest", priority=0), when(*TRUE, "rule", priority=9))
    assert Phone(node).path == ["pick", "rule"]


@pytest.mark.parametrize(
    ("edges", "winner"),
    [
        ([when(*TRUE, "a", priority=2), when(*TRUE, "b", priority=1)], "b"),
        ([when(*TRUE, "a"), when(*TRUE, "b")], "a"),
        ([when(*TRUE, "a", priority=2), always("b", priority=1)], "b"),
        ([when("absent", "neq", 1, "a"), always("b", priority=1)], "b"),
    ],
)
def test_rules_are_tried_by_priority_and_then_in_file_order(edges, winner):
    assert Phone(static("ask", *edges, wait_for_reply=False)).finish().path == ["ask", winner]


def test_without_wait_for_reply_a_node_routes_once_heard():
    assert Phone(static("news", always("bye"), wait_for_reply=False)).finish().times(v.Say) == [0, 2]


def test_a_node_that_asks_nothing_moves_on_after_four_seconds():
    assert Phone(static("news", always("bye"))).finish().times(v.Say) == [0, 6]


def test_a_nodes_own_edge_beats_a_global_one():
    nodes = static("a", key(0, "b", priority=5)), static("b", key(1, "bye"))
    phone = Phone(*nodes, global_edges=[key(0, "operator")]).press("00")
    assert phone.path == ["a", "b", "operator"]
    assert [d["global_edge"] for d in phone.result["decisions"]] == [False, True]


def test_global_rules_apply_after_a_turn():
    phone = Phone(static("a", key(1, "bye")), global_edges=[when("_total_turns", "gte", 2, "operator")])
    assert phone.press("77", gap=1).path == ["a", "operator"]


def test_a_self_edge_enters_the_node_again():
    assert Phone(static("menu", key(9, "menu"))).press("9" * 8, gap=1).path == ["menu"] * 9


def test_each_decision_has_its_edge_and_reason():
    check = router("check", when("tier", "eq", "gold", "gold"), always("rest"))
    phone = Phone(static("menu", key(2, "bye"), key(1, "check")), check, variables={"tier": "gold"})
    decisions = phone.press("1").result["decisions"]
    assert [(d["node_id"], d["kind"], d["edge_index"], d["reason"], d["confidence"]) for d in decisions] == [
        ("menu", "keypad", 1, "key 1", None),
        ("check", "expression", 0, "router; tier eq 'gold'", None),
    ]


class TestOutsideEvents:
    hold = static("hold", event("paid", "thanks"), event("fraud", "stop", interrupt=True))

    def test_wait_for_the_utterance_to_end(self):
        thanks = static("thanks", say="We received {amount}.")
        phone = Phone(self.hold, thanks).wait(1).send("paid", amount=20).finish()
        assert phone.times(v.Say) == [0, 2]
        assert phone.heard == ["This is node hold speaking.", "We received 20."]
        assert phone.result["decisions"][0]["latency_ms"] == 1000

    def test_unless_the_edge_interrupts(self):
        phone = Phone(self.hold).wait(1).send("fraud")
        assert (phone.path, phone.times(v.StopSpeaking)) == (["hold", "stop"], [1])

    def test_are_matched_in_arrival_order(self):
        nodes = static("a", event("first", "b")), static("b", event("second", "bye"))
        assert Phone(*nodes).send("first").send("second").wait(9).path == ["a", "b", "bye"]
        assert Phone(*nodes).send("second").send("first").wait(9).path == ["a", "b"]

    def test_a_repeated_id_is_ignored(self):
        phone = Phone(static("a", event("again", "a"))).send("again", id="x").send("again", id="x")
        assert phone.wait(9).path == ["a", "a"]

    def test_cannot_pose_as_keys_or_overwrite_built_ins(self):
        phone = Phone(static("menu", key(1, "bye"), when("_total_turns", "gt", 50, "bye"))).listen()
        phone.send("dtmf:1").send("note", _total_turns=99, user_number="1", colour="red").press("7")
        assert (phone.path, phone.data) == (["menu"], {"colour": "red"})
        assert len(phone.result["warnings"]) == 3

    def test_hold_music_loops_until_its_event_comes(self):
        music = static("music", event("agent_free", "bye"), always("music"), wait_for_reply=False)
        phone = Phone(music).wait(101).send("agent_free").finish()
        assert phone.ending == [(104, "completed")]
