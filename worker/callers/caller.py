"""A synthetic caller, which behaves on the socket as the carrier does."""

import asyncio
import random
import time
from collections import deque
from collections.abc import AsyncIterator, Callable, Iterator
from contextlib import asynccontextmanager, suppress
from functools import cache
from itertools import chain, repeat
from typing import Any

from websockets.asyncio.client import connect
from websockets.exceptions import ConnectionClosed, InvalidStatus, WebSocketException
from websockets.frames import CloseCode, Frame, Opcode

from worker import UserError
from worker.audio import codec
from worker.audio.formats import Format
from worker.call.secrecy import HIDDEN
from worker.callers.api import send_event
from worker.callers.earpiece import Earpiece
from worker.callers.line import FRAME_BYTES, frames
from worker.callers.metronome import FRAME_MS, Metronome
from worker.callers.peers import Peer, peer_for
from worker.callers.stopwatch import FAIR_WAIT_AFTER_SPEECH_SECONDS, PROMPT_GAP_SECONDS, Observer, Stopwatch
from worker.carriers.parameters import as_text
from worker.carriers.wire import StreamError
from worker.simulate.script import KEY_GAP_SECONDS, Action, Script

SECONDS_BETWEEN_STALLS = 1


@cache
def _header(size: int, is_binary: bool) -> bytes:
    """Of a frame whose mask is all zeros, and so leaves the message as it is."""
    return Frame(Opcode.BINARY if is_binary else Opcode.TEXT, bytes(size)).serialize(mask=True)[
        : -size - 4
    ] + bytes(4)


class BusyError(UserError):
    """The server turned the call away for want of room."""


