"""`dialgraph serve`."""

import logging
import shlex
from urllib.parse import quote

import uvloop

from worker.cli import startup
from worker.cli.options import DATA_DIR
from worker.cli.signals import stop_signal
from worker.graph.agent import Agent
from worker.server.logs import logging_to_stderr
from worker.server.run import Settings, Worker, running
from worker.server.switchboard import CARRIER, stream_url
from worker.server.tokens import token_path
from worker.services.catalogue import Catalogue


def run(settings: Settings, agents: list[Agent], catalogue: Catalogue) -> None:
    async def serve() -> None:
        async with startup.warmed_up(kits, catalogue), running(complete, kits, vad) as worker:
            stop = stop_signal()
            print(*_instructions(worker, settings), sep="\n", flush=True)
            await stop.wait()

    kits, vad = startup.equip(agents, catalogue)
    complete = settings.with_tokens()
    tokens = [complete.api_token, complete.stream_token, complete.twilio_auth_token]
    with logging_to_stderr(logging.INFO, tokens):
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
