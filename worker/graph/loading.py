"""Loads graphs, with everything that is wrong with them."""

from pathlib import Path
from typing import Any

from worker import UserError
from worker.graph import document, fields, flow, tool_checks, validation
from worker.graph.agent import Agent
from worker.graph.findings import Report


def load(data: bytes, name: str = "", folder: Path = Path()) -> tuple[Agent | None, Report]:
    """The agent, if it has no errors. Reads no file and no environment variable that the graph names."""
    agent, report = _inspect(data, name, folder)
    return None if report.errors else agent, report


def validate(data: bytes) -> dict[str, Any]:
    return load(data)[1].as_json()


def load_file(path: Path) -> tuple[Agent | None, Report]:
    try:
        with path.open("rb") as file:
            data = file.read(document.MAX_BYTES + 1)
    except OSError as error:
        report = Report()
        report.error("unreadable_file", f"Cannot read {path}: {error.strerror}.")
        return None, report
    agent, report = _inspect(data, path.stem, path.parent)
    if agent:
        validation.check_files(agent, report)
    return None if report.errors else agent, report


def find_graphs(paths: list[Path]) -> list[Path]:
    """The files named, and the JSON files in the folders named."""
    files = [file for path in paths for file in (_graphs_in(path) if path.is_dir() else [path])]
    return list(dict.fromkeys(files))


def _graphs_in(folder: Path) -> list[Path]:
    files = [f for f in folder.iterdir() if f.suffix.lower() == ".json" and not f.name.startswith(".")]
    if not files:
        raise UserError(f"There is no .json file in {folder}.")
    return sorted(files)


def _inspect(data: bytes, name: str, folder: Path) -> tuple[Agent | None, Report]:
    report = Report()
    if (config := document.read(data, report)) is None:
        return None, report
    graph, damaged = fields.parse(config, report)
    if graph is None:
        return None, report
    agent = Agent(name, graph, folder)
    agent.warnings = report.warnings
    fields.check_names(graph, report)
    validation.check(agent, damaged, report)
    tool_checks.check(agent, report)
    flow.check(agent, damaged, report)
    return agent, report
