"""What validation reports."""

import difflib
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any, NamedTuple


class Place(NamedTuple):
    """A node, one of its edges, a global edge (no node), or the whole graph (neither)."""

    node_id: str | None = None
    edge_index: int | None = None

    def __str__(self) -> str:
        if self.node_id is None:
            return "graph" if self.edge_index is None else f"global edge {self.edge_index}"
        return f"node {self.node_id!r}" + ("" if self.edge_index is None else f", edge {self.edge_index}")


GRAPH = Place()


class Finding(NamedTuple):
    code: str
    message: str
    place: Place

    def __str__(self) -> str:
        return f"{self.place}: {self.message} [{self.code}]"

    def as_json(self) -> dict[str, Any]:
        return {"code": self.code, "message": self.message, **self.place._asdict()}


@dataclass
class Report:
    errors: list[Finding] = field(default_factory=list)
    warnings: list[Finding] = field(default_factory=list)
    # Each hint compares a name with every candidate, which is quadratic on a graph full of typos.
    _comparisons_left: int = 50_000

    def error(self, code: str, message: str, place: Place = GRAPH) -> None:
        self.errors.append(Finding(code, message, place))

    def warn(self, code: str, message: str, place: Place = GRAPH) -> None:
        self.warnings.append(Finding(code, message, place))

    def closest(self, name: str, candidates: Iterable[str], cutoff: float = 0.6) -> str | None:
        if self._comparisons_left <= 0:
            return None
        names = sorted(candidates)
        self._comparisons_left -= len(names)
        return next(iter(difflib.get_close_matches(name[:200], names, 1, cutoff)), None)

    def hint(self, name: str, candidates: Iterable[str]) -> str:
        match = self.closest(name, candidates)
        return f" Did you mean {match!r}?" if match else ""

    def as_json(self) -> dict[str, Any]:
        return {
            "valid": not self.errors,
            "errors": [finding.as_json() for finding in self.errors],
            "warnings": [finding.as_json() for finding in self.warnings],
        }
