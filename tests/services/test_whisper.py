import pytest

from tests.sounds import hiss, over_hiss, tones
from worker.audio import codec
from worker.call.words import plain, spoken
from worker.cli.options import MODEL_DIR
from worker.services.queue import ModelQueue
from worker.services.recognisers.whisper import Whisper


@pytest.fixture(scope="module")
def hear():
    whisper = Whisper("base", MODEL_DIR, ModelQueue(1))
    return lambda audio, language="en", keywords=(): whisper.transcribe(
        codec.decode(codec.SILENCE * 1600 + audio), language, list(keywords)
    )


@pytest.mark.parametrize(
    ("language", "keywords", "detected"), [("en", [], ""), ("", [], "en"), ("en", ["UPI"], "")]
)
def test_words_come_through_a_noisy_line(hear, voice, language, keywords, detected):
    heard = hear(over_hiss(voice.speak("Please call me again tomorrow morning."), 0.005), language, keywords)
    assert (plain(heard.text)[-3:], heard.language) == (["again", "tomorrow", "morning"], detected)


@pytest.mark.parametrize(
    "noise", [hiss(1, 0.1), hiss(0.3, 0.02), tones(1, 220, 330), tones(0.3, 697, 1209)], ids=range(4)
)
def test_noise_gives_no_words(hear, noise):
    assert spoken(hear(noise).text) == ""
