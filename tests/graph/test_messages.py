import pytest
from hypothesis import given
from hypothesis import strategies as st

from worker.graph.expressions import MISSING
from worker.graph.messages import compose, fixed_phrases


def say(message, **values):
    phrases, _ = compose(message, "en", lambda name: values.get(name, MISSING))
    return [phrase.text for phrase in phrases]


@pytest.mark.parametrize(
    ("message", "value", "text"),
    [
        ("{x}", 0, "0"),
        ("{{ x }}", [1], "[1]"),
        ("{x:.2f}", "12.5", "12.50"),
        ("{x:,d}", 1234, "1,234"),
        ("{x:.2f}", "soon", "soon"),
        ("{x:999999999d}", 1, "1"),
        ("{x:digits}", "0042", "0 0 4 2"),
        ('{"x": 1} {} {x}', "{y}", '{"x": 1} {} {y}'),
    ],
)
def test_placeholders(message, value, text):
    assert say(message, x=value) == [text]


def test_fixed_sentences_are_split_from_personal_ones():
    message = "Hello there. Dr. {name} owes Rs. {amount}, e.g. today. Press 1."
    assert [phrase.text for phrase in fixed_phrases(message)] == ["Hello there.", "Press 1."]
    assert say(message, name="X") == ["Hello there.", "Press 1."]


def test_a_message_without_variables_is_one_clip():
    assert say("One. Two.") == ["One. Two."]


def test_a_language_map_falls_back_to_the_first_text_that_is_not_blank():
    assert say({"en": " ", "hi": "Namaste", "ta": "Vanakkam"}) == ["Namaste"]


@given(st.text(max_size=40))
def test_a_value_never_ends_up_in_a_shared_phrase(value):
    phrases, _ = compose("Hello. You are {x}. Goodbye.", "en", lambda _: value)
    assert [phrase.text for phrase in phrases if not phrase.personal] == ["Hello.", "Goodbye."]
