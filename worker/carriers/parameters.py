"""Variables as a carrier can carry them: all as text, and perhaps all in one parameter."""

import base64
import json
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

from pydantic_core import from_json

from worker.graph.document import MAX_DEPTH, check_contents

JSON_SUFFIX, PACKED = ".json", "vars"


def as_text(variables: Mapping[str, Any]) -> dict[str, str]:
    """A name with the suffix says that its value is to be read as JSON."""
    return {
        name if isinstance(value, str) else name + JSON_SUFFIX: value
        if isinstance(value, str)
        else json.dumps(value)
        for name, value in variables.items()
    }


def packed(parameters: Mapping[str, str], loose: tuple[str, ...]) -> dict[str, str]:
    rest = {name: value for name, value in parameters.items() if name not in loose}
    text = base64.urlsafe_b64encode(json.dumps(rest, separators=(",", ":"), ensure_ascii=False).encode())
    return {name: parameters[name] for name in loose if name in parameters} | {
        PACKED: text.decode().rstrip("=")
    }


def as_variables(parameters: Mapping[str, Any]) -> dict[str, Any]:
    """Undoes both. A value that is not what its name says stays as it came."""
    variables = dict(parameters)
    with suppress(KeyError, ValueError, TypeError, AttributeError, RecursionError):
        variables |= dict(_read(base64.urlsafe_b64decode(variables[PACKED] + "==")).items())
        del variables[PACKED]
    for name in [name for name in variables if name.endswith(JSON_SUFFIX)]:
        with suppress(ValueError, TypeError, RecursionError):
            variables[name.removesuffix(JSON_SUFFIX)] = _read(variables[name])
            del variables[name]
    return variables


def _read(text: str | bytes) -> Any:
    check_contents(value := from_json(text), MAX_DEPTH)
    return value
