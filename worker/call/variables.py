"""The one lookup behind expressions and messages."""

import json
import re
from collections.abc import Mapping
from datetime import datetime
from typing import Any

from worker.call.journal import SECRET
from worker.graph.agent import Agent
from worker.graph.built_ins import RECIPIENT, TIME_VARIABLES, dotted, is_credential, is_reserved, zone
from worker.graph.expressions import MISSING


class Variables:
    """Built-ins, then values collected on the call, then its parameters, then the graph's context_data."""

    def __init__(self, agent: Agent, run_id: str, parameters: Mapping[str, Any]) -> None:
        graph = agent.graph
        self.is_secret = agent.is_secret
        given = graph.context_data | {name.removeprefix(RECIPIENT): v for name, v in parameters.items()}
        self._given = {name: value for name, value in given.items() if not name.startswith("_")}
        self._collected: dict[str, Any] = {}
        self._from_tools: dict[str, str] = {}  # The tool that gave each.
        self._zone = zone(given.get("timezone"))
        self.built_in: dict[str, Any] = {"execution_id": run_id}
        written = graph.transcriber.language.removeprefix("multi").lstrip("-") if graph.transcriber else ""
        self.set_language(str(given.get("detected_language") or given.get("language") or written))
        self.built_in |= {"_total_turns": 0, "_node_turns": 0, "_silence_repeats": 0}
        self.epoch_seconds = 0.0

    def set_language(self, code: str) -> None:
        self.knows_language = bool(code)
        self.language = self.built_in["detected_language"] = code or "en"

    def get(self, path: str) -> Any:
        path = dotted(path)
        name = path.removeprefix(RECIPIENT)
        if name in self.built_in:
            return self.built_in[name]
        if name in TIME_VARIABLES and self._zone:
            return TIME_VARIABLES[name](datetime.fromtimestamp(self.epoch_seconds, self._zone))
        value = _walk(self._collected, name) if name == path else MISSING
        return _walk(self._given, name) if value is MISSING else value

    def speakable(self, path: str) -> Any:
        return MISSING if self.is_secret(path) else self.get(path)

    def collect(self, name: str, value: Any) -> bool:
        """Keeps a value, unless its name belongs to a built-in."""
        if allowed := not is_reserved(name):
            self._collected[name] = value
            self._from_tools.pop(name, None)
        return allowed

    def forget(self, name: str) -> None:
        self._collected.pop(name, None)
        self._from_tools.pop(name, None)

    def take_response(self, tool: str, response: Any) -> Any:
        """An object's fields become variables. Returns the response as it may be shown."""
        for name, value in response.items() if isinstance(response, dict) else [(tool, response)]:
            if not self.is_secret(name) and self.collect(name, value):
                self._from_tools[name] = tool
        return self._masked("", response)

    def forget_response(self, tool: str) -> None:
        """So that no rule takes an old answer for the new one."""
        for name in [name for name, source in self._from_tools.items() if source == tool]:
            self.forget(name)

    def fit_to_log(self, names: list[str]) -> dict[str, Any]:
        return {name: self._masked(name, value) for name in names if (value := self.get(name)) is not MISSING}

    @property
    def extracted(self) -> dict[str, Any]:
        shown = ((name, value) for name, value in self._collected.items() if not self.is_secret(name))
        return {
            name: self._masked(name, value) if name in self._from_tools else value for name, value in shown
        }

    def _masked(self, path: str, value: Any) -> Any:
        if isinstance(value, dict) and not self.is_secret(path):
            return {name: self._masked(f"{path}.{name}".lstrip("."), item) for name, item in value.items()}
        if isinstance(value, list) and not self.is_secret(path):
            return [self._masked(f"{path}.{number}", item) for number, item in enumerate(value)]
        return (
            SECRET if self.is_secret(path) or (is_credential(path) and not isinstance(value, bool)) else value
        )


def _walk(values: dict[str, Any], path: str) -> Any:
    if path in values:
        return values[path]
    value: Any = values
    for part in path.split("."):
        if isinstance(value, str) and value.lstrip().startswith(("{", "[")):
            # A carrier's parameters can only be text, so objects arrive as JSON.
            try:
                value = json.loads(value)
            except (ValueError, RecursionError):
                return MISSING
        if isinstance(value, dict):
            value = value.get(part, MISSING)
        elif isinstance(value, list) and re.fullmatch(r"\d{1,9}", part) and int(part) < len(value):
            value = value[int(part)]
        else:
            return MISSING
    return value
