import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.graphs import always, event, key, router, static, when
from tests.phone import Phone
from worker.call import vocabulary as v

MENU = static("menu", key(1, "one"), key(2, "two"))


def entry(*edges, to="next", **form):
    return static("entry", key("collected", to), *edges, collect_digits={"variable": "n", **form})


NEXT = static("next", key(1, "one"), key("#", "hash"), key("invalid", "wrong"))


def test_a_key_stops_the_prompt_and_takes_its_edge_at_once():
    phone = Phone(MENU).wait(1.3).press("2")
    assert [(at, type(command)) for at, command in phone.log[1:]] == [(1.3, v.StopSpeaking), (1.3, v.Say)]
    assert phone.path == ["menu", "two"]
    assert phone.result["transcript"][0] == {
        "at": 0,
        "role": "agent",
        "node_id": "menu",
        "text": "This is node",
        "interrupted": True,
    }


@pytest.mark.parametrize(
    ("name", "keys"), [("dtmf:1", "1"), ("dtmf_1", "1"), ("dtmf:*", "*"), ("dtmf:#", "#"), ("dtmf", "7")]
)
def test_event_names(name, keys):
    assert Phone(static("menu", event(name, "bye"))).press(keys).path == ["menu", "bye"]


def test_a_named_key_beats_any_key_and_last_key_holds_it():
    nodes = (
        static("menu", event("dtmf", "check"), key(1, "one")),
        router("check", when("_last_key", "eq", "5", "five"), always("other")),
    )
    assert [Phone(*nodes).press(keys).path[-1] for keys in "158"] == ["one", "five", "other"]


def test_keys_work_whatever_dtmf_enabled_says():
    assert Phone(MENU, task_config={"dtmf_enabled": False}).press("1").path == ["menu", "one"]


@pytest.mark.parametrize("gap", [0, 0.05, 0.3])
def test_keys_typed_ahead_take_one_menu_each(gap):
    menus = [static(a, key(1, b), key(2, "two")) for a, b in ("ab", "bc", "cd")]
    assert Phone(*menus).press("112", gap).path == ["a", "b", "c", "two"]


def test_a_key_over_an_announcement_answers_the_menu_behind_it():
    phone = Phone(static("news", always("menu"), wait_for_reply=False), MENU).wait(1).press("2")
    assert phone.path == ["news", "menu", "two"]
    assert "This is node menu speaking." not in phone.said


def test_a_key_over_the_welcome_answers_the_first_menu():
    phone = Phone(router("start", always("menu")), MENU, agent_welcome_message="Welcome to the bank.")
    assert phone.wait(0.5).press("1").path == ["start", "menu", "one"]
    assert phone.times(v.StopSpeaking) == [0.5]


def test_keys_behind_an_invalid_one_are_flushed():
    phone = Phone(MENU).press("712", gap=0.2)
    assert phone.path == ["menu"]
    assert phone.wait(1).press("2").path == ["menu", "two"]


@pytest.mark.parametrize("keys", ["1", "*", "7"])
def test_no_key_stops_or_outlives_an_uninterruptible_prompt(keys):
    phone = Phone(MENU | {"interruptible": False}, global_edges=[key("*", "bye")]).wait(1).press(keys)
    assert phone.wait(3).path == ["menu"]
    assert not phone.times(v.StopSpeaking)
    assert phone.press("2").path == ["menu", "two"]


def test_typing_ahead_cannot_skip_an_uninterruptible_notice():
    notice = static("notice", always("menu"), wait_for_reply=False, interruptible=False)
    phone = Phone(static("news", always("notice"), wait_for_reply=False), notice, MENU).press("1").listen()
    assert phone.heard == ["This is node notice speaking.", "This is node menu speaking."]


class TestLongerNames:
    menu = static("menu", key(1, "next"), key(12, "twelve"), key(3, "three"))

    def test_waits_for_the_gap_only_where_a_longer_entry_could_follow(self):
        assert Phone(self.menu, NEXT).press("3").path == ["menu", "three"]
        phone = Phone(self.menu, NEXT).press("1")
        assert phone.wait(1.4).path == ["menu"]
        assert phone.wait(0.1).path == ["menu", "next"]

    def test_the_longer_entry_wins(self):
        assert Phone(self.menu, NEXT).press("12", gap=1).path == ["menu", "twelve"]

    def test_a_key_that_does_not_continue_it_is_for_the_next_menu(self):
        phone = Phone(self.menu, NEXT).press("11")
        assert phone.path == ["menu", "next", "one"]
        assert "This is node next speaking." not in phone.said

    def test_hash_ends_the_wait(self):
        assert Phone(self.menu, NEXT).press("1#").path == ["menu", "next"]


class TestUnmappedKeys:
    def test_take_the_invalid_edge(self):
        assert Phone(NEXT).press("7").path == ["next", "wrong"]

    def test_otherwise_count_as_turns(self):
        phone = Phone(static("menu", key(1, "one"), when("_node_turns", "gte", 2, "operator")))
        assert len(phone.press("7", gap=1).said) == 2
        assert phone.press("7").path == ["menu", "operator"]

    def test_reprompts_are_bounded(self):
        phone = Phone(MENU).press("7" * 9, gap=1)
        assert (len(phone.said), phone.ending) == (6, [(5, "invalid_input")])

    def test_the_unconditional_edge_is_the_last_resort(self):
        phone = Phone(static("menu", key(1, "one"), always("operator")))
        assert phone.press("7" * 5, gap=1).path == ["menu"]
        assert phone.press("7").path == ["menu", "operator"]


