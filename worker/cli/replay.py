"""`dialgraph replay`, and `dialgraph calls scenario`. Each returns whether it found no difference."""

import json
import os
import sys
import traceback
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import typer

from worker import UserError
from worker.cli import calls
from worker.cli.selection import Selection
from worker.cli.timeline import echo, printable
from worker.cli.validate import load_agents
from worker.records.recording import FORMAT_VERSION, Recording
from worker.records.rerun import rerun
from worker.services.catalogue import Catalogue
from worker.simulate import script_writing, yaml_text
from worker.simulate.asking import Asker
from worker.simulate.retake import compare
from worker.simulate.scenario import Scenario
from worker.simulate.script import parse

EXAMPLES_A_GROUP = 3


@dataclass
class _Verdict:
    outcome: str  # same, different or unknown
    why: str = ""
    path: list[str] | None = None


def exactly(selection: Selection, as_json: bool) -> bool:
    def judge(recording: Recording) -> _Verdict:
        run = rerun(recording)
        if run.error and not run.difference:
            print(printable(f"Call {recording.header.run_id} hits the same bug again:"), file=sys.stderr)
            traceback.print_exception(run.error)
        return _Verdict("different" if run.difference else "same", run.difference)

    return _judge_all(selection, judge, "replayed exactly", as_json)


def on_graph(selection: Selection, graph: Path, catalogue: Catalogue | None, as_json: bool) -> bool:
    def judge(recording: Recording) -> _Verdict:
        comparison = compare(recording, agent, asker)
        assumed.update(name for held in comparison.after.secrecy.found.values() for name in held)
        outcome = "different" if comparison.change else "unknown" if comparison.stuck else "same"
        return _Verdict(outcome, comparison.change or comparison.stuck, comparison.after.journal.node_path)

    agent, asker, assumed = load_agents([graph])[0], Asker(catalogue) if catalogue else None, set[str]()
    selection.keep_to_one_agent(agent.name)
    try:
        same = _judge_all(selection, judge, "took the same path", as_json)
    finally:
        if asker:
            asker.close()
    if assumed:
        note = (
            "Secret digits are not stored, so these came out as they did, even if their values have changed"
        )
        print(printable(f"{note}: {'; '.join(sorted(assumed))}"), file=sys.stderr)
    return same


def _judge_all(
    selection: Selection, judge: Callable[[Recording], _Verdict], same: str, as_json: bool
) -> bool:
    groups: dict[tuple[str, str], list[tuple[str, list[str] | None]]] = {}
    total = 0
    for recording in selection.recordings():
        try:
            if recording.header.dialgraph_recording != FORMAT_VERSION:
                raise UserError("its format is too new to replay")
            verdict = judge(recording)
        except UserError as error:
            verdict = _Verdict("unknown", str(error))
        total += 1
        if verdict.outcome != "same":
            groups.setdefault((verdict.outcome, verdict.why), []).append(
                (recording.header.run_id, verdict.path)
            )
    if not total:
        raise UserError("No call matches.")
    ordered = sorted(groups.items(), key=lambda group: (group[0][0], -len(group[1])))
    counts = {
        kind: sum(len(ids) for (of, _), ids in ordered if of == kind) for kind in ("different", "unknown")
    }
    if as_json:
        found = [
            {"outcome": kind, "why": why, "run_ids": [id for id, _ in ids]} for (kind, why), ids in ordered
        ]
        print(
            json.dumps(
                {"calls": total, "same": total - sum(counts.values()), **counts, "groups": found}, indent=2
            )
        )
        return not groups
    for (kind, why), members in ordered:
        verb = "changed" if kind == "different" else "cannot be told"
        colour = "red" if kind == "different" else "yellow"
        echo(typer.style(printable(f"{len(members)} {verb}: {why}"), colour))
        for id, path in members[:EXAMPLES_A_GROUP]:
            print(printable(f"    {id}" + (f"  now {' -> '.join(path):.300}" if path else "")))
    print(f"{total - sum(counts.values())} of {total} call{'s' * (total != 1)} {same}.")
    return not groups


def to_worker(
    selection: Selection, url: str, credentials: dict[str, str], api_token: str, model_dir: Path
) -> bool:
    from worker.callers import api, sources
    from worker.cli import call
    from worker.cli.selection import is_file
    from worker.records import portable
    from worker.simulate.script import voiced

    name, expected = selection.names[0] if len(selection.names) == 1 else "", None
    if name and is_file(name) and not portable.is_recording(Path(name)):
        script = sources.load(Path(name))[0]
    else:
        recording = selection.only(audio=True)
        script, expected = script_writing.performance(recording), recording.result
    if any("x" in action.keys for action in script.steps):
        print("Secret digits are not stored, so zeros are sent for them.", file=sys.stderr)
    seconds = expected["timings"]["duration_seconds"] if expected else len(script.track) / 8000
    run_id = call.run(url, credentials, voiced([script], model_dir)[0], None, seconds + 120, api_token)
    if not api_token:
        print("To compare paths, set DIALGRAPH_API_TOKEN to that worker's.", file=sys.stderr)
        return True
    result = api.fetch_result(url, api_token, run_id)
    print(printable(f"Node path: {' -> '.join(result['node_path'])} ({result['end_reason']})"))
    if expected and expected["node_path"] != result["node_path"]:
        print(printable(f"It was:    {' -> '.join(expected['node_path'])} ({expected['end_reason']})"))
        return False
    return True


def write_scenario(selection: Selection, graph: Path, output: Path | None) -> bool:
    agent, recording = load_agents([graph])[0], selection.only()
    folder = output.resolve().parent if output else Path.cwd()
    document = script_writing.scenario(recording, os.path.relpath(graph.resolve(), folder))
    calls.save(output, [(text := yaml_text.dump(document)).encode()])
    (script,) = parse(text.encode(), output or Path("scenario"))
    if fault := Scenario(script, agent).follow():
        print(printable(f"The scenario does not pass on {graph}: {fault}."), file=sys.stderr)
    return not fault
