"""Exact replay: a call's logged facts go to a new session, which must give the logged commands."""

import json
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from worker.call import vocabulary as v
from worker.call.session import Session
from worker.records.recording import RAISED, Recording, Result, encode

# Endings that the session had no say in.
WORKER_LOST, INTERNAL_ERROR = "worker_lost", "internal_error"

Observer = Callable[[Session, v.Input, list[v.Command]], None]


@dataclass
class Rerun:
    session: Session
    difference: str = ""  # The first.
    error: Exception | None = None  # A bug that the facts ran into.


def rerun(recording: Recording, observe: Observer | None = None) -> Rerun:
    run = Rerun(session := recording.session())
    given = session.secrecy.given
    assert given is not None
    for entry, fact in recording.acts():
        given.update(entry.outcomes)
        try:
            commands = session.handle(fact, entry.at)
        except Exception as error:
            run.error, commands = error, []
        replayed = RAISED if run.error else encode(commands)
        # As text first, which is quick, and then as values, in case a tool has reformatted the file.
        if bytes(replayed) != (logged := bytes(entry.commands)) and json.loads(logged) != json.loads(
            bytes(replayed)
        ):
            now = f"it raises {run.error!r}" if run.error else json.loads(bytes(replayed))
            where = f"at {entry.at:.3f} s, after {encode(fact).decode():.200}"
            run.difference = _first_difference(
                where, "a bug" if entry.commands == RAISED else json.loads(logged), now
            )
            return run
        if observe:
            observe(session, fact, commands)
    if (result := recording.result) and not recording.problem:
        if result["end_reason"] in (WORKER_LOST, INTERNAL_ERROR):
            session.abort(result["end_reason"])
        # A later release may add fields.
        if (replayed_result := {name: x for name, x in session.result().items() if name in result}) != result:
            run.difference = _first_difference("in the result", result, replayed_result)
    return run


def result_of(recording: Recording) -> Result:
    """The stored one, or else as much as the log tells."""
    return recording.result or rerun(recording).session.result()


def _first_difference(where: str, then: Any, now: Any) -> str:
    if isinstance(then, dict) and isinstance(now, dict) and then.get("type") == now.get("type"):
        name = next(
            name for name in then | now if name not in then or name not in now or then[name] != now[name]
        )
        return _first_difference(f"{where}, {name}", then.get(name), now.get(name))
    if isinstance(then, list) and isinstance(now, list) and len(then) == len(now):
        index = next(n for n in range(len(then)) if then[n] != now[n])
        return _first_difference(f"{where}[{index}]", then[index], now[index])
    return f"{where}: it was {then!r:.300}, and is now {now!r:.300}"
