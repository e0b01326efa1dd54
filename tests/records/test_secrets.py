import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.graphs import agent, always, event, graph, key, router, static, when
from tests.recorded import RecordedPhone
from worker.records.rerun import rerun
from worker.simulate import script_writing, yaml_text
from worker.simulate.retake import compare
from worker.simulate.scenario import Scenario
from worker.simulate.script import parse

PIN = {"variable": "pin", "secret": True, "min_digits": 4, "max_digits": 6}
NODES = (
    static("menu", key(1, "pin"), key(12, "pin"), key(2, "notice"), key(3, "account")),
    static("notice", always("pin"), wait_for_reply=False, interruptible=False),
    static("account", key("collected", "pin"), collect_digits={"variable": "account"}),
    static("pin", key("collected", "check"), key(0, "operator"), key("*", "menu"), collect_digits=PIN),
    router("check", when("pin", "eq", "738495", "welcome"), when("pin", "gt", 999999, "odd"), always("pin")),
)


def keys_in(phone):
    return "".join(getattr(fact, "key", "") for _, fact in phone.recording.acts())


@pytest.mark.parametrize(
    ("typed", "logged", "last"),
    [
        ("1738495", "1xxxxxx", "welcome"),  # The menu sees the 7 too, while it waits for a 2.
        ("14455#738495", "1xxxx#xxxxxx", "welcome"),
        ("30042#738495", "30042#xxxxxx", "welcome"),
        ("2738495", "2xxxxxx", "pin"),  # Dropped, over the notice.
        ("17384*", "1xxxx*", "menu"),
        ("173#8495", "1xx#xxxx", "pin"),  # Too short, and the rest is flushed.
        ("10#", "10#", "operator"),
    ],
)
def test_only_keys_that_a_node_took_openly_are_logged_and_the_call_still_replays(typed, logged, last):
    phone = RecordedPhone(*NODES).listen().press(typed, 0.1).finish()
    assert (keys_in(phone), phone.path[-1]) == (logged, last)
    assert "738495" not in phone.stored
    assert rerun(phone.recording).difference == ""


@given(
    st.lists(st.text("456789", min_size=5, max_size=5), min_size=2, max_size=2), st.sampled_from([0, 0.2, 1])
)
def test_nothing_stored_depends_on_which_wrong_digits_were_typed(pins, gap):
    first, second = (RecordedPhone(*NODES).press(f"1{pin}#", gap).finish() for pin in pins)
    assert "check" in first.path
    assert first.stored == second.stored


def test_an_edited_graph_reuses_a_secrets_outcome_but_does_not_guess_a_new_one():
    recording = RecordedPhone(*NODES).press("1738495").finish().recording
    moved = router("check", when("pin", "eq", "738495", "other"), always("pin"))
    assert compare(recording, agent(graph(*NODES[:-1], moved))).change.endswith("now goes to other")
    new_rule = router("check", when("pin", "lt", 5000, "other"), always("pin"))
    assert "'check: pin lt'" in compare(recording, agent(graph(*NODES[:-1], new_rule))).stuck


def test_a_secret_calls_scenario_passes_without_the_secret(tmp_path):
    phone = (
        RecordedPhone(*NODES).listen().press("1").listen().press("4455#").listen().press("738495").finish()
    )
    text = yaml_text.dump(script_writing.scenario(phone.recording, "agent.json"))
    assert "738495" not in text
    assert Scenario(parse(text.encode(), tmp_path)[0], phone.session.agent).follow() == ""


def test_credentials_in_the_graph_and_the_variables_are_not_stored():
    tool = {
        "url": "https://u:LEAK@x.example",
        "api_token": "LEAK",
        "headers": {"k": "LEAK"},
        "param": {"k": "LEAK"},
    }
    phone = RecordedPhone(
        static("a", event("go", "b"), say="Your token is {queue_token}, {customer.name}."),
        *NODES,
        variables={"queue_token": "17", "auth_token": "LEAK", "pin": "LEAK", "author": "kept"},
        context_data={"customer": {"name": "Red", "password": "LEAK"}, "recipient_data": {"apiKey": "LEAK"}},
        base_url="https://u:LEAK@x.example",
        webhook_url="https://x.example/LEAK",
        api_tools={"tools_params": {"t": tool}},
        synthesizer={"provider": "openai", "provider_config": {"api_key": "LEAK", "base_url": "http://LEAK"}},
        anything="LEAK",
    )
    phone.send("go", pin="LEAK").finish()
    assert "LEAK" not in phone.stored
    assert phone.recording.header.variables["author"] == "kept"
    assert phone.heard[0] == "Your token is 17, Red."
    assert rerun(phone.recording).difference == ""
