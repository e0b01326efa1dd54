"""Drives a session on a virtual clock, with a carrier that plays every clip on time."""

from collections import deque
from collections.abc import Callable
from math import inf

from worker.call import vocabulary as v
from worker.call.session import Session

SECONDS_PER_WORD = 0.4


class VirtualCall:
    def __init__(self, session: Session) -> None:
        self.session = session
        self.now = 0.0
        self._marks: deque[tuple[float, int]] = deque()
        self.feed(v.Connected())

    def feed(self, fact: v.Input) -> None:
        facts = deque([fact])
        while facts:
            for command in self.session.handle(facts.popleft(), self.now):
                facts.extend(self.obey(command))

    def obey(self, command: v.Command) -> list[v.Input]:
        match command:
            case v.Say(id, phrase):
                seconds = SECONDS_PER_WORD * len(phrase.text.split())
                self._marks.append(((self._marks[-1][0] if self._marks else self.now) + seconds, id))
                return [v.Sent(id, seconds)]
            case v.StopSpeaking():
                self._marks.clear()
        return []

    def run(self, until: float = inf, done: Callable[[], bool] = lambda: False) -> None:
        """Lets time pass until a moment, a condition, or the end of the call."""
        while not (self.session.ended or done()):
            mark_at = self._marks[0][0] if self._marks else inf
            due = min(mark_at, self.session.deadline)
            self.now = max(self.now, min(due, until))
            if due > until:
                return
            self.feed(v.Played(self._marks.popleft()[1]) if mark_at == due else v.Tick())
