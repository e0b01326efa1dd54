"""How long a caller who is owed an answer hears nothing."""

import pytest

from tests.graphs import intent, key, llm, static
from tests.phone import SlowVoicePhone, Talk
from worker.call import vocabulary as v
from worker.graph.messages import ONE_MOMENT

SLOW = {"sentence": None}


def pleas(phone):
    return [at for at, command in phone.log if isinstance(command, v.Say) and command.phrase is ONE_MOMENT]


def test_the_pause_that_ends_an_entry_is_part_of_the_wait():
    entry = static("entry", key("collected", "reply"), collect_digits={"variable": "n"})
    phone = Talk(entry, llm("reply"), delays=SLOW).listen().press("12").finish()
    assert pleas(phone) == [2 + 4.4]


def test_an_answer_that_is_nearly_ready_then_needs_no_plea():
    entry = static("entry", key("collected", "reply"), collect_digits={"variable": "n"})
    assert pleas(Talk(entry, llm("reply")).listen().press("12").finish()) == []


def test_so_is_a_long_endpointing():
    phone = Talk(
        static("ask", intent("Agrees", "reply")),
        llm("reply"),
        routes={"Yes.": (0, {})},
        delays=SLOW,
        transcriber={"endpointing": 3000},
    ).listen()
    phone.utterance = "Yes."
    phone.feed(v.SpeechStarted())
    last_word = phone.wait(1).now
    phone.wait(3).feed(v.SpeechEnded())
    assert pleas(phone.finish()) == [last_word + 4]


def test_a_key_that_cuts_one_plea_short_does_not_wait_out_the_time_to_the_next():
    nodes = llm("ask", intent("Types", "reply")), llm("reply", key(1, "bye"))
    phone = Talk(*nodes, routes={"1": (0, {})}, delays=SLOW | {"routing": 1}).wait(2.6).press("1#")
    assert pleas(phone.wait(4.1)) == [2.5, pytest.approx(2.6 + 4)]


def test_a_silent_caller_is_not_waiting_for_us():
    phone = Talk(llm("ask", key(1, "bye"), repeat_after_silence_seconds=6), delays={"sentence": 2})
    assert pleas(phone.finish()) == []


def test_a_slow_farewell_is_a_wait_too():
    entry = static("entry", key("collected", "bye"), collect_digits={"variable": "n"})
    settings = {"call_terminate": 7, "call_hangup_message": "Goodbye, {name}."}
    phone = (
        SlowVoicePhone(entry, variables={"name": "Ann"}, task_config=settings).wait(3.1).press("1").finish()
    )
    assert pleas(phone) == [7.4]


def test_the_pause_after_a_key_that_was_typed_ahead_counts_from_the_press():
    phone = (
        Talk(static("ask", intent("Agrees", "bye")), delays={"routing": 1.9}).listen().press("1#2").wait(3.1)
    )
    assert [line["at"] for line in phone.result["transcript"] if line["role"] == "caller"] == [2, 5]
