"""A recorded caller meets an edited graph.

Everything happens when it did, moved by as much as its cause has moved. So a call that the edit does not
touch goes exactly as it went.
"""

from dataclasses import dataclass
from heapq import heappop, heappush
from itertools import count, zip_longest
from math import inf
from operator import itemgetter

from worker import UserError
from worker.call import vocabulary as v
from worker.call.secrecy import UnknownOutcomeError
from worker.call.session import Session
from worker.graph.agent import Agent
from worker.records.recording import Entry, Recording
from worker.records.rerun import rerun
from worker.services.mind import Question
from worker.simulate.asking import Ask
from worker.simulate.cues import Move, Moves, Prompt, Prompts
from worker.simulate.echoes import Carrier, Echoes, Moment, Work

# A move this early in a prompt was made without hearing it, so the prompt's length is nothing to it.
TYPE_AHEAD_SECONDS = 0.5
# Work that the call dropped is taken to be dropped again, if that comes within this much of when it did.
SLACK_SECONDS = 0.05


class _StuckError(Exception):
    """The recording does not say what would have happened."""


@dataclass
class Comparison:
    before: Session
    after: Session
    change: str = ""  # Where the two part. It is the same for all calls that part in the same way.
    stuck: str = ""


def compare(recording: Recording, agent: Agent, ask: Ask | None = None) -> Comparison:
    def observe(session: Session, fact: v.Input, commands: list[v.Command]) -> None:
        moves.observe(session, fact, commands)
        echoes.observe(session, fact, commands)

    moves, echoes = Moves(), Echoes()
    if (run := rerun(recording, observe)).difference or not recording.entries:
        raise UserError(f"it does not replay on its own graph: {run.difference or 'its log is empty'}")
    before = run.session
    if not recording.has_ending:  # The log stops, and so must the take.
        before.abort(before.end_reason or "unfinished")
        moves.add(v.Disconnected(before.end_reason or ""), before.now + 1e-6)
    take = _Take(after := recording.session(agent), before.journal.node_path, moves.all, echoes, ask)
    after.secrecy.given = before.secrecy.found
    comparison = Comparison(before, after)
    try:
        take.run(recording.entries[0])
    except (_StuckError, UnknownOutcomeError) as error:
        comparison.stuck = f"on {after.step.node.id}, {error}"
    if take.has_parted or not comparison.stuck:
        comparison.change = _change(before, after)
    return comparison


def _change(before: Session, after: Session) -> str:
    path = before.journal.node_path
    for index, (then, now) in enumerate(zip_longest(path, after.journal.node_path)):
        if then != now:
            was = f"ended ({before.end_reason})" if then is None else f"went to {then}"
            is_now = f"ends ({after.end_reason})" if now is None else f"goes to {now}"
            return f"{f'after {path[index - 1]}' if index else 'at the start'}: {was}, now {is_now}"
    if before.end_reason != after.end_reason:
        return f"on {path[-1]}: ended ({before.end_reason}), now ends ({after.end_reason})"
    (old, to), (new, to_now) = map(
        itemgetter("node_extracted_data", "transferred_to"), (before.outcome(), after.outcome())
    )
    if to != to_now:
        return f"on {path[-1]}: was transferred to {to}, now to {to_now}"
    names = sorted(name for name in old | new if old.get(name) != new.get(name))
    return f"on the same path, collects {', '.join(names)} differently" if names else ""


