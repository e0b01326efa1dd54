"""`dialgraph serve`."""

import asyncio
import logging
import shlex
import signal
from urllib.parse import quote

import uvloop

from worker.audio.vad import Silero
from worker.cli.options import DATA_DIR
from worker.graph.agent import Agent
from worker.runtime.clips import Clips
from worker.server.logs import logging_to_stderr
from worker.server.run import Settings, Worker, running
from worker.server.switchboard import CARRIER, stream_url
from worker.server.tokens import token_path


def run(settings: Settings, agents: list[Agent], clips: Clips, vad: Silero) -> None:
    async def serve() -> None:
        stop = asyncio.Event()
        for number in (signal.SIGINT, signal.SIGTERM):
            asyncio.get_running_loop().add_signal_handler(number, stop.set)
        async with running(complete, agents, clips, vad) as worker:
            print(*_instructions(worker, settings), sep="\n", flush=True)
            await stop.wait()

    complete = settings.with_tokens()
    with logging_to_stderr(
        logging.INFO, [complete.api_token, complete.stream_token, complete.twilio_auth_token]
    ):
        uvloop.run(serve())


def _instructions(worker: Worker, given: Settings) -> list[str]:
    lines = [f"Listening on {worker.local_url}", ""]
    lines += ['In Twilio, set the number\'s "A call comes in" webhook (HTTP POST) to:']
    lines += [f"  {worker.public_url}/answer/twilio/{quote(name)}" for name in worker.switchboard.agents]
    if not worker.public_url.startswith("https://"):
        lines += [
            "Twilio needs a public https address first: put a tunnel or proxy in front, and set --public-url."
        ]
    if not given.twilio_auth_token:
        lines += ["Webhooks are refused until DIALGRAPH_TWILIO_AUTH_TOKEN holds your account's auth token."]
    finds_token = given.stream_token or given.data_dir == DATA_DIR
    folder = "" if finds_token else f" --data-dir {shlex.quote(str(given.data_dir))}"
    stream = stream_url(worker.local_url, CARRIER, next(iter(worker.switchboard.agents)))
    lines += ["", "To try it without Twilio:", f"  dialgraph call {stream}{folder} --keys 1"]
    if not given.api_token:
        lines += [f"The API token is in {token_path(given.data_dir, 'api')}"]
    return [*lines, ""]
