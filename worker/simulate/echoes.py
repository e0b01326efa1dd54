"""What the services, the carrier and the timers did on a recorded call, to be done again for a new take."""

from collections import deque
from collections.abc import Hashable
from dataclasses import dataclass, field
from math import inf
from typing import NamedTuple

from msgspec.structs import replace

from worker.call import vocabulary as v
from worker.call.playback import CHARACTERS_PER_SECOND
from worker.call.session import Session
from worker.records.recording import encode


class Moment(NamedTuple):
    at: float
    order: float = inf  # Among the log's entries, which settles ties as the call did.

    def later(self, seconds: float) -> "Moment":
        return Moment(self.at + seconds, self.order)


@dataclass(eq=False)
class Work:
    job: v.Job
    asked_at: float
    answers: list[tuple[Moment, v.News]] = field(default_factory=list)
    is_whole: bool = False
    dropped_at: float = inf  # From here on, nothing is known of it.
    # For a clip: when it was due to end, and when its mark came or ceased to matter.
    ends_at: float = inf
    mark: Moment | None = None

    def answers_to(self, job: v.Job, now: float) -> list[tuple[Moment, v.News]]:
        """With the delays that they had."""
        return [(moment.later(now - self.asked_at), self._recast(news, job)) for moment, news in self.answers]

    def _recast(self, news: v.News, job: v.Job) -> v.News:
        if isinstance(news, v.Routed) and isinstance(job, v.Route) and isinstance(self.job, v.Route):
            names = {then.name: now.name for then, now in zip(self.job.intents, job.intents, strict=True)}
            return replace(news, id=job.id, intent=names.get(news.intent or "", news.intent))
        return replace(news, id=job.id)


class Carrier:
    """When clips end, if they play as soon as they can. It also numbers the caller's utterances."""

    def __init__(self) -> None:
        self.playing_until = 0.0
        self.utterance = 0
        self._began: float | None = None
        self._talking = False

    def observe(self, now: float, fact: v.Input, commands: list[v.Command]) -> None:
        if isinstance(fact, v.Sending):
            self._began = now
        elif isinstance(fact, v.Sent):
            start = max(self.playing_until, now if self._began is None else self._began)
            self.playing_until, self._began = max(start + fact.seconds, now), None
        elif isinstance(fact, v.SpeechStarted | v.SpeechEnded):
            self.utterance += isinstance(fact, v.SpeechStarted) and not self._talking
            self._talking = isinstance(fact, v.SpeechStarted)
        if v.StopSpeaking() in commands:
            self.playing_until, self._began = now, None

    def request(self, job: v.Job) -> Hashable:
        """What must be the same for a recorded answer to hold. An edge's target is no part of it."""
        match job:
            case v.Say(_, phrase):
                return "say", phrase.text, phrase.language, phrase.file and phrase.file.name
            case v.Transcribe(_, final):
                return "hear", self.utterance, final
            case v.Route(_, sampling, lines, turn, intents):
                return encode([sampling, lines, turn, [intent[1:] for intent in intents]])
        return encode(replace(job, id=0))


class Echoes:
    """Gathers them from an exact replay."""

    def __init__(self) -> None:
        self.works: dict[int, Work] = {}
        self._unused: dict[Hashable, deque[Work]] = {}
        self._whole: dict[Hashable, Work] = {}
        self._requests: dict[int, Hashable] = {}
        self._playing: dict[int, Work] = {}
        self._carrier = Carrier()
        # By deadline: when its timer fired, or else the last fact that came in ahead of the timer.
        self._ticks: dict[float, deque[Moment]] = {}
        self._overtaken: dict[float, Moment] = {}
        self._deadline, self._order = inf, 0
        self._characters = self._seconds = 0.0

    def observe(self, session: Session, fact: v.Input, commands: list[v.Command]) -> None:
        self._order += 1
        moment = Moment(now := session.now, self._order)
        just_after = Moment(now, self._order + 0.5)
        if now >= self._deadline and isinstance(fact, v.Tick):
            self._ticks.setdefault(self._deadline, deque()).append(moment)
        elif now >= self._deadline:
            self._overtaken[self._deadline] = just_after
        self._deadline = session.deadline
        if isinstance(fact, v.News):
            if not (work := self.works.get(fact.id)) or work.is_whole or work.dropped_at < inf:
                return
            self._carrier.observe(now, fact, [])
            self._answered(work, moment, fact)
            fact = v.Tick()
        elif isinstance(fact, v.Played) and (work := self._playing.pop(fact.id, None)):
            work.mark = moment
        self._carrier.observe(now, fact, commands)
        for command in commands:
            if isinstance(command, v.Job):
                request = self._requests[command.id] = self._carrier.request(command)
                self.works[command.id] = Work(command, now)
                self._unused.setdefault(request, deque()).append(self.works[command.id])
            elif isinstance(command, v.Cancel):
                self.works[command.id].dropped_at = now
            elif isinstance(command, v.StopSpeaking):
                for work in self._playing.values():
                    work.mark = max(just_after, Moment(work.ends_at))
                self._playing.clear()

    def take(self, request: Hashable) -> Work | None:
        return unused.popleft() if (unused := self._unused.get(request)) else None

    def whole(self, request: Hashable) -> Work | None:
        """The latest such work that was answered in full."""
        return self._whole.get(request)

    def tick(self, deadline: float) -> Moment:
        return (
            ticks[0]
            if (ticks := self._ticks.get(deadline))
            else self._overtaken.get(deadline, Moment(deadline))
        )

    def ticked(self, deadline: float) -> None:
        if ticks := self._ticks.get(deadline):
            ticks.popleft()

    def seconds_of(self, text: str) -> float:
        """How long the call's voice would take over something new."""
        return len(text) * (
            self._seconds / self._characters if self._characters else 1 / CHARACTERS_PER_SECOND
        )

    def _answered(self, work: Work, moment: Moment, news: v.News) -> None:
        work.answers.append((moment, news))
        work.is_whole = not isinstance(news, v.Sending | v.Generated | v.Chose)
        if work.is_whole:
            self._whole[self._requests[news.id]] = work
        if isinstance(news, v.Sent) and isinstance(work.job, v.Say):
            work.ends_at, self._playing[news.id] = self._carrier.playing_until, work
            if news.whole and not work.job.phrase.file:
                self._characters += len(work.job.phrase.text)
                self._seconds += news.seconds
