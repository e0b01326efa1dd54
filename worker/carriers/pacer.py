"""Cuts our audio into the messages that a carrier takes, and lets them go no faster than it has room."""

from collections import deque
from math import inf

from worker.audio import codec
from worker.audio.formats import OURS, Transcoder
from worker.carriers.wire import Codec

# A long clip is converted this much at a time, so that it holds up neither its own start nor other calls.
SLICE_BYTES = 4 * codec.RATE


class Pacer:
    def __init__(self, wire: Codec) -> None:
        self._wire = wire
        self._waiting: deque[memoryview | int] = deque()  # Our audio, and marks.
        self._ready = bytearray()
        self._transcoder = Transcoder(OURS, wire.outbound)
        self._mark: int | None = None  # It follows what is ready, which is then whole.
        self._must_clear = False
        self._playing_until = -inf

    def play(self, audio: bytes) -> None:
        view = memoryview(audio)
        self._waiting.extend(view[start : start + SLICE_BYTES] for start in range(0, len(audio), SLICE_BYTES))

    def mark(self, id: int) -> None:
        self._waiting.append(id)

    def clear(self) -> None:
        self._waiting.clear()
        self._ready.clear()
        self._transcoder.add(b"", last=True)
        self._mark, self._must_clear, self._playing_until = None, True, -inf

    @property
    def resume_at(self) -> float:
        """When to ask again, if there is audio that had to wait for room."""
        is_waiting = len(self._ready) >= self._wire.pace.least_bytes and not self._wire.is_paused
        return self._playing_until - self._wire.pace.ahead_seconds / 2 if is_waiting else inf

    def next(self, now: float) -> tuple[bytes, bool] | None:
        """A message, and whether it is binary."""
        wire, ready = self._wire, self._ready
        ahead, most, least, step = wire.pace
        if self._must_clear:
            self._must_clear = False
            return wire.clear(), False
        while self._waiting and self._mark is None and len(ready) < most + least:
            self._take(self._waiting.popleft())
        if not ready and (id := self._mark) is not None:
            self._mark = None
            return wire.mark(id), False
        size = min(len(ready), most) // step * step
        if self._mark is not None and 0 < len(ready) - size < least:
            size = len(ready) - least  # So that the last message needs no more padding.
        if size < least or wire.is_paused or self._playing_until - now > ahead:
            return None
        audio = bytes(ready[:size])
        del ready[:size]
        self._playing_until = max(self._playing_until, now) + size / wire.outbound.bytes_a_second
        return wire.media(audio), wire.is_binary

    def _take(self, item: memoryview | int) -> None:
        ready, pace = self._ready, self._wire.pace
        if not isinstance(item, int):
            ready += self._transcoder.add(bytes(item))
            return
        self._mark = item
        ready += self._transcoder.add(b"", last=True)
        if ready:
            ready += self._wire.outbound.silence * max(
                pace.least_bytes - len(ready), -len(ready) % pace.step_bytes
            )
