"""Takes every live call's log to the store, a few times a second and off the event loop.

Whatever the disk has not yet taken stays in memory, so a slow or full one costs a call nothing.
"""

import asyncio
import logging
import time
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass, field
from itertools import count, islice
from typing import Literal

from prometheus_client import CollectorRegistry, Counter, Gauge

from worker import UserError
from worker.call.session import Session
from worker.graph.agent import Agent
from worker.records import tables
from worker.records.recorder import Recorder
from worker.records.recording import Result, Sound, caller_number
from worker.records.redaction import Redactor
from worker.records.rerun import result_of
from worker.records.search import LIVE, Filter, summaries
from worker.records.store import Batch, Row, Store, StoreError

log = logging.getLogger(__name__)

BATCH_SECONDS, RETRY_SECONDS, TIDY_SECONDS = 0.5, 2.0, 10.0
SLOW_SECONDS, COMPLAIN_SECONDS = 2.0, 10.0
CALLS_A_BATCH, CALLS_A_TIDY = 4000, 100
# Past this, new audio and the logs of calls that end are dropped. Results never are.
MAX_UNSAVED_BYTES = 256_000_000


@dataclass(slots=True, eq=False)
class _Call:
    recorder: Recorder
    row: Row
    clock: Callable[[], float]
    saved_bytes: int | None = None  # None until the store knows of the call.
    sounds: list[Sound] = field(default_factory=list)
    result: Result | None = None

    @property
    def has_news(self) -> bool:
        return bool(self.saved_bytes != len(self.recorder.lines) or self.result or self.sounds)


# How much of a call is in a batch: the bytes of its log, its sounds, and whether its result is.
_Taken = tuple[_Call, int, int, bool]


