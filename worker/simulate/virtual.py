"""Drives a session on a virtual clock, with a carrier that plays every clip on time."""

from bisect import insort
from collections import deque
from collections.abc import Callable
from math import inf

from worker.call import vocabulary as v
from worker.call.session import Session
from worker.graph.messages import Phrase

SECONDS_PER_WORD = 0.4


class VirtualCall:
    def __init__(self, session: Session, screen_seconds: float = 0) -> None:
        self.session = session
        self.now = 0.0
        self.utterance = ""  # What the recogniser would make of the caller's speech.
        self._playing_until = 0.0
        self._due: list[tuple[float, v.Input]] = []
        self.feed(v.Connected(screen_seconds))

    def feed(self, fact: v.Input) -> None:
        facts = deque([fact])
        while facts:
            for command in self.session.handle(facts.popleft(), self.now):
                facts.extend(self.obey(command))

    def say(self, words: str, seconds: float = 0) -> None:
        self.utterance = words
        self.feed(v.SpeechStarted())
        self.run(until=self.now + seconds)
        self.feed(v.SpeechEnded())

    def seconds_of(self, phrase: Phrase) -> float:
        return SECONDS_PER_WORD * len(phrase.text.split())

    def has_settled(self, since: int) -> bool:
        """Whether it is the caller's move. Hold music never stops, so once round after `since` will do."""
        session, step = self.session, self.session.step
        holding = step.awaits_event and session.journal.node_path[since:].count(step.node.id) > 1
        return session.awaits_caller or holding

    def schedule(self, at: float, fact: v.Input) -> None:
        insort(self._due, (at, fact), key=lambda due: due[0])

    def obey(self, command: v.Command) -> list[v.Input]:
        match command:
            case v.Say(id, phrase):
                seconds = self.seconds_of(phrase)
                self._playing_until = max(self._playing_until, self.now) + seconds
                self.schedule(self._playing_until, v.Played(id))
                return [v.Sent(id, seconds)]
            case v.StopSpeaking():
                self._playing_until = self.now
                self._due = [(at, fact) for at, fact in self._due if not isinstance(fact, v.Played)]
            case v.Transcribe(id):
                return [v.Transcribed(id, self.utterance)]
            case v.CallTool(id):
                return [v.Returned(id, {})]
            case v.Transfer(id):
                return [v.Transferred(id)]
        return []

    def run(self, until: float = inf, done: Callable[[], bool] = lambda: False) -> None:
        """Lets time pass until a moment, a condition, or the end of the call."""
        while not (self.session.ended or done()):
            fact_at = self._due[0][0] if self._due else inf
            due = min(fact_at, self.session.deadline)
            self.now = max(self.now, min(due, until))
            if due > until:
                return
            self.feed(self._due.pop(0)[1] if fact_at == due else v.Tick())
