import numpy as np
import pytest

from tests.sounds import frames, hiss, over_hiss, samples, tones
from worker.audio import codec
from worker.audio.tones import without_tones
from worker.records.tape import Tape, track

QUIET = codec.SILENCE


def recorded(tape, arrivals):
    """Takes twice a second, as the worker does."""
    sounds, next_take = [], 0.5
    for at, frame in arrivals:
        if at >= next_take:
            sounds, next_take = sounds + tape.take(at), at + 0.5
        tape.hear(frame, at)
    return track(sounds + tape.take(at, last=True), "caller")


def on_time(audio, start=0.0):
    return [(start + 0.02 * (n + 1), frame) for n, frame in enumerate(frames(audio))]


def test_a_hole_stays_a_hole_and_a_late_burst_goes_back_where_it_belongs():
    a, b, c = (bytes([n]) * 8000 for n in (1, 2, 3))
    burst = [(2.0, frame) for frame in frames(b)]
    assert recorded(Tape(False), on_time(a) + burst + on_time(c, 4)) == a + b + QUIET * 16_000 + c


def test_jitter_puts_no_clicks_in():
    audio, rng = hiss(5, 0.1), np.random.default_rng(0)
    times = np.maximum.accumulate([at + rng.uniform(0, 0.025) for at, _ in on_time(audio)])
    assert recorded(Tape(False), zip(times, frames(audio), strict=True)) == audio


def test_cleared_and_unplayed_audio_is_left_out():
    tape = Tape(False)
    tape.agent.play(b"a" * 80_000, 1)
    sounds = tape.take(1.25)
    tape.agent.clear(1.5)
    sounds += tape.take(2)
    tape.agent.play(b"b" * 80_000, 3)
    sounds += tape.take(3.5, last=True)
    assert track(sounds, "agent") == QUIET * 8000 + b"a" * 4000 + QUIET * 12_000 + b"b" * 4000


@pytest.mark.parametrize("hertz", [(697, 1209), (941, 1477), (852 * 1.015, 1336 * 0.985), (770, 1633)])
@pytest.mark.parametrize("start", [0.2, 0.455, 0.475, 0.43])
def test_no_part_of_a_keys_tone_is_kept_wherever_it_falls(hertz, start):
    audio = over_hiss(QUIET * int(start * 8000) + tones(0.05, *hertz) + QUIET * 8000, 0.003)
    kept = samples(recorded(Tape(True), on_time(audio)))
    assert len(kept) == len(audio)
    assert 0 < np.abs(kept).max() < 0.02


def test_speech_is_not_taken_for_tones(voice):
    speech = voice.speak("I would like to check the balance of my savings account please")
    assert np.mean(np.frombuffer(without_tones(speech), np.uint8) == np.frombuffer(speech, np.uint8)) > 0.95


def test_the_caller_is_silent_while_a_secret_is_asked_for_and_a_moment_longer():
    tape = Tape(True)
    for at, frame in on_time(b"\x01" * 24_000):
        tape.hush(0.99 < at < 1.5, at)
        tape.hear(frame, at)
    kept = track(tape.take(3, last=True), "caller")
    assert (set(kept[:7000]), set(kept[8000:17_000]), set(kept[18_000:])) == ({1}, set(QUIET), {1})
