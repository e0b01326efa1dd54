"""`dialgraph serve`."""

import logging
import shlex
from urllib.parse import quote

import uvloop

from worker.carriers.accounts import accounts
from worker.cli import startup
from worker.cli.options import DATA_DIR
from worker.cli.signals import stop_signal
from worker.graph.agent import Agent
from worker.server.logs import logging_to_stderr
from worker.server.run import Worker, running
from worker.server.settings import Settings
from worker.server.switchboard import stream_url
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
    carriers = accounts(complete.carrier_variables, complete.stream_token).values()
    tokens = [
        complete.api_token,
        complete.stream_token,
        complete.webhook_token,
        *(s for account in carriers for s in account.secrets),
    ]
    with logging_to_stderr(logging.INFO, tokens):
        uvloop.run(serve())


def _instructions(worker: Worker, given: Settings) -> list[str]:
    lines = [f"Listening on {worker.local_url}", ""]
    board = worker.switchboard
    signing = [account for account in board.accounts.values() if account.webhook_settings]
    ready = [account.name for account in signing if not account.unset(account.webhook_settings)]
    lines += ["Set your number's webhook for incoming calls (HTTP POST) to:"]
    lines += [
        f"  {board.public_url}/answer/{c}/{quote(name)}" for c in ready or ["twilio"] for name in board.agents
    ]
    if not board.public_url.startswith("https://"):
        lines += [
            "A carrier needs a public https address: put a tunnel or proxy in front, and set --public-url."
        ]
    if not ready:
        lines += ["A carrier's webhooks are refused until its variable is set:"]
        lines += [f"  {name}" for account in signing for name in account.unset(account.webhook_settings)]
    lines += ["Exotel and Asterisk use the stream token instead."]
    finds_token = given.stream_token or given.data_dir == DATA_DIR
    folder = "" if finds_token else f" --data-dir {shlex.quote(str(given.data_dir))}"
    stream = stream_url(worker.local_url, "twilio", next(iter(worker.switchboard.agents)))
    lines += ["", "To try it without a carrier:", f"  dialgraph call {stream}{folder} --keys 1"]
    if not given.api_token:
        lines += [f"The API token is in {token_path(given.data_dir, 'api')}"]
    return [*lines, ""]
