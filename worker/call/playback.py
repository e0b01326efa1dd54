"""What we are saying, and how much of it the caller has heard.

A clip waits, is asked for, is sent, and is heard. Only one is asked for at a time, which keeps them in
order however long each takes to render. It counts as heard when its mark returns, or when its length and a
grace period have passed. Answers about any other clip are dropped here, so stale ones change nothing.
"""

from collections import deque
from dataclasses import dataclass, field
from math import inf

from worker.call.journal import Journal, Utterance
from worker.call.vocabulary import Command, Say, StopSpeaking
from worker.graph.messages import APOLOGY, ONE_MOMENT, Phrase

MARK_GRACE_SECONDS = 1.0
VOICE_DEADLINE_SECONDS = 2.0


@dataclass(slots=True)
class _Message:
    node_id: str
    clips_left: int
    started_at: float | None = None
    heard: list[str] = field(default_factory=list)


@dataclass(slots=True)
class _Clip:
    phrase: Phrase
    message: _Message
    was_late: bool = False
    id: int = 0
    since: float = 0.0  # When it was asked for; once sent, when it can have started to play.
    seconds: float = 0.0


class Playback:
    def __init__(self, commands: list[Command], journal: Journal) -> None:
        self._commands, self._journal = commands, journal
        self._unsent: deque[_Clip] = deque()  # The first has been asked for.
        self._sent: deque[_Clip] = deque()
        self._last_id = 0

    @property
    def busy(self) -> bool:
        return bool(self._unsent or self._sent)

    @property
    def deadline(self) -> float:
        if self._sent:
            return self._sent[0].since + self._sent[0].seconds + MARK_GRACE_SECONDS
        return self._unsent[0].since + VOICE_DEADLINE_SECONDS if self._unsent else inf

    def say(self, phrases: list[Phrase], node_id: str, now: float) -> None:
        idle, message = not self._unsent, _Message(node_id, len(phrases))
        self._unsent.extend(_Clip(phrase, message) for phrase in phrases)
        if idle:
            self._ask(now)

    def sent(self, id: int, seconds: float, now: float) -> None:
        if self._unsent and self._unsent[0].id == id:
            clip = self._unsent.popleft()
            clip.since, clip.seconds = now, seconds
            self._sent.append(clip)
            if self._journal.first_audio_at is None:
                self._journal.first_audio_at = now
            self._ask(now)

    def played(self, id: int, now: float) -> None:
        # A mark also vouches for the clips before it, whose own marks may be lost.
        while self._sent and self._sent[0].id <= id <= self._sent[-1].id:
            self._finish_clip(now)

    def failed(self, id: int, now: float) -> None:
        if self._unsent and (clip := self._unsent[0]).id == id:
            self._journal.warn(f"The voice failed on node {clip.message.node_id!r}; we apologised instead.")
            if clip.phrase in (APOLOGY, ONE_MOMENT):
                self._unsent.popleft()
                self._count_off(clip.message)
            clip.phrase = APOLOGY
            self._ask(now)

    def time_out(self, now: float) -> None:
        if self._sent:
            self._journal.warn("The carrier did not confirm that a clip had played; we went by its length.")
            self._finish_clip(self._sent[0].since + self._sent[0].seconds)
        elif (clip := self._unsent[0]).was_late or not clip.phrase.personal:
            self.failed(clip.id, now)
        else:
            clip.was_late = True
            clip.message.clips_left += 1
            self._unsent.appendleft(_Clip(ONE_MOMENT, clip.message))
            self._ask(now)

    def stop(self, now: float) -> None:
        """Cuts everything short. The transcript keeps the share of the words that had time to play."""
        if not self.busy:
            return
        self._commands.append(StopSpeaking())
        while self._sent and self._sent[0].since + self._sent[0].seconds <= now:
            self._finish_clip(self._sent[0].since + self._sent[0].seconds)
        if self._sent:
            clip = self._sent[0]
            words = clip.phrase.text.split()
            self._hear(clip, " ".join(words[: int(len(words) * (now - clip.since) / clip.seconds)]))
        if self.busy:
            self._write_down((self._sent or self._unsent)[0].message, interrupted=True)
        self._sent.clear()
        self._unsent.clear()

    def _ask(self, now: float) -> None:
        if self._unsent:
            self._last_id += 1
            clip = self._unsent[0]
            clip.id, clip.since = self._last_id, now
            self._commands.append(Say(clip.id, clip.phrase))

    def _finish_clip(self, ended_at: float) -> None:
        clip = self._sent.popleft()
        self._hear(clip, clip.phrase.text)
        self._count_off(clip.message)
        # A slow voice costs the caller nothing until there is no more to play.
        if following := self._sent or self._unsent:
            following[0].since = max(following[0].since, ended_at)

    def _hear(self, clip: _Clip, text: str) -> None:
        if text:
            if clip.message.started_at is None:
                clip.message.started_at = clip.since
            clip.message.heard.append(text)

    def _count_off(self, message: _Message) -> None:
        message.clips_left -= 1
        if not message.clips_left:
            self._write_down(message, interrupted=False)

    def _write_down(self, message: _Message, interrupted: bool) -> None:
        if message.started_at is not None:
            text = " ".join(message.heard)
            self._journal.timeline.append(
                Utterance(message.started_at, "agent", message.node_id, text, interrupted)
            )
