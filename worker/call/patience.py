"""When a caller who is waiting for us should hear "one moment"."""

from math import inf

FIRST_SECONDS, AGAIN_SECONDS = 2.5, 5.0
# Both give way to this. The caller's silence began before we knew that it was our move: at their last word
# or key, or when our audio ran out.
MAX_QUIET_SECONDS = 4.0
# An answer that is nearly ready is better than a plea for time.
GRACE_SECONDS = 0.4


class Patience:
    def __init__(self, endpointing_seconds: float) -> None:
        self.deadline = inf
        self._endpointing_seconds = endpointing_seconds
        self._asked_at = -inf
        self._spoke_until = self._waiting_since = 0.0

    def speech_started(self) -> None:
        self._spoke_until = inf

    def speech_ended(self, now: float) -> None:
        self._spoke_until = now - self._endpointing_seconds

    def restart(self, now: float) -> None:
        """Whatever quiet came before was not a wait for us."""
        self._waiting_since = now

    def wait(self, audio_ended_at: float, now: float) -> None:
        limit = max(audio_ended_at, self._spoke_until, self._waiting_since) + MAX_QUIET_SECONDS
        usual = max(now + FIRST_SECONDS, self._asked_at + AGAIN_SECONDS)
        self.deadline = min(self.deadline, usual, max(limit, now + GRACE_SECONDS))

    def asked(self, now: float) -> None:
        self.deadline, self._asked_at = inf, now
