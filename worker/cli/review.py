"""The commands about calls that have happened, and calls that should."""

import inspect
import json
import re
from collections.abc import Callable
from contextlib import closing
from datetime import datetime, timedelta
from enum import StrEnum
from functools import wraps
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer
from typer.core import TyperGroup

from worker import UserError
from worker.cli import options as o

if TYPE_CHECKING:
    from worker.cli.selection import Selection


class _ListsByDefault(TyperGroup):
    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        is_listing = not args or (args[0].startswith("-") and args[0] != "--help")
        return super().parse_args(ctx, ["list", *args] if is_listing else args)


class Format(StrEnum):
    json = "json"
    csv = "csv"
    wav = "wav"
    recording = "recording"


app = typer.Typer()
calls_app = typer.Typer(cls=_ListsByDefault, help="Find, show, export and delete recorded calls.")
app.add_typer(calls_app, name="calls")

_UNITS = {"s": "seconds", "m": "minutes", "h": "hours", "d": "days"}


def _moment(text: str) -> float:
    """With no offset, a time is local."""
    midnight = datetime.now().replace(hour=0, minute=0, second=0, microsecond=0)
    try:
        if ago := re.fullmatch(r"(\d+) ?([smhd])", text := text.strip()):
            return (datetime.now().astimezone() - timedelta(**{_UNITS[ago[2]]: int(ago[1])})).timestamp()
        days = {"today": midnight, "yesterday": midnight - timedelta(1)}
        return (days.get(text.lower()) or datetime.fromisoformat(text)).timestamp()
    except (ValueError, OverflowError):
        raise typer.BadParameter(
            "give a time such as 2027-01-04, 2027-01-04T09:30, yesterday or 2h"
        ) from None


def _filters(
    agent: Annotated[str | None, typer.Option(help="Only this agent's calls.")] = None,
    since: Annotated[
        float | None,
        typer.Option(parser=_moment, metavar="TIME", help="Such as 2027-01-04, yesterday or 2h."),
    ] = None,
    until: Annotated[
        float | None, typer.Option(parser=_moment, metavar="TIME", help="Began before this.")
    ] = None,
    number: Annotated[str | None, typer.Option(help="The caller's number, with its country code.")] = None,
    end_reason: Annotated[str | None, typer.Option(help="Such as silence, worker_lost or live.")] = None,
    node: Annotated[str | None, typer.Option(help="Only calls that entered this node.")] = None,
    data_dir: o.DataDir = o.DATA_DIR,
    store: o.Store = "",
) -> None:
    """The options that `_selecting` adds."""


def _selecting(command: Callable[..., bool | None]) -> Callable[..., None]:
    """Gives a command the filters, in place of its first parameter. It fails by returning False."""
    own, shared = inspect.signature(command).parameters, inspect.signature(_filters).parameters

    @wraps(command, assigned=("__name__", "__doc__"))
    def run(data_dir: Path, store: str, **given: Any) -> None:
        from worker.cli.selection import Selection
        from worker.records.search import Filter

        which = Filter(**{name: given.pop(name) for name in shared if name in given})
        names = given.get("run_ids") or []
        if names and which != Filter():
            raise UserError("Name calls or filter them, but not both.")
        selection = Selection(data_dir, names, which, given.get("limit") or None, store)
        if command(selection, **given) is False or selection.problems:
            raise typer.Exit(1)

    parameters = [*list(own.values())[1:], *shared.values()]
    run.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    run.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
    return run


RunIds = Annotated[list[str] | None, typer.Argument(metavar="RUN_ID|FILE")]
Limit = Annotated[int, typer.Option(min=0, max=10**12, help="Only the newest so many. 0 means all.")]
Output = Annotated[
    Path | None, typer.Option("--output", "-o", dir_okay=False, help="In place of standard output.")
]
Ask = Annotated[bool, typer.Option("--ask", help="Use the graph's real models, which may cost money.")]


@calls_app.command("list")
@_selecting
def list_calls(selection: "Selection", limit: Limit = 50, as_json: o.Json = False) -> None:
    """List calls, newest first. This is what `calls` alone does."""
    from worker.cli import calls

    calls.list_calls(selection, as_json)


