"""Deepgram's streaming recogniser.

A call's utterances are laid end to end on a tape, and positions are bytes along it. Audio is kept until a
final result covers it, so a new connection carries on from wherever the last one got to.
"""

import asyncio
import json
import logging
from collections import deque
from contextlib import suppress
from typing import Any
from urllib.parse import urlencode

from websockets.asyncio.client import ClientConnection, connect
from websockets.exceptions import InvalidStatus, WebSocketException

from worker import UserError
from worker.audio import codec
from worker.graph.schema import Transcriber
from worker.services import ServiceError
from worker.services.recognisers.ear import Ear, Heard

log = logging.getLogger(__name__)

KEEP_ALIVE_SECONDS = 4.0
CONNECT_SECONDS = 5.0
BACKOFF_SECONDS = (0.05, 0.2, 0.5, 1.0)
GUESS_SECONDS = 0.6
# Finalize may go unanswered. After this long, the words that we have are all that there will be.
FINALIZE_SECONDS = 1.5
SEND_BYTES = codec.RATE // 10
SLACK_BYTES = codec.RATE // 50
PAUSE_BYTES = codec.RATE // 4
MAX_TAPE_BYTES = 30 * codec.RATE


class Deepgram:
    def __init__(self, url: str, key: str, config: Transcriber) -> None:
        self._url, self._key, self._config = url.rstrip("/"), key, config

    def ear(self, language: str) -> Ear:
        return _Ear(self, language)

    def connect(self, language: str) -> connect:
        config, model = self._config, self._config.model or "nova-2"
        query = {
            "model": model,
            "language": language or "multi",
            "encoding": "mulaw",
            "sample_rate": codec.RATE,
        }
        query |= {
            "channels": 1,
            "interim_results": "true",
            "punctuate": "true",
            "endpointing": config.endpointing,
        }
        query |= {"keyterm" if model.startswith("nova-3") else "keywords": config.terms}
        return connect(
            f"{self._url}/v1/listen?{urlencode(query, doseq=True)}",
            additional_headers={"Authorization": f"Token {self._key}"},
            compression=None,
            open_timeout=CONNECT_SECONDS,
            close_timeout=1,
        )

    async def check(self) -> None:
        """Opens a stream and sends no audio, which costs nothing."""
        try:
            async with self.connect(self._config.spoken_language("")) as socket:
                await socket.send('{"type": "CloseStream"}')
        except (OSError, WebSocketException) as error:
            status = error.response.status_code if isinstance(error, InvalidStatus) else 0
            if status in (401, 402):
                raise UserError(
                    f"Deepgram refused the key with HTTP {status}. Check DEEPGRAM_API_KEY."
                ) from error
            if status in (400, 403):
                fix = "Check the transcriber's model, language and keywords."
                raise UserError(
                    f"Deepgram refused {self._config.model!r} with HTTP {status}. {fix}"
                ) from error
            log.warning("Could not check Deepgram (%s). Calls will try it anyway.", error)

    async def close(self) -> None:
        pass


