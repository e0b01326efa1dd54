"""/v1/calls: finding calls, and going through one. It all comes from the store, so any worker can answer."""

import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import IO, Annotated, Any

from fastapi import APIRouter, HTTPException, Query, Response
from fastapi.responses import StreamingResponse
from pydantic import AwareDatetime, BaseModel, ConfigDict, Field

from worker.records import search, tables
from worker.records.recording import encode
from worker.records.search import Filter
from worker.server.console import chores
from worker.server.console.agents import json_response
from worker.server.console.aside import Aside
from worker.server.switchboard import Switchboard

CHUNK_BYTES = 256_000

_Text = Annotated[str | None, Field(max_length=256)]


class Search(BaseModel):
    model_config = ConfigDict(extra="forbid")

    run_id: _Text = None
    agent: _Text = None
    number: _Text = None
    end_reason: _Text = None
    node: _Text = None
    since: AwareDatetime | None = None
    until: AwareDatetime | None = None
    limit: int = Field(50, ge=1, le=500)

    @property
    def which(self) -> Filter:
        since, until = (time.timestamp() if time else None for time in (self.since, self.until))
        return Filter(since=since, until=until, **self.model_dump(exclude={"since", "until", "limit"}))


def routes(switchboard: Switchboard, aside: Aside) -> APIRouter:
    router, store = APIRouter(prefix="/v1/calls"), switchboard.writer.store

    def summaries(asked: Search) -> list[dict[str, Any]]:
        with store.transaction() as db:
            return list(map(search.dated, search.summaries(db, asked.which, asked.limit)))

    def latest(run_id: str) -> tuple[int, str]:
        """Its id in the store, and its graph's version."""
        with store.transaction() as db:
            query = Filter(run_id).newest(1).add_columns(tables.calls.c.graph)
            if not (row := db.execute(query).first()):
                raise HTTPException(404, "There is no call with this run_id.")
            return row.id, row.graph

    @router.get("")
    async def find(asked: Annotated[Search, Query()]) -> Response:
        return json_response(encode(await aside.in_thread(summaries, asked)))

    @router.get("/{run_id:path}/timeline")
    async def timeline(run_id: str) -> Response:
        id, _ = await aside.in_thread(latest, run_id)
        return json_response(await aside.run(chores.timeline, id))

    @router.get("/{run_id:path}/graph")
    async def graph(run_id: str, path_only: bool = False) -> Response:
        id, version = await aside.in_thread(latest, run_id)
        chore = chores.call_drawing, id, path_only
        return json_response(await (aside.run(*chore) if path_only else aside.shared(version, *chore)))

    @router.get("/{run_id:path}/scenario")
    async def scenario(run_id: str) -> Response:
        id, _ = await aside.in_thread(latest, run_id)
        return Response(await aside.run(chores.scenario, id), media_type="application/yaml")

    @router.get("/{run_id:path}/audio")
    async def audio(run_id: str) -> Response:
        id, _ = await aside.in_thread(latest, run_id)
        # The name goes at once, so no copy of the call outlasts the response, however that ends.
        with tempfile.NamedTemporaryFile() as named:
            await aside.run(chores.audio, id, path := Path(named.name))
            size = {"Content-Length": str(path.stat().st_size)}
            return StreamingResponse(_chunks(path.open("rb")), 200, size, "audio/wav")

    return router


def _chunks(file: IO[bytes]) -> Iterator[bytes]:
    with file:
        yield from iter(lambda: file.read(CHUNK_BYTES), b"")
