"""The commands. Each imports what it needs when it runs, so that `--help` and `validate` start quickly."""

import json
import sys
import uuid
from io import TextIOWrapper
from pathlib import Path
from typing import Annotated, Any, cast

import typer
from typer.core import TyperGroup

from worker import UserError
from worker.cli import exercise, knowledge, operate, review
from worker.cli import options as o

_ORDER = "demo serve validate chat draw test calls replay call dial load stand-ins render knowledge schema"


class _InOrderOfUse(TyperGroup):
    def list_commands(self, ctx: Any) -> list[str]:
        return sorted(self.commands, key=_ORDER.split().index)


app = typer.Typer(
    cls=_InOrderOfUse,
    help="Answers phone calls with graph agents.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)


@app.command()
def demo(
    example: Annotated[o.Example, typer.Argument()] = o.Example.bank_menu,
    save: o.Save = None,
    data_dir: o.DataDir = o.DATA_DIR,
    audio_cache: o.AudioCache = o.AUDIO_CACHE,
    model_dir: o.ModelDir = o.MODEL_DIR,
    voice: o.Voices = None,
) -> None:
    """Call an example, and show what happened. It starts a worker of its own."""
    from worker.cli import demo
    from worker.services.catalogue import Catalogue

    catalogue = Catalogue(model_dir, audio_cache, voice, model="none")
    demo.run(o.EXAMPLES / f"{example}.json", catalogue, data_dir, save)


@app.command()
def validate(graphs: o.Graphs, as_json: o.Json = False) -> None:
    """Report every problem in each graph. Exits with 1 if there are errors."""
    from worker.cli import validate

    raise typer.Exit(0 if validate.run(graphs, as_json) else 1)


@app.command()
def draw(graph: Annotated[Path, typer.Argument(dir_okay=False)]) -> None:
    """Print a graph as a Mermaid flowchart."""
    from worker.cli.validate import load_agents
    from worker.graph.mermaid import flowchart

    print(flowchart(load_agents([graph])[0]))


@app.command()
def chat(
    graph: Path,
    var: o.Variables = None,
    as_json: o.Json = False,
    model: o.Model = "",
    model_dir: o.ModelDir = o.MODEL_DIR,
    data_dir: o.DataDir = o.DATA_DIR,
) -> None:
    """Hold a call in text. A line is the caller's words, or /key 12#, /silence, or /event NAME [JSON]."""
    from worker.cli import chat
    from worker.services.catalogue import Catalogue

    chat.run(graph, o.variables(var), Catalogue(model_dir, model=model, data_dir=data_dir), as_json)


@app.command()
def dial(
    agent: str,
    number: Annotated[str, typer.Argument(help="With + and its country code.")],
    from_number: Annotated[str | None, typer.Option("--from", help="By default, the worker's.")] = None,
    var: o.Variables = None,
    carrier: Annotated[
        str | None, typer.Option(help="twilio, plivo or telnyx, if several are set up.")
    ] = None,
    machine_detection: Annotated[bool, typer.Option(help="Say nothing until a person is detected.")] = True,
    idempotency_key: Annotated[str | None, typer.Option(help="A second dial with it rings nobody.")] = None,
    wait: Annotated[bool, typer.Option("--wait", help="Stay, and show the result.")] = False,
    as_json: o.Json = False,
    url: Annotated[str, typer.Option(envvar="DIALGRAPH_URL", help="The worker.")] = "http://127.0.0.1:8765",
    data_dir: o.DataDir = o.DATA_DIR,
    api_token: o.ApiToken = "",
) -> None:
    """Have a running worker place a call."""
    from worker.cli import dial
    from worker.server.tokens import local_token

    request = {"agent_id": agent, "recipient_phone_number": number, "from_phone_number": from_number}
    more = {"user_data": o.variables(var), "carrier": carrier, "machine_detection": machine_detection}
    key = {"idempotency_key": idempotency_key or uuid.uuid4().hex}
    dial.run(
        url.rstrip("/"),
        api_token or local_token(url, data_dir, "api"),
        {**request, **more, **key},
        wait,
        as_json,
    )


app.add_typer(operate.app)
app.add_typer(exercise.app)
app.add_typer(review.app)
app.add_typer(knowledge.app, name="knowledge")


@app.command()
def schema() -> None:
    """Print the JSON Schema of graph files, for editors."""
    from worker.graph.json_schema import json_schema

    print(json.dumps(json_schema(), indent=1))


def main() -> None:
    cast(TextIOWrapper, sys.stdout).reconfigure(errors="backslashreplace")
    try:
        app()
    except (UserError, OSError) as error:
        sys.exit(f"dialgraph: {error}")
