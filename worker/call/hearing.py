"""Gathers the caller's utterances into a turn.

An utterance is transcribed at each pause, so that its words are ready by the time the pause proves to be the
end. One that talks over us is also checked as it goes. Until some transcript says that it is only noise, an
utterance holds everything else back.
"""

from dataclasses import dataclass
from math import inf

from worker.call import words
from worker.call.jobs import TRANSCRIPT_SECONDS, Jobs
from worker.call.playback import Playback
from worker.call.vocabulary import Listen, Transcribe

CHECK_SECONDS = 0.3
# With nothing held up by it, a sound is checked only to tell a long answer from music.
IDLE_CHECK_SECONDS = 10.0
UNFINISHED_EXTRA_SECONDS = 0.9
MAX_TURN_SECONDS = 60.0
# Words that did not interrupt a prompt still answer it, if they came this close to its end.
LATE_IN_PROMPT_SECONDS = 1.0
# Nobody answers a new question this soon, so a short remark then belongs to the turn before.
AFTERTHOUGHT_STARTS_SECONDS, AFTERTHOUGHT_ENDS_SECONDS = 0.4, 1.5
ECHO_DELAY_SECONDS, ECHO_WORDS = 1.0, 3


@dataclass(slots=True, eq=False)
class _Utterance:
    started_at: float
    over_us: bool
    afterthought: bool
    check_at: float
    paused_at: float = inf
    ended_at: float = inf
    text: str | None = None
    job: int = 0
    sure: bool = False
    lost: bool = False

    @property
    def matters(self) -> bool:
        return self.text != ""

    @property
    def whole(self) -> bool:
        return self.paused_at < inf and not self.job

    @property
    def done(self) -> bool:
        return self.ended_at < inf and not self.job


class Hearing:
    def __init__(self, jobs: Jobs, playback: Playback) -> None:
        self._jobs, self._playback = jobs, playback
        self._utterances: list[_Utterance] = []
        self._open: _Utterance | None = None
        self._echoes = False
        self._question_at = -inf  # When the node that a spoken turn led to became audible.

    @property
    def active(self) -> bool:
        """Whether the caller may have said something that we have not dealt with."""
        return any(u.matters or (u.job and u.ended_at < inf) for u in self._utterances)

    @property
    def has_floor(self) -> bool:
        return bool(self._open and self._open.matters)

    @property
    def undecided(self) -> bool:
        return any(u.matters and not u.done for u in self._utterances)

    @property
    def words(self) -> str:
        return " ".join(u.text for u in self._utterances if u.text and not u.afterthought)

    @property
    def sure(self) -> bool:
        return any(u.sure for u in self._utterances if u.text)

    @property
    def whole(self) -> bool:
        """Whether the caller is quiet, and `words` has all that they said."""
        return all(u.whole for u in self._utterances if u.matters)

    @property
    def paused_at(self) -> float:
        return max(u.paused_at for u in self._utterances if u.text)

    @property
    def over_at(self) -> float:
        """When `words` becomes final, unless the caller goes on."""
        if not (text := self.words):
            return inf
        ended_at = max(u.ended_at for u in self._utterances if u.text) if not self.undecided else inf
        extra = UNFINISHED_EXTRA_SECONDS if words.is_unfinished(text) else 0
        return min(ended_at + extra, self.limit_at)

    @property
    def limit_at(self) -> float:
        return self._utterances[0].started_at + MAX_TURN_SECONDS

    @property
    def check_at(self) -> float:
        utterance = self._open
        return utterance.check_at if utterance and not utterance.job and utterance.paused_at == inf else inf

    def started(self, listening: bool, speaking: bool, now: float) -> None:
        if self._open:
            self._open.paused_at = inf
        elif listening:
            afterthought = speaking and now < self._question_at + AFTERTHOUGHT_STARTS_SECONDS
            check_at = now + (CHECK_SECONDS if speaking or self._utterances else IDLE_CHECK_SECONDS)
            self._open = _Utterance(now, self._playback.audible, afterthought, check_at)
            self._utterances.append(self._open)
            self._jobs.commands.append(Listen(True))

    def paused(self, now: float) -> None:
        if self._open and self._open.paused_at == inf:
            self._transcribe(self._open, True, now)
            self._open.paused_at = now

    def ended(self, now: float) -> None:
        if self._open:
            self.paused(now)
            self._open.ended_at, self._open = now, None
            self._drop_noise()

    def check(self, now: float) -> None:
        if self._open:
            self._transcribe(self._open, False, now)

    def transcribed(self, id: int, text: str | None, sure: bool, now: float) -> bool:
        """`text` is None if the recogniser failed. Returns whether the job was ours."""
        if utterance := next((u for u in self._utterances if u.job == id), None):
            self._jobs.finish(id)
            utterance.job, utterance.sure, utterance.lost = 0, sure, text is None
            utterance.over_us |= self._playback.audible
            if text and utterance.over_us:
                text = self._without_echo(text, utterance, now)
            utterance.text = (utterance.text or "") if text is None else words.spoken(text)
            utterance.afterthought &= not words.is_urgent(utterance.text)
            utterance.check_at = max(
                utterance.check_at, now + max(CHECK_SECONDS, (now - utterance.started_at) / 3)
            )
        self._drop_noise()
        return utterance is not None

    def give_floor(self) -> None:
        if self._open:
            self._open.check_at = inf

    def new_question(self) -> None:
        self._question_at = inf

    def question_audible(self, now: float) -> None:
        self._question_at = min(self._question_at, now)

    def take_afterthought(self) -> str | None:
        utterance = next((u for u in self._utterances if u.afterthought and u.done), None)
        if utterance:
            self._utterances.remove(utterance)
        return utterance.text if utterance else None

    def take_loss(self) -> bool:
        """Whether the caller said something, and the recogniser gave us none of it."""
        if lost := bool(self._utterances) and all(u.done and not u.text for u in self._utterances):
            self._utterances.clear()
        return lost

    def forget_nods(self, now: float) -> None:
        recent = now - LATE_IN_PROMPT_SECONDS
        self._utterances = [u for u in self._utterances if not u.done or u.paused_at >= recent]

    def take(self, keep_noise: bool = False) -> str:
        """Ends the turn. A noise that is still going may yet turn into words for the next one."""
        text = " ".join(u.text for u in self._utterances if u.text)
        if self._open and (self._open.matters or not keep_noise):
            self._jobs.commands.append(Listen(False))
            self._open = None
        for utterance in (u for u in self._utterances if u is not self._open):
            self._jobs.cancel(utterance.job)
        self._utterances = [self._open] if self._open else []
        self._question_at = -inf
        return text

    def _transcribe(self, utterance: _Utterance, final: bool, now: float) -> None:
        utterance.afterthought &= now < self._question_at + AFTERTHOUGHT_ENDS_SECONDS
        self._jobs.cancel(utterance.job)
        utterance.job = self._jobs.start(lambda id: Transcribe(id, final), now + TRANSCRIPT_SECONDS)

    def _without_echo(self, text: str, utterance: _Utterance, now: float) -> str:
        # "Yes" over "say yes or no" is an answer, unless this line has already shown an echo.
        at_least = ECHO_WORDS if utterance.paused_at < inf and not self._echoes else 1
        ours = self._playback.words_between(utterance.started_at - ECHO_DELAY_SECONDS, now + 0.5)
        rest = words.without_echo(text, ours, at_least)
        self._echoes |= len(text.split()) - len(rest.split()) >= ECHO_WORDS
        return rest

    def _drop_noise(self) -> None:
        self._utterances = [u for u in self._utterances if u.text or u.lost or not u.done]
