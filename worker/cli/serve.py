"""`dialgraph serve`."""

import asyncio
import logging
import multiprocessing
import shlex
import signal
import sys
from collections.abc import Callable, Iterable
from contextlib import AbstractContextManager
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import quote

import uvloop

from worker import UserError
from worker.carriers.accounts import accounts
from worker.cli import startup
from worker.cli.options import DATA_DIR
from worker.cli.validate import load_agents
from worker.graph.loading import find_graphs
from worker.hosting import listening
from worker.server.logs import logging_to_stderr
from worker.server.processes import Seat, Supervisor
from worker.server.reloading import Reloader
from worker.server.run import Worker, running
from worker.server.settings import Settings
from worker.server.switchboard import stream_url
from worker.server.tokens import token_path
from worker.services.catalogue import Catalogue


@dataclass
class Service:
    """Each process gets a copy."""

    given: Settings
    graphs: list[Path]
    new_catalogue: Callable[[], Catalogue]
    json_logs: bool

    def run(self) -> int:
        """Returns the exit code."""
        if self.given.processes == 1:
            self._serve(None)
            return 0
        with listening(self.given.host, self.given.port) as (listener, url), self._logging():
            supervisor = Supervisor(self.given.processes, listener, url, self._serve_in_child)
            return asyncio.run(supervisor.run(lambda: self._announce(url)))

    def _serve_in_child(self, seat: Seat) -> None:
        signal.signal(signal.SIGINT, signal.SIG_DFL)
        try:
            self._serve(seat)
        except (UserError, OSError) as error:
            sys.exit(f"dialgraph: {error}")

    def _serve(self, seat: Seat | None) -> None:
        async def serve() -> None:
            async with startup.warmed_up(kits, catalogue), running(settings, kits, vad, seat) as worker:
                reloading = asyncio.create_task(reloader.watch(worker))
                stop = _stop_signals(worker, settings.drain_seconds)
                seat.parent.send("ready") if seat and seat.parent else self._announce(worker.local_url)
                await stop.wait()
                reloading.cancel()

        with self._logging():
            agents, catalogue = load_agents(self.graphs), self.new_catalogue()
            reloader = Reloader(self.graphs, agents, catalogue)
            (kits, vad), settings = startup.equip(agents, catalogue), self.given.with_tokens()
            uvloop.run(serve())

    def _logging(self) -> AbstractContextManager[None]:
        settings = self.given.with_tokens()
        carriers = accounts(settings.carrier_variables, settings.stream_token).values()
        secrets = [settings.api_token, settings.stream_token, settings.webhook_token]
        secrets += [secret for account in carriers for secret in account.secrets]
        return logging_to_stderr(logging.INFO, secrets, self.json_logs)

    def _announce(self, local_url: str) -> None:
        names = [path.stem for path in find_graphs(self.graphs)]
        print(*_instructions(self.given, local_url, names), sep="\n", flush=True)


def _stop_signals(worker: Worker, drain_seconds: float) -> asyncio.Event:
    """SIGTERM lets live calls finish. Ctrl-C does not, and nor does the death of the parent process."""

    def drain() -> None:
        if not (draining or stop.is_set()):
            draining.append(task := asyncio.create_task(worker.drain(drain_seconds)))
            task.add_done_callback(lambda _: stop.set())

    def stop_now() -> None:
        worker.switchboard.writer.give_up_at = 0
        stop.set()
        if parent:
            loop.remove_reader(parent.sentinel)

    loop, stop, draining = asyncio.get_running_loop(), asyncio.Event(), list[asyncio.Task[None]]()
    loop.add_signal_handler(signal.SIGTERM, drain)
    loop.add_signal_handler(signal.SIGINT, stop_now)
    if parent := multiprocessing.parent_process():
        loop.add_reader(parent.sentinel, stop_now)
    return stop


def _instructions(given: Settings, local_url: str, agents: list[str]) -> Iterable[str]:
    settings, public_url = given.with_tokens(), given.public_url or local_url
    signing = [
        a for a in accounts(given.carrier_variables, settings.stream_token).values() if a.webhook_settings
    ]
    ready = [account.name for account in signing if not account.unset(account.webhook_settings)]
    yield f"Listening on {local_url}\n"
    yield "Set your number's webhook for incoming calls (HTTP POST) to:"
    yield from (f"  {public_url}/answer/{c}/{quote(name)}" for c in ready or ["twilio"] for name in agents)
    if not public_url.startswith("https://"):
        yield "A carrier needs a public https address: put a tunnel or proxy in front, and set --public-url."
    if not ready:
        yield "A carrier's webhooks are refused until its variable is set:"
        yield from (f"  {name}" for account in signing for name in account.unset(account.webhook_settings))
    yield "Exotel and Asterisk use the stream token instead.\n"
    finds_token = given.stream_token or given.data_dir == DATA_DIR
    folder = "" if finds_token else f" --data-dir {shlex.quote(str(given.data_dir))}"
    yield "To try it without a carrier:"
    yield f"  dialgraph call {stream_url(local_url, 'twilio', agents[0])}{folder} --keys 1"
    # Output that is not on a terminal is likely to end up in a log.
    key = f"#token={quote(settings.api_token, safe='')}" if sys.stdout.isatty() else ""
    yield f"  or open the console: {local_url}/{key}"
    if not given.api_token:
        yield f"The API token is in {token_path(given.data_dir, 'api')}"
    yield ""