class _Take:
    def __init__(
        self, session: Session, path: list[str], moves: list[Move], echoes: Echoes, ask: Ask | None
    ) -> None:
        self._session, self._path, self._moves, self._echoes, self._ask = (
            session,
            path,
            moves[::-1],
            echoes,
            ask,
        )
        self._prompts, self._carrier = Prompts(), Carrier()
        self._due: list[tuple[Moment, int, v.Input]] = []
        self._serial = count()
        self._clips: dict[int, Work] = {}
        self._unanswered: dict[
            int, tuple[v.Job, float]
        ] = {}  # With when the recording stops telling of each.
        self._counterparts: dict[Prompt, Prompt] = {}
        self._speech_shift = 0.0
        self._compared = 0
        self.has_parted = False

    def run(self, opening: Entry) -> None:
        session = self._session
        self._feed(opening.fact, opening.at)
        while not session.ended:
            move = (
                Moment(self._time_of(self._moves[-1]), self._moves[-1].order) if self._moves else Moment(inf)
            )
            news, tick = self._due[0][0] if self._due else Moment(inf), self._echoes.tick(session.deadline)
            first = min(move, news, tick)
            if self._improvise(first.at):
                continue
            now = max(session.now, first.at)
            if first is move:
                made = self._moves.pop()
                if isinstance(made.fact, v.SpeechStarted) and not made.continues:
                    self._speech_shift = now - made.at
                self._feed(made.fact, now)
            elif first is news:
                if not isinstance(fact := heappop(self._due)[2], v.Answer) or self._is_wanted(fact.id):
                    self._feed(fact, now)
            else:
                self._echoes.ticked(session.deadline)
                self._feed(v.Tick(), now)

    def _feed(self, fact: v.Input, now: float) -> None:
        commands = self._session.handle(fact, now)
        self._prompts.observe(self._session, fact, commands)
        self._carrier.observe(now, fact, commands)
        path, seen = self._session.journal.node_path, self._compared
        self.has_parted |= path[seen:] != self._path[seen : len(path)]
        self._compared = len(path)
        if isinstance(fact, v.Sent):
            self._await_mark(fact.id)
        for job in (job for job in commands if isinstance(job, v.Job) and not isinstance(job, v.Prepare)):
            if work := self._echoes.take(self._carrier.request(job)):
                self._echo(work, job)
            if not (work and work.is_whole):
                self._unanswered[job.id] = job, work.dropped_at + (now - work.asked_at) if work else -inf

    def _echo(self, work: Work, job: v.Job) -> None:
        self._clips[job.id] = work
        for moment, news in work.answers_to(job, self._session.now):
            self._schedule(moment, news)

    def _await_mark(self, id: int) -> None:
        work, ends_at = self._clips.pop(id, None), self._carrier.playing_until
        if not work or work.ends_at == inf:
            self._schedule(Moment(ends_at), v.Played(id))
        elif work.mark:
            self._schedule(work.mark.later(ends_at - work.ends_at), v.Played(id))

    def _schedule(self, moment: Moment, fact: v.Input) -> None:
        heappush(self._due, (moment, next(self._serial), fact))

    def _is_wanted(self, id: int) -> bool:
        return self._session.seconds_left(id) is not None

    def _improvise(self, before: float) -> bool:
        """Answers a job that the session will still be waiting for, and that the call never saw answered."""
        for id, (job, known_until) in list(self._unanswered.items()):
            is_draft = isinstance(job, v.Generate) and not self._session.speaking
            if not self._is_wanted(id):
                del self._unanswered[id]
            elif known_until + SLACK_SECONDS < before and not is_draft:
                del self._unanswered[id]
                began = self._clips.pop(id, None)
                for delay, news in self._other_answers(job, is_begun=bool(began and began.answers)):
                    self._schedule(Moment(max(self._session.now, known_until) + delay), news)
                return True
        return False

    def _other_answers(self, job: v.Job, is_begun: bool) -> list[tuple[float, v.News]]:
        work = self._echoes.whole(self._carrier.request(job))
        if isinstance(job, v.Transcribe):
            work = work or self._echoes.whole(self._carrier.request(v.Transcribe(0, not job.final)))
        if isinstance(job, v.Say):
            last = work.answers[-1][1] if work else None
            whole = isinstance(last, v.Sent) and last.whole and last.seconds
            return [(0, v.Sent(job.id, whole or self._echoes.seconds_of(job.phrase.text)))]
        if is_begun:
            return [(0, v.Finished(job.id))]
        if work:
            return [(moment.at, news) for moment, news in work.answers_to(job, 0)]
        if isinstance(job, v.Transfer):
            return [(0, v.Transferred(job.id))]
        if isinstance(job, v.CallTool):
            raise _StuckError(
                f"the request to {job.tool} is not one that the call made, and real tools never run"
            )
        if not isinstance(job, Question):
            raise _StuckError("the caller speaks, and the call did not transcribe those words")
        if not self._ask:
            kind = {v.Route: "routing", v.Generate: "reply", v.Retrieve: "retrieval"}[type(job)]
            raise _StuckError(
                f"the {kind} request is not one that the call made; --ask puts it to a live model"
            )
        return self._ask(self._session.agent, job)

    def _time_of(self, move: Move) -> float:
        if move.continues or not (then := move.prompt):
            return move.at + (self._speech_shift if move.continues else 0)
        if not (now := self._counterpart(then)):
            return inf
        if not move.during:
            return move.at + (now.ended_at - then.ended_at)
        due = move.at + (now.started_at - then.started_at)
        if now.texts != then.texts[: len(now.texts)] and now.seconds and move.sent_seconds:
            if now.seconds < move.sent_seconds:  # As far through it.
                due = now.started_at + move.delay / move.sent_seconds * now.seconds
            elif move.delay > TYPE_AHEAD_SECONDS:  # As long before its end.
                due += now.seconds - move.sent_seconds
        return min(due, now.ended_at)

    def _counterpart(self, then: Prompt) -> Prompt | None:
        """The same prompt or, once the call has gone another way, the next that waits for an answer."""
        if then not in self._counterparts:
            now, latest = self._prompts.named.get(then.name), self._prompts.latest
            if self.has_parted and now is not latest:
                is_fresh = self._session.awaits_caller and latest not in self._counterparts.values()
                now = latest if is_fresh else None
            if now:
                self._counterparts[then] = now
        return self._counterparts.get(then)
