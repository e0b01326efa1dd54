"""One timer for every caller's frames. A timer each would cost as much as sending them."""

import asyncio
import time
from collections.abc import Callable

FRAME_MS = 20

Beat = Callable[[float], None]


class Metronome:
    def __init__(self) -> None:
        self.lags: list[float] = []  # How late each beat was, in seconds. Whoever reads it empties it.
        self._slots: list[dict[Beat, None]] = [{} for _ in range(FRAME_MS)]
        self._next_ms: int | None = None

    def add(self, beat: Beat, slot: int) -> None:
        """Calls `beat` every 20 ms, with the time at which it was due."""
        self._slots[slot][beat] = None
        if self._next_ms is None:
            self._next_ms = int(time.monotonic() * 1000)
            asyncio.get_running_loop().call_soon(self._tick)

    def remove(self, beat: Beat, slot: int) -> None:
        del self._slots[slot][beat]

    def _tick(self) -> None:
        assert self._next_ms is not None
        now_ms = int(time.monotonic() * 1000)
        # Catching up a little at a time lets answers be read, and timed, in between.
        for due_ms in range(self._next_ms, min(now_ms, self._next_ms + 3) + 1):
            self._next_ms = due_ms + 1
            if slot := self._slots[due_ms % FRAME_MS]:
                self.lags.append(time.monotonic() - (due := due_ms / 1000))
                for beat in slot:
                    beat(due)
        if any(self._slots):
            asyncio.get_running_loop().call_later(0.001 if self._next_ms > now_ms else 0, self._tick)
        else:
            self._next_ms = None
