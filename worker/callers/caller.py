"""A synthetic caller, which behaves on the socket as the carrier does."""

import asyncio
import time
from collections import deque
from collections.abc import AsyncIterator, Callable, Iterator
from contextlib import asynccontextmanager, suppress
from itertools import repeat

from websockets.asyncio.client import connect
from websockets.asyncio.server import broadcast
from websockets.exceptions import ConnectionClosed, InvalidStatus, WebSocketException

from worker import UserError
from worker.audio import codec
from worker.callers.earpiece import Earpiece
from worker.callers.script import Action
from worker.callers.twilio import TwilioPeer
from worker.carriers.wire import StreamError

FRAME_SECONDS = 0.02
FRAME_BYTES = int(FRAME_SECONDS * codec.RATE)
KEY_GAP_SECONDS = 0.15
# A pause longer than this means that the agent has finished, and is not between two clips.
PROMPT_GAP_SECONDS = 0.4


class Caller:
    def __init__(
        self,
        call_id: str | None = None,
        microphone: Iterator[bytes] | None = None,
        record: bool = False,
        narrate: Callable[[float, str], None] = lambda at, what: None,
    ) -> None:
        self.peer, self.earpiece = TwilioPeer(call_id), Earpiece(record)
        self.microphone = microphone or repeat(codec.SILENCE * FRAME_BYTES)
        self.answer_seconds: list[
            float
        ] = []  # From connecting, or the latest key or word, to the next audio.
        self.worst_lag_seconds = 0.0  # How late our own frames have been.
        self._narrate = narrate
        self._speech: deque[bytes] = deque()
        self._zero = time.monotonic()
        self._asked_at: float | None = 0.0
        self.agent_spoke = asyncio.Event()

    @property
    def now(self) -> float:
        return time.monotonic() - self._zero

    @asynccontextmanager
    async def dial(self, url: str, parameters: dict[str, str]) -> AsyncIterator[None]:
        """Holds the call inside the block, which is cut short if the agent hangs up."""
        try:
            self._socket = await connect(url, compression=None, ping_interval=None, max_size=None, proxy=None)
        except InvalidStatus as error:
            why = bytes(error.response.body).decode(errors="replace").strip()
            raise UserError(
                f"The call was refused with HTTP {error.response.status_code}: {why:.200}"
            ) from error
        except (OSError, ValueError, WebSocketException) as error:
            raise UserError(f"Cannot connect: {error}. Is `dialgraph serve` running there?") from error
        self._zero = time.monotonic()
        for message in self.peer.opening(parameters):
            self._send(message)
        self._send_frame(0)
        try:
            with suppress(TimeoutError):
                async with asyncio.timeout(None) as line:
                    receiver = asyncio.create_task(self._receive(line))
                    yield
        finally:
            self._frames.cancel()
            receiver.cancel()
            self.earpiece.clear(self.now)
            self._send(self.peer.stop())
            await self._socket.close()
        with suppress(asyncio.CancelledError):
            await receiver
        self._narrate(self.now, "the agent hung up" if line.expired() else "hung up")

    async def follow(self, script: list[Action]) -> None:
        """Unless the script hangs up, stays on the line after it."""
        for action in script:
            if action.verb == "hangup":
                return
            if action.verb == "listen":
                await self.listen()
            await asyncio.sleep(action.seconds)
            if action.keys:
                self._narrate(self.now, f"pressed {action.keys}")
            for key in action.keys:
                self.press(key)
                await asyncio.sleep(KEY_GAP_SECONDS)
            if action.audio:
                self._narrate(self.now, f"{action.verb}s {action.text}")
                await self.say(codec.without_trailing_silence(action.audio))
        await asyncio.Future()

    async def listen(self) -> None:
        """Waits for the agent to say something new, and to finish."""
        await self.agent_spoke.wait()
        while (quiet_at := self.earpiece.playing_until + PROMPT_GAP_SECONDS) > self.now:
            await asyncio.sleep(min(quiet_at - self.now, PROMPT_GAP_SECONDS))
        self.agent_spoke.clear()

    async def say(self, audio: bytes) -> None:
        """Speaks in real time, and returns as the last frame goes."""
        audio += codec.SILENCE * (-len(audio) % FRAME_BYTES)
        self._speech.extend(audio[start : start + FRAME_BYTES] for start in range(0, len(audio), FRAME_BYTES))
        while self._speech:
            await asyncio.sleep(len(self._speech) * FRAME_SECONDS)

    def press(self, key: str, due: float | None = None) -> None:
        self._asked_at = self.now if due is None else due
        self._send(self.peer.key(key))

    def _send(self, message: bytes) -> None:
        broadcast([self._socket], message, text=True)  # The one way to send without a task switch.

    def _send_frame(self, number: int) -> None:
        now = self.now
        self.worst_lag_seconds = max(self.worst_lag_seconds, now - number * FRAME_SECONDS)
        if len(self._speech) == 1:
            self._asked_at = number * FRAME_SECONDS
        self._send(self.peer.media(self._speech.popleft() if self._speech else next(self.microphone)))
        for name in self.earpiece.due_marks(now):
            self._send(self.peer.mark(name))
        delay = (number + 1) * FRAME_SECONDS - now
        self._frames = asyncio.get_running_loop().call_later(delay, self._send_frame, number + 1)

    async def _receive(self, line: asyncio.Timeout) -> None:
        try:
            while True:
                self._hear(await self._socket.recv(decode=False))
        except StreamError as error:
            raise UserError(str(error)) from error
        except ConnectionClosed as closed:
            if not closed.rcvd or closed.rcvd.code not in (1000, 1001, 1005):
                why = closed.rcvd.reason if closed.rcvd else "the connection was lost"
                raise UserError(f"The call was dropped: {why}") from closed
        finally:
            if not self._frames.cancelled():
                line.reschedule(0)

    def _hear(self, data: bytes) -> None:
        message, now = self.peer.receive(data), self.now
        if message.media:
            if self._asked_at is not None:
                self.answer_seconds.append(now - self._asked_at)
                self._narrate(now, f"the agent speaks, after {self.answer_seconds[-1] * 1000:.1f} ms")
            elif now > self.earpiece.playing_until + PROMPT_GAP_SECONDS:
                self._narrate(now, "the agent speaks")
            self._asked_at = None
            self.earpiece.play(message.media.payload, now)
            self.agent_spoke.set()
        elif message.mark:
            self.earpiece.mark(message.mark.name)
        else:
            self.earpiece.clear(now)
            self.agent_spoke.clear()
