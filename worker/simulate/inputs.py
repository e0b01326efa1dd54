"""What a recorded caller put into a call, with what came of each input. Noise and nods are left out."""

from dataclasses import dataclass, field
from itertools import pairwise
from typing import Any

from worker.call import vocabulary as v
from worker.call.journal import Decision, Utterance
from worker.call.session import Session
from worker.graph.tools import END_CALL
from worker.records.recording import Recording
from worker.records.rerun import rerun
from worker.simulate.cues import Move, Moves


@dataclass
class Input:
    move: Move  # For a turn, the start of its first utterance.
    verb: str  # As in a script.
    value: str = ""
    details: dict[str, Any] = field(default_factory=dict)
    decisions: list[Decision] = field(default_factory=list)
    is_answered: bool = False
    over_at: float = 0.0


class Inputs:
    def __init__(self, recording: Recording) -> None:
        self.all: list[Input] = []
        self._moves, self._seen = Moves(), 0
        self._utterance: Move | None = None
        self._turn: Move | None = None
        self._being_routed: Input | None = None
        self._arguments: dict[str, Any] = {}
        self._spoke_until = 0.0
        self.responses: dict[str, list[Any]] = {}  # None for a failure.
        self._tools: dict[int, str] = {}
        self._choice: v.Chose | None = None
        self.session = session = rerun(recording, self._observe).session
        if not recording.has_ending and recording.entries:
            self._observe(session, v.Disconnected(), session.handle(v.Disconnected(), session.now))

    def _observe(self, session: Session, fact: v.Input, commands: list[v.Command]) -> None:
        self._moves.observe(session, fact, commands)
        if isinstance(fact, v.Act) and self._moves.all:
            self._acted(self._moves.all[-1])
        elif isinstance(fact, v.Transcribed) and fact.text and (utterance := self._utterance):
            goes_on = self._turn and self._turn.prompt is utterance.prompt and not self._turn.during
            self._turn = self._turn if goes_on else utterance
        elif isinstance(fact, v.Routed):
            self._arguments = fact.arguments
        elif isinstance(fact, v.Chose):
            self._choice = fact
        elif isinstance(fact, v.Returned) and fact.id in self._tools:
            self.responses[self._tools[fact.id]][-1] = fact.response
        timeline = session.journal.timeline
        for before, entry in pairwise([None, *timeline[self._seen :]]):
            if isinstance(entry, Decision):
                self._decided(entry, before)
        self._seen = len(timeline)
        for last in self.all[-1:]:
            last.is_answered |= bool(last.decisions) and any(isinstance(c, v.Say) for c in commands)
            self._being_routed = last if any(isinstance(c, v.Route) for c in commands) else self._being_routed
        for job in (job for job in commands if isinstance(job, v.CallTool | v.Transfer)):
            if isinstance(job, v.CallTool):
                self._tools[job.id] = job.tool
                self.responses.setdefault(job.tool, []).append(None)
            self._note_choice(job.tool)
        if session.end_reason == "completed":
            self._note_choice(END_CALL)
        for press, outcomes in session.secrecy.found.items():
            for each in [each for each in self.all if each.verb == "press"][press - 1 : press]:
                each.details.setdefault("holds", {}).update(outcomes)
        session.secrecy.found = {}

    def _note_choice(self, tool: str) -> None:
        if self._choice and self._choice.tool == tool and self.all:
            details = self.all[-1].details
            details["calls"] = tool
            details |= (
                {"with": details.get("with", {}) | self._choice.arguments} if self._choice.arguments else {}
            )
        self._choice = None

    def _acted(self, move: Move) -> None:
        match move.fact:
            case v.KeyPressed(key):
                self.all.append(Input(move, "press", key, over_at=move.at))
            case v.EventReceived(name, properties):
                self.all.append(
                    Input(move, "event", name, {"with": properties} if properties else {}, over_at=move.at)
                )
            case v.Disconnected():
                self.all.append(Input(move, "hangup"))
            case v.SpeechStarted() if not move.continues:
                self._utterance = move
            case v.SpeechEnded():
                self._spoke_until = move.at

    def _decided(self, decision: Decision, before: Utterance | Decision | None) -> None:
        said = before.text if isinstance(before, Utterance) and before.role == "caller" else ""
        is_lost = decision.reason.startswith("no transcript")
        is_turn = (
            decision.reason.startswith("caller's turn") and said and not said.startswith("dtmf_number: ")
        )
        if (is_lost or is_turn) and (move := self._turn or self._utterance):
            details = {"fails": "transcript"} if is_lost else {}
            self.all.append(Input(move, "say", said or "something", details, over_at=self._spoke_until))
            self._turn = self._being_routed = None
        # Keys typed while an entry is being routed come after it, though its decision follows them.
        is_verdict = decision.kind not in ("keypad", "event")
        if cause := (is_verdict and self._being_routed) or (self.all and self.all[-1]):
            cause.decisions.append(decision)
            if decision.kind == "intent" and self._arguments and cause.verb != "event":
                cause.details.setdefault("with", {}).update(self._arguments)
        self._arguments, self._being_routed = {}, None
