from pathlib import Path

import pytest

from tests.graphs import agent, always, event, graph, intent, key, router, static, when
from worker import UserError
from worker.simulate.scenario import Scenario
from worker.simulate.script import parse

AGENT = agent(
    graph(
        static("menu", key(1, "entry"), key(2, "ask"), key(3, "hold"), repeat_after_silence_seconds=3),
        static("entry", key("collected", "bye"), collect_digits={"variable": "n", "timeout_seconds": 2}),
        static(
            "ask",
            intent("Refuses", "bye", phrases=["no"]),
            intent("Names a day", "day", parameters={"d": "string"}),
        ),
        static("hold", event("paid", "check"), always("hold"), wait_for_reply=False),
        router("check", when("amount", "in", [20], "thanks"), always("bye")),
    )
)


def follow(*steps):
    (script,) = parse("".join(f"- {step}\n" for step in steps).encode(), Path("s.yaml"))
    return Scenario(script, AGENT).follow()


@pytest.mark.parametrize(
    "steps",
    [
        ("press: 1 007", "expect: {collected: {n: 007}, ended: completed}"),
        ("press: 2", "listen", "say: no", "expect: {path: [menu, ask, bye]}"),
        ("press: 2", "listen", "{say: 1.50, means: day, with: {d: 1.50}}", "expect: {collected: {d: 1.50}}"),
        ("press: 3", "expect: {node: hold}", "{event: paid, with: {amount: 20}}", "expect: {node: thanks}"),
        ("press: 3", '{event: paid, with: {amount: "20"}}', "expect: {node: bye}"),
        ("silence: 3", "silence", "hangup", "expect: {ended: caller_hung_up, path: [menu]}"),
        ("press: 7", "listen", "repeat"),
    ],
)
def test_scenarios_that_pass(steps):
    assert follow(*steps) == ""


@pytest.mark.parametrize(
    ("steps", "fault"),
    [
        (["expect: {node: ask}"], "step 1: expected node 'ask', but it is 'menu'"),
        (["expect: {path: [menu, ask]}"], "expected path"),
        (["expect: {ended: completed}"], "but it is 'silence'"),
        (["press: 1 007", "expect: {collected: {n: 7}}"], "but it is '007'"),
        (["expect: {collected: {n: None}}"], "expected n to be collected"),
        (["listen", "press: 2", "expect: {heard: node menu}"], "expected to hear 'node menu'"),
        (["expect: {not_heard: NODE menu}"], "expected not to hear"),
        (["silence: 5"], "lasted 3 s"),
        (["press: 1 1#", "listen", "press: 1"], "step 3: the call had already ended"),
        (["press: 2", "listen", "{say: soon, means: menu}"], "lead to bye, day"),
        (["{wait: 1, into: ask}"], "before 'ask' spoke"),
    ],
)
def test_every_kind_of_expectation_can_fail(steps, fault):
    assert fault in follow(*steps)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("- expect: {nod: menu}", "'nod' does not belong here"),
        ("- expect: menu", "expect takes any of"),
        ("- expect:\n  node: menu", "'node' does not belong here"),
        ("- press: 1\n  press: 2", "a name twice"),
        ("- press: 1\n  say: hello", "'say' does not belong here"),
        ("- say:", "needs a value"),
        ("- expect: {path: [[a]]}", "path takes a list"),
        ("grap: a.json\nsteps: [listen]", "'grap' does not belong"),
        ("time: 2027-01-04 10:00\nsteps: [listen]", "UTC offset"),
        ("steps: []", "no steps"),
        ("- &a [x, x]\n- [*a, *a]", "alias"),
        ("[" * 50_000, "too deeply"),
        ("- listen\n---\n- wait: soon", "script 2: step 1"),
        ("- expect: {node: a}\n- repeat", "nothing to do"),
        ("- repeat", "nothing to do"),
        ("# Nothing.", "empty"),
    ],
    ids=lambda value: value[:30],
)
def test_a_slip_is_named_rather_than_passed(text, cause):
    with pytest.raises(UserError, match=cause):
        parse(text.encode(), Path("s.yaml"))
