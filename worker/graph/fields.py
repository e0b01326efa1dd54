"""Checks each field on its own, and salvages the rest of the graph so that every problem shows at once."""

import re
from collections.abc import Iterator
from functools import cache
from typing import Any

from pydantic import ValidationError
from pydantic_core import ErrorDetails

from worker.graph.document import Object
from worker.graph.findings import GRAPH, Place, Report
from worker.graph.schema import NO_EFFECT, Graph, Model, Node, TaskConfig, ToolParams

# Stands in for an id or a target whose fault has been reported.
UNNAMED = "(unnamed)"

_CODES = {
    "id": "missing_id",
    "condition_type": "unknown_condition_type",
    "expression": "invalid_expression",
    "parameters": "invalid_parameters",
}
# pydantic puts the union member that it tried into an error's path.
_UNION_MEMBER = re.compile(r"(constrained-)?str|Parameter|.*\[.*\]")


def parse(config: Object, report: Report) -> tuple[Graph | None, set[Place]]:
    """The graph less its faulty fields, and the places that lost one."""
    try:
        return Graph.model_validate(config), set()
    except ValidationError as failure:
        errors = failure.errors(include_url=False)
    faults = [(error, *_locate(config, error["loc"])) for error in errors]
    branches: set[tuple[Any, ...]] = set()
    for error, place, holder, path in faults:
        fork = next((n for n, part in enumerate(path) if _UNION_MEMBER.fullmatch(str(part))), len(path))
        if (branch := (id(holder), *path[:fork])) not in branches:
            branches.add(branch)
            code = "unknown_operator" if path[-1] == "operator" else _CODES.get(path[0], "invalid_field")
            report.error(code, _explain(error, path[:fork], report), place)
    for _, _, holder, path in faults:
        holder[path[0]] = UNNAMED if path[0] in ("id", "to_node_id") else None
    if any(error["loc"] == ("nodes",) for error in errors):
        return None, set()
    return Graph.model_validate(config), {place for _, place, _, _ in faults}


def _locate(config: Object, path: tuple[Any, ...]) -> tuple[Place, Object, tuple[Any, ...]]:
    """The node or edge that a path leads into, its object, and the rest of the path."""
    place, holder = GRAPH, config
    while path[0] in ("nodes", "edges", "global_edges") and len(path) > 1:
        items, index, name = holder[path[0]], path[1], "id" if path[0] == "nodes" else "to_node_id"
        if not isinstance(items[index], dict):
            items[index] = {}
        holder, path = items[index], path[2:] or (name,)
        place = Place(str(holder.get("id") or UNNAMED)) if name == "id" else Place(place.node_id, index)
    return place, holder, path


def _explain(error: ErrorDetails, path: tuple[Any, ...], report: Report) -> str:
    name, given = ".".join(map(str, path)), error["input"]
    if error["type"] == "missing":
        typo = report.closest(path[-1], given, 0.7)
        return f"{name} is missing. " + (f"Rename {typo!r} to {path[-1]!r}." if typo else "Add it.")
    if error["type"] == "model_type":
        return f"Expected an object in braces, with {name}, but found {given!r:.60}."
    return f"{name}: {error['msg']}" + ("." if isinstance(given, dict | list) else f", not {given!r:.60}.")


def check_names(graph: Graph, report: Report) -> None:
    """Reports fields that look like settings but change nothing: misspelt, misplaced or not acted on."""
    for place, model in _models(graph, GRAPH):
        for name, default in _idle_fields(type(model)):
            if getattr(model, name) != default:
                report.warn("no_effect", f"{name} is accepted but has no effect. You can remove it.", place)
        for key, value in (model.model_extra or {}).items():
            if fix := _misspelling(model, key, value, report):
                report.warn("unknown_field", f"{key!r} is ignored. {fix}", place)


@cache
def _idle_fields(kind: type[Model]) -> list[tuple[str, Any]]:
    return [
        (name, field.default)
        for name, field in sorted(kind.model_fields.items())
        if NO_EFFECT in field.metadata
    ]


def _misspelling(model: Model, key: str, value: Any, report: Report) -> str | None:
    if isinstance(model, Node) and key in TaskConfig.model_fields:
        return "Move it to task_config."
    if isinstance(model, Node) and key == "type":
        differs = value in ("static", "router") and value != model.node_type
        return "Rename it to 'node_type'." if differs else None
    if isinstance(model, Graph) and key in Node.model_fields.keys() - {"id", "description", "prompt"}:
        return "Move it to a node."
    unset = type(model).model_fields.keys() - model.model_fields_set
    if isinstance(model, Graph):
        unset |= TaskConfig.model_fields.keys()
    snake = re.sub(r"(?<=[a-z])(?=[A-Z])|[- ]", "_", key).lower()
    shortened = [name for name in unset if name.startswith(f"{snake}_")]
    match = shortened[0] if len(shortened) == 1 else report.closest(snake, unset, 0.82)
    return match and f"Did you mean {match!r}?"


def _models(model: Model, place: Place) -> Iterator[tuple[Place, Model]]:
    yield place, model
    for name, value in model.__dict__.items():
        if not value or type(value) is str:  # Most are, and asking whether one is a model is slow.
            continue
        if isinstance(value, Model):
            yield from _models(value, place)
        elif name == "tools_params":
            yield from (pair for params in value.values() for pair in _models(params, place))
        elif name in ("nodes", "edges", "global_edges", "conditions") and not isinstance(model, ToolParams):
            for index, item in enumerate(value):
                inner = Place(item.id) if name == "nodes" else Place(place.node_id, index)
                yield from _models(item, place if name == "conditions" else inner)
