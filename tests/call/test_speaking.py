import pytest

from tests.graphs import always, key, router, static, when
from tests.phone import Phone, SlowVoicePhone
from worker.call import vocabulary as v
from worker.graph.messages import APOLOGY

OWED = static("owed", key(1, "bye"), say="Hello. You owe {amount} on {day}. Press 1.")
KNOWN = {"amount": "$5", "day": "Monday"}


def test_collected_values_beat_parameters_which_beat_context_data():
    ask = static("ask", key("collected", "bye"), collect_digits={"variable": "a"})
    bye = static("bye", say="{a} {recipient_data.a} {b} {c}")
    phone = Phone(ask, bye, variables={"a": "2", "b": "2"}, context_data={"a": 3, "b": 3, "c": 3})
    assert phone.press("1#").said[-1] == "1 2 2 3"


def test_parameters_cannot_overwrite_built_ins():
    given = {"_total_turns": "9", "execution_id": "x", "current_hour": "3", "timezone": "UTC"}
    phone = Phone(static("bye", say="{_total_turns} {execution_id} {current_hour}"), variables=given)
    assert phone.said == ["0 run 12"]


def test_paths_walk_objects_lists_and_json_text():
    phone = Phone(
        static("bye", say="{a.b.0} {a[b][1]} {{c.d}}"), variables={"a": '{"b": [7, 8]}', "c": {"d": 9}}
    )
    assert phone.said == ["7 8 9"]


@pytest.mark.parametrize(("zone", "target"), [("Asia/Kolkata", "evening"), ("UTC", "day"), ("../x", "day")])
def test_time_rules_use_the_calls_zone(zone, target):
    node = router("hours", when("recipient_data.current_hour", "gte", 17, "evening"), always("day"))
    assert Phone(node, variables={"timezone": zone}).path[-1] == target


def test_time_rules_follow_the_clock_during_the_call():
    node = static(
        "menu", key(1, "bye"), when("current_minute", "gte", 1, "late"), repeat_after_silence_seconds=28
    )
    assert Phone(node, context_data={"timezone": "UTC"}).finish().times(v.Say) == [0, 30, 60]


@pytest.mark.parametrize("day", [None, "", "  ", float("nan")])
def test_a_missing_variable_is_never_spoken_as_a_hole(day):
    phone = Phone(OWED, variables={"amount": "$5"} | ({} if day is None else {"day": day})).listen()
    assert phone.heard == ["Hello. Press 1."]
    assert "'day'" in phone.result["warnings"][0]


def test_the_fallback_message_replaces_a_message_with_a_hole():
    assert Phone(OWED | {"fallback_message": "A payment is due."}).said == ["A payment is due."]


@pytest.mark.parametrize(("language", "text"), [("hi", "Namaste"), ("hi-IN", "Namaste"), ("fr", "Hello")])
def test_language_maps(language, text):
    node = static("bye", say={"hi": "Namaste", "en": "Hello"})
    assert Phone(node, variables={"language": language}).said == [text]


def test_personal_sentences_are_prepared_while_the_node_before_speaks():
    phone = Phone(static("menu", key(1, "pass")), router("pass", always("owed")), OWED, variables=KNOWN)
    (prepared,) = [command.phrases for _, command in phone.log if isinstance(command, v.Prepare)]
    assert [phrase.text for phrase in prepared] == ["You owe $5 on Monday."]


class TestASlowVoice:
    def test_is_replaced_by_an_apology_two_seconds_after_the_last_clip(self):
        phone = SlowVoicePhone(OWED, variables=KNOWN).listen()
        assert phone.heard == [f"Hello. {APOLOGY.text} Press 1."]
        assert phone.times(v.Say) == [0, 0, 2.4, 2.4]

    def test_that_stops_part_way_is_not_credited_with_the_rest(self):
        phone = SlowVoicePhone(static("bye", say="One two three {n} five six."), variables={"n": "four"})
        phone.feed(v.Sending(phone.asked))
        phone.feed(v.Sent(phone.asked, 0.95, whole=False))
        assert phone.finish().heard == [f"One two three {APOLOGY.text}"]

    def test_that_is_interrupted_while_streaming_keeps_what_played(self):
        phone = SlowVoicePhone(
            OWED | {"static_message": "One two three {n} five six."}, variables={"n": "four"}
        )
        phone.feed(v.Sending(streaming := phone.asked))
        assert phone.wait(0.7).press("1").heard == ["One two"]
        assert v.Cancel(streaming) in [command for _, command in phone.log]

    def test_that_fails_is_replaced_by_an_apology(self):
        phone = SlowVoicePhone(OWED, variables=KNOWN)
        phone.feed(v.Failed(phone.asked, "HTTP 500"))
        assert phone.listen().heard == [f"Hello. {APOLOGY.text} Press 1."]

    def test_cannot_speak_once_the_call_has_moved_on(self):
        phone = SlowVoicePhone(OWED, variables=KNOWN).press("1")
        phone.feed(v.Sent(phone.asked, 30))
        assert phone.finish().heard == ["This is node bye speaking."]
        assert phone.ending == [(2, "completed")]


@pytest.mark.parametrize("delay", [0, 0.5, 1.9])
def test_the_mark_of_a_cleared_clip_does_not_count_as_heard(delay):
    phone = Phone(static("menu", key(1, "bye"))).wait(0.5).press("1").wait(delay)
    phone.feed(v.Played(1))
    assert phone.finish().ending == [(2.5, "completed")]
    assert phone.heard == ["This", "This is node bye speaking."]
