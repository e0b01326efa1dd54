"""Shows a call to a person as it unfolds."""

from typing import Any

from rich.console import Console
from rich.text import Text

from worker.call.journal import Decision, Journal, Utterance

_STYLES = {"agent": "cyan", "caller": "green", "keypad": "green", "event": "magenta", "route": "dim"}


class Timeline:
    def __init__(self, journal: Journal) -> None:
        self._journal, self._shown = journal, 0
        self._console = Console(soft_wrap=True)

    def catch_up(self) -> None:
        for entry in self._journal.timeline[self._shown :]:
            self._show(entry)
        self._shown = len(self._journal.timeline)

    def finish(self, result: dict[str, Any]) -> None:
        self.catch_up()
        rows = [("Node path", " -> ".join(result["node_path"])), ("Ended", result["end_reason"])]
        rows += [("Collected", f"{name} = {value}") for name, value in result["node_extracted_data"].items()]
        rows += [("Warning", warning) for warning in result["warnings"]]
        self._console.print()
        for label, text in rows:
            self._console.print(Text.assemble((f"{label}: ", "bold"), text))

    def _show(self, entry: Utterance | Decision) -> None:
        if isinstance(entry, Decision):
            role, text = "route", str(entry)
        else:
            role, text = entry.role, entry.text + (" [cut short]" if entry.interrupted else "")
        self._console.print(
            Text.assemble((f"{entry.at:6.1f} s  ", "dim"), (f"{role:<7} {text}", _STYLES[role]))
        )
