"""A call's recording, and the JSON Lines that it is kept as. `docs/recordings.md` describes the format."""

import json
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from functools import lru_cache
from pathlib import Path
from typing import Annotated, Any, Literal

import msgspec
from msgspec import Meta, Raw, Struct
from pydantic import BaseModel, ValidationError

from worker import UserError
from worker.call import vocabulary as v
from worker.call.secrecy import Outcomes
from worker.call.session import Session
from worker.graph.agent import Agent
from worker.graph.schema import Graph

FORMAT_VERSION = 1
NO_COMMANDS, RAISED = Raw(b"[]"), Raw(b"null")

Result = dict[str, Any]


class Header(Struct):
    dialgraph_recording: int
    run_id: str
    agent: str
    started_at: Annotated[float, Meta(ge=0, le=1e11)]
    graph_version: str = ""
    variables: dict[str, Any] = {}
    has_model: bool = False


class Entry(Struct, omit_defaults=True):
    at: float
    fact: v.Input
    commands: Raw = NO_COMMANDS
    shown: dict[int, str] = {}
    outcomes: Outcomes = {}


class Sound(Struct):
    """μ-law. The agent's began to play at `at`; the caller's, which the network delays, began by then."""

    side: Literal["caller", "agent"]
    at: float
    audio: bytes


def _encode_other(value: BaseModel | Path) -> Any:
    # A file's folder differs between machines.
    return value.name if isinstance(value, Path) else value.model_dump(include=set(type(value).model_fields))


encode = msgspec.json.Encoder(enc_hook=_encode_other).encode
decode_header, decode_entry = msgspec.json.Decoder(Header).decode, msgspec.json.Decoder(Entry).decode


@dataclass
class Recording:
    header: Header
    graph: str = ""
    entries: list[Entry] = field(default_factory=list)
    result: Result | None = None  # None while the call is live.
    sounds: list[Sound] = field(default_factory=list)
    problem: str = ""  # Why part of it is missing.

    @property
    def agent(self) -> Agent:
        """As it was on the call."""
        return _agent(self.header.agent, self.graph)

    @property
    def number(self) -> str | None:
        return caller_number(self.header.variables)

    @property
    def has_ending(self) -> bool:
        """Whether the log runs to the session's last command."""
        return any(b'"HangUp"' in bytes(entry.commands)[-100:] for entry in self.entries[-1:])

    def session(self, agent: Agent | None = None) -> Session:
        """A new one, as the call began. It takes hidden digits."""
        header = self.header
        session = Session(
            agent or self.agent, header.run_id, header.variables, header.started_at, header.has_model
        )
        session.secrecy.given = {}
        return session

    def acts(self) -> Iterator[tuple[Entry, v.Input]]:
        """Each entry, with its fact as the call had it, as far as that is no secret."""
        shown = {number: key for entry in self.entries for number, key in entry.shown.items()}
        presses = 0
        for entry in self.entries:
            if isinstance(fact := entry.fact, v.KeyPressed):
                fact = v.KeyPressed(shown.get(presses := presses + 1, fact.key))
            yield entry, fact

    def add_entries(self, lines: Iterable[bytes]) -> None:
        try:
            self.entries.extend(map(decode_entry, lines))
        except msgspec.DecodeError as error:
            self.problem = f"its log is damaged after {len(self.entries)} entries ({error})"


def caller_number(variables: Mapping[str, Any]) -> str | None:
    return str(variables.get("user_number") or variables.get("from_number") or "") or None


@lru_cache(maxsize=16)
def _agent(name: str, graph: str) -> Agent:
    try:
        agent = Agent(name, Graph.model_validate(json.loads(graph)), Path())
        agent.steps[agent.graph.current_node_id]
    except (ValueError, ValidationError, KeyError) as error:
        raise UserError("its graph is missing or damaged") from error
    return agent
