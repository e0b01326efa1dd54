"""Times what a caller would notice: the wait for each answer, and holes in the middle of a prompt."""

from collections.abc import Callable
from math import inf

# A pause longer than this means that the agent has finished, and is not between two clips.
PROMPT_GAP_SECONDS = 0.4
# One frame, which is about what a carrier's own buffering hides.
AUDIBLE_GAP_SECONDS = 0.02
# A caller who hangs up or goes on sooner than this has not given us a chance to answer.
FAIR_WAIT_SECONDS, FAIR_WAIT_AFTER_SPEECH_SECONDS = 1.0, 3.0

# Takes a kind of wait and its seconds, which are infinite if no answer came.
Observer = Callable[[str, float], None]


class Stopwatch:
    def __init__(self, observe: Observer) -> None:
        self._observe = observe
        self._asked: tuple[str, float] | None = None
        self._mid_clip = self._has_marks = False

    def ask(self, kind: str, due: float) -> None:
        self.give_up(due)
        self._asked = kind, due

    def patience(self, now: float) -> float:
        """How much longer the caller would have to wait before calling the latest input unanswered."""
        if not self._asked:
            return 0
        kind, due = self._asked
        return (
            due - now + (FAIR_WAIT_AFTER_SPEECH_SECONDS if kind == "speech_to_audio" else FAIR_WAIT_SECONDS)
        )

    def give_up(self, now: float, hung_up_on: bool = False) -> None:
        if self._asked and (hung_up_on or self.patience(now) <= 0):
            self._observe(self._asked[0], inf)
        self._asked = None

    def audio(self, now: float, playing_until: float) -> float | None:
        """Returns the wait that this audio ends, if any."""
        quiet = now - playing_until
        # A server that paces its audio goes on with the old prompt until it has noticed the key.
        continues = self._mid_clip and (self._has_marks or quiet < PROMPT_GAP_SECONDS)
        self._mid_clip = True
        if continues and quiet > AUDIBLE_GAP_SECONDS:
            self._observe("gap", quiet)
        if continues or not self._asked:
            return None
        (kind, due), self._asked = self._asked, None
        self._observe(kind, wait := max(now, playing_until) - due)
        return wait

    def clip_ended(self, by_mark: bool) -> None:
        self._mid_clip = False
        self._has_marks |= by_mark
