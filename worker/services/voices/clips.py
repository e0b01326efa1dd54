"""One voice's audio for phrases. Fixed ones are in memory before any call; personal ones render on demand."""

import asyncio
import copy
from collections.abc import AsyncGenerator, Callable
from contextlib import aclosing
from typing import Protocol

from cachetools import LRUCache

from worker import UserError
from worker.audio import codec
from worker.audio.cache import DiskCache
from worker.audio.files import MAX_SECONDS, read_audio
from worker.graph.messages import Phrase
from worker.services import ServiceError
from worker.services.queue import Need

PERSONAL_CACHE_BYTES = 64_000_000


class Voice(Protocol):
    concurrency: int  # How many clips to ask for at once, ahead of any call.

    def cache_key(self, phrase: Phrase) -> tuple[str, str]:
        """The text as it will be read, and everything else that affects the sound."""

    def stream(self, phrase: Phrase, need: Callable[[], Need]) -> AsyncGenerator[bytes, None]:
        """Wire audio, as it comes."""


class _Render:
    task: asyncio.Task[None]

    def __init__(self) -> None:
        self.audio = bytearray()
        self.grown = asyncio.Event()
        self.needs: list[Need] = []  # One for each listener.
        self.error: Exception | None = None


class Clips:
    def __init__(self, voice: Voice, cache: DiskCache, personal_bytes: int = PERSONAL_CACHE_BYTES) -> None:
        self._voice, self._cache = voice, cache
        self._fixed: dict[Phrase, bytes] = {}
        self._personal: LRUCache[Phrase, bytes] = LRUCache(personal_bytes, getsizeof=len)
        self._renders: dict[Phrase, _Render] = {}

    def afresh(self) -> "Clips":
        """The same voice with no fixed phrases, for a graph whose old version's must stay as they are."""
        (clips := copy.copy(self))._fixed = {}
        return clips

    async def preload(self, phrases: set[Phrase], advance: Callable[[], None] = lambda: None) -> int:
        """Returns how many had to be rendered."""

        async def work() -> int:
            rendered = 0
            while left:
                rendered += await self._load(left.pop())
                advance()
            return rendered

        left = list(phrases)
        try:
            rendered = sum(await asyncio.gather(*(work() for _ in range(self._voice.concurrency))))
        except ServiceError as error:
            raise UserError(f"Cannot render speech: {error}. Try again, or pass --speech local.") from error
        finally:
            left.clear()
        await asyncio.to_thread(self._cache.trim)
        return rendered

    def get(self, phrase: Phrase) -> bytes | None:
        return self._fixed.get(phrase) or self._personal.get(phrase)

    async def stream(self, phrase: Phrase, need: Need) -> AsyncGenerator[bytes, None]:
        """Everyone who wants a phrase shares one render, which stops when the last of them leaves."""
        if audio := self.get(phrase):
            yield audio
            return
        if not (render := self._renders.get(phrase)):
            render = self._renders[phrase] = _Render()
            render.task = asyncio.create_task(self._render(phrase, render))
        render.needs.append(need)
        try:
            given = 0
            while given < len(render.audio) or not render.task.done():
                if fresh := bytes(render.audio[given:]):
                    given += len(fresh)
                    yield fresh
                else:
                    render.grown.clear()
                    await render.grown.wait()
            if render.error:
                raise render.error
        finally:
            render.needs.remove(need)
            if not render.needs:
                render.task.cancel()
                del self._renders[phrase]

    async def _render(self, phrase: Phrase, render: _Render) -> None:
        try:
            audio = await self._speak(phrase, render)
            if len(audio) <= self._personal.maxsize:
                self._personal[phrase] = audio
        except Exception as error:
            render.error = error
        render.grown.set()

    async def _speak(self, phrase: Phrase, render: _Render) -> bytes:
        async with aclosing(
            self._voice.stream(phrase, lambda: min(render.needs, default=Need.LATER))
        ) as chunks:
            async for chunk in chunks:
                render.audio += chunk
                render.grown.set()
                if len(render.audio) > MAX_SECONDS * codec.RATE:
                    raise ServiceError(f"it sent over {MAX_SECONDS} seconds of audio")
        if not render.audio:
            raise ServiceError("it sent no audio")
        return bytes(render.audio)

    async def _load(self, phrase: Phrase) -> bool:
        if phrase.file:
            self._fixed[phrase] = await asyncio.to_thread(read_audio, phrase.file)
            return False
        path = self._cache.path(*self._voice.cache_key(phrase))
        cached = await asyncio.to_thread(self._cache.get, path)
        self._fixed[phrase] = cached or await self._speak(phrase, _Render())
        if not cached:
            await asyncio.to_thread(self._cache.put, path, self._fixed[phrase])
        return not cached
