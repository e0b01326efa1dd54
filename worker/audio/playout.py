"""Audio on a timeline, as a carrier plays it: queued behind what is playing, and cut off by a clear."""

from worker.audio import codec


class Playout:
    def __init__(self) -> None:
        self.audio = bytearray()
        self._taken = 0

    def play(self, audio: bytes, now: float) -> None:
        self.audio += codec.SILENCE * (self._index(now) - len(self.audio)) + audio

    def clear(self, now: float) -> None:
        del self.audio[self._index(now) :]

    def take(self, now: float) -> tuple[float, bytes]:
        """What has played since the last time, and when that began."""
        at, played = self._taken / codec.RATE, bytes(self.audio[: (count := self._index(now))])
        del self.audio[:count]
        self._taken += count
        return at, played

    def _index(self, now: float) -> int:
        return max(0, round(now * codec.RATE) - self._taken)
