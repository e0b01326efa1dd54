"""Small files that could hang a call or validation, or spoil a call's recording."""

import time

import pytest

from tests.graphs import check, event, graph, static

DEEP = '{"a":' * 150 + "0" + "}" * 150


def test_a_repeat_timer_must_let_time_pass():
    (error,) = check(graph(static("a", event("paid", "bye"), repeat_after_silence_seconds=1e-320))).errors
    assert "at least 0.1" in error.message


@pytest.mark.parametrize("text", ['{"a": NaN}', '{"call_transfer_number": "\\ud800{n}"}', DEEP], ids=len)
@pytest.mark.parametrize("field", ["parameters", "param"])
def test_json_inside_text_meets_the_same_limits_as_the_file(field, text):
    tool, params = {"name": "look"}, {"url": "https://x.example"}
    (tool if field == "parameters" else params)[field] = text
    report = check(graph(static("a"), api_tools={"tools": [tool], "tools_params": {"look": params}}))
    assert [error.code for error in report.errors] in (["invalid_tool"], ["invalid_field"])


@pytest.mark.parametrize(
    "document",
    [
        graph(static("a", event("keypress" * 9 + "!x!y", "bye"), event("keypress" * 25 + "!x!y", "bye"))),
        graph(static("a", event("dtmf" + "_" * 30_000 + "!x!y", "bye"))),
        graph(static("a"), api_tools={"tools_params": {"look": {"param": '"' + '\\"' * 30_000}}}),
    ],
    ids=["repeated words", "long name", "open string"],
)
def test_no_text_makes_a_pattern_backtrack(document):
    began = time.process_time()
    check(document)
    assert time.process_time() - began < 1
