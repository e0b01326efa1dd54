"""Shows calls to a person. Callers' and graphs' text is printed as text."""

import re
import sys
from typing import TYPE_CHECKING, Any

import typer

from worker.call.journal import Decision, Journal, Utterance

if TYPE_CHECKING:
    from worker.simulate.story import Beat

_COLOURS = {
    "agent": "cyan",
    "caller": "green",
    "keypad": "green",
    "event": "magenta",
    "tool": "magenta",
    "wait": "yellow",
}
_CONTROL = re.compile("[\x00-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff\ufffe\uffff]")

Row = tuple[float, str, str]  # When, who, and what.


def printable(text: str) -> str:
    """With anything that would steer a terminal, or break XML, spelt out."""
    return _CONTROL.sub(lambda match: ascii(match[0])[1:-1], text)


def echo(text: str, nl: bool = True) -> None:
    """Colours are dropped where there is no terminal."""
    typer.echo(text, sys.stdout, nl)


def row_of(entry: "Utterance | Decision | Beat") -> Row:
    if isinstance(entry, Decision):
        return entry.at, "route", str(entry)
    return entry.at, entry.role, entry.text + (" [cut short]" if entry.interrupted else "")


def line_of(at: float, role: str, text: str) -> str:
    return (f"{at:6.1f} s" if role else " " * 8) + f"  {role:<7} {printable(text)}"


def show_rows(rows: list[Row]) -> None:
    lines = (typer.style(line_of(*row), _COLOURS.get(row[1]), dim=row[1] not in _COLOURS) for row in rows)
    echo("".join(f"{line}\n" for line in lines), nl=False)


def show_ending(result: dict[str, Any], *more: tuple[str, str]) -> None:
    rows = [("Node path", " -> ".join(result["node_path"])), ("Ended", result["end_reason"] or "not yet")]
    rows += [("Transferred to", number) for number in [result.get("transferred_to")] if number]
    rows += [("Collected", f"{name} = {value}") for name, value in result["node_extracted_data"].items()]
    rows += [*more, *(("Warning", warning) for warning in result["warnings"])]
    echo("".join(f"\n{typer.style(f'{label}: ', bold=True)}{printable(text)}" for label, text in rows))


def show_table(rows: list[list[str]]) -> None:
    """The first row is the heading. Nothing is wrapped or cut, so ids can be copied."""
    rows = [list(map(printable, row)) for row in rows]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    heading, *lines = ("  ".join(map(str.ljust, row, widths)).rstrip() for row in rows)
    echo("\n".join([typer.style(heading, bold=True), *lines]))


class Timeline:
    """Follows a call as it unfolds."""

    def __init__(self, journal: Journal) -> None:
        self._journal, self._shown = journal, 0

    def catch_up(self) -> None:
        show_rows(list(map(row_of, self._journal.timeline[self._shown :])))
        self._shown = len(self._journal.timeline)

    def finish(self, result: dict[str, Any]) -> None:
        self.catch_up()
        show_ending(result)
