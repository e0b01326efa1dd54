"""`dialgraph call`."""

import asyncio
import re
import sys
from pathlib import Path
from typing import cast
from urllib.parse import parse_qs, urlsplit

import uvloop

from worker import UserError
from worker.audio.files import write_wav
from worker.audio.formats import Encoding, Format
from worker.callers import sources
from worker.callers.caller import Caller
from worker.cli.timeline import printable
from worker.server.tokens import local_token
from worker.simulate import script


def credentials(url: str, stream_token: str, data_dir: Path) -> dict[str, str]:
    try:
        parts = urlsplit(url)
    except ValueError as error:
        raise UserError(f"That is not a URL: {error}.") from error
    if parts.scheme not in ("ws", "wss"):
        raise UserError("Give a stream's URL, such as ws://127.0.0.1:8765/stream/twilio/bank_menu")
    if "token" in parse_qs(parts.query) or parts.password:
        return {}
    token = stream_token or local_token(url, data_dir, "stream")
    return {"token": token} if token else {}


def audio_format(written: str) -> Format | None:
    if not (match := re.fullmatch(r"(mulaw|alaw|pcm16|pcm16be)(?::(\d{4,5}))?|", written)):
        raise UserError("--audio takes mulaw, alaw, or pcm16 with a rate, as in pcm16:16000.")
    return Format(cast(Encoding, match[1]), int(match[2] or 8000)) if written else None


def read_script(keys: str, lines: list[str], path: Path | None, model_dir: Path) -> script.Script:
    if sum(map(bool, (keys, lines, path))) > 1:
        raise UserError("Give only one of --keys, --say and --script. A script can mix keys and words.")
    steps = script.from_keys(keys) if keys else script.from_lines(lines)
    first, *others = sources.load(path) if path else [script.Script(steps)]
    if others:
        print(f"{path} has {1 + len(others)} scripts. This call follows the first.", file=sys.stderr)
    return script.voiced([first], model_dir)[0]


def run(
    url: str,
    parameters: dict[str, str],
    steps: script.Script,
    save: Path | None,
    timeout: float,
    api_token: str,
    format: Format | None = None,
) -> str:
    """Returns the call's id."""

    async def converse() -> None:
        async with asyncio.timeout(timeout), caller.dial(url, steps.variables | parameters):
            print(f"run_id {caller.peer.call_id}", flush=True)
            await caller.follow(steps)

    caller = Caller(
        record=bool(save),
        format=format,
        api_token=api_token,
        narrate=lambda at, what: print(f"{at:6.1f} s  {printable(what)}", flush=True),
    )
    if save:
        save.touch()  # Fails now, rather than after the call.
    try:
        uvloop.run(converse())
    except TimeoutError:
        raise UserError(
            f"Hung up after {timeout:g} s. Raise --timeout, or end the script with hangup."
        ) from None
    finally:
        if save and caller.earpiece.heard:
            write_wav(save, bytes(caller.earpiece.heard))
    return caller.peer.call_id
