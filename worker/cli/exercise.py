"""The commands that exercise a running server."""

from pathlib import Path
from typing import Annotated

import typer

from worker.cli import options as o

app = typer.Typer()


@app.command()
def call(
    url: o.StreamUrl,
    keys: Annotated[str, typer.Option(help="Keys to press after each prompt, as in 1,4821#,9")] = "",
    say: Annotated[
        list[str] | None, typer.Option(help="Words to say after a prompt. Repeat it for each.")
    ] = None,
    script: Annotated[
        Path | None, typer.Option(help="A YAML script, a recording, a WAV or a capture.")
    ] = None,
    var: o.Variables = None,
    save: o.Save = None,
    audio: Annotated[
        str, typer.Option(help="Such as alaw or pcm16:16000. By default, the carrier's usual.")
    ] = "",
    timeout: Annotated[float, typer.Option(min=0, help="Give up after this many seconds.")] = 300,
    data_dir: o.DataDir = o.DATA_DIR,
    stream_token: o.StreamToken = "",
    api_token: o.ApiToken = "",
    model_dir: o.ModelDir = o.MODEL_DIR,
) -> None:
    """Call a running worker as the carrier in the URL would."""
    from worker.cli import call
    from worker.server.tokens import local_token

    parameters = o.variables(var) | call.credentials(url, stream_token, data_dir)
    call.run(
        url,
        parameters,
        call.read_script(keys, say or [], script, model_dir),
        save,
        timeout,
        api_token or local_token(url, data_dir, "api"),
        call.audio_format(audio),
    )


@app.command()
def load(
    url: o.StreamUrl,
    graph: Annotated[Path | None, typer.Option(dir_okay=False, help="Callers wander this graph.")] = None,
    script: Annotated[
        list[str] | None, typer.Option(metavar="FILE[:WEIGHT]", help="Or follow a mix of these.")
    ] = None,
    calls: Annotated[
        int, typer.Option(min=0, max=1_000_000, help="How many at once; 10 unless --rate is given.")
    ] = 0,
    rate: Annotated[
        float, typer.Option(min=0, max=100_000, help="New calls a second; with --calls, 100.")
    ] = 0,
    seconds: Annotated[int, typer.Option(min=2, max=86_400, help="How long to go on after the ramp.")] = 30,
    find_capacity: Annotated[
        bool, typer.Option("--find-capacity", help="Raise --calls until a limit breaks.")
    ] = False,
    limit: Annotated[
        list[str] | None, typer.Option(help="Such as key_to_audio_p99=20. Sets the exit code.")
    ] = None,
    noise: Annotated[float, typer.Option(min=-120, max=0, help="The line's hiss, in dBFS.")] = -50,
    chatter: Annotated[float, typer.Option(min=0, max=1, help="The share of time with idle talk.")] = 0,
    hang_ups: Annotated[
        float, typer.Option(min=0, max=1, help="The share of callers who leave abruptly.")
    ] = 0,
    jitter: Annotated[int, typer.Option(min=0, max=5000, help="Stalls of up to this many ms.")] = 0,
    seed: int = 0,
    processes: Annotated[int, typer.Option(min=1, max=256)] = 1,
    pid: Annotated[int | None, typer.Option(help="Read CPU and memory from this local process.")] = None,
    html: Annotated[Path | None, typer.Option(dir_okay=False, help="Save a page with plots.")] = None,
    as_json: o.Json = False,
    var: o.Variables = None,
    data_dir: o.DataDir = o.DATA_DIR,
    stream_token: o.StreamToken = "",
    api_token: o.ApiToken = "",
    model_dir: o.ModelDir = o.MODEL_DIR,
) -> None:
    """Call a server many times at once. Exits with 1 if a limit breaks, or 3 if we fall behind."""
    from worker.callers.load.crowd import Plan
    from worker.cli import call, load
    from worker.server.tokens import local_token

    limits, variables = load.limits(limit or []), o.variables(var)
    parameters = variables | call.credentials(url, stream_token, data_dir)
    mix = load.scripts(script or [], graph, variables, seed)
    scripts, background = load.on_the_line([steps for steps, _ in mix], noise, chatter, model_dir)
    calls = calls or (50 if find_capacity else 0 if rate else 10)
    weights = [weight for _, weight in mix]
    plan = Plan(
        url,
        parameters,
        scripts,
        weights,
        background,
        calls,
        rate or 100,
        seconds,
        hang_ups,
        jitter,
        seed,
        processes,
        api_token or local_token(url, data_dir, "api"),
    )
    watch = load.watcher(url, pid, plan.api_token)
    raise typer.Exit(load.run(plan, watch, limits, find_capacity, as_json, html))


@app.command("stand-ins")
def stand_ins(
    port: Annotated[int, typer.Option(min=0, max=65535)] = 8766,
    delay: Annotated[
        list[str] | None, typer.Option(help="transcript, routing, sentence, audio, dial, transfer or tool=MS")
    ] = None,
    fault: Annotated[
        list[str] | None, typer.Option(help="The same stages=error, hang, cut or empty[:SHARE]")
    ] = None,
    transcript: Annotated[
        list[str] | None, typer.Option(help="What is heard. Several are taken in turn.")
    ] = None,
    reply: Annotated[str, typer.Option(help="What the language model says. {n} counts up.")] = "",
    voice_concurrency: Annotated[
        int, typer.Option(min=1, help="ElevenLabs' limit on requests at once.")
    ] = 1000,
) -> None:
    """Stand in for hosted services, with no bill. They are OpenAI, Deepgram, ElevenLabs and carriers."""
    from worker.cli import standins
    from worker.standins.behaviour import Behaviour

    behaviour = Behaviour(voice_concurrency=voice_concurrency)
    behaviour.transcripts, behaviour.reply = transcript or behaviour.transcripts, reply or behaviour.reply
    standins.run(port, delay or [], fault or [], behaviour)
