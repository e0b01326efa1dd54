"""Variables as a carrier can carry them: all as text, and perhaps all in one parameter."""

import base64
import json
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

from worker.graph.document import MAX_DEPTH, from_outside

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
        variables |= dict(from_outside(base64.urlsafe_b64decode(variables[PACKED] + "=="), MAX_DEPTH).items())
        del variables[PACKED]
    for name in [name for name in variables if name.endswith(JSON_SUFFIX)]:
        with suppress(ValueError, TypeError, RecursionError):
            variables[name.removesuffix(JSON_SUFFIX)] = from_outside(variables[name], MAX_DEPTH)
            del variables[name]
    return variables
