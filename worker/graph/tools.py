"""A graph's tools as a call sees them: transfers, HTTP requests and `end_call`."""

import re
from typing import Any, Literal, NamedTuple

from worker.graph.messages import GOODBYE, TRANSFERRING, versions
from worker.graph.schema import ApiTools, Message, ToolParams

END_CALL = "end_call"

_DESTINATION = re.compile(r"\+?\d{2,15}|sip:[\w.+-]+@[\w.:-]+", re.ASCII)
_PURPOSES = {"transfer": "Transfer the caller to a person.", "end": "Hang up, once the conversation is over."}
_STOCK = {"transfer": TRANSFERRING, "end": GOODBYE}


class Tool(NamedTuple):
    name: str
    kind: Literal["transfer", "http", "end"]
    description: str
    schema: dict[str, Any]  # Of the arguments that a model may give.
    withheld: tuple[str, ...]  # Those that are declared, but come from the call alone.
    announcement: Message
    params: ToolParams

    @property
    def number(self) -> str:
        """It may have placeholders."""
        return re.sub(r"%\((\w+)\)s", r"{\1}", self.params.call_transfer_number)

    @property
    def announcement_or_stock(self) -> Message:
        return self.announcement if versions(self.announcement) else {"en": _STOCK.get(self.kind, "")}

    def is_offered_on(self, node_id: str) -> bool:
        is_usable = self.kind == "end" or bool(self.number if self.kind == "transfer" else self.params.digest)
        return is_usable and (self.params.scope == "global" or node_id in self.params.nodes)


def tools(api_tools: ApiTools | None, secrets: frozenset[str]) -> dict[str, Tool]:
    if not api_tools:
        return {}
    declared = {(tool.function or tool).name: tool for tool in api_tools.tools}
    found = {}
    for name in sorted(api_tools.names):
        tool, params = declared.get(name), api_tools.tools_params.get(name) or ToolParams.model_validate({})
        function = tool and (tool.function or tool)
        kind: Literal["transfer", "http", "end"] = "end" if name == END_CALL else "http"
        if name.startswith("transfer_call") or (tool and tool.key == "transfer_call"):
            kind = "transfer"
        description = (function and function.description) or _PURPOSES.get(kind, name.replace("_", " "))
        schema, withheld = _schema(function.parameters if function and kind == "http" else {}, secrets)
        announcement = params.pre_call_message or (tool.pre_call_message if tool else "")
        found[name] = Tool(name, kind, description, schema, withheld, announcement, params)
    return found


def _schema(written: dict[str, Any], secrets: frozenset[str]) -> tuple[dict[str, Any], tuple[str, ...]]:
    """A model is not asked for what it cannot know, or must not be trusted with."""
    properties, required = written.get("properties"), written.get("required")
    ours = secrets | {"call_sid", "agent_id", "from_number", "to_number", "user_number"}
    properties = properties if isinstance(properties, dict) else {}
    kept = {name: schema for name, schema in properties.items() if name not in ours}
    needed = [name for name in kept if name in required] if isinstance(required, list) else []
    withheld = tuple(name for name in properties if name in ours)
    return written | {"type": "object", "properties": kept, "required": needed}, withheld


def destination(written: str) -> str | None:
    """A number without its spacing, or a SIP address; None if it is neither."""
    text = written.strip() if written.strip().startswith("sip:") else re.sub(r"[-().\s]", "", written)
    return text if _DESTINATION.fullmatch(text) else None
