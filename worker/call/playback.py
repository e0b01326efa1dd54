"""What we are saying, and how much of it the caller has heard.

A clip waits, is asked for, is sent, and is heard. Only one is asked for at a time, which keeps them in
order however long each takes to render. It counts as heard when its mark returns, or when its length and a
grace period have passed.
"""

from collections import deque
from dataclasses import dataclass, field
from math import inf

from worker.call.jobs import VOICE_SECONDS, Jobs
from worker.call.journal import Journal, Utterance
from worker.call.vocabulary import Say, StopSpeaking
from worker.graph.messages import APOLOGY, ONE_MOMENT, Phrase

MARK_GRACE_SECONDS = 1.0
# A guess at a clip's length, while the voice is still making it.
CHARACTERS_PER_SECOND = 15


@dataclass(slots=True)
class Message:
    """Clips that make one line of the transcript."""

    node_id: str
    excuse: list[Phrase]  # Said in place of the rest, if the voice fails.
    parts_left: int = 1  # Its clips, and one more until it is closed.
    broken: bool = False
    started_at: float = 0.0
    heard: list[str] = field(default_factory=list)


@dataclass(slots=True, eq=False)
class _Clip:
    phrase: Phrase
    message: Message
    id: int = 0
    since: float = 0.0  # When it was asked for; once sent, when it can have started to play.
    seconds: float = 0.0

    def words_between(self, start: float, end: float) -> list[str]:
        """Whole words, supposing that they are evenly spaced."""
        words = self.phrase.text.split()
        first, last = (len(words) * min(max(0, (t - self.since) / self.seconds), 1) for t in (start, end))
        return words[int(first) : int(last)]