class _Ear:
    def __init__(self, service: Deepgram, language: str) -> None:
        self._service, self._language = service, language
        self._tape = bytearray()  # From `_settled` on.
        self._settled = self._began = self._covered = 0
        self._finals: deque[tuple[int, int, str]] = deque(maxlen=100)
        self._guess = self._detected = ""
        self._flushes: deque[int] = deque()  # Where to send Finalize.
        self._to_send, self._heard = asyncio.Event(), asyncio.Event()
        self._task: asyncio.Task[None] | None = None
        self._socket: ClientConnection | None = None
        self._answering = False  # Since this utterance and this connection began.

    @property
    def _end(self) -> int:
        return self._settled + len(self._tape)

    def begin(self) -> None:
        self._began, self._answering = self._end, False
        self._task = self._task or asyncio.create_task(self._stay_connected())

    def add(self, pcm: bytes) -> None:
        self._tape += codec.encode(pcm)
        self._settle(self._end - MAX_TAPE_BYTES)
        if (self._end - len(pcm) // 2) // SEND_BYTES != self._end // SEND_BYTES:
            self._to_send.set()

    async def words(self, final: bool) -> Heard:
        began, end = self._began, self._end

        def text() -> str:
            finals = [
                words for start, stop, words in self._finals if stop > began + SLACK_BYTES and start < end
            ]
            return " ".join(filter(None, [*finals, self._guess if self._covered < end else ""]))

        if final:
            self._flushes.append(end)
            self._to_send.set()
        with suppress(TimeoutError):
            async with asyncio.timeout(FINALIZE_SECONDS if final else GUESS_SECONDS):
                while self._covered < end and (final or not text()):
                    self._heard.clear()
                    await self._heard.wait()
        heard = Heard(text(), self._detected)
        if final and self._covered < end:
            # A fresh connection cannot send these words again, and a hung one is replaced.
            self._finals.append((self._settled, end, self._guess))
            self._guess, answering = "", self._answering
            self._settle(end)
            if self._socket:
                self._socket.transport.abort()
            if not answering:
                raise ServiceError("Deepgram did not answer")
        return heard

    def close(self) -> None:
        if self._task:
            self._task.cancel()

    def _settle(self, position: int) -> None:
        if position > self._settled:
            del self._tape[: position - self._settled]
            self._settled, self._covered = position, max(self._covered, position)
            while self._flushes and self._flushes[0] <= position:
                self._flushes.popleft()

    async def _stay_connected(self) -> None:
        failures = 0
        while True:
            while not self._tape:
                self._to_send.clear()
                await self._to_send.wait()
            try:
                async with self._service.connect(self._language) as self._socket:
                    sender = asyncio.create_task(self._send(self._socket, origin := self._settled))
                    try:
                        async for data in self._socket:
                            if (message := json.loads(data))["type"] == "Results":
                                self._receive(message, origin)
                                failures = 0
                    finally:
                        sender.cancel()
            except (OSError, WebSocketException, ValueError, LookupError, TypeError) as error:
                if not failures:
                    log.warning("A Deepgram stream ended with %s; reconnecting", type(error).__name__)
            self._socket, self._guess, self._answering = None, "", False
            await asyncio.sleep(BACKOFF_SECONDS[min(failures, len(BACKOFF_SECONDS) - 1)])
            failures += 1

    async def _send(self, socket: ClientConnection, sent: int) -> None:
        flushed = sent
        with suppress(WebSocketException):
            while sent >= self._settled:
                flush = next((position for position in self._flushes if position > flushed), None)
                if flush is not None and flush <= sent:
                    flushed = flush
                    await socket.send('{"type": "Finalize"}')
                elif sent < self._end:
                    start, sent = sent, flush or self._end
                    await socket.send(bytes(self._tape[start - self._settled : sent - self._settled]))
                else:
                    self._to_send.clear()
                    try:
                        async with asyncio.timeout(KEEP_ALIVE_SECONDS):
                            await self._to_send.wait()
                    except TimeoutError:
                        await socket.send('{"type": "KeepAlive"}')
        socket.transport.abort()  # It fell behind the tape.

    def _receive(self, result: dict[str, Any], origin: int) -> None:
        best = result["channel"]["alternatives"][0]
        self._guess, self._answering = str(best["transcript"]), True
        self._detected = (best.get("languages") or [self._detected])[0]
        if result.get("is_final"):
            stop = origin + round((result["start"] + result["duration"]) * codec.RATE)
            if self._flushes and (result.get("from_finalize") or stop + SLACK_BYTES >= self._flushes[0]):
                stop = max(stop, self._flushes[0])
            self._finals.append((self._settled, stop := min(stop, self._end), self._guess))
            self._guess = ""
            self._settle(stop)
            if result.get("speech_final"):  # Deepgram has heard the same pause that we are about to.
                self._covered = max(self._covered, stop + PAUSE_BYTES)
        self._heard.set()
