"""`dialgraph test`."""

import sys
import time
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path
from xml.etree.ElementTree import Element, ElementTree, SubElement, indent

import typer

from worker import UserError
from worker.call.journal import Decision, Journal
from worker.cli.timeline import echo, line_of, printable, row_of
from worker.cli.validate import load_agents
from worker.graph.agent import Agent
from worker.simulate import script
from worker.simulate.asking import Asker
from worker.simulate.scenario import Scenario

SUFFIXES = (".test.yaml", ".test.yml")
MAX_LISTED = 20


@dataclass
class _Case:
    file: Path
    name: str
    fault: str = ""
    is_broken: bool = False  # It could not be run at all.
    story: list[str] = field(default_factory=list)
    seconds: float = 0.0


class _Coverage:
    def __init__(self, agent: Agent) -> None:
        self._nodes = dict.fromkeys(agent.steps, False)
        self._edges = {
            (
                None if exit.is_global else id,
                exit.number,
            ): f"{'anywhere' if exit.is_global else id} {exit.label} to {exit.edge.to_node_id}"
            for id, step in agent.steps.items()
            for exit in step.exits
        }
        self._taken: set[tuple[str | None, int | None]] = set()

    def add(self, journal: Journal) -> None:
        self._nodes.update(dict.fromkeys(journal.node_path, True))
        moves = (entry for entry in journal.timeline if isinstance(entry, Decision) and entry.to_node_id)
        self._taken.update((None if move.global_edge else move.node_id, move.edge_index) for move in moves)

    def lines(self) -> list[str]:
        nodes = [id for id, reached in self._nodes.items() if not reached]
        edges = [words for edge, words in self._edges.items() if edge not in self._taken]
        counts = f"{sum(self._nodes.values())} of {len(self._nodes)} nodes, "
        counts += f"{len(self._taken)} of {len(self._edges)} edges"
        missed = [f"  never reached: {id}" for id in nodes] + [f"  never taken: {words}" for words in edges]
        return [
            counts,
            *missed[:MAX_LISTED],
            *[f"  and {len(missed) - MAX_LISTED} more"] * (len(missed) > MAX_LISTED),
        ]


def run(paths: list[Path], graph: Path | None, asker: Asker, uses_models: bool, junit: Path | None) -> bool:
    @cache
    def load(path: Path) -> Agent:
        coverage[path] = _Coverage(agent := load_agents([path])[0])
        return agent

    def follow(file: Path, each: script.Script) -> _Case:
        if not (path := graph or each.graph):
            raise UserError("it names no graph. Add graph: FILE above its steps, or pass --graph.")
        agent, began = load(path := path.resolve()), time.perf_counter()
        scenario = Scenario(each, agent, asker, uses_models and asker.mind(agent).writer is not None)
        case, journal = _Case(file, each.name, scenario.follow()), scenario.session.journal
        case.story = [line_of(*row_of(entry)) for entry in journal.timeline] if case.fault else []
        case.story += [printable(f"Warning: {warning}") for warning in journal.warnings if case.fault]
        case.seconds = time.perf_counter() - began
        coverage[path].add(journal)
        return case

    cases: list[_Case] = []
    coverage: dict[Path, _Coverage] = {}
    for file in _files(paths):
        before = len(cases)
        try:
            cases.extend(follow(file, each) for each in script.load(file))
        except (UserError, OSError) as error:
            cases.append(_Case(file, file.name, str(error), is_broken=True))
        for case in cases[before:]:
            verdict = typer.style("FAIL", "red") if case.fault else typer.style("ok  ", "green")
            echo(f"{verdict} {printable(f'{file}: {case.name}')}")
            sys.stdout.writelines(
                f"     {printable(line)}\n" for line in [*case.fault.splitlines(), *case.story]
            )
    for path, covered in coverage.items():
        print(f"\n{path.name} coverage:", "\n".join(map(printable, covered.lines())))
    failed = sum(bool(case.fault) for case in cases)
    print(f"\n{len(cases) - failed} passed, {failed} failed")
    if junit:
        _write_junit(cases, junit)
    return not failed


def _files(paths: list[Path]) -> list[Path]:
    files = []
    for path in paths:
        inside = sorted(f for f in path.rglob("*") if f.name.lower().endswith(SUFFIXES) and f.name[0] != ".")
        if path.is_dir() and not inside:
            raise UserError(f"There is no *{SUFFIXES[0]} file in {path}.")
        files += inside or [path]
    return files


def _write_junit(cases: list[_Case], path: Path) -> None:
    errors = sum(case.is_broken for case in cases)
    counts = {
        "tests": len(cases),
        "failures": sum(bool(case.fault) for case in cases) - errors,
        "errors": errors,
    }
    suite = SubElement(
        root := Element("testsuites"), "testsuite", {k: str(n) for k, n in counts.items()}, name="dialgraph"
    )
    for case in cases:
        names = {"classname": printable(str(case.file)), "name": printable(case.name)}
        element = SubElement(suite, "testcase", names, time=f"{case.seconds:.3f}")
        if case.fault:
            tag = "error" if case.is_broken else "failure"
            SubElement(element, tag, message=printable(case.fault)).text = "\n".join(case.story)
    indent(root)
    path.parent.mkdir(parents=True, exist_ok=True)
    ElementTree(root).write(path, "utf-8", xml_declaration=True)
