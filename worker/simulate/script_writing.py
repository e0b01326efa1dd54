"""Turns a recorded call into a script: a scenario to keep, or a performance to put to a running worker."""

from dataclasses import replace
from datetime import UTC, datetime
from typing import Any

from worker.call.journal import Decision
from worker.graph.agent import Agent
from worker.graph.built_ins import RECIPIENT
from worker.graph.schema import TRANSFER_FAILED, VOICEMAIL, Transcriber
from worker.records import tape
from worker.records.recording import Recording
from worker.records.redaction import Redactor
from worker.simulate.cues import Move
from worker.simulate.inputs import Input, Inputs
from worker.simulate.scenario import NO_INTENT, TOOL_FAILS
from worker.simulate.script import Action, Script

_ALWAYS_READ = {"timezone", "language", "detected_language"}


def scenario(recording: Recording, graph: str) -> dict[str, Any]:
    """As a YAML document. Each routing answer is written in, so that it needs no model."""
    inputs, header, agent = Inputs(recording), recording.header, recording.agent
    result = inputs.session.outcome()
    expected = {"path": result["node_path"], "ended": result["end_reason"]}
    expected |= {"transferred_to": result["transferred_to"]} if result["transferred_to"] else {}
    expected |= {"collected": result["node_extracted_data"]} if result["node_extracted_data"] else {}
    # The rest may be personal, and a scenario is likely to be shared.
    read = {path.partition(".")[0] for path in Redactor(agent).read} | _ALWAYS_READ
    variables = {k: x for k, x in header.variables.items() if k.removeprefix(RECIPIENT).split(".")[0] in read}
    started = datetime.fromtimestamp(header.started_at, UTC).isoformat(timespec="seconds")
    heading: dict[str, Any] = {"name": f"call {header.run_id}", "graph": graph, "time": started}
    heading |= {"variables": variables} if variables else {}
    tools = {name: [TOOL_FAILS if x is None else x for x in each] for name, each in inputs.responses.items()}
    heading |= {"tools": tools} if tools else {}
    return heading | {"steps": [*_steps(inputs.all, agent), {"expect": expected}]}


def _steps(inputs: list[Input], agent: Agent) -> list[Any]:
    steps: list[Any] = []
    heard_out, previous = 0, None
    for each in inputs:
        move, step = each.move, {each.verb: each.value} | _routing(each.decisions, agent) | each.details
        if each.verb == "say" and move.during and move.prompt and not move.prompt.was_cut:
            move = replace(move, during=False, heard_out=move.heard_out + 1, at=move.prompt.ended_at)
        listens = move.heard_out - heard_out
        is_typing = previous and previous.verb == each.verb == "press" and not previous.decisions
        if is_typing and previous and listens <= 0 and move.prompt is previous.move.prompt:
            steps[-1] |= step | {"press": steps[-1]["press"] + each.value}
        else:
            steps += _lead_in(move, listens, previous.over_at if previous else 0)
            steps.append("hangup" if each.verb == "hangup" else step)
        heard_out, previous = max(heard_out, move.heard_out), each
    return steps


def _lead_in(move: Move, listens: int, previous_at: float) -> list[Any]:
    node, steps = move.step.node.id, list[Any](["listen"] * listens)
    if move.during and move.prompt:
        return [*steps, {"wait": round(move.delay, 2), "into": move.prompt.name[0]}]
    if listens > 0 and move.prompt and move.prompt.name[0] == node:
        steps = [*(steps if listens > 1 else []), {"expect": {"node": node}}]
    # Talk that came to nothing held the silence timer, and the scenario has none of it.
    seconds = round(min(move.delay, move.quiet_seconds) if listens > 0 else move.at - previous_at, 2)
    return [*steps, {"wait": seconds}] if seconds > 0 else steps


def _routing(decisions: list[Decision], agent: Agent) -> dict[str, Any]:
    means, fails = [], {}
    for decision in decisions:
        if "routing failed" in decision.reason:
            return {"fails": "routing"}
        if TRANSFER_FAILED in decision.reason:
            fails = {"fails": "transfer"}
        elif "; no intent matches" in decision.reason:
            means.append(NO_INTENT)
        elif decision.kind == "intent" and "; phrase " not in decision.reason:
            intents = agent.steps[decision.node_id].intents
            alike = {
                name: exit for name, exit in intents.items() if exit.edge.to_node_id == decision.to_node_id
            }
            name = next(
                n for n, exit in alike.items() if exit[1:] == (decision.edge_index, decision.global_edge)
            )
            means.append(name if len(alike) > 1 else alike[name].edge.to_node_id)
    return ({"means": means if len(means) > 1 else means[0]} if means else {}) | fails


def performance(recording: Recording) -> Script:
    """Each key and turn at its recorded time. With no audio, a synthetic voice says the transcript."""
    track, steps = tape.track(recording.sounds, "caller"), []
    endpointing = (recording.agent.graph.transcriber or Transcriber.model_validate({})).endpointing / 1000
    for each in (each for each in Inputs(recording).all if each.value != VOICEMAIL or each.verb != "event"):
        at, action = each.move.at, Action(each.verb, text=each.value, details=each.details)
        if each.verb == "press":
            action = Action("press" if each.is_answered else "tap", each.value)
        elif each.verb == "say" and track:
            at, action = each.over_at - endpointing, Action("spoke")
        steps += [Action("at", seconds=at), action]
    return Script(steps, recording.header.variables, f"call {recording.header.run_id}", track=track)
