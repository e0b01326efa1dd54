import json
import random
from math import inf

import pytest

from tests.graphs import agent, graph, intent, llm
from worker.callers.load import views
from worker.callers.load.crowd import Plan, Second
from worker.callers.load.report import Report
from worker.callers.load.trial import find_capacity
from worker.callers.load.watch import Reading
from worker.callers.wander import wander
from worker.cli.options import EXAMPLES
from worker.graph.loading import load_file

PLAN = Plan(
    "ws://127.0.0.1:1/?token=hunter2", {"token": "hunter2"}, [], [], [], calls=100, rate=100, seconds=3
)


def report(*seconds, plan=PLAN, **limits):
    made = Report(plan, limits, None)
    for second in seconds:
        made.add(second, None)
    return made


@pytest.mark.parametrize(("unanswered", "p99"), [(1, 5), (2, None)])
def test_unanswered_inputs_count_against_the_percentiles(unanswered, p99):
    made = report(
        Second({"key_to_audio": [0.005] * (100 - unanswered) + [inf] * unanswered}), key_to_audio_p99=20
    )
    figures = json.loads(json.dumps(made.as_json(), allow_nan=False))["figures"]
    assert (figures["key_to_audio_p99"], figures["unanswered"], made.passed) == (
        p99,
        unanswered,
        p99 is not None,
    )


def test_a_limit_on_something_that_was_not_measured_breaks():
    assert report(Second(), vad_lag_p99=60).broken() == ["vad_lag_p99 was not measured"]


def test_a_generator_that_falls_behind_does_not_blame_the_server():
    made = report(Second({"key_to_audio": [0.5]}, lag=0.3), key_to_audio_p99=20)
    assert (made.passed, views.verdict(made)[:30]) == (False, "The callers fell 300 ms behind")


def test_spending_leaves_out_the_ramp_and_the_leaving():
    made = Report(PLAN, {}, Reading(0, 1e6))
    for at, (live, cpu) in enumerate([(50, 5), (100, 6), (100, 6.1), (100, 6.2), (100, 6.3), (0, 9)]):
        made.add(Second(live=live), Reading(cpu, 6e6, {0.02: 90 * at, 0.04: 100 * at, inf: 100 * at}, at))
    figures = made.figures()
    assert [figures[name] for name in ("cpu_ms_per_call_second", "memory_kb_per_call", "vad_lag_p99")] == [
        1,
        50,
        40,
    ]


def test_the_page_keeps_a_servers_words_as_text_and_holds_no_token():
    page = views.page(
        "Failed", [report(Second({"key_to_audio": [0.01, inf]}, ["<script>alert(1)</script>"]))]
    )
    assert ("<script" in page, "hunter2" in page, "&lt;script&gt;" in page, "<svg" in page) == (
        False,
        False,
        True,
        True,
    )


@pytest.mark.parametrize("capacity", [0, 7, 100, 1234])
def test_capacity_is_found_to_within_five_percent(capacity):
    reports = find_capacity(
        PLAN, lambda plan: report(Second(refused=plan.calls > capacity), plan=plan, refused=0)
    )
    assert 0.95 * capacity <= max((r.plan.calls for r in reports if r.passed), default=0) <= capacity


def test_wanderers_are_seeded_and_do_everything_that_the_graph_allows():
    bank = load_file(EXAMPLES / "bank_menu.json")[0]
    scripts = [wander(bank, {}, random.Random(seed)) for seed in range(100)]
    assert scripts[:5] == [wander(bank, {}, random.Random(seed)) for seed in range(5)]
    actions = [action for script in scripts for action in script]
    assert {"1", "2", "9", "*", "7"} < {action.keys for action in actions}
    assert {len(action.keys) for action in actions if action.keys} == {1, 4}
    assert {action.seconds for action in actions if action.verb == "silence"} == {3, 5}
    assert any(action.verb == "wait" for action in actions)


def test_wanderers_say_an_edges_phrase_or_else_its_condition():
    edges = (
        intent("Agrees", "bye", phrases=["yes"]),
        intent("Names a day", "bye", parameters={"day": "string"}),
    )
    scripts = [wander(agent(graph(llm("ask", *edges))), {}, random.Random(seed)) for seed in range(20)]
    assert {tuple(action.text for action in script) for script in scripts} == {
        ("", "yes"),
        ("", "Names a day"),
    }
