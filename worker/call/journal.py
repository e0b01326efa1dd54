"""What has happened on a call so far. Times are seconds since it connected."""

from dataclasses import dataclass, field
from typing import Any

from worker.graph.agent import edge_label

SECRET = "[secret]"
MAX_WARNINGS = 100


@dataclass(slots=True)
class Utterance:
    at: float
    role: str  # agent, caller, keypad, event or tool
    node_id: str
    text: str
    interrupted: bool = False


@dataclass(slots=True)
class Decision:
    at: float
    node_id: str
    kind: str  # keypad, event, intent, expression, unconditional, stay, transfer or end
    reason: str
    latency_ms: float
    to_node_id: str | None = None
    edge_index: int | None = None
    global_edge: bool = False
    confidence: float | None = None
    unmet: dict[str, str] = field(default_factory=dict)  # Rules that were tried, and what failed them.

    def __str__(self) -> str:
        if self.to_node_id is None:
            return f"{self.node_id}: {self.kind} ({self.reason})"
        edge = edge_label(self.edge_index, self.global_edge)
        return f"{self.node_id} -> {self.to_node_id}: {self.kind} {edge} ({self.reason})"


@dataclass(slots=True)
class Journal:
    # Utterances and decisions, in the order that they became final. Only ever appended to.
    timeline: list[Utterance | Decision] = field(default_factory=list)
    node_path: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    first_audio_at: float | None = None

    def warn(self, warning: str) -> None:
        if warning not in self.warnings and len(self.warnings) < MAX_WARNINGS:
            self.warnings.append(warning)

    def as_json(self, kind: type[Utterance | Decision]) -> list[dict[str, Any]]:
        entries = sorted((entry for entry in self.timeline if isinstance(entry, kind)), key=lambda e: e.at)
        return [{name: getattr(e, name) for name in kind.__slots__} | {"at": round(e.at, 3)} for e in entries]
