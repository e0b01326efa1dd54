"""Reads one call's waits and failures off its facts and commands, for the metrics."""

from worker.call import vocabulary as v
from worker.call.jobs import STAGES
from worker.call.session import Session
from worker.metrics import Metrics

# What a caller waits for our audio after.
_CUES: dict[type, str] = {
    v.Connected: "first_audio",
    v.KeyPressed: "key_to_audio",
    v.SpeechEnded: "turn_to_audio",
}


class Meter:
    def __init__(self, session: Session, metrics: Metrics) -> None:
        self._session, self._metrics = session, metrics
        self._cue: tuple[str, float] | None = None
        self._jobs: dict[
            int, tuple[str, float | None]
        ] = {}  # Each one's stage and, until it answers, its start.

    def note(self, fact: v.Input, commands: list[v.Command]) -> None:
        session = self._session
        if isinstance(fact, v.Answer) and fact.id in self._jobs:
            self._answered(fact)
        elif (cue := _CUES.get(type(fact))) and (cue != "turn_to_audio" or session.agent.listens):
            self._cue = cue, session.now
        for command in commands:
            if isinstance(command, v.Cancel):
                # The first thing that a session does about an overdue job is to cancel it.
                if (job := self._jobs.pop(command.id, None)) and command is commands[0] and fact == v.Tick():
                    self._metrics.service_errors.labels(job[0], "late").inc()
            elif isinstance(command, v.Job) and (stage := STAGES.get(type(command))):
                self._jobs[command.id] = stage, session.now
        if session.awaits_caller:  # Whatever they did needed no answer.
            self._cue = None

    def _answered(self, fact: v.Answer) -> None:
        (stage, began), metrics, now = self._jobs.pop(fact.id), self._metrics, self._session.now
        if isinstance(fact, v.Sending | v.Generated | v.Chose):
            self._jobs[fact.id] = stage, None
        if isinstance(fact, v.Failed) or (isinstance(fact, v.Sent) and not fact.whole):
            metrics.service_errors.labels(stage, "failed").inc()
        elif began is not None:
            if not (was_ready := isinstance(fact, v.Sent)):
                metrics.stage_seconds.labels(stage).observe(now - began)
            if stage == "voice":
                metrics.clips.labels("hit" if was_ready else "miss").inc()
                if self._cue:
                    metrics.stage_seconds.labels(self._cue[0]).observe(now - self._cue[1])
                self._cue = None
