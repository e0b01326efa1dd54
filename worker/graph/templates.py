"""A tool's URL, headers and body, with holes for variables and for the environment.

Each is filled in one pass, so nothing that a value holds is ever read as a hole.
"""

import json
import re
from collections.abc import Callable, Iterator
from typing import Any

PATH = r"[^\W\d]\w*(?:\.\w+|\[\w+\])*"
_ENVIRONMENT = r"\$\{(?P<environment>[A-Z_][A-Z0-9_]*)(?::-(?P<default>[^{}]*))?\}"
_VARIABLE = (
    rf"%\((?P<percent>{PATH})\)(?P<type>[sidf])|\{{\{{(?P<double>{PATH})\}}\}}|\{{(?P<single>{PATH})\}}"
)
HOLE = re.compile(f"{_ENVIRONMENT}|{_VARIABLE}")
# A string with no end matches too, or it would be scanned again from each quote inside it.
_STRING_OR_HOLE = re.compile(rf'"(?:[^"\\]|\\.)*+"?|{_VARIABLE}')

Lookup = Callable[[str], Any]


def parsed(template: Any) -> Any:
    """JSON text as a value. A hole outside quotes takes its variable's own type, or the one that it names."""

    def typed(match: re.Match[str]) -> str:
        return json.dumps({"$var": name, "$as": match["type"]}) if (name := variable(match)) else match[0]

    if not isinstance(template, str):
        return template
    return json.loads(_STRING_OR_HOLE.sub(typed, template)) if template.strip() else None


def variable(hole: re.Match[str]) -> str | None:
    return hole["percent"] or hole["double"] or hole["single"]


def holes(template: Any) -> Iterator[re.Match[str]]:
    if isinstance(template, str):
        yield from HOLE.finditer(template)
    elif isinstance(template, dict) and isinstance(template.get("$var"), str):
        yield from HOLE.finditer(f"{{{template['$var']}}}")
    elif isinstance(template, dict | list):
        for item in template.values() if isinstance(template, dict) else template:
            yield from holes(item)


def variables(template: Any) -> list[str]:
    return list(dict.fromkeys(filter(None, map(variable, holes(template)))))


def has_fixed_host(url: str) -> bool:
    """Whether the host is settled before the first variable."""
    first = next((hole.start() for hole in HOLE.finditer(url) if variable(hole)), None)
    before = re.sub(_ENVIRONMENT, "host", url[:first])
    return first is None or bool(re.search("[/?]", re.sub(r"^\w*:/*", "", before)))


def as_text(value: Any) -> str:
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)


def fill_text(template: str, lookup: Lookup, environment: Lookup, escape: Callable[[str], str] = str) -> str:
    def value(hole: re.Match[str]) -> str:
        if name := variable(hole):
            return escape(as_text(_converted(lookup(name), hole["type"])))
        return str(environment(hole["environment"]) or hole["default"] or "")

    return HOLE.sub(value, template)


def fill(template: Any, lookup: Lookup, environment: Lookup) -> Any:
    if isinstance(template, str):
        return fill_text(template, lookup, environment)
    if isinstance(template, list):
        return [fill(item, lookup, environment) for item in template]
    if not isinstance(template, dict):
        return template
    if isinstance(name := template.get("$var"), str):
        return _converted(lookup(name), template.get("$as"))
    return {key: fill(item, lookup, environment) for key, item in template.items()}


def _converted(value: Any, type: str | None) -> Any:
    return int(value) if type in ("i", "d") else float(value) if type == "f" else value
