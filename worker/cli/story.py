"""`dialgraph calls show`: what happened on one call, why, and where the time went."""

from collections import defaultdict
from collections.abc import Iterator
from itertools import pairwise
from math import inf

import msgspec

from worker.call import vocabulary as v
from worker.call.journal import Decision, Utterance
from worker.call.session import Session
from worker.cli.timeline import Row, echo, printable, row_of, show_ending, show_rows
from worker.graph.agent import Exit, Step, edge_label
from worker.graph.expressions import describe
from worker.records.recording import Recording, Result
from worker.records.rerun import rerun
from worker.simulate.cues import Moves
from worker.simulate.echoes import Echoes, Work

MAX_LISTED = 12
# A clip that is ready goes out in less than this, and is not worth a line.
NOTICEABLE_SECONDS = 0.005
_STAGES = {v.Transcribe: "transcript", v.Route: "routing", v.Generate: "first sentence", v.Say: "voice"}
_STAGES |= {v.Transfer: "transfer", v.CallTool: "tool", v.Retrieve: "retrieval"}


def show(recording: Recording) -> None:
    def observe(session: Session, fact: v.Input, commands: list[v.Command]) -> None:
        moves.observe(session, fact, commands)
        echoes.observe(session, fact, commands)

    moves, echoes, header, result = Moves(), Echoes(), recording.header, recording.result
    if recording.graph:
        replayed = rerun(recording, observe).session.result()
        result = result or replayed
    number = f", from {recording.number}" if recording.number else ""
    echo(printable(f"Call {header.run_id} to {header.agent}{number}, on graph {header.graph_version}"))
    if not result:
        return
    timings = result["timings"]
    echo(printable(f"Began {timings['started_at']} and lasted {timings['duration_seconds']:.1f} s") + "\n")
    decisions = msgspec.convert(result["decisions"], list[Decision])
    waits = [wait for work in echoes.works.values() if (wait := _wait(work))]
    rows = [(at, "wait", text) for at, _, _, text in waits] + list(_inputs(moves))
    said = list(map(row_of, msgspec.convert(result["transcript"], list[Utterance])))
    rows = [(round(at, 3), role, text) for at, role, text in rows] + [
        row for row in said if row[1] != "agent"
    ]
    for decision in decisions:
        step = recording.agent.steps.get(decision.node_id) if recording.graph else None
        rows += [
            row_of(decision),
            *((decision.at, "", why) for why in (_passed_over(decision, step) if step else ())),
        ]
    show_rows(sorted(rows + [row for row in said if row[1] == "agent"], key=lambda row: row[0]))
    show_ending(result, ("Time on nodes", _time_on_nodes(result, decisions)), *_time_waiting(waits))


def _inputs(moves: Moves) -> Iterator[Row]:
    for move in moves.all:
        match move.fact:
            case v.KeyPressed(key):
                ignored = ", which cannot be interrupted" if move.during and move.step.protected else ""
                yield (
                    move.at,
                    "input",
                    f"pressed {'a hidden digit' if key == 'x' else key}, {move.when}{ignored}",
                )
            case v.SpeechStarted() if not move.continues:
                ignored = "" if move.step.hears_words else ", on a node that does not listen for words"
                yield move.at, "input", f"began to speak, {move.when}{ignored}"
            case v.Disconnected(reason):
                yield move.at, "input", f"{reason.replace('_', ' ')}, {move.when}"


def _wait(work: Work) -> tuple[float, str, float, str] | None:
    """When it ended, its stage, its seconds, and all that in words."""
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
    return at, stage, seconds, f"{stage} {outcome} {seconds * 1000:.0f} ms{heard}"


def _passed_over(decision: Decision, step: Step) -> list[str]:
    taken = edge_label(decision.edge_index, decision.global_edge)
    others = [exit for exit in step.exits if exit.label != taken]
    events = [
        f"{e.edge.event_name} ({e.edge.to_node_id})" for e in others if e.edge.condition_type == "event"
    ]
    reasons = [
        f"not {exit.label} to {exit.edge.to_node_id}: {_why_not(exit, decision)}"
        for exit in others
        if exit.edge.condition_type != "event"
    ]
    return _few(reasons) + ([f"not the edges that wait for {', '.join(_few(events))}"] if events else [])


def _why_not(exit: Exit, decision: Decision) -> str:
    edge, reason = exit.edge, decision.reason
    if edge.expression and exit.label in decision.unmet:
        return f"it needs {describe(edge.expression, lambda _: False)}, but {decision.unmet[exit.label]}"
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


def _few(items: list[str]) -> list[str]:
    return items if len(items) <= MAX_LISTED else [*items[:MAX_LISTED], f"and {len(items) - MAX_LISTED} more"]


def _time_on_nodes(result: Result, decisions: list[Decision]) -> str:
    moments = [
        0,
        *(decision.at for decision in decisions if decision.to_node_id),
        result["timings"]["duration_seconds"],
    ]
    spent: defaultdict[str, float] = defaultdict(float)
    for node, (entered, left) in zip(result["node_path"], pairwise(moments), strict=False):
        spent[node] += left - entered
    return ", ".join(
        _few(
            [f"{node} {seconds:.1f} s" for node, seconds in sorted(spent.items(), key=lambda item: -item[1])]
        )
    )


def _time_waiting(waits: list[tuple[float, str, float, str]]) -> Iterator[tuple[str, str]]:
    for stage in _STAGES.values():
        if each := [seconds * 1000 for _, of, seconds, _ in waits if of == stage]:
            yield (
                f"Waited for {stage}",
                f"{sum(each):.0f} ms in {len(each)} requests, at most {max(each):.0f} ms",
            )
