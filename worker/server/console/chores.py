"""The console's heavy work. It runs in a helper process, and hands back bytes that are ready to send."""

import os
import time
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any, TypeVar

from worker import UserError
from worker.call.variables import Variables
from worker.graph.agent import Agent
from worker.graph.drawing import draw
from worker.graph.expressions import MISSING
from worker.graph.needs import needs
from worker.records import exports, search
from worker.records.recording import FORMAT_VERSION, Header, Recording, encode
from worker.records.rerun import result_of
from worker.records.search import Filter, Funnel
from worker.records.store import Store
from worker.simulate import script_writing, yaml_text
from worker.simulate.story import tell

T = TypeVar("T")

NICENESS = 10


def do(chore: Callable[..., T], open_store: Callable[[], Store], *arguments: Any) -> tuple[T, float]:
    """Its outcome, and the seconds of CPU that it took."""
    os.setpriority(os.PRIO_PROCESS, 0, max(NICENESS, os.getpriority(os.PRIO_PROCESS, 0)))
    began = time.process_time()
    return chore(open_store(), *arguments), time.process_time() - began


@cache
def store_at(data_dir: Path, url: str) -> Store:
    return Store(data_dir, url)


def drawing(store: Store, graph: str, only: list[str] | None = None) -> bytes:
    """Of a graph as it is stored, and so with no credential in it."""
    from worker.graph.layout import laid_out  # Graphviz need not be loaded beside live calls.

    whole = draw(_agent(graph))
    return encode(laid_out(whole if only is None else whole.only(set(only))))


def variables(store: Store, graph: str) -> bytes:
    """Those worth giving a call, each with its default or else null."""
    spoken, prompted = needs(agent := _agent(graph))
    known = Variables(agent, "", {})
    missing = dict.fromkeys(name for name in spoken + prompted if known.get(name) is MISSING)
    # The fields of recipient_data are there under their own names too.
    return encode(missing | {k: x for k, x in agent.graph.context_data.items() if k != "recipient_data"})


def call_drawing(store: Store, id: int, path_only: bool) -> bytes:
    recording = _recording(store, id, log=False)
    return drawing(store, recording.graph, result_of(recording)["node_path"] if path_only else None)


def funnel(store: Store, agent: str, hours: float | None) -> bytes:
    with store.transaction() as db:
        found = search.funnels(db, Filter(agent=agent, since=hours and time.time() - hours * 3600))
    return encode(found.get(agent, Funnel()))


def timeline(store: Store, id: int) -> bytes:
    if not (story := tell(recording := _recording(store, id))):
        raise UserError("That call's record is damaged.")
    with store.transaction() as db:
        has_audio = search.has_audio(db, id)
    header = recording.header
    call = {name: value for name, value in story.result.items() if name not in ("transcript", "decisions")}
    call |= {"number": recording.number, "variables": header.variables, "graph_version": header.graph_version}
    call |= {"timeline": story.beats, "visits": story.visits, "waits_ms": story.waits_ms}
    return encode(call | {"has_audio": has_audio, "problem": recording.problem})


def scenario(store: Store, id: int) -> bytes:
    recording = _recording(store, id)
    return yaml_text.dump(script_writing.scenario(recording, f"{recording.header.agent}.json")).encode()


def audio(store: Store, id: int, path: Path) -> None:
    """To a file, since an hour of it would stall the worker that took it in as one piece."""
    path.write_bytes(exports.as_wav(_recording(store, id, audio=True, log=False)))


def _agent(graph: str) -> Agent:
    return Recording(Header(FORMAT_VERSION, "", "", 0), graph).agent


def _recording(store: Store, id: int, audio: bool = False, log: bool = True) -> Recording:
    if not (recording := next(store.recordings([id], audio, log), None)):
        raise UserError("That call has just been deleted.")
    return recording
