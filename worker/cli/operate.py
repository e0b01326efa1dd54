"""The commands that run a worker, and that get one ready."""

import os
import sys
from functools import partial
from pathlib import Path
from typing import Annotated

import typer

from worker.cli import options as o

app = typer.Typer()


@app.command()
def serve(
    graphs: Annotated[
        list[Path] | None,
        typer.Argument(metavar="GRAPH", help="Files or folders; the examples if none."),
    ] = None,
    host: o.Host = "127.0.0.1",
    port: o.Port = 8765,
    public_url: o.PublicUrl = "",
    max_calls: o.MaxCalls = 0,
    processes: o.Processes = 1,
    drain_seconds: o.DrainSeconds = 660,
    log_format: o.LogFormat = None,
    data_dir: o.DataDir = o.DATA_DIR,
    store: o.Store = "",
    record_audio: o.RecordAudio = False,
    keep_days: o.KeepDays = 0,
    audio_cache: o.AudioCache = o.AUDIO_CACHE,
    model_dir: o.ModelDir = o.MODEL_DIR,
    voice: o.Voices = None,
    speech: o.Speech = o.SpeechChoice.graph,
    model: o.Model = "",
    api_token: o.ApiToken = "",
    stream_token: o.StreamToken = "",
    twilio_auth_token: o.TwilioAuthToken = "",
    from_number: o.FromNumber = "",
    mqtt: o.Mqtt = "",
    mqtt_ca: o.MqttCa = None,
    webhook_token: o.WebhookToken = "",
) -> None:
    """Take calls, and serve the console."""
    from worker.cli.serve import Service
    from worker.server.settings import Settings
    from worker.services.catalogue import Catalogue

    settings = Settings(
        host=host,
        port=port,
        data_dir=data_dir,
        api_token=api_token,
        stream_token=stream_token,
        carrier_variables=os.environ | {"DIALGRAPH_TWILIO_AUTH_TOKEN": twilio_auth_token},
        public_url=public_url,
        max_calls=max_calls,
        record_audio=record_audio,
        keep_days=keep_days,
        from_number=from_number,
        mqtt=mqtt,
        mqtt_ca=mqtt_ca,
        webhook_token=webhook_token,
        store=store,
        processes=processes,
        drain_seconds=drain_seconds,
    )
    new_catalogue = partial(Catalogue, model_dir, audio_cache, voice, speech == "local", model, data_dir)
    json_logs = log_format == "json" if log_format else not sys.stderr.isatty()
    raise typer.Exit(Service(settings, graphs or [o.EXAMPLES], new_catalogue, json_logs).run())


@app.command()
def render(
    graphs: o.Graphs,
    audio_cache: o.AudioCache = o.AUDIO_CACHE,
    model_dir: o.ModelDir = o.MODEL_DIR,
    voice: o.Voices = None,
    speech: o.Speech = o.SpeechChoice.graph,
    model: o.Model = "",
) -> None:
    """Fetch the models and fill the audio cache. `serve` then starts quickly, and offline."""
    from worker.cli import startup, validate
    from worker.services.catalogue import Catalogue

    catalogue = Catalogue(model_dir, audio_cache, voice, speech == "local", model)
    startup.render(validate.load_agents(graphs), catalogue)
