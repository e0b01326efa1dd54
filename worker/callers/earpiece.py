"""The carrier's playback buffer: what the caller hears, and when. Times are seconds into the call."""

from collections import deque
from math import inf

from worker.audio import codec
from worker.audio.playout import Playout


class Earpiece:
    __slots__ = ("_marks", "_playout", "next_mark_at", "playing_until")

    def __init__(self, record: bool) -> None:
        self.playing_until, self.next_mark_at = 0.0, inf
        self._playout = Playout() if record else None
        self._marks: deque[tuple[float, str]] = deque()

    @property
    def heard(self) -> bytearray | None:
        return self._playout.audio if self._playout else None

    def play(self, audio: bytes, now: float) -> None:
        if self._playout:
            self._playout.play(audio, now)
        self.playing_until = max(self.playing_until, now) + len(audio) / codec.RATE

    def mark(self, name: str) -> None:
        self._marks.append((self.playing_until, name))
        self.next_mark_at = self._marks[0][0]

    def clear(self, now: float, returns_marks: bool = True) -> None:
        """Some carriers return the marks of discarded audio at once, and others never do."""
        self.playing_until = min(self.playing_until, now)
        self._marks = deque((now, name) for _, name in self._marks if returns_marks)
        self.next_mark_at = now
        if self._playout:
            self._playout.clear(now)

    def due_marks(self, now: float) -> list[str]:
        names = []
        while self._marks and self._marks[0][0] <= now:
            names.append(self._marks.popleft()[1])
        self.next_mark_at = self._marks[0][0] if self._marks else inf
        return names
