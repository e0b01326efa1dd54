"""Turn-taking: when speech stops us, and what becomes of a caller's turn.

Routing and a draft reply start as soon as the caller pauses. Nothing is committed until the turn is over, so
if the caller goes on, that work is simply replaced.
"""

from math import inf

from worker.call import words
from worker.call.course import Course, Phase
from worker.call.hearing import Hearing
from worker.call.journal import Journal
from worker.call.routing import Routing, Verdict
from worker.call.speaker import Speaker
from worker.call.variables import Variables
from worker.graph.messages import UNHEARD


class Turns:
    def __init__(
        self,
        course: Course,
        hearing: Hearing,
        routing: Routing,
        speaker: Speaker,
        variables: Variables,
        journal: Journal,
    ) -> None:
        self._course, self._hearing, self._routing, self._speaker = course, hearing, routing, speaker
        self._variables, self._journal = variables, journal

    @property
    def active(self) -> bool:
        return bool(self._routing.verdict) or self._hearing.active

    @property
    def deadline(self) -> float:
        over_at = self._hearing.over_at
        return min(self._hearing.check_at, over_at if over_at > self._course.now else inf)

    def answer(self, cause: str) -> None:
        """Routes on a turn that has already been counted."""
        course = self._course
        if not course.follow_rule(cause, unconditional=not course.step.intents_first):
            course.phase = Phase.WAITING
            self._deliberate(cause, "")

    def abandon(self) -> None:
        """Gives up on what the caller was saying. The transcript keeps the words that we have."""
        self._course.note("caller", self._hearing.take())
        self._routing.cancel()

    def advance(self) -> bool:
        """Makes one move, if there is one to make."""
        course, hearing, reply = self._course, self._hearing, self._speaker.reply
        if afterthought := hearing.take_afterthought():
            course.note("caller", afterthought)
            if reply.active and not reply.begun:
                course.speak()
            return True
        if self._speaker.busy:
            return self._barge_in() or reply.advance(not hearing.undecided, course.now)
        return self._deal_with_turn()

    def _barge_in(self) -> bool:
        course, hearing, speaker = self._course, self._hearing, self._speaker
        hearing.forget_nods(course.now)
        if course.step.protected or not (said := hearing.words):
            return False
        more_than = course.step.interruption_words if speaker.playback.audible else None
        if not words.interrupts(said, more_than, hearing.sure):
            return False
        speaker.stop(course.now)
        hearing.give_floor()
        course.phase = Phase.INTERRUPTED
        return True

    def _deal_with_turn(self) -> bool:
        course, hearing, verdict = self._course, self._hearing, self._routing.verdict
        said = hearing.words
        over = course.now >= hearing.over_at if said else not hearing.undecided
        if said and (over or hearing.whole) and not (verdict and verdict.words == said):
            self._deliberate("caller's turn", said)
        elif verdict and verdict.words and not said:  # A later transcript took the words back.
            self._routing.cancel()
            self._speaker.reply.cancel()
        elif verdict and over and not verdict.job:
            self._commit(verdict)
        elif not verdict and hearing.take_loss():
            self._speaker.playback.say([UNHEARD], course.step.node.id, course.now)
            course.retry("no transcript", course.position.count_turn(invalid=True), "recogniser_failed")
        elif course.phase is Phase.INTERRUPTED and not self.active:
            course.speak()
        else:
            return False
        return True

    def _deliberate(self, cause: str, said: str) -> None:
        course, step = self._course, self._course.step
        ruled = bool(said) and course.position.would_move(unconditional=not step.intents_first)
        verdict = self._routing.begin(step, cause, said, not ruled, course.now)
        verdict.since = self._hearing.paused_at if said else course.caused_at
        self._speaker.reply.cancel()
        self._speaker.look_ahead(step, said, course.now)
        if not (ruled or verdict.exit or any(e.edge.condition_type == "unconditional" for e in step.rules)):
            self._speaker.draft(step, said, course.now)

    def _commit(self, verdict: Verdict) -> None:
        course, step = self._course, self._course.step
        self._routing.cancel()
        course.caused_at = min(verdict.since, course.now)
        if verdict.words:
            course.note("caller", self._hearing.take(keep_noise=True))
            course.position.count_turn()
        if verdict.failed:
            self._journal.warn(f"On node {step.node.id!r}, {verdict.why}.")
        if not course.follow_rule(verdict.cause, unconditional=not step.intents_first):
            self._follow(verdict)
        if verdict.words and course.phase is Phase.ENTERED:
            self._hearing.new_question()

    def _follow(self, verdict: Verdict) -> None:
        course, reason = self._course, f"{verdict.cause}; {verdict.why}"
        if verdict.exit:
            for name, value in verdict.values.items():
                if not self._variables.collect(name, value):
                    self._journal.warn(f"An edge's parameter cannot set the built-in variable {name!r}.")
            course.move(verdict.exit, "intent", reason)
        elif (verdict.failed and not course.step.is_router) or not course.follow_rule(reason):
            course.decide("stay", reason)
            course.speak()
