"""`dialgraph chat`."""

import asyncio
import json
import sys
import time
import uuid
from dataclasses import replace
from pathlib import Path

from worker import UserError
from worker.call.session import Session
from worker.call.vocabulary import Disconnected
from worker.cli.timeline import Timeline
from worker.cli.validate import load_agents
from worker.graph.agent import Agent
from worker.graph.tool_checks import check_environment
from worker.services.catalogue import Catalogue
from worker.services.mind import Mind
from worker.simulate.chat import HELP, Chat


def run(graph: Path, variables: dict[str, str], catalogue: Catalogue, as_json: bool) -> None:
    if graph.is_dir():
        raise UserError(f"{graph} is a folder. Name one graph's file.")
    agent = load_agents([graph])[0]
    try:
        check_environment(agent, catalogue.environment)
    except UserError as error:
        _tell(f"{agent.name}: {error} Going on without them.")
    with asyncio.Runner() as runner:
        mind = _mind(agent, catalogue, runner)
        session = Session(agent, uuid.uuid4().hex, variables, time.time(), has_model=mind.writer is not None)
        chat, timeline = Chat(session, mind, catalogue.tools(agent), _tell), Timeline(session.journal)
        if interactive := sys.stdin.isatty():
            _tell(HELP)
        while not session.ended:
            runner.run(chat.listen())
            if not as_json:
                timeline.catch_up()
            if not session.ended:
                _take_line(chat, interactive)
        runner.run(catalogue.close())
    if as_json:
        print(json.dumps(session.result(), indent=2))
    else:
        timeline.finish(session.result())


def _mind(agent: Agent, catalogue: Catalogue, runner: asyncio.Runner) -> Mind:
    try:
        mind = catalogue.mind(agent)
        runner.run(catalogue.check())
    except UserError as error:
        _tell(f"{agent.name}: {error}\nGoing on without a language model.")
        return replace(catalogue, model="none").mind(agent)
    return mind


def _take_line(chat: Chat, interactive: bool) -> None:
    if interactive:
        print("> ", end="", file=sys.stderr, flush=True)
    try:
        if line := sys.stdin.buffer.readline().decode("utf-8-sig", "replace"):
            chat.send(line)
        else:
            chat.feed(Disconnected())
    except UserError as error:
        # A person can type the line again. A script that went on would give a misleading result.
        if not interactive:
            raise
        _tell(str(error))


def _tell(text: str) -> None:
    print(text, file=sys.stderr)
