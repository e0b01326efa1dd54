"""`dialgraph chat`."""

import json
import sys
import time
import uuid
from pathlib import Path

from worker import UserError
from worker.call.session import Session
from worker.cli.timeline import Timeline
from worker.cli.validate import load_agents
from worker.simulate.chat import HELP, Chat


def run(graph: Path, variables: dict[str, str], as_json: bool) -> None:
    if graph.is_dir():
        raise UserError(f"{graph} is a folder. Name one graph's file.")
    session = Session(load_agents([graph])[0], uuid.uuid4().hex, variables, time.time())
    chat, timeline = Chat(session, _tell), Timeline(session.journal)
    if interactive := sys.stdin.isatty():
        _tell(HELP)
    while not session.ended:
        if not as_json:
            timeline.catch_up()
        if interactive:
            print("> ", end="", file=sys.stderr, flush=True)
        try:
            if line := sys.stdin.buffer.readline().decode("utf-8-sig", "replace"):
                chat.send(line)
            else:
                chat.hang_up()
        except UserError as error:
            # A person can type the line again. A script that went on would give a misleading result.
            if not interactive:
                raise
            _tell(str(error))
    if as_json:
        print(json.dumps(session.result(), indent=2))
    else:
        timeline.finish(session.result())


def _tell(text: str) -> None:
    print(text, file=sys.stderr)