@calls_app.command()
@_selecting
def show(selection: "Selection", run_ids: RunIds = None, as_json: o.Json = False) -> None:
    """Show a call's timeline, its reasons and its waits. With no id, the newest that matches."""
    from worker.cli import story
    from worker.records.exports import summary

    selection.limit = None if run_ids else 1
    shown = 0
    for shown, recording in enumerate(selection.recordings(), 1):
        print(end="\n" * (shown > 1))
        print(json.dumps(summary(recording), indent=2)) if as_json else story.show(recording)
    if not shown:
        raise UserError("No call matches.")


@calls_app.command()
@_selecting
def funnel(selection: "Selection", as_json: o.Json = False) -> None:
    """Count calls by node. These are the finished ones that reached each, and that ended there."""
    from worker.cli import calls

    calls.funnel(selection, as_json)


@calls_app.command()
@_selecting
def export(
    selection: "Selection",
    run_ids: RunIds = None,
    output: Output = None,
    form: Annotated[
        Format | None, typer.Option("--format", help="By default, as the file's name says.")
    ] = None,
    limit: Limit = 0,
) -> None:
    """Write calls to a file. Results go in .json or .csv, audio in .wav, and recordings in .jsonl."""
    from worker.cli import calls

    calls.export(selection, form, output)


@calls_app.command()
@_selecting
def scenario(
    selection: "Selection",
    graph: Annotated[Path, typer.Option(dir_okay=False, help="The graph that it is to test.")],
    run_ids: RunIds = None,
    output: Output = None,
) -> bool:
    """Turn a call into a scenario for `dialgraph test`. Exits with 1 if it does not pass on the graph."""
    from worker.cli import replay

    return replay.write_scenario(selection, graph, output)


@calls_app.command()
@_selecting
def delete(selection: "Selection", run_ids: Annotated[list[str] | None, typer.Argument()] = None) -> None:
    """Delete calls for good, with their logs and audio. Name them by id, or by a filter such as --number."""
    from worker.cli import calls

    calls.delete(selection)


@app.command()
@_selecting
def replay(
    selection: "Selection",
    run_ids: RunIds = None,
    graph: Annotated[
        Path | None, typer.Option(dir_okay=False, help="The callers meet this graph instead.")
    ] = None,
    ask: Ask = False,
    to: Annotated[
        str | None, typer.Option(metavar="URL", help="Send one call to a worker, in real time.")
    ] = None,
    limit: Limit = 0,
    as_json: o.Json = False,
    model: o.Model = "",
    model_dir: o.ModelDir = o.MODEL_DIR,
    stream_token: o.StreamToken = "",
    api_token: o.ApiToken = "",
) -> bool:
    """Replay recorded calls: those named, or all that match. Exits with 1 on a difference."""
    from worker.cli import replay

    if to and (graph or as_json):
        raise UserError("--to takes neither --graph nor --json. The worker there has its own graph.")
    if to:
        from worker.cli import call
        from worker.server.tokens import local_token

        parameters = call.credentials(to, stream_token, selection.data_dir)
        api_token = api_token or local_token(to, selection.data_dir, "api")
        return replay.to_worker(selection, to, parameters, api_token, model_dir)
    if not graph:
        return replay.exactly(selection, as_json)
    from worker.services.catalogue import Catalogue

    return replay.on_graph(
        selection,
        graph,
        Catalogue(model_dir, model=model, data_dir=selection.data_dir) if ask else None,
        as_json,
    )


@app.command()
def test(
    scenarios: Annotated[
        list[Path], typer.Argument(help="Scenario files, or folders with *.test.yaml in them.")
    ],
    graph: Annotated[
        Path | None, typer.Option(dir_okay=False, help="In place of each scenario's own.")
    ] = None,
    junit: Annotated[Path | None, typer.Option(dir_okay=False, help="Write JUnit XML here.")] = None,
    ask: Ask = False,
    model: o.Model = "",
    model_dir: o.ModelDir = o.MODEL_DIR,
    data_dir: o.DataDir = o.DATA_DIR,
) -> None:
    """Run scenarios in virtual time. It also shows which nodes and edges they cover."""
    from worker.cli import scenarios as runner
    from worker.services.catalogue import Catalogue
    from worker.simulate.asking import Asker

    with closing(Asker(Catalogue(model_dir, model=model if ask else "none", data_dir=data_dir))) as asker:
        raise typer.Exit(0 if runner.run(scenarios, graph, asker, ask, junit) else 1)
