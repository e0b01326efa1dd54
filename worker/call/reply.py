"""A language model's reply. It starts as a draft, and nothing of it is spoken until it is accepted."""

from collections.abc import Callable

from worker.call.jobs import SENTENCE_SECONDS, Jobs
from worker.call.journal import Journal
from worker.call.playback import Message, Playback
from worker.call.prompts import Request
from worker.call.vocabulary import Chose, Prepare
from worker.graph.messages import APOLOGY, TROUBLE, Phrase


class Reply:
    def __init__(self, jobs: Jobs, playback: Playback, journal: Journal) -> None:
        self._jobs, self._playback, self._journal = jobs, playback, journal
        self._job = self._preparing = 0
        self._held: list[Phrase] = []
        self._request: Request | None = None
        self._message: Message | None = None
        self._fallback: Callable[[], list[Phrase]] = list
        self._failure = ""
        self.drafted = self.begun = False
        self._choice: Chose | None = None
        # The tool of the reply that is being heard. It runs unless that is cut short.
        self.chosen: Chose | None = None

    @property
    def active(self) -> bool:
        return self._message is not None

    def draft(self, request: Request) -> None:
        """Nothing is asked until `send`."""
        self.cancel()
        self._request, self.drafted = request, True

    def send(self, passages: list[str], now: float) -> None:
        if request := self._request:
            self._job = self._jobs.start(lambda id: request(id, passages), now + SENTENCE_SECONDS)
            self._request = None

    def accept(
        self, node_id: str, fallback: Callable[[], list[Phrase]], fixed_fallback: list[Phrase]
    ) -> None:
        self._message, self._fallback = Message(node_id, fixed_fallback or [APOLOGY]), fallback

    def generated(self, phrase: Phrase, now: float) -> None:
        if not (self.has_words or self.active):
            self._preparing = self._jobs.start(lambda id: Prepare(id, [phrase]))
        self._held.append(phrase)
        self._jobs.deadlines[self._job] = now + SENTENCE_SECONDS

    def chose(self, choice: Chose) -> None:
        self._choice = self._choice or choice

    @property
    def has_words(self) -> bool:
        return bool(self.begun or self._held)

    def finished(self, id: int, failure: str = "") -> None:
        if id == self._job:
            self._jobs.finish(id)
            self._job = 0
            self._failure = failure or ("" if self.has_words or self._choice else "its reply was empty")

    def advance(self, may_begin: bool, now: float) -> bool:
        """Speaks what there is. Returns whether anything changed."""
        message = self._message
        if not message or not (self.begun or may_begin):
            return False
        if self._held and not message.broken:
            self._playback.add(message, self._held, now)
            self._held, self.begun = [], True
        elif not (self._job or self._request) or message.broken:
            if self._failure:
                self._journal.warn(f"The language model failed on node {message.node_id!r}: {self._failure}.")
            if not (self.begun or self._choice):
                self._playback.add(message, self._fallback() or [TROUBLE], now)
            self._playback.close(message)
            self.chosen = self._choice
            self._reset()
        else:
            return False
        return True

    def cancel(self) -> None:
        if self._message:
            self._playback.write_down(self._message, interrupted=True)
        self.chosen = None
        self._reset()

    def _reset(self) -> None:
        self._jobs.cancel(self._job)
        self._jobs.cancel(self._preparing)
        self._message = self._choice = self._request = None
        self._job, self._held, self._failure, self.drafted, self.begun = 0, [], "", False, False
