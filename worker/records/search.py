"""Finding calls in the store, and counting where they went."""

import json
from collections import Counter
from dataclasses import dataclass, field
from datetime import UTC, datetime
from typing import Any

import sqlalchemy as sql

from worker.records import tables
from worker.records.tables import calls, routes

LIVE, UNCONNECTED = "live", "(never connected)"


@dataclass(frozen=True)
class Filter:
    run_id: str | None = None
    agent: str | None = None
    since: float | None = None
    until: float | None = None
    number: str | None = None
    end_reason: str | None = None
    node: str | None = None

    def select(self, *columns: Any) -> sql.Select[Any]:
        of_route = [routes.c.agent == self.agent] if self.agent is not None else []
        if self.end_reason is not None:
            of_route.append(routes.c.end_reason == (None if self.end_reason == LIVE else self.end_reason))
        if self.node is not None:
            # Unlike LIKE, this minds case in every database.
            of_route.append(
                sql.func.replace(routes.c.nodes, f"\n{json.dumps(self.node)}\n", "") != routes.c.nodes
            )
        tests: list[Any] = [calls.c.route.in_(sql.select(routes.c.id).where(*of_route))] if of_route else []
        tests += [calls.c.run_id == self.run_id] if self.run_id is not None else []
        if self.number is not None:
            digits = (tables.number(self.number) or "").removeprefix("+")
            tests.append(calls.c.number.in_([digits, f"+{digits}"]))
        tests += [calls.c.started_at >= self.since] if self.since is not None else []
        tests += [calls.c.started_at < self.until] if self.until is not None else []
        return sql.select(*columns).select_from(calls).where(*tests)

    def newest(self, limit: int | None) -> sql.Select[Any]:
        return self.select(calls.c.id).order_by(calls.c.started_at.desc()).limit(limit)


def summaries(db: sql.Connection, which: Filter, limit: int | None) -> list[dict[str, Any]]:
    columns = (calls.c.run_id, routes.c.agent, calls.c.started_at, calls.c.seconds, calls.c.number)
    query = sql.select(
        *columns, routes.c.end_reason, routes.c.last_node, calls.c.graph.label("graph_version")
    )
    query = query.join_from(calls, routes, calls.c.route == routes.c.id).where(
        calls.c.id.in_(which.newest(limit))
    )
    return [dict(row) for row in db.execute(query.order_by(calls.c.started_at.desc())).mappings()]


def dated(summary: dict[str, Any]) -> dict[str, Any]:
    """With its time as results give it."""
    began = datetime.fromtimestamp(summary["started_at"], UTC)
    return summary | {"started_at": began.isoformat(timespec="milliseconds")}


@dataclass
class Funnel:
    calls: int = 0
    reached: Counter[str] = field(default_factory=Counter)
    ended: dict[str, Counter[str]] = field(default_factory=dict)  # By node, and then by reason.


def funnels(db: sql.Connection, which: Filter) -> dict[str, Funnel]:
    """Of finished calls, by agent."""
    counts = which.select(calls.c.route, sql.func.count().label("calls")).group_by(calls.c.route).subquery()
    query = sql.select(routes, counts.c.calls).join_from(counts, routes, counts.c.route == routes.c.id)
    found: dict[str, Funnel] = {}
    for row in db.execute(query.where(routes.c.end_reason.is_not(None)).order_by(counts.c.calls.desc())):
        funnel = found.setdefault(row.agent, Funnel())
        funnel.calls += row.calls
        funnel.reached.update(
            dict.fromkeys(map(json.loads, row.nodes.split("\n")[1:-1]), row.calls) or {UNCONNECTED: row.calls}
        )
        funnel.ended.setdefault(row.last_node or UNCONNECTED, Counter())[row.end_reason] += row.calls
    return found


def has_audio(db: sql.Connection, call: int) -> bool:
    return bool(db.scalar(sql.select(sql.exists().where(tables.sounds.c.call == call))))
