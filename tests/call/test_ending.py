import pytest

from tests.graphs import always, event, key, llm, router, static, when
from tests.phone import DeafPhone, Phone
from worker.call import vocabulary as v

MENU = static("menu", key(1, "bye"))


def test_hangs_up_only_after_the_goodbye_has_played():
    phone = Phone(MENU).wait(3).press("1").finish()
    assert phone.ending == [(5, "completed")]
    assert phone.heard[-1] == "This is node bye speaking."


@pytest.mark.parametrize("after", [0, 0.1, 1, 1.99])
@pytest.mark.parametrize("fact", [v.KeyPressed("1"), v.KeyPressed("*"), v.SpeechStarted()])
def test_the_goodbye_finishes_once_whatever_the_caller_does(fact, after):
    phone = Phone(MENU, global_edges=[key("*", "menu")]).wait(3).press("1").wait(after)
    phone.feed(fact)
    assert phone.finish().ending == [(5, "completed")]
    assert phone.path == ["menu", "bye"]
    assert phone.said.count("This is node bye speaking.") == 1
    assert not phone.times(v.StopSpeaking)


def test_a_mark_that_never_returns_costs_one_second():
    phone = DeafPhone(static("bye")).finish()
    assert phone.ending == [(3, "completed")]
    assert "did not confirm" in phone.result["warnings"][0]


def test_lost_marks_do_not_add_up_over_several_clips():
    phone = DeafPhone(static("bye"), agent_welcome_message="One two three four five.").finish()
    assert phone.ending == [(5, "completed")]


@pytest.mark.parametrize(("after", "reason"), [(1.999, "caller_hung_up"), (2, "completed")])
def test_hanging_up_together_gives_one_reason(after, reason):
    phone = Phone(static("bye")).wait(after)
    phone.feed(v.Disconnected())
    assert [why for _, why in phone.ending] == [reason] == [phone.result["end_reason"]]


def test_nothing_happens_after_the_end():
    phone = Phone(static("bye")).finish()
    before = phone.result
    for fact in (v.KeyPressed("1"), v.Tick(), v.Played(1), v.Disconnected(), v.EventReceived("paid")):
        assert phone.session.handle(fact, 9) == []
    assert phone.result == before


@pytest.mark.parametrize(("settings", "seconds"), [({}, 600), ({"call_terminate": 45}, 45)])
def test_call_terminate_bounds_a_call_that_waits_for_an_event(settings, seconds):
    phone = Phone(static("hold", event("paid", "bye")), task_config=settings).finish()
    assert phone.ending == [(seconds, "max_duration")]


def test_the_farewell_is_heard_in_full_when_we_give_up():
    phone = Phone(MENU, task_config={"call_hangup_message": "Please call us again later."})
    phone.wait(22.5).press("1").finish()
    assert phone.ending == [(24, "silence")]
    assert (phone.heard[-1], phone.path) == ("Please call us again later.", ["menu"])


def test_hanging_up_over_the_farewell_keeps_our_reason():
    phone = Phone(MENU, task_config={"call_hangup_message": "Please call us again later."}).wait(23)
    phone.feed(v.Disconnected())
    assert phone.result["end_reason"] == "silence"


def test_an_llm_node_without_edges_ends_the_call():
    phone = Phone(llm("bye", fallback_message="Goodbye now.")).finish()
    assert (phone.heard, phone.result["end_reason"]) == (["Goodbye now."], "completed")


def test_a_closing_node_with_nothing_to_say_ends_at_once():
    assert Phone(static("bye", say="")).ending == [(0, "completed")]


def test_a_loop_that_validation_cannot_rule_out_is_bounded():
    phone = Phone(
        router("check", when("paid", "exists", None, "bye"), always("again")),
        static("again", always("check"), wait_for_reply=False),
    ).finish()
    assert phone.result["end_reason"] == "graph_loop"
    assert phone.path.count("again") == 5
