from math import inf

import pytest

from worker.callers.stopwatch import Stopwatch


@pytest.fixture
def seen():
    return []


@pytest.fixture
def watch(seen):
    return Stopwatch(lambda kind, seconds: seen.append((kind, round(seconds, 3))))


def test_audio_queued_behind_a_prompt_counts_from_when_it_is_heard(watch, seen):
    watch.audio(0, 0)
    watch.clip_ended(by_mark=True)
    watch.ask("key", 1)
    watch.audio(1.01, playing_until=3)
    assert seen == [("key", 2)]


def test_the_old_prompt_of_a_server_that_paces_is_not_the_answer(watch, seen):
    watch.audio(0.96, 0.96)
    watch.ask("key", 0.99)
    watch.audio(1, playing_until=1)
    watch.clip_ended(by_mark=False)
    watch.audio(1.05, playing_until=1.04)
    assert seen == [("key", 0.06)]


@pytest.mark.parametrize(
    ("late", "marks", "gaps"), [(0.01, False, []), (0.1, False, [0.1]), (2, False, []), (2, True, [2])]
)
def test_a_hole_inside_a_clip_is_a_gap(watch, seen, late, marks, gaps):
    watch.clip_ended(by_mark=marks)
    watch.audio(0, 0)
    watch.audio(1 + late, playing_until=1)
    assert seen == [("gap", gap) for gap in gaps]


def test_an_input_is_unanswered_unless_the_caller_went_straight_on(watch, seen):
    for due in (0, 0.15, 3):
        watch.ask("key", due)
    watch.give_up(9)
    assert seen == [("key", inf)] * 2


@pytest.mark.parametrize(("left_at", "counted"), [(1.1, []), (3, [("speech_to_audio", inf)])])
def test_speech_is_given_longer(watch, seen, left_at, counted):
    watch.ask("speech_to_audio", 0)
    watch.give_up(left_at)
    assert seen == counted
