import pytest

from tests.graphs import always, event, key, static, when
from tests.phone import Phone
from worker.call import vocabulary as v


def menu(*edges, **fields):
    return static("menu", key(1, "bye"), *edges, **{"repeat_after_silence_seconds": 3} | fields)


def test_silence_counts_from_the_end_of_a_prompt_that_outlasts_it():
    phone = Phone(menu(say="word " * 25)).wait(14)
    assert phone.times(v.Say) == [0, 13]


def test_three_repeats_and_then_the_call_ends():
    phone = Phone(menu()).finish()
    assert phone.times(v.Say) == [0, 5, 10, 15]
    assert (phone.ending, phone.path) == ([(20, "silence")], ["menu"])


@pytest.mark.parametrize("repeats", [0, 1, 6])
def test_the_unconditional_edge_is_kept_until_the_repeats_run_out(repeats):
    phone = Phone(menu(always("operator")), task_config={"max_silence_repeats": repeats}).finish()
    assert phone.said.count("This is node menu speaking.") == 1 + repeats
    assert phone.path == ["menu", "operator"]


@pytest.mark.parametrize(("operator", "count", "plays"), [("gte", 2, 2), ("gt", 5, 6), ("eq", "7", 7)])
def test_escalation_raises_the_allowance_to_what_its_edge_needs(operator, count, plays):
    phone = Phone(menu(when("_silence_repeats", operator, count, "operator"))).finish()
    assert phone.said.count("This is node menu speaking.") == plays
    assert phone.path == ["menu", "operator"]


def test_silence_is_not_a_turn():
    assert Phone(menu(when("_total_turns", "gte", 1, "operator"))).finish().path == ["menu"]


def test_real_input_restarts_the_allowance():
    phone = Phone(menu()).wait(18).press("7").finish()
    assert phone.ending == [(38, "silence")]


def test_a_new_node_has_its_own_timer_and_allowance():
    second = static("second", key(1, "bye"), repeat_after_silence_seconds=10)
    phone = Phone(static("menu", key(1, "second"), repeat_after_silence_seconds=3), second)
    phone.wait(19).press("1").finish()
    assert phone.times(v.Say)[4:] == [19, 31, 43, 55]


def test_a_talking_caller_holds_the_timer_and_it_restarts_afterwards():
    phone = Phone(menu()).wait(4)
    phone.feed(v.SpeechStarted())
    phone.wait(6).feed(v.SpeechEnded())
    assert phone.wait(4).times(v.Say) == [0, 13]
    assert phone.result["timings"]["caller_speech_seconds"] == 6


def test_speech_on_a_keypad_node_does_not_stop_the_prompt():
    phone = Phone(menu()).wait(0.5)
    phone.feed(v.SpeechStarted())
    phone.wait(1).feed(v.SpeechEnded())
    assert not phone.wait(5).times(v.StopSpeaking)
    assert phone.times(v.Say) == [0, 5]


def test_a_sound_that_never_stops_cannot_hold_the_call():
    phone = Phone(menu())
    phone.feed(v.SpeechStarted())
    assert phone.finish().ending == [(80, "silence")]
    assert len(phone.said) == 4


def test_a_typing_caller_holds_the_timer():
    entry = static(
        "entry", key("collected", "bye"), collect_digits={"variable": "n"}, repeat_after_silence_seconds=1
    )
    phone = Phone(entry).listen().press("123#", gap=3)
    assert (phone.said.count("This is node entry speaking."), phone.data) == (1, {"n": "123"})


@pytest.mark.parametrize(
    ("limit", "ending"), [(None, (22, "silence")), (5, (7, "silence")), (0, (600, "max_duration"))]
)
def test_hangup_after_silence(limit, ending):
    phone = Phone(static("menu", key(1, "bye")), task_config={"hangup_after_silence": limit})
    assert phone.finish().ending == [ending]


def test_hangup_after_silence_leaves_a_node_with_its_own_timer_alone():
    phone = Phone(menu(repeat_after_silence_seconds=30), task_config={"hangup_after_silence": 5})
    assert phone.wait(33).times(v.Say) == [0, 32]


def test_a_node_that_waits_for_an_event_repeats_without_limit():
    phone = Phone(static("hold", event("paid", "bye"), repeat_after_silence_seconds=8)).wait(305)
    assert len(phone.said) == 31
    assert phone.send("paid").finish().result["end_reason"] == "completed"


def test_a_node_with_keys_and_an_event_edge_keeps_its_limits():
    assert Phone(menu(event("paid", "bye"))).finish().ending == [(20, "silence")]


def test_silence_that_leads_back_to_the_menu_still_ends():
    nudge = static("nudge", always("menu"), wait_for_reply=False)
    phone = Phone(menu(when("_silence_repeats", "gte", 1, "nudge")), nudge).finish()
    assert phone.result["end_reason"] == "silence"
    assert phone.now < 60