class TestCollectDigits:
    @pytest.mark.parametrize(
        ("form", "keys", "value"),
        [({}, "007#", "007"), ({"max_digits": 2}, "11", "11"), ({"terminator": "*"}, "42*", "42")],
    )
    def test_keeps_every_digit_as_text(self, form, keys, value):
        phone = Phone(entry(**form), NEXT).press(keys)
        assert (phone.path, phone.data) == (["entry", "next"], {"n": value})

    def test_a_pause_ends_the_entry(self):
        phone = Phone(entry(timeout_seconds=2), NEXT).press("12", gap=1.9)
        assert phone.path == ["entry"]
        assert phone.wait(0.11).data == {"n": "12"}

    @pytest.mark.parametrize("keys", ["12", "12#", "#", "1*"])
    def test_a_short_entry_is_invalid(self, keys):
        phone = Phone(entry(key("invalid", "wrong"), min_digits=4), NEXT).press(keys).finish()
        assert (phone.path, phone.data) == (["entry", "wrong"], {})

    def test_no_entry_is_silence_and_not_invalid(self):
        phone = Phone(entry(key("invalid", "wrong")), NEXT).finish()
        assert (phone.path, phone.result["end_reason"]) == (["entry"], "silence")

    @pytest.mark.parametrize("pause", [0, 0.5, 3])
    def test_hash_after_a_full_entry_is_swallowed(self, pause):
        phone = Phone(entry(max_digits=2), NEXT).press("12").wait(pause).press("#")
        assert phone.wait(3).path == ["entry", "next"]
        assert phone.heard[-1] == "This is node next speaking."
        assert phone.press("#").path[-1] == "hash"

    def test_digits_past_a_full_entry_are_for_the_next_menu(self):
        assert Phone(entry(max_digits=2), NEXT).press("551").path == ["entry", "next", "one"]

    def test_half_typed_digits_are_discarded_when_the_node_changes(self):
        other = static("other", key("collected", "bye"), collect_digits={"variable": "m"})
        phone = Phone(entry(event("moved", "other")), NEXT, other).listen().press("12").send("moved")
        assert phone.press("34#").data == {"m": "34"}

    def test_a_global_zero_waits_to_see_whether_a_number_follows(self):
        nodes, fields = (entry(min_digits=3), NEXT), {"global_edges": [key(0, "operator"), key("*", "top")]}
        assert Phone(*nodes, **fields).press("012#").data == {"n": "012"}
        assert Phone(*nodes, **fields).press("0").wait(5).path == ["entry", "operator"]
        assert Phone(*nodes, **fields).press("12*").path == ["entry", "top"]

    def test_rules_route_an_entry_that_has_no_collected_edge(self):
        node = static("entry", when("n", "eq", "07", "seven"), collect_digits={"variable": "n"})
        assert Phone(node).press("7#").path == ["entry"]
        assert Phone(node).press("07#").path == ["entry", "seven"]


class TestSecrets:
    nodes = (
        entry(to="check", secret=True, min_digits=4),
        router("check", when("n", "eq", "86753", "open"), always("shut")),
        static("open", say="You typed {n}. Or {n.0} or {recipient_data.n}. Ending {_last_key}. Welcome."),
    )

    def test_reach_expressions(self):
        assert Phone(*self.nodes).press("86753#").path[-1] == "open"
        assert Phone(*self.nodes).press("86754#").path[-1] == "shut"

    @pytest.mark.parametrize("keys", ["86753#", "867#", "867"])
    def test_and_nothing_else(self, keys):
        phone = Phone(*self.nodes).press(keys, gap=0.1).wait(6)
        phone.feed(v.Disconnected())
        assert "867" not in json.dumps(phone.result) + repr(phone.log)
        assert "[secret]" in json.dumps(phone.result["transcript"])

    def test_even_if_the_caller_hangs_up_part_way(self):
        phone = Phone(*self.nodes).press("867")
        phone.feed(v.Disconnected())
        assert "867" not in json.dumps(phone.result)


@pytest.mark.parametrize(("keys", "pause"), [("0123#", 0), ("0123", 3)])
def test_digits_on_a_node_without_keypad_edges_become_a_turn(keys, pause):
    phone = Phone(static("ask", when("_node_turns", "gte", 1, "bye"))).press(keys).wait(pause)
    assert phone.path == ["ask", "bye"]
    assert phone.result["transcript"][0]["text"] == "dtmf_number: 0123"


@given(st.text("0123456789", min_size=1, max_size=20), st.floats(0, 3.9))
def test_any_number_typed_at_any_pace_arrives_whole(digits, gap):
    phone = Phone(entry(to="bye"), global_edges=[key(0, "operator")])
    assert phone.press(f"{digits}#", gap).data == {"n": digits}
