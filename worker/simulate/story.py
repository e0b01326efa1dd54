"""What happened on one call, why, and where the time went."""

from collections import defaultdict
from collections.abc import Iterator
from itertools import pairwise
from math import inf

import msgspec
from msgspec import Struct

from worker.call import vocabulary as v
from worker.call.jobs import STAGES
from worker.call.journal import Decision, Utterance
from worker.call.session import Session
from worker.graph.agent import Agent, Exit, edge_label
from worker.graph.expressions import describe
from worker.records.recording import Recording, Result
from worker.records.rerun import rerun
from worker.simulate.cues import Moves
from worker.simulate.echoes import Echoes, Work

MAX_LISTED = 12
# A clip that is ready goes out in less than this, and is not worth a line.
NOTICEABLE_SECONDS = 0.005
_STAGES = STAGES | {v.Generate: "first sentence"}


class Beat(Struct, omit_defaults=True):
    """One line of the story."""

    at: float
    role: str  # An utterance's, or else input, wait or route.
    text: str
    interrupted: bool = False
    stage: str = ""  # What a wait was for.
    latency_ms: float | None = None
    decision: Decision | None = None
    passed_over: list[str] = []


class Story(Struct):
    result: Result
    beats: list[Beat]
    visits: list[tuple[str, float, float]]  # Each node in the path, when it was entered, and when left.
    waits_ms: dict[str, list[float]]  # By stage.

    @property
    def seconds_on_nodes(self) -> list[tuple[str, float]]:
        """The longest first."""
        spent: defaultdict[str, float] = defaultdict(float)
        for node, entered, left in self.visits:
            spent[node] += left - entered
        return sorted(spent.items(), key=lambda item: -item[1])


def tell(recording: Recording) -> Story | None:
    """None if neither the result nor the graph has survived."""

    def observe(session: Session, fact: v.Input, commands: list[v.Command]) -> None:
        moves.observe(session, fact, commands)
        echoes.observe(session, fact, commands)

    moves, echoes, result = Moves(), Echoes(), recording.result
    if agent := recording.agent if recording.graph else None:
        session = rerun(recording, observe).session
        result = result or session.result()
    if not result:
        return None
    decisions = msgspec.convert(result["decisions"], list[Decision])
    waits = [wait for work in echoes.works.values() if (wait := _wait(work))]
    said = [beat_of(line) for line in msgspec.convert(result["transcript"], list[Utterance])]
    # Of things that share a moment, causes come before their effects.
    beats = [*waits, *_inputs(moves), *(beat for beat in said if beat.role != "agent")]
    beats += [beat_of(decision, agent) for decision in decisions]
    beats += [beat for beat in said if beat.role == "agent"]
    moments = [0, *(each.at for each in decisions if each.to_node_id), result["timings"]["duration_seconds"]]
    visits = [(node, *span) for node, span in zip(result["node_path"], pairwise(moments), strict=False)]
    stages = {
        stage: each
        for stage in _STAGES.values()
        if (each := [wait.latency_ms or 0 for wait in waits if wait.stage == stage])
    }
    return Story(result, sorted(beats, key=lambda beat: beat.at), visits, stages)


def beat_of(entry: Utterance | Decision, agent: Agent | None = None) -> Beat:
    """Given the agent, a decision also says why each other edge was not taken."""
    if isinstance(entry, Utterance):
        return Beat(entry.at, entry.role, entry.text, entry.interrupted)
    others = _passed_over(entry, agent) if agent and entry.node_id in agent.steps else []
    return Beat(
        entry.at, "route", str(entry), latency_ms=entry.latency_ms, decision=entry, passed_over=others
    )


def _inputs(moves: Moves) -> Iterator[Beat]:
    for move in moves.all:
        match move.fact:
            case v.KeyPressed(key):
                act = f"pressed {'a hidden digit' if key == 'x' else key}"
                ignored = ", which cannot be interrupted" if move.during and move.step.protected else ""
            case v.SpeechStarted() if not move.continues:
                act = "began to speak"
                ignored = "" if move.step.hears_words else ", on a node that does not listen for words"
            case v.Disconnected(reason):
                act, ignored = reason.replace("_", " "), ""
            case _:
                continue
        yield Beat(round(move.at, 3), "input", f"{act}, {move.when}{ignored}")


def _wait(work: Work) -> Beat | None:
    """At the moment that it ended."""
    at, news = (work.answers[0][0].at, work.answers[0][1]) if work.answers else (work.dropped_at, None)
    stage, seconds = _STAGES.get(type(work.job)), at - work.asked_at
    if not stage or at == inf or (seconds < NOTICEABLE_SECONDS and not isinstance(news, v.Failed)):
        return None
    outcome = (
        f"failed ({news.cause}) after"
        if isinstance(news, v.Failed)
        else "took"
        if news
        else "was given up after"
    )
    heard = f": {news.text!r}" if isinstance(news, v.Transcribed) else ""
    heard += (
        f": {len(news.passages)} passages, first {news.passages[0]!r:.100}"
        if isinstance(news, v.Retrieved) and news.passages
        else ""
    )
    text = f"{stage} {outcome} {seconds * 1000:.0f} ms{heard}"
    return Beat(round(at, 3), "wait", text, stage=stage, latency_ms=round(seconds * 1000, 1))


def _passed_over(decision: Decision, agent: Agent) -> list[str]:
    taken = edge_label(decision.edge_index, decision.global_edge)
    others = [exit for exit in agent.steps[decision.node_id].exits if exit.label != taken]
    events = [
        f"{e.edge.event_name} ({e.edge.to_node_id})" for e in others if e.edge.condition_type == "event"
    ]
    reasons = [
        f"not {exit.label} to {exit.edge.to_node_id}: {_why_not(exit, decision, agent)}"
        for exit in others
        if exit.edge.condition_type != "event"
    ]
    return few(reasons) + ([f"not the edges that wait for {', '.join(few(events))}"] if events else [])


def _why_not(exit: Exit, decision: Decision, agent: Agent) -> str:
    edge, reason = exit.edge, decision.reason
    if edge.expression and exit.label in decision.unmet:
        return f"it needs {describe(edge.expression, agent.is_secret)}, but {decision.unmet[exit.label]}"
    if decision.kind in ("keypad", "event") or reason.startswith("no edge takes the event"):
        return "only event edges are tried on a key or an event"
    if edge.condition_type == "llm" and "no intent matches" in reason:
        return f"the turn did not mean {edge.wording!r}"
    if "routing failed" in reason:
        return "routing failed"
    if edge.condition_type == "llm" and decision.kind == "intent":
        return f"{edge.wording!r} fitted less well"
    if decision.to_node_id:
        return "another edge came first"
    if decision.kind in ("end", "transfer"):
        return f"the {decision.kind} came first"
    return (
        "the caller had not answered"
        if edge.condition_type == "llm"
        else "it is kept until the repeats run out"
    )


def few(items: list[str]) -> list[str]:
    return items if len(items) <= MAX_LISTED else [*items[:MAX_LISTED], f"and {len(items) - MAX_LISTED} more"]
