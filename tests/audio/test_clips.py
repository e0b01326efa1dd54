import asyncio
import os

import pytest

from tests.sounds import samples, tones
from worker.audio import codec
from worker.audio.cache import DiskCache
from worker.graph.messages import Phrase
from worker.runtime.clips import Clips
from worker.services.voice import Voices

HELLO = Phrase("Hello there.")
AUDIO = tones(0.5, 440)


def personal(text):
    return Phrase(text, personal=True)


@pytest.fixture
def new_clips(voice, tmp_path):
    return lambda **options: Clips(Voices([voice]), DiskCache(tmp_path), **options)


@pytest.fixture
def scripts(voice, monkeypatch):
    """Everything that the voice is asked to say."""
    asked, speak = [], voice.speak
    monkeypatch.setattr(voice, "speak", lambda script: asked.append(script) or speak(script))
    return asked


def test_text_voice_and_format_each_change_the_clip(tmp_path):
    keys = [("a", "v", "f"), ("b", "v", "f"), ("a", "w", "f"), ("a", "v", "g"), ("av", "", "f")]
    assert len({DiskCache(tmp_path).path(*key) for key in keys}) == 5


def test_language_changes_the_clip(new_clips):
    assert list(new_clips().preload({Phrase("Gift", "en")})) == [True]
    assert list(new_clips().preload({Phrase("Gift", "de")})) == [True]


def test_speech_is_rendered_once_and_sounds_the_same_from_the_cache(new_clips):
    first, second = new_clips(), new_clips()
    assert [*first.preload({HELLO}), *second.preload({HELLO})] == [True, False]
    assert codec.decode(first.get(HELLO)) == codec.decode(second.get(HELLO))
    assert 0.5 < len(first.get(HELLO)) / codec.RATE < 2
    assert 0.1 < abs(samples(first.get(HELLO))).max() < 0.98


@pytest.mark.parametrize("keep", [0, 10, 44, 1001])
def test_a_truncated_clip_is_rendered_again(new_clips, tmp_path, keep):
    list(new_clips().preload({HELLO}))
    (path,) = tmp_path.iterdir()
    path.write_bytes(path.read_bytes()[:keep])
    assert list(new_clips().preload({HELLO})) == [True]


def test_an_interrupted_write_leaves_nothing(tmp_path, monkeypatch):
    def full_disk(_):
        raise OSError("No space left on device")

    monkeypatch.setattr(os, "fsync", full_disk)
    cache = DiskCache(tmp_path)
    with pytest.raises(OSError, match="No space"):
        cache.put(cache.path("a", "v"), AUDIO)
    assert list(tmp_path.iterdir()) == []


def test_the_disk_cache_drops_the_least_recently_used_and_only_its_own(tmp_path):
    (tmp_path / "mine.wav").write_bytes(bytes(50_000))
    cache = DiskCache(tmp_path, max_bytes=20_000)
    for age, text in enumerate("abc"):
        cache.put(path := cache.path(text, "v"), AUDIO)
        os.utime(path, (age, age))
    cache.get(cache.path("a", "v"))
    cache.trim()
    assert set(tmp_path.iterdir()) == {tmp_path / "mine.wav", cache.path("a", "v"), cache.path("c", "v")}


async def test_concurrent_misses_share_one_render_that_stays_off_the_disk(new_clips, scripts, tmp_path):
    clips, phrase = new_clips(), personal("You owe $5.50.")
    withdrawn, *wanted = (clips.render(phrase, urgent=True) for _ in range(3))
    withdrawn.cancel()
    assert await asyncio.gather(*wanted) == [clips.get(phrase)] * 2
    assert scripts == ["You owe 5 dollars and 50 cents."]
    assert list(tmp_path.iterdir()) == []


async def test_what_a_caller_is_waiting_for_renders_first(new_clips, scripts):
    clips = new_clips()
    later, unwanted = (clips.render(personal(text), urgent=False) for text in ("Later", "Unwanted"))
    unwanted.cancel()
    await asyncio.gather(later, clips.render(personal("Now"), urgent=True))
    assert scripts == ["Now", "Later"]


async def test_personal_clips_are_bounded(new_clips):
    clips, phrases = new_clips(personal_bytes=16_000), [personal(f"Number {n}.") for n in range(5)]
    for phrase in phrases:
        await clips.render(phrase, urgent=True)
    assert (clips.get(phrases[0]), bool(clips.get(phrases[-1]))) == (None, True)


@pytest.mark.parametrize("text", ["...", "\x00", "[[ hˈɛloʊ ]]", "😀", "word " * 150])  # noqa: RUF001
async def test_odd_values_still_give_audio(new_clips, text):
    assert await new_clips().render(personal(text), urgent=True)
