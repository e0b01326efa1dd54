"""The tools that hand a call to a person."""

import re
from typing import NamedTuple

from worker.graph.messages import TRANSFERRING, versions
from worker.graph.schema import ApiTools, Message, ToolParams

_DESTINATION = re.compile(r"\+?\d{2,15}|sip:[\w.+-]+@[\w.:-]+", re.ASCII)


class TransferTool(NamedTuple):
    name: str
    description: str
    number: str  # It may have placeholders.
    announcement: Message
    nodes: frozenset[str] | None  # Those whose model may choose it, or None for all.

    @property
    def announcement_or_stock(self) -> Message:
        return self.announcement if versions(self.announcement) else {"en": TRANSFERRING}


def transfer_tools(api_tools: ApiTools | None) -> dict[str, TransferTool]:
    if not api_tools:
        return {}
    declared = {(tool.function or tool).name: tool for tool in api_tools.tools}
    found = {}
    for name in sorted(api_tools.names):
        tool, params = declared.get(name), api_tools.tools_params.get(name) or ToolParams.model_validate({})
        if name.startswith("transfer_call") or (tool and tool.key == "transfer_call"):
            found[name] = TransferTool(
                name,
                (tool and (tool.function or tool).description) or "Transfer the caller to a person.",
                re.sub(r"%\((\w+)\)s", r"{\1}", params.call_transfer_number),
                params.pre_call_message or (tool.pre_call_message if tool else ""),
                frozenset(params.nodes) if params.scope == "node" else None,
            )
    return found


def destination(written: str) -> str | None:
    """A number without its spacing, or a SIP address; None if it is neither."""
    text = written.strip() if written.strip().startswith("sip:") else re.sub(r"[-(). ]", "", written)
    return text if _DESTINATION.fullmatch(text) else None
