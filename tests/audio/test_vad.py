import pytest

from tests.sounds import frames, hiss, over_hiss, samples, tones, wire
from worker.audio import codec
from worker.audio.vad import Track, Voicing

QUIET = codec.SILENCE * codec.RATE


@pytest.fixture(scope="module")
def speech(voice):
    return voice.speak("Hold on, I am looking for my card.")


def listen(silero, audio, size=160):
    """When the verdict changed, and how many windows the model saw."""
    track, changes, windows = Track(), [], 0
    for number, frame in enumerate(frames(audio, size), 1):
        track.add(frame)
        while track.ready:
            (probability,), (track.state,) = silero.run(track.take_window(), [track.state])
            windows += 1
            changes += (
                [number * size / codec.RATE]
                if track.judge(probability) in (Voicing.STARTED, Voicing.ENDED)
                else []
            )
    return changes, windows


@pytest.mark.parametrize("size", [160, 80, 800])
@pytest.mark.parametrize(("gain", "noise"), [(1, 0), (0.1, 0.001), (1, 0.02)])
def test_speech_is_found_from_its_start_to_its_end(silero, speech, gain, noise, size):
    audio = over_hiss(QUIET * 3 + wire(samples(speech) * gain) + QUIET * 2, noise)
    changes, _ = listen(silero, audio, size)
    assert 3 < changes[0] < 3.4
    assert len(changes) % 2 == 0
    assert 0 < changes[-1] - (3 + len(speech) / codec.RATE) + 0.3 < 1


@pytest.mark.parametrize(
    "noise",
    [hiss(8, 0.003), hiss(8, 0.1), tones(8, 50, 150), (tones(0.15, 697, 1209) + QUIET[:1200]) * 20, QUIET],
    ids=["hiss", "loud hiss", "hum", "keypad tones", "silence"],
)
def test_noise_is_not_speech(silero, noise):
    assert listen(silero, QUIET + noise)[0] == []


def test_the_gate_spares_the_model_a_steady_noise(silero):
    assert listen(silero, hiss(60, 0.002))[1] == 0
    assert listen(silero, hiss(60, 0.1))[1] < 80


def test_a_batch_gives_each_call_its_own_answer(silero, speech):
    windows = [codec.decode(audio[4000:4288]) for audio in (speech, hiss(1, 0.1), QUIET)]
    states = [Track().state] * 3
    alone = [silero.run(window, states[:1])[0][0] for window in windows]
    assert silero.run(b"".join(windows), states)[0] == pytest.approx(alone, abs=1e-4)
