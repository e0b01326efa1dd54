"""Audio for phrases. Fixed ones are in memory before any call; personal ones render on demand."""

import asyncio
import logging
import os
import sys
import threading
from collections import deque
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import partial

from cachetools import LRUCache

from worker.audio.cache import DiskCache
from worker.audio.files import read_audio
from worker.graph.messages import Phrase
from worker.services.voice import Voices

log = logging.getLogger(__name__)

PERSONAL_CACHE_BYTES = 64_000_000

Rendering = asyncio.Future[bytes | None]


def _yield_to_calls() -> None:
    if sys.platform == "linux":  # Elsewhere, priority belongs to the whole process.
        os.setpriority(os.PRIO_PROCESS, threading.get_native_id(), 19)


class Clips:
    def __init__(self, voices: Voices, cache: DiskCache, personal_bytes: int = PERSONAL_CACHE_BYTES) -> None:
        self._voices, self._cache = voices, cache
        self._fixed: dict[Phrase, bytes] = {}
        self._personal: LRUCache[Phrase, bytes] = LRUCache(personal_bytes, getsizeof=len)
        self._waiting: dict[Phrase, set[Rendering]] = {}
        self._urgent: deque[Phrase] = deque()
        self._thread = ThreadPoolExecutor(1, "voice", _yield_to_calls)
        self._renderer: asyncio.Task[None] | None = None

    def preload(self, phrases: set[Phrase]) -> Iterator[bool]:
        """Loads fixed phrases on every core. Yields, for each, whether it had to be rendered."""
        pool = ThreadPoolExecutor(os.cpu_count())
        try:
            for phrase, (audio, rendered) in zip(phrases, pool.map(self._load, phrases), strict=True):
                self._fixed[phrase] = audio
                yield rendered
        finally:
            pool.shutdown(cancel_futures=True)
        self._cache.trim()

    def get(self, phrase: Phrase) -> bytes | None:
        return self._fixed.get(phrase) or self._personal.get(phrase)

    def render(self, phrase: Phrase, urgent: bool) -> Rendering:
        """The audio, or None if the voice fails. Cancelling withdraws the request."""
        rendering: Rendering = asyncio.get_running_loop().create_future()
        self._waiting.setdefault(phrase, set()).add(rendering)
        rendering.add_done_callback(partial(self._forget, phrase))
        if urgent:
            self._urgent.append(phrase)
        if self._renderer is None or self._renderer.done():
            self._renderer = asyncio.create_task(self._render_all())
        return rendering

    def _forget(self, phrase: Phrase, rendering: Rendering) -> None:
        if waiting := self._waiting.get(phrase):
            waiting.discard(rendering)
            if not waiting:
                del self._waiting[phrase]

    async def _render_all(self) -> None:
        while self._waiting:
            phrase = self._urgent.popleft() if self._urgent else next(iter(self._waiting))
            audio = None
            if phrase in self._waiting:
                try:
                    audio = await asyncio.get_running_loop().run_in_executor(
                        self._thread, self._speak, phrase
                    )
                except Exception as error:  # Its message may quote a caller's details.
                    log.error("The voice failed on a personal sentence with %s", type(error).__name__)
            if audio and len(audio) <= self._personal.maxsize:
                self._personal[phrase] = audio
            for rendering in self._waiting.pop(phrase, ()):
                if not rendering.done():
                    rendering.set_result(audio)
        self._urgent.clear()

    def _speak(self, phrase: Phrase) -> bytes:
        voice = self._voices.for_language(phrase.language)
        return voice.speak(voice.script(phrase.text))

    def _load(self, phrase: Phrase) -> tuple[bytes, bool]:
        if phrase.file:
            return read_audio(phrase.file), False
        voice = self._voices.for_language(phrase.language)
        path = self._cache.path(voice.script(phrase.text), voice.identity)
        if audio := self._cache.get(path):
            return audio, False
        self._cache.put(path, audio := self._speak(phrase))
        return audio, True