class Writer:
    def __init__(
        self,
        store: Store,
        agents: list[Agent],
        record_audio: bool,
        keep_days: float,
        targets: Callable[[str], list[str]] = lambda agent: [],
    ) -> None:
        """`targets` says where an agent's results are owed."""
        self._targets = targets
        self.store, self._record_audio, self._keep_days = store, record_audio, keep_days
        self.redactors = {agent: Redactor(agent) for agent in agents}
        self._unsaved: dict[Recorder, _Call] = {}
        self._unsaved_bytes = 0
        self._caught_up_at = self._complained_at = time.monotonic()
        self._tidy_at = 0.0
        self._closing = asyncio.Event()
        self.metrics = metrics = CollectorRegistry()
        self._errors = Counter("dialgraph_store_errors", "Writes that failed", registry=metrics)
        self._dropped = Counter(
            "dialgraph_dropped_bytes", "Audio and logs that were not kept", registry=metrics
        )
        Gauge("dialgraph_unsaved_seconds", "How far the store is behind", registry=metrics).set_function(
            lambda: time.monotonic() - self._caught_up_at
        )

    @asynccontextmanager
    async def running(self) -> AsyncIterator[None]:
        """Leaving the block saves what is left."""
        with self.store.working() as number:
            self._ids = count(number << tables.CALL_BITS)
            self.store.write(Batch(graphs={each.version: each.graph for each in self.redactors.values()}))
            self.store.settle_lost()
            task = asyncio.create_task(self._keep_up())
            try:
                yield
            finally:
                self._closing.set()
                await task

    def begin(self, session: Session, clock: Callable[[], float]) -> Recorder:
        recorder = Recorder(session, redactor := self.redactors[session.agent], self._record_audio)
        row: Row = {"id": next(self._ids), "run_id": session.run_id, "agent": session.agent.name}
        number = tables.number(caller_number(session.parameters))
        row |= {"started_at": session.started_at, "number": number, "graph": redactor.version}
        row["targets"] = self._targets(session.agent.name)
        self._unsaved[recorder] = _Call(recorder, row, clock)
        return recorder

    def end(self, recorder: Recorder, result: Result) -> None:
        call = self._unsaved[recorder]
        self._take_sounds(call, last=True)
        call.result, recorder.tape = result, None
        if not self._has_room(len(recorder.lines)):
            del recorder.lines[call.saved_bytes or recorder.lines.find(b"\n") + 1 :]
            self._unsaved_bytes += len(recorder.lines)

    async def result(self, run_id: str) -> Result | None:
        """The latest with this id."""
        return self._unsaved_result(run_id) or await asyncio.to_thread(self._stored_result, run_id)

    async def state(self, run_id: str) -> Literal["live", "ended", "unknown"]:
        """Of a call that is not live on this worker."""
        return (
            "ended" if self._unsaved_result(run_id) else await asyncio.to_thread(self._stored_state, run_id)
        )

    def _unsaved_result(self, run_id: str) -> Result | None:
        results = (call.result for call in reversed(self._unsaved.values()) if call.result)
        return next((result for result in results if result["run_id"] == run_id), None)

    def _stored_state(self, run_id: str) -> Literal["live", "ended", "unknown"]:
        with self.store.transaction() as db:
            latest = summaries(db, Filter(run_id), 1)
        return "unknown" if not latest else "ended" if latest[0]["end_reason"] else "live"

    def _stored_result(self, run_id: str) -> Result | None:
        found = self.store.recordings(self.store.ids(Filter(run_id), 1), log=False)
        return next(map(result_of, found), None)

    def _has_room(self, size: int) -> bool:
        if room := self._unsaved_bytes + size <= MAX_UNSAVED_BYTES:
            self._unsaved_bytes += size
        else:
            self._dropped.inc(size)
        return room

    def _take_sounds(self, call: _Call, last: bool = False) -> None:
        if tape := call.recorder.tape:
            call.sounds += [
                sound for sound in tape.take(call.clock(), last) if self._has_room(len(sound.audio))
            ]

    async def _keep_up(self) -> None:
        saving: asyncio.Task[None] | None = None
        while not self._closing.is_set():
            with suppress(TimeoutError):
                await asyncio.wait_for(self._closing.wait(), BATCH_SECONDS)
            for number, call in enumerate(list(self._unsaved.values()) if self._record_audio else ()):
                self._take_sounds(call)
                if number % 20 == 19:
                    await asyncio.sleep(0)
            if (behind := time.monotonic() - self._caught_up_at) > SLOW_SECONDS + BATCH_SECONDS:
                self._complain(behind)
            if not saving or saving.done():
                saving = asyncio.create_task(self._save_and_tidy())
        if saving:
            await saving
        while left := sum(bool(call.result) for call in self._unsaved.values()):
            if not await self._save():
                raise UserError(f"{left} calls could not be saved. The log above says why.")

    def _complain(self, behind: float) -> None:
        if time.monotonic() > self._complained_at:
            self._complained_at = time.monotonic() + COMPLAIN_SECONDS
            fate = "is being dropped" if self._unsaved_bytes > 0.99 * MAX_UNSAVED_BYTES else "waits in memory"
            log.error("The store is %.0f s behind, and what calls record %s. Check its disk.", behind, fate)

    async def _save_and_tidy(self) -> None:
        if not await self._save():
            with suppress(TimeoutError):
                await asyncio.wait_for(self._closing.wait(), RETRY_SECONDS)
        elif time.monotonic() > self._tidy_at:
            try:
                more = await asyncio.to_thread(self._tidy)
            except (StoreError, OSError) as error:
                log.error("Old and lost calls were not dealt with. %s", error)
                more = False
            self._tidy_at = time.monotonic() + (0 if more else TIDY_SECONDS)

    async def _save(self) -> bool:
        began, (batch, taken) = time.monotonic(), self._gather()
        try:
            if taken:
                await asyncio.to_thread(self.store.write, batch)
        except StoreError as error:
            self._errors.inc()
            log.error("%d calls were not saved, and wait in memory. %s", len(taken), error)
            return False
        self._forget(taken)
        self._caught_up_at = began
        return True

    def _gather(self) -> tuple[Batch, list[_Taken]]:
        batch, taken = Batch(), []
        for call in islice((call for call in self._unsaved.values() if call.has_news), CALLS_A_BATCH):
            id, lines = call.row["id"], call.recorder.lines
            batch.started += [call.row] if call.saved_bytes is None else []
            batch.sounds += [{"call": id, "side": s.side, "at": s.at, "audio": s.audio} for s in call.sounds]
            if call.result:
                batch.ended.append((id, call.result, bytes(lines)))
            elif piece := lines[call.saved_bytes :]:
                batch.pieces.append({"call": id, "lines": piece})
            taken.append((call, len(lines), len(call.sounds), bool(call.result)))
        return batch, taken

    def _forget(self, taken: list[_Taken]) -> None:
        for call, saved_bytes, sounds, ended in taken:
            call.saved_bytes = saved_bytes
            self._unsaved_bytes -= sum(len(sound.audio) for sound in call.sounds[:sounds])
            del call.sounds[:sounds]
            if ended:
                self._unsaved_bytes -= len(call.recorder.lines)
                del self._unsaved[call.recorder]

    def _tidy(self) -> bool:
        """A little at a time, since the logs wait. Returns whether there is more to do."""
        lost, old = self.store.settle_lost(CALLS_A_TIDY), []
        if self._keep_days:
            live = set(self.store.ids(Filter(end_reason=LIVE)))
            expired = self.store.ids(
                Filter(until=time.time() - self._keep_days * 86_400), CALLS_A_TIDY + len(live)
            )
            self.store.delete(old := [id for id in expired if id not in live][:CALLS_A_TIDY])
            if old and not live:  # A busy worker soon overwrites those copies anyway.
                self.store.scrub()
        return CALLS_A_TIDY in (lost, len(old))
