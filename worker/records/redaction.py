"""A graph and a call's variables as they are stored: enough to replay with, and no credential or secret."""

import hashlib
import json
import re
from typing import Any

from worker.call.journal import SECRET
from worker.call.secrecy import HIDDEN
from worker.graph.agent import Agent
from worker.graph.built_ins import RECIPIENT, dotted, is_credential
from worker.graph.schema import NO_EFFECT, PRIVATE, Condition, Model

# In a graph's JSON: the variable of a placeholder or of a condition.
_READ = re.compile(r'\{\s*([\w.\[\]]+)|"variable": "([^"]+)"')


class Redactor:
    def __init__(self, agent: Agent) -> None:
        self._agent = agent
        document = self._plain(agent.graph)
        context = document.pop("context_data", {})
        paths = (a or b for a, b in _READ.findall(json.dumps(document, ensure_ascii=False)))
        self.read = {dotted(path).removeprefix(RECIPIENT) for path in paths}
        self.graph = json.dumps(document | {"context_data": self.variables(context)}, separators=(",", ":"))
        self.version = hashlib.sha256(self.graph.encode()).hexdigest()[:16]

    def variables(self, value: Any, path: str = "") -> Any:
        """Masks what is named like a credential, unless the graph speaks it or routes on it."""
        if self._agent.is_secret(path):
            return HIDDEN
        if (own := path.removeprefix(RECIPIENT)) in self.read:
            return value
        if isinstance(value, dict):
            return {name: self.variables(item, f"{path}.{name}".lstrip(".")) for name, item in value.items()}
        if isinstance(value, list):
            return [self.variables(item, f"{path}.{number}") for number, item in enumerate(value)]
        is_masked = (
            is_credential(own)
            and not isinstance(value, bool)
            and not any(read.startswith(f"{own}.") for read in self.read)
        )
        return SECRET if is_masked else value

    def _plain(self, value: Any) -> Any:
        if isinstance(value, list):
            return list(map(self._plain, value))
        if isinstance(value, dict):
            return {name: self._plain(item) for name, item in value.items()}
        if not isinstance(value, Model):
            return value
        kept = {
            name: self._plain(getattr(value, name))
            for name, field in type(value).model_fields.items()
            if name in value.model_fields_set
            and not (NO_EFFECT in field.metadata or PRIVATE in field.metadata)
        }
        # With the outcome in the log, the value that a secret was compared with would give it away.
        is_revealing = isinstance(value, Condition) and self._agent.is_secret(value.variable)
        return kept | {"value": SECRET} if is_revealing and "value" in kept else kept
