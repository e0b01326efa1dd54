import pytest
from hypothesis import given
from hypothesis import strategies as st

from worker.services.language.sentences import Sentences

CASES = [
    ("Hello there. How are you? Good!", ["Hello there.", "How are you?", "Good!"]),
    ("Dr. Rao owes $1.50 by 5 p.m. today. Thanks.", ["Dr. Rao owes $1.50 by 5 p.m. today.", "Thanks."]),
    ("**Due** on _Friday_. Press * for `help`. 😀", ["Due on Friday.", "Press * for help."]),
    ("# Options\n1. Card\n- Cash", ["Options", "Card", "Cash"]),
    ("<think>They owe. I should ask.</think>When can you pay?", ["When can you pay?"]),
    ('Sure. <tool_call>{"name": "x"}</tool_call> Done. <|im_end|>', ["Sure.", "Done."]),
    ('{"error": {"message": "Rate limit. Try later."}}', []),
    ("See [our site. Now](https://x.example/a). ```\nx = 1. Y\n``` Bye.", ["See our site.", "Now.", "Bye."]),
    ("Assistant: [warmly] Hi. *laughs* It is 3 < 5 (roughly).", ["Hi.", "It is 3 < 5 (roughly)."]),
    ("नमस्ते। आप कैसे हैं?", ["नमस्ते।", "आप कैसे हैं?"]),
    (" \n ... ", []),
]


def stream(chunks, cut_short=False):
    sentences = Sentences()
    return [sentence for chunk in chunks for sentence in sentences.add(chunk)] + sentences.finish(cut_short)


@pytest.mark.parametrize(("text", "spoken"), CASES)
@given(size=st.integers(1, 12), offset=st.integers(0, 5))
def test_markup_is_never_spoken_however_the_reply_is_cut(text, spoken, size, offset):
    assert stream([text[:offset], *(text[n : n + size] for n in range(offset, len(text), size))]) == spoken


def test_a_sentence_is_given_as_soon_as_the_next_begins():
    assert Sentences().add("Hello there. H") == ["Hello there."]


@pytest.mark.parametrize(
    ("text", "spoken"), [("Hi. You owe fif", ["Hi."]), ("Hi. Bye.", ["Hi.", "Bye."]), ("Hi", ["Hi"])]
)
def test_a_reply_that_runs_out_of_tokens_loses_its_unfinished_sentence(text, spoken):
    assert stream([text], cut_short=True) == spoken