class Playback:
    def __init__(self, jobs: Jobs, journal: Journal) -> None:
        self._jobs, self._journal = jobs, journal
        self._unsent: deque[_Clip] = deque()
        self._sent: deque[_Clip] = deque()
        self._streaming: _Clip | None = None
        self._recent: deque[_Clip] = deque(maxlen=8)
        self.ends_at = 0.0  # When what has been sent runs out, whatever the marks say.

    @property
    def audible(self) -> bool:
        return bool(self._sent)

    @property
    def busy(self) -> bool:
        """Whether there is something to finish saying. Asking for a moment does not count."""
        return bool(self._unsent or (self._sent and self._sent[-1].phrase is not ONE_MOMENT))

    @property
    def deadline(self) -> float:
        if not self._sent:
            return self._unsent[0].since + VOICE_SECONDS if self._unsent else inf
        clip = self._sent[0]
        return inf if clip is self._streaming else clip.since + clip.seconds + MARK_GRACE_SECONDS

    def words_between(self, start: float, end: float) -> list[str]:
        return [word for clip in (*self._recent, *self._sent) for word in clip.words_between(start, end)]

    def say(self, phrases: list[Phrase], node_id: str, now: float) -> None:
        self.add(message := Message(node_id, [APOLOGY]), phrases, now)
        self.close(message)

    def add(self, message: Message, phrases: list[Phrase], now: float) -> None:
        message.parts_left += len(phrases)
        self._unsent.extend(_Clip(phrase, message) for phrase in phrases)
        self._ask(now)

    def close(self, message: Message) -> None:
        message.parts_left -= 1
        if not message.parts_left:
            self.write_down(message, interrupted=False)

    def ask_for_a_moment(self, node_id: str, now: float) -> None:
        self._unsent.appendleft(_Clip(ONE_MOMENT, Message(node_id, [])))
        self._ask(now)

    def sending(self, now: float) -> None:
        clip = self._streaming = self._start_clip(now)
        clip.seconds = len(clip.phrase.text) / CHARACTERS_PER_SECOND
        self._jobs.deadlines[clip.id] = now + 3 * clip.seconds + 2 * VOICE_SECONDS

    def sent(self, seconds: float, whole: bool, now: float) -> None:
        clip, self._streaming = self._streaming or self._start_clip(now), None
        self._jobs.finish(clip.id)
        self.ends_at += seconds
        if not whole:
            words = clip.words_between(-inf, clip.since + min(seconds, 0.99 * clip.seconds))
            clip.phrase = clip.phrase._replace(text=" ".join(words))
            self._excuse(clip.message, "it stopped part-way")
        clip.seconds = max(seconds, now - clip.since, 1e-3)
        self._ask(now)

    def played(self, id: int, now: float) -> None:
        # A mark also vouches for the clips before it, whose own marks may be lost.
        while any(clip.id == id and clip is not self._streaming for clip in self._sent):
            self._finish_clip(now)

    def failed(self, id: int, cause: str, now: float) -> None:
        if self._streaming and self._streaming.id == id:
            self.sent(0, False, now)
        elif clip := next((clip for clip in self._unsent if clip.id == id), None):
            self._unsent.remove(clip)
            self._excuse(clip.message, cause)
            self.close(clip.message)
            self._ask(now)

    def time_out(self, now: float) -> None:
        if self._sent:
            self._journal.warn("The carrier did not confirm that a clip had played; we went by its length.")
            self._finish_clip(self._sent[0].since + self._sent[0].seconds)
        else:
            self._jobs.cancel(id := self._unsent[0].id)
            self.failed(id, "it was late", now)

    def stop(self, now: float) -> None:
        """Cuts everything short. The transcript keeps the share of the words that had time to play."""
        if not (self._sent or self._unsent):
            return
        self._jobs.commands.append(StopSpeaking())
        while self._sent and (clip := self._sent[0]) is not self._streaming:
            if clip.since + clip.seconds > now:
                break
            self._finish_clip(clip.since + clip.seconds)
        if self._sent:
            clip = self._sent[0]
            self._hear(clip, " ".join(clip.words_between(-inf, min(now, clip.since + 0.99 * clip.seconds))))
            self._recent.append(clip)
        for clip in (*self._sent, *self._unsent):
            self._jobs.cancel(clip.id)
            self.write_down(clip.message, interrupted=True)
        self._sent.clear()
        self._unsent.clear()
        self._streaming, self.ends_at = None, min(self.ends_at, now)

    def write_down(self, message: Message, interrupted: bool) -> None:
        if text := " ".join(message.heard):
            self._journal.timeline.append(
                Utterance(message.started_at, "agent", message.node_id, text, interrupted)
            )
            message.heard.clear()

    def _ask(self, now: float) -> None:
        if self._unsent and not self._streaming and not (clip := self._unsent[0]).id:
            clip.id, clip.since = self._jobs.start(lambda id: Say(id, clip.phrase)), now

    def _start_clip(self, now: float) -> _Clip:
        self._sent.append(clip := self._unsent.popleft())
        clip.since, self.ends_at = now, max(self.ends_at, now)
        if self._journal.first_audio_at is None:
            self._journal.first_audio_at = now
        return clip

    def _excuse(self, message: Message, cause: str) -> None:
        """Apologises once, and drops whatever else of the message needs the voice."""
        self._journal.warn(f"The voice failed on node {message.node_id!r}: {cause}.")
        excuse = [] if message.broken else [_Clip(phrase, message) for phrase in message.excuse]
        kept = [clip for clip in self._unsent if clip.message is not message or not clip.phrase.personal]
        message.broken = True
        message.parts_left += len(excuse) + len(kept) - len(self._unsent)
        self._unsent = deque(excuse + kept)

    def _finish_clip(self, ended_at: float) -> None:
        self._recent.append(clip := self._sent.popleft())
        self._hear(clip, clip.phrase.text)
        self.close(clip.message)
        # A slow voice costs the caller nothing until there is no more to play.
        if following := self._sent or self._unsent:
            following[0].since = max(following[0].since, ended_at)

    def _hear(self, clip: _Clip, text: str) -> None:
        if text:
            if not clip.message.heard:
                clip.message.started_at = clip.since
            clip.message.heard.append(text)
