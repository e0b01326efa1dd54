"""`dialgraph validate`, and the findings that other commands show."""

import gc
import json
import logging
from pathlib import Path

from worker import UserError
from worker.graph.agent import Agent
from worker.graph.findings import Report
from worker.graph.loading import find_graphs, load_file

log = logging.getLogger(__name__)


def lines(path: Path, report: Report) -> list[str]:
    groups = (("error", report.errors), ("warning", report.warnings))
    return [f"{path}: {severity}: {finding}" for severity, findings in groups for finding in findings]


def run(paths: list[Path], as_json: bool) -> bool:
    # A large graph is many small objects. The collector would go over them as they come, and again at exit.
    gc.disable()
    reports = {path: load_file(path)[1] for path in find_graphs(paths)}
    gc.freeze()
    gc.enable()
    valid = not any(report.errors for report in reports.values())
    if as_json:
        merged = {
            group: [
                finding | ({"file": str(path)} if len(reports) > 1 else {})
                for path, report in reports.items()
                for finding in report.as_json()[group]
            ]
            for group in ("errors", "warnings")
        }
        print(json.dumps({"valid": valid, **merged}, indent=2))
        return valid
    for path, report in reports.items():
        counts = f"errors: {len(report.errors)}, warnings: {len(report.warnings)}"
        print(
            *lines(path, report), f"{path}: {'not valid' if report.errors else 'valid'} ({counts})", sep="\n"
        )
    return valid


def load_agents(paths: list[Path]) -> list[Agent]:
    """Shows every graph's findings before it gives up on any."""
    files: dict[str, Path] = {}
    agents = []
    for path in find_graphs(paths):
        if (rival := files.setdefault(path.stem, path)) != path:
            raise UserError(f"{rival} and {path} would both be the agent {path.stem!r}. Rename one.")
        agent, report = load_file(path)
        agents += [agent] if agent else []
        for line in lines(path, report):  # Where no log is set up, they are simply printed.
            log.log(logging.WARNING if agent else logging.ERROR, "%s", line)
    if len(agents) < len(files):
        raise UserError("Fix the errors above.")
    return agents
