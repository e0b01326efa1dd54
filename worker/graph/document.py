"""From a file's bytes to the one object that `Graph` describes, whichever wrapper it came in."""

import json
from collections import Counter
from math import isfinite
from typing import Any

from pydantic_core import from_json

from worker.graph.findings import Report
from worker.graph.schema import Graph, Surroundings, TaskConfig

MAX_BYTES = 4_000_000
MAX_DEPTH = 64

Object = dict[str, Any]


def read(data: bytes, report: Report) -> Object | None:
    def build(pairs: list[tuple[str, Any]]) -> Object:
        built = dict(pairs)
        if len(built) < len(pairs):
            key = Counter(key for key, _ in pairs).most_common(1)[0][0]
            report.warn("duplicate_key", f"One object has {key!r} twice, and only the last counts. Keep one.")
        return built

    if len(data) > MAX_BYTES:
        report.error("too_large", f"The file is over the limit of {MAX_BYTES:,} bytes. Split the agent.")
        return None
    try:
        document = json.loads(data, object_pairs_hook=build)
        check_contents(document, MAX_DEPTH)
    except json.JSONDecodeError as error:
        where = f"line {error.lineno}, column {error.colno}"
        report.error("invalid_json", f"Broken JSON at {where}: {error.msg}. {_json_fix(error)}")
    except UnicodeError as error:
        report.error("invalid_json", f"The file is not UTF-8 text ({error}). Save it as UTF-8.")
    except RecursionError:
        report.error("too_deep", f"The JSON nests over {MAX_DEPTH} levels deep. Flatten it.")
    except ValueError as error:
        report.error("invalid_json", f"Broken JSON: {error}")
    else:
        return _unwrap(document, report)
    return None


def _json_fix(error: json.JSONDecodeError) -> str:
    before, at = error.doc[: error.pos].rstrip()[-1:], error.doc[error.pos : error.pos + 1]
    if not error.doc.strip():
        return "The file is empty."
    if at == "`":
        return "Remove the ``` lines around it."
    if at in ("/", "#"):
        return "JSON has no comments; remove this one."
    if at in ("'", "\N{LEFT DOUBLE QUOTATION MARK}"):
        return 'Use straight double quotes (").'
    if "trailing comma" in error.msg or (before == "," and at in ("]", "}")):
        return "Remove the last comma."
    return "Check the commas, quotes and brackets there."


def from_outside(data: bytes | str, depth: int = 250) -> Any:
    """JSON that a call may take in. The parser's own limit on nesting is below this default."""
    check_contents(value := from_json(data, allow_inf_nan=False), depth)
    return value


def check_contents(value: Any, depth: int, name: str = "a value") -> None:
    """Refuses what JSON parsers let in, but no log or result could hold."""
    if depth < 0:
        raise RecursionError("it nests too deeply")
    if isinstance(value, str):
        value.encode()  # JSON can spell half a surrogate pair, which nothing can print or speak.
    elif isinstance(value, dict):
        for key, item in value.items():
            key.encode()
            check_contents(item, depth - 1, key)
    elif isinstance(value, list):
        for item in value:
            check_contents(item, depth - 1, name)
    elif isinstance(value, float) and not isfinite(value):
        raise ValueError(f"{name!r:.60} is {value}, which JSON cannot hold. Use a finite number, or null.")


def _object(value: Any) -> Object:
    return {k: v for k, v in value.items() if v is not None} if isinstance(value, dict) else {}


def _unwrap(document: Any, report: Report) -> Object | None:
    if not isinstance(document, dict):
        report.error("not_a_graph", 'The file must hold one JSON object, such as {"nodes": [...]}.')
        return None
    if document.get("agent_prompts"):
        report.warn("no_effect", "agent_prompts is accepted but has no effect. Use agent_information.")
    agent = _object(document.get("agent_config")) or _object(document)
    task = agent
    if isinstance(tasks := agent.get("tasks"), list):
        task = next((_object(task) for task in tasks if _is_graph_task(task)), {})
        if not task:
            fix = 'Set tools_config.llm_agent.agent_type to "graph_agent".'
            report.error("not_a_graph", f"None of the agent's tasks is a graph agent. {fix}")
            return None
    tools = _object(task.get("tools_config"))
    llm_agent = _object(tools.get("llm_agent") or task.get("llm_agent")) or agent
    nested = _object(llm_agent.pop("llm_config", None))
    config = llm_agent | nested if "nodes" in nested else nested | llm_agent

    # Wrappers can carry foreign keys with a graph field's name, even a second `nodes`.
    foreign = Graph.model_fields.keys() - Surroundings.model_fields.keys()
    config = {k: v for k, v in (agent | task | tools).items() if k not in foreign} | config
    if isinstance(settings := config.get("task_config", {}), dict):
        loose = {name: config.pop(name) for name in TaskConfig.model_fields if name in config}
        config["task_config"] = loose | _object(settings)
    return config


def _is_graph_task(task: Any) -> bool:
    tools = _object(_object(task).get("tools_config"))
    return _object(tools.get("llm_agent")).get("agent_type") == "graph_agent"
