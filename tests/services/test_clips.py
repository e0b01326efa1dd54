import asyncio
import os

import pytest

from tests.sounds import samples, tones
from worker.audio import codec
from worker.audio.cache import DiskCache
from worker.cli.options import MODEL_DIR
from worker.graph.messages import Phrase
from worker.services import models
from worker.services.queue import ModelQueue, Need
from worker.services.voices.clips import Clips
from worker.services.voices.piper import Piper, PiperModel

HELLO = Phrase("Hello there.")
AUDIO = tones(0.5, 440)


async def render(clips, text, need=Need.NOW):
    return b"".join([chunk async for chunk in clips.stream(Phrase(text, personal=True), need)])


@pytest.fixture(scope="module")
def piper():
    return Piper([models.DEFAULT_VOICE], MODEL_DIR, ModelQueue(1))


@pytest.fixture
def new_clips(piper, tmp_path):
    return lambda **options: Clips(piper, DiskCache(tmp_path), **options)


@pytest.fixture
def scripts(monkeypatch):
    """Everything that the voice is asked to say."""
    asked, speak = [], PiperModel.speak
    monkeypatch.setattr(
        PiperModel, "speak", lambda model, script: asked.append(script) or speak(model, script)
    )
    return asked


def test_text_voice_and_format_each_change_the_clip(tmp_path):
    keys = [("a", "v", "f"), ("b", "v", "f"), ("a", "w", "f"), ("a", "v", "g"), ("av", "", "f")]
    assert len({DiskCache(tmp_path).path(*key) for key in keys}) == 5


async def test_language_changes_the_clip(new_clips):
    assert [await new_clips().preload({Phrase("Gift", language)}) for language in ("en", "de", "../de")] == [
        1,
        1,
        0,
    ]


async def test_speech_is_rendered_once_and_sounds_the_same_from_the_cache(new_clips):
    first, second = new_clips(), new_clips()
    assert [await first.preload({HELLO}), await second.preload({HELLO})] == [1, 0]
    assert codec.decode(first.get(HELLO)) == codec.decode(second.get(HELLO))
    assert 0.5 < len(first.get(HELLO)) / codec.RATE < 2
    assert 0.1 < abs(samples(first.get(HELLO))).max() < 0.98


@pytest.mark.parametrize("keep", [0, 10, 44, 1001])
async def test_a_truncated_clip_is_rendered_again(new_clips, tmp_path, keep):
    await new_clips().preload({HELLO})
    (path,) = tmp_path.iterdir()
    path.write_bytes(path.read_bytes()[:keep])
    assert await new_clips().preload({HELLO}) == 1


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
    clips = new_clips()
    withdrawn, *wanted = (asyncio.create_task(render(clips, "You owe $5.50.")) for _ in range(3))
    await asyncio.sleep(0)
    withdrawn.cancel()
    assert await asyncio.gather(*wanted) == [clips.get(Phrase("You owe $5.50.", personal=True))] * 2
    assert scripts == ["You owe 5 dollars and 50 cents."]
    assert list(tmp_path.iterdir()) == []


async def test_what_a_caller_is_waiting_for_renders_first(new_clips, scripts):
    clips, texts = new_clips(), ("Begun", "Later", "Unwanted", "Wanted now")
    tasks = [asyncio.create_task(render(clips, text, Need.LATER)) for text in texts]
    await asyncio.sleep(0)
    tasks.pop(2).cancel()
    await asyncio.gather(render(clips, "Wanted now"), *tasks)
    assert scripts == ["Begun", "Wanted now", "Later"]


async def test_the_queue_refuses_work_that_would_be_late_anyway():
    queue = ModelQueue(1)
    results = await asyncio.gather(*(queue.run(lambda: "done") for _ in range(20)), return_exceptions=True)
    assert list(map(str, results)) == ["done"] * 13 + ["the embedded models are too busy"] * 7


async def test_personal_clips_are_bounded(new_clips):
    clips = new_clips(personal_bytes=16_000)
    for number in range(5):
        await render(clips, f"Number {number}.")
    assert [bool(clips.get(Phrase(f"Number {number}.", personal=True))) for number in (0, 4)] == [False, True]


@pytest.mark.parametrize(
    "text", ["...", "\x00", "[[ hello ]]", "😀", "word " * 150], ids=lambda text: text[:9]
)
async def test_odd_values_still_give_audio(new_clips, text):
    assert await render(new_clips(), text)
