"""The silence timer. It runs from the end of playback, and a talking caller holds it."""

from math import inf

# Music and television sound like a caller who never stops, so the hold has a limit.
MAX_HOLD_SECONDS = 15.0


class Silence:
    def __init__(self) -> None:
        self._since = 0.0
        self._speaking_since: float | None = None
        self._spoke_until = 0.0
        self._spoken_seconds = 0.0

    def restart(self, now: float) -> None:
        self._since = now

    def speech_started(self, now: float) -> None:
        if self._speaking_since is None:
            self._speaking_since = now

    def speech_ended(self, now: float) -> None:
        if self._speaking_since is not None:
            self._spoken_seconds = self.spoken_seconds(now)
            self._speaking_since, self._spoke_until = None, now

    def spoken_seconds(self, now: float) -> float:
        return self._spoken_seconds + (0 if self._speaking_since is None else now - self._speaking_since)

    def deadline(self, seconds: float) -> float:
        if not seconds:
            return inf
        quiet_since = max(self._since, self._spoke_until) if self._speaking_since is None else inf
        return min(quiet_since, self._since + MAX_HOLD_SECONDS) + seconds
