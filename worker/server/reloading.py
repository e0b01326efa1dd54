"""Puts edited graphs into service. It polls, which also sees through bind mounts and swapped symlinks."""

import asyncio
import logging
import time
from math import inf
from pathlib import Path

from worker import UserError
from worker.graph.agent import Agent
from worker.graph.loading import find_graphs, load_file
from worker.records.redaction import Redactor
from worker.server.run import Worker
from worker.services.catalogue import Catalogue, Kit

log = logging.getLogger(__name__)

POLL_SECONDS = 0.5
# The cause may lie outside the file: a voice that was down, or a recording that had yet to be copied.
RETRY_SECONDS = 15.0

_Stamp = list[tuple[int, int, int] | None]


class Reloader:
    def __init__(self, paths: list[Path], agents: list[Agent], catalogue: Catalogue) -> None:
        self._paths, self._catalogue = paths, catalogue
        named = {agent.name: agent for agent in agents}
        self._recordings = {
            path: _recordings(named[path.stem]) for path in find_graphs(paths) if path.stem in named
        }
        self._tried = {path: self._stamp(path) for path in self._recordings}
        self._retry_at: dict[Path, float] = {}
        self._faults: dict[Path | None, str] = {}

    async def watch(self, worker: Worker) -> None:
        before: dict[Path, _Stamp] = {}
        while True:
            await asyncio.sleep(POLL_SECONDS)
            try:
                stamps = await asyncio.to_thread(
                    lambda: {p: self._stamp(p) for p in find_graphs(self._paths)}
                )
            except (UserError, OSError) as error:
                self._complain(None, f"The graphs cannot be listed, and stay as they are. {error}")
                continue
            if stamps == before:  # Or else something may be half written.
                await self._catch_up(worker, stamps)
            before = stamps

    async def _catch_up(self, worker: Worker, stamps: dict[Path, _Stamp]) -> None:
        for path in self._tried.keys() - stamps.keys():
            del self._tried[path]
            if self._recordings.pop(path, None) is not None:
                worker.withdraw(path.stem)
                log.info("%s has gone, so its agent takes no new calls.", path)
        for path, stamp in stamps.items():
            if is_edited := stamp != self._tried.get(path):
                self._faults.pop(path, None)
            if is_edited or time.monotonic() > self._retry_at.get(path, inf):
                self._tried[path] = list(stamp)
                await self._reload(worker, path)

    async def _reload(self, worker: Worker, path: Path) -> None:
        try:
            async with self._catalogue.on_trial():
                kit, redactor = await asyncio.to_thread(self._prepare, path)
                await self._catalogue.check()
                await kit.clips.preload(kit.agent.fixed_phrases())
        except Exception as error:  # Whatever one graph does, the others must still reload.
            self._retry_at[path] = time.monotonic() + RETRY_SECONDS
            worker.metrics.reloads.labels("failed").inc()
            cause = error if isinstance(error, UserError | OSError) else repr(error)
            self._complain(path, f"{path} was not loaded, and any older version goes on serving: {cause}")
            return
        self._retry_at.pop(path, None)
        self._recordings[path] = _recordings(kit.agent)
        self._tried[path][1:] = self._stamp(path)[1:]
        worker.install(kit, redactor)
        worker.metrics.reloads.labels("loaded").inc()
        log.info("%s now serves new calls, as version %s.", path, redactor.version)

    def _prepare(self, path: Path) -> tuple[Kit, Redactor]:
        if rivals := [other for other in self._recordings if other.stem == path.stem and other != path]:
            raise UserError(f"{rivals[0]} is already the agent {path.stem!r}. Rename one.")
        agent, report = load_file(path)
        if not agent:
            raise UserError(" ".join(map(str, report.errors[:10])))
        kit = self._catalogue.kit(agent)
        kit.clips = kit.clips.afresh()
        return kit, Redactor(agent)

    def _stamp(self, path: Path) -> _Stamp:
        return list(map(_file_stamp, [path, *self._recordings.get(path, ())]))

    def _complain(self, about: Path | None, fault: str) -> None:
        if self._faults.get(about) != fault:
            self._faults[about] = fault
            log.error("%s", fault)


def _recordings(agent: Agent) -> list[Path]:
    return [step.recording for step in agent.steps.values() if step.recording]


def _file_stamp(path: Path) -> tuple[int, int, int] | None:
    try:
        status = path.stat()
    except OSError:
        return None
    return status.st_ino, status.st_size, status.st_mtime_ns
