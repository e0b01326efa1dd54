"""Settings. Each is a flag and a DIALGRAPH_* variable."""

from enum import StrEnum
from pathlib import Path
from typing import Annotated, Any
from urllib.parse import urlsplit

import platformdirs
import typer

EXAMPLES = Path(__file__).parents[1] / "examples"
DATA_DIR = Path(".dialgraph")
AUDIO_CACHE = Path("audio_cache")
MODEL_DIR = platformdirs.user_cache_path("dialgraph") / "models"


class SpeechChoice(StrEnum):
    graph = "graph"
    local = "local"


class LogChoice(StrEnum):
    json = "json"
    text = "text"


class Example(StrEnum):
    bank_menu = "bank_menu"
    payment_reminder = "payment_reminder"


def _setting(name: str, help: str, *aliases: str, **more: Any) -> Any:
    variables = [f"DIALGRAPH_{name.upper().replace('-', '_')}", *aliases]
    return typer.Option(f"--{name}", envvar=variables, help=help, **more)


def _check_public_url(url: str) -> str:
    try:
        parts = urlsplit(url)
        usable = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0 and not parts.query
    except ValueError:
        usable = False
    if url and not usable:
        raise typer.BadParameter(
            "give the address that the carrier reaches, such as https://calls.example.com"
        )
    return url.rstrip("/")


def variables(pairs: list[str] | None) -> dict[str, str]:
    if not all("=" in pair for pair in pairs or []):
        raise typer.BadParameter("give each as NAME=VALUE", param_hint="--var")
    return dict(pair.split("=", 1) for pair in pairs or [])


Graphs = Annotated[list[Path], typer.Argument(metavar="GRAPH", help="Graph files, or folders of them.")]
StreamUrl = Annotated[str, typer.Argument(help="Such as ws://127.0.0.1:8765/stream/twilio/bank_menu")]
Json = Annotated[bool, typer.Option("--json", help="Print only JSON.")]
Variables = Annotated[list[str] | None, typer.Option("--var", metavar="NAME=VALUE", help="A call variable.")]
Save = Annotated[Path | None, typer.Option(dir_okay=False, help="Save what the caller heard as a WAV file.")]

Host = Annotated[str, _setting("host", "The address to listen on.")]
Port = Annotated[int, _setting("port", "The port to listen on; 0 picks a free one.", min=0, max=65535)]
PublicUrl = Annotated[str, _setting("public-url", "Where carriers reach us.", callback=_check_public_url)]
MaxCalls = Annotated[
    int, _setting("max-calls", "Refuse calls past this many. With 0, only load decides.", min=0)
]
Processes = Annotated[
    int, _setting("processes", "How many share the port: one for each core.", min=1, max=256)
]
DrainSeconds = Annotated[float, _setting("drain-seconds", "How long live calls get after SIGTERM.", min=0)]
LogFormat = Annotated[
    LogChoice | None, _setting("log-format", "By default, text on a terminal and else json.")
]
Store = Annotated[str, _setting("store", "postgresql://USER:PASSWORD@HOST/DATABASE, in place of SQLite.")]
DataDir = Annotated[Path, _setting("data-dir", "The folder for calls and generated tokens.")]
RecordAudio = Annotated[bool, _setting("record-audio", "Record both sides' audio. Callers must consent.")]
KeepDays = Annotated[float, _setting("keep-days", "Delete calls older than this. 0 keeps them all.", min=0)]
AudioCache = Annotated[Path, _setting("audio-cache", "The folder for rendered speech.")]
ModelDir = Annotated[Path, _setting("model-dir", "The folder for downloaded models.")]
Voices = Annotated[
    list[str] | None, _setting("voice", "A Piper voice, such as en_US-john-medium. One for each language.")
]
Speech = Annotated[
    SpeechChoice, _setting("speech", "local overrides the voice and recogniser that a graph names.")
]
Model = Annotated[str, _setting("model", "The language model for every graph, or none.")]
ApiToken = Annotated[str, _setting("api-token", "Opens the API. Generated if unset.")]
StreamToken = Annotated[str, _setting("stream-token", "Opens a stream. Generated if unset.")]
Mqtt = Annotated[str, _setting("mqtt", "A broker, as mqtt://HOST or mqtts://USER:PASSWORD@HOST:PORT.")]
MqttCa = Annotated[Path | None, _setting("mqtt-ca", "The broker's own certificate authority.", exists=True)]
WebhookToken = Annotated[str, _setting("webhook-token", "Signs results. Generated if unset.")]
FromNumber = Annotated[str, _setting("from-number", "The number that outbound calls come from.")]
TwilioAuthToken = Annotated[
    str, _setting("twilio-auth-token", "Checks Twilio's webhook.", "TWILIO_AUTH_TOKEN")
]