class Caller:
    peer: Peer  # Once it dials, since the URL names the carrier.

    def __init__(
        self,
        call_id: str | None = None,
        microphone: Iterator[bytes] | None = None,
        record: bool = False,
        narrate: Callable[[float, str], None] = lambda at, what: None,
        observe: Observer = lambda kind, seconds: None,
        metronome: Metronome | None = None,
        rng: random.Random | None = None,
        jitter_ms: int = 0,
        format: Format | None = None,
        api_token: str = "",
    ) -> None:
        self._call_id, self._format, self.earpiece = call_id, format, Earpiece(record)
        self._api_token = api_token
        self.microphone = microphone or repeat(codec.SILENCE * FRAME_BYTES)
        self.agent_spoke = asyncio.Event()
        self.answer_seconds: list[float] = []  # From dialling, or the latest key or word, to the next audio.
        self._narrate, self._stopwatch = narrate, Stopwatch(observe)
        self._metronome, self._rng, self._jitter_ms = (
            metronome or Metronome(),
            rng or random.Random(),
            jitter_ms,
        )
        self._speech: deque[bytes] = deque()
        self._held: list[bytes] = []
        self._held_until = 0.0
        self._zero = time.monotonic()

    @property
    def now(self) -> float:
        return time.monotonic() - self._zero

    @asynccontextmanager
    async def dial(
        self, url: str, parameters: dict[str, Any], due: float | None = None
    ) -> AsyncIterator[None]:
        """Holds the call inside the block, which is cut short if the agent hangs up."""
        self._zero, self._url = due or time.monotonic(), url
        self.peer, texts = peer_for(url)(self._call_id, self._format), as_text(parameters)
        await self._connect(self.peer.url(url, texts))
        self._transport = self._socket.transport
        self._stopwatch.ask("first_audio", 0)
        for message in self.peer.opening(texts):
            self._send(message)
        self._metronome.add(self._beat, slot := self._rng.randrange(FRAME_MS))
        self._on_the_line = True
        try:
            with suppress(TimeoutError):
                async with asyncio.timeout(None) as line:
                    receiver = asyncio.create_task(self._receive(line))
                    yield
        finally:
            self._on_the_line = False
            self._metronome.remove(self._beat, slot)
            receiver.cancel()
            self._stopwatch.give_up(self.now)
            self.earpiece.clear(self.now)
            self._send(self.peer.stop())
            await self._socket.close()
        with suppress(asyncio.CancelledError):
            await receiver
        self._narrate(self.now, "the agent hung up" if line.expired() else "hung up")

    async def follow(self, script: Script) -> None:
        """Unless the script hangs up, stays on the line after it. Being late moves nothing else."""
        due, steps, track = self.now, deque(script.steps), script.track
        pieces = (track[at : at + FRAME_BYTES] for at in range(0, len(track) - FRAME_BYTES + 1, FRAME_BYTES))
        self.microphone = chain(pieces, self.microphone) if track else self.microphone
        while steps:
            action = steps.popleft()
            if action.verb == "hangup":
                return
            if action.verb == "repeat":
                steps = deque(script.steps)
            elif action.verb in ("wait", "at"):
                if "into" in action.details:
                    await self.agent_spoke.wait()
                    due = self.now
                seconds = self._rng.uniform(action.seconds, action.up_to or action.seconds)
                due = seconds + (due if action.verb == "wait" else 0)
                await asyncio.sleep(due - self.now)
            elif action.verb in ("press", "tap"):
                due = await self._type(action.keys.replace(HIDDEN, "0"), due, is_timed=action.verb == "press")
            else:
                await self._take_time(action)
                due = self.now
        await asyncio.Future()

    async def listen(self) -> None:
        """Waits for the agent to say something new, and to finish."""
        await self.agent_spoke.wait()
        await self._hear_out()
        self.agent_spoke.clear()

    async def _hear_out(self) -> None:
        while (quiet_at := self.earpiece.playing_until + PROMPT_GAP_SECONDS) > self.now:
            await asyncio.sleep(min(quiet_at - self.now, PROMPT_GAP_SECONDS))

    async def await_answer(self) -> None:
        """Gives the latest input its fair chance of an answer."""
        self._speech.clear()
        while 0 < self._stopwatch.patience(self.now) <= FAIR_WAIT_AFTER_SPEECH_SECONDS:
            await asyncio.sleep(0.1)

    async def say(self, audio: bytes) -> None:
        """Speaks in real time, and returns as the last frame goes."""
        self._speech.extend(frames(audio))
        while self._speech:
            await asyncio.sleep(len(self._speech) * FRAME_MS / 1000)

    def press(self, key: str, due: float | None = None) -> None:
        self._ask("key_to_audio", min(self.now, due or self.now))
        self._send(self.peer.key(key))

    def _ask(self, kind: str, due: float) -> None:
        self._stopwatch.ask(kind, due)
        if due > self.earpiece.playing_until:
            self.agent_spoke.clear()

    async def _type(self, keys: str, due: float, is_timed: bool) -> float:
        self._narrate(self.now, f"pressed {keys}")
        self._stopwatch.give_up(due)
        for number, key in enumerate(keys, 1):
            # Half a number is owed no answer, even if the caller leaves there.
            if number < len(keys) or not is_timed:
                self._send(self.peer.key(key))
            else:
                self.press(key, due)
            await asyncio.sleep((due := due + KEY_GAP_SECONDS) - self.now)
        return due

    async def _take_time(self, action: Action) -> None:
        if action.audio:
            self._narrate(self.now, f"{action.verb}s {action.text}")
            await self.say(action.audio)
        elif action.verb == "spoke":
            self._ask("speech_to_audio", self.now)
        elif action.verb == "event":
            self._narrate(self.now, f"sent the event {action.text}")
            self._ask("event_to_audio", self.now)
            await send_event(
                self._url, self._api_token, self.peer.call_id, action.text, action.details.get("with", {})
            )
        elif action.verb == "expect":  # Nodes cannot be seen from here, but the wait is the same.
            await self.await_answer()
            await self._hear_out()
        else:
            await self.listen()
        if action.verb == "silence":
            if action.seconds:
                self._stopwatch.ask("silence_error", self.earpiece.playing_until + action.seconds)
            await self.agent_spoke.wait()

    async def _connect(self, url: str) -> None:
        options = {"compression": None, "ping_interval": None, "max_size": None, "proxy": None}
        offered = [self.peer.subprotocol] if self.peer.subprotocol else None
        try:
            self._socket = await connect(url, close_timeout=2, subprotocols=offered, **options)  # type: ignore[arg-type]
        except InvalidStatus as error:
            status, why = (
                error.response.status_code,
                bytes(error.response.body).decode(errors="replace").strip(),
            )
            kind = BusyError if status in (429, 503) else UserError
            raise kind(f"The call was refused with HTTP {status}: {why:.200}") from error
        except (OSError, ValueError, WebSocketException) as error:
            why = str(error) or type(error).__name__
            raise UserError(f"Cannot connect: {why}. Is `dialgraph serve` running there?") from error

    def _send(self, message: bytes, is_binary: bool = False) -> None:
        # The library's own path costs more for a frame than the server spends on it.
        if message and not self._transport.is_closing():
            self._transport.write(_header(len(message), is_binary) + message)

    def _beat(self, due: float) -> None:
        now = due - self._zero
        if speech := self._speech:
            frame = speech.popleft()
            if not speech:
                self._ask("speech_to_audio", now)
        else:
            frame = next(self.microphone)
        if self._jitter_ms:
            self._send_with_jitter(self.peer.media(frame), now)
        else:
            self._send(self.peer.media(frame), self.peer.is_binary)
        if now >= self.earpiece.next_mark_at:
            for name in self.earpiece.due_marks(now):
                self._send(self.peer.mark(name))

    def _send_with_jitter(self, message: bytes, now: float) -> None:
        """TCP keeps order, so jitter shows as a stall and then a burst."""
        self._held.append(message)
        if now >= self._held_until:
            while self._held:
                self._send(self._held.pop(0), self.peer.is_binary)
            if self._rng.random() < FRAME_MS / 1000 / SECONDS_BETWEEN_STALLS:
                self._held_until = now + self._rng.uniform(0, self._jitter_ms + FRAME_MS) / 1000

    async def _receive(self, line: asyncio.Timeout) -> None:
        try:
            while True:
                self._hear(await self._socket.recv())
        except StreamError as error:
            raise UserError(str(error)) from error
        except ConnectionClosed as closed:
            code, why = (
                (closed.rcvd.code, closed.rcvd.reason) if closed.rcvd else (0, "the connection was lost")
            )
            if code == CloseCode.TRY_AGAIN_LATER:
                raise BusyError(f"The call was refused: {why}") from closed
            self._stopwatch.give_up(self.now, hung_up_on=True)
            if code not in (1000, 1001, 1005):
                raise UserError(f"The call was dropped: {why or code}") from closed
        finally:
            if self._on_the_line:
                line.reschedule(0)

    def _hear(self, data: str | bytes) -> None:
        heard, now, earpiece = self.peer.receive(data), self.now, self.earpiece
        if heard.event == "media":
            if (wait := self._stopwatch.audio(now, earpiece.playing_until)) is not None:
                self.answer_seconds.append(wait)
                self._narrate(now, f"the agent speaks, after {wait * 1000:.1f} ms")
            elif now > earpiece.playing_until + PROMPT_GAP_SECONDS:
                self._narrate(now, "the agent speaks")
            earpiece.play(heard.audio, now)
            self.agent_spoke.set()
            if (queued := earpiece.playing_until - now) > self.peer.buffer_seconds:
                raise self.peer.reject(f"{queued:.0f} s of audio overruns its buffer")
            return
        self._stopwatch.clip_ended(by_mark=heard.event == "mark")
        if heard.event == "mark":
            if heard.audio:  # The tail that resampling held back.
                earpiece.play(heard.audio, now)
            earpiece.mark(heard.name)
        elif heard.event == "clear":
            earpiece.clear(now, self.peer.returns_cleared_marks)
            self._send(self.peer.cleared())
            self.agent_spoke.clear()
