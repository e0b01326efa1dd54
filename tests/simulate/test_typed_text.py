"""Graphs and scenarios as editors, web pages and chat windows leave them."""

from pathlib import Path
from unicodedata import normalize

import pytest

from tests.graphs import agent, graph, intent, static
from tests.phone import Talk
from worker import UserError
from worker.simulate.scenario import Scenario
from worker.simulate.script import parse


def test_a_phrase_matches_however_its_accents_are_stored():
    phone = Talk(static("ask", intent("Agrees", "yes", phrases=[normalize("NFD", "sí")])))
    assert phone.answer("Sí.").path == ["ask", "yes"]


def test_so_do_the_words_that_a_scenario_expects():
    text = normalize("NFD", "- expect: {not_heard: café\N{NO-BREAK SPACE}open}")
    (script,) = parse(text.encode(), Path("a.yaml"))
    assert "expected not to hear" in Scenario(script, agent(graph(static("a", say="Café open.")))).follow()


@pytest.mark.parametrize(
    ("text", "fix"),
    [
        ("```yaml\n- listen\n```", "Remove the ```"),
        ("steps:\n\t- listen", "not tabs"),
        ("name:\N{NO-BREAK SPACE}a\nsteps: [listen]", "no-break space"),
    ],
)
def test_broken_yaml_names_its_own_cause(text, fix):
    with pytest.raises(UserError, match=fix):
        parse(text.encode(), Path("a.yaml"))


def test_the_order_of_a_tools_fields_does_not_make_it_another_request():
    def digest(**param):
        tools = {"tools_params": {"look": {"url": "https://x.example", "param": param}}}
        return agent(graph(static("a"), api_tools=tools)).tools["look"].params.digest

    assert digest(a=1, b=2) == digest(b=2, a=1) != digest(a=2, b=1)


def test_a_transfer_number_can_be_pasted_with_no_break_spaces():
    tools = {"tools_params": {"transfer_call": {"call_transfer_number": "+1\N{NO-BREAK SPACE}555 0100"}}}
    phone = Talk(static("a", function_call="transfer_call"), api_tools=tools)
    assert phone.finish().result["transferred_to"] == "+15550100"
