"""Takes every live call's log to the store, a few times a second and off the event loop.

Whatever the store has not yet taken stays in memory, so a slow, full or absent one costs a call nothing.
"""

import asyncio
import json
import logging
import time
from collections import Counter
from collections.abc import AsyncIterator, Callable, Iterable
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass, field
from itertools import count, islice
from typing import Literal

from worker.call.session import Session
from worker.graph.agent import Agent
from worker.metrics import Metrics
from worker.records import tables
from worker.records.recorder import Recorder
from worker.records.recording import Recording, Result, Sound, caller_number, decode_header
from worker.records.redaction import Redactor
from worker.records.rerun import result_of
from worker.records.roll import Census, Roll
from worker.records.search import Filter, summaries
from worker.records.store import Batch, Row, Store, StoreError

log = logging.getLogger(__name__)

BATCH_SECONDS, RETRY_SECONDS = 0.5, 1.0
SLOW_SECONDS, COMPLAIN_SECONDS, HUNG_SECONDS = 2.0, 10.0, 10.0
CALLS_A_BATCH = 4000
# Past this, new audio and the logs of calls that end are dropped. Results never are.
MAX_UNSAVED_BYTES = 256_000_000


@dataclass(slots=True, eq=False)
class _Call:
    session: Session
    redactor: Redactor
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


class UnsavedError(Exception):
    """The worker had to stop while the store was away."""

    def __init__(self, recordings: list[Recording]) -> None:
        self.recordings = recordings


class Writer:
    def __init__(
        self,
        store: Store,
        agents: Iterable[Agent],
        record_audio: bool,
        metrics: Metrics,
        targets: Callable[[Agent], list[str]] = lambda agent: [],
    ) -> None:
        """`targets` says where an agent's results are owed."""
        self.store, self._record_audio, self._metrics, self._targets = store, record_audio, metrics, targets
        self.redactors = {agent: Redactor(agent) for agent in agents}  # Of those that take new calls.
        self.give_up_at = 0.0  # Until when closing waits for a store that is away.
        self._roll, self._versions = Roll(store), set[str]()
        self._unsaved: dict[Recorder, _Call] = {}
        self._unsaved_bytes = 0
        self._pending: tuple[Batch, list[_Taken], float] | None = None
        self._caught_up_at = self._complained_at = time.monotonic()
        self._closing = asyncio.Event()
        behind = lambda: time.monotonic() - self._caught_up_at  # noqa: E731
        metrics.gauge("dialgraph_unsaved_seconds", "How far the store is behind", behind, worst=True)

    @asynccontextmanager
    async def running(self) -> AsyncIterator[None]:
        """Leaving the block saves what is left."""
        with self._roll.joined() as self._number:
            self._ids, self._batches = count(self._number << tables.CALL_BITS), count(1)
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
        row["targets"] = self._targets(session.agent)
        self._unsaved[recorder] = _Call(session, redactor, recorder, row, clock)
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

    async def census(self) -> Census:
        """Of every worker on the store."""
        return self._own_census() + await asyncio.to_thread(self._roll.census, self._number)

    def _own_census(self) -> Census:
        live = (call.session for call in self._unsaved.values() if not call.result)
        return Counter((session.agent.name, session.step.node.id) for session in live)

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
            self._metrics.dropped_bytes.inc(size)
        return room

    def _take_sounds(self, call: _Call, last: bool = False) -> None:
        if tape := call.recorder.tape:
            call.sounds += [
                sound for sound in tape.take(call.clock(), last) if self._has_room(len(sound.audio))
            ]

    async def _keep_up(self) -> None:
        saving: asyncio.Task[bool] | None = None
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
                saving = asyncio.create_task(self._save())
        await self._save_the_rest(saving or asyncio.create_task(self._save()))

    async def _save_the_rest(self, saving: asyncio.Task[bool]) -> None:
        is_last_try = False
        while True:
            await asyncio.wait([saving], timeout=HUNG_SECONDS)
            if not (ended := [call for call in self._unsaved.values() if call.result]):
                return
            has_failed = not (saving.done() and saving.result())
            if has_failed and is_last_try:
                raise UnsavedError(list(map(_as_recording, ended)))
            is_last_try = time.monotonic() > self.give_up_at
            saving = asyncio.create_task(self._save()) if saving.done() else saving

    def _complain(self, behind: float) -> None:
        if time.monotonic() > self._complained_at:
            self._complained_at = time.monotonic() + COMPLAIN_SECONDS
            fate = "is being dropped" if self._unsaved_bytes > 0.99 * MAX_UNSAVED_BYTES else "waits in memory"
            log.error("The store is %.0f s behind, and what calls record %s.", behind, fate)

    async def _save(self) -> bool:
        """A batch that fails is sent again as it is, so that the store can tell if it has it already."""
        is_retry, self._pending = bool(self._pending), self._pending or (*self._gather(), time.monotonic())
        batch, taken, gathered_at = self._pending
        try:
            if self._unsaved:  # Even with no news, since silence would look like death.
                await asyncio.to_thread(self.store.write, batch)
        except StoreError as error:
            self._metrics.store_errors.inc()
            if not is_retry:
                log.error("Calls wait in memory to be saved. %s", error)
            await asyncio.sleep(RETRY_SECONDS)
            return False
        if is_retry:
            log.info("The store is back.")
        self._versions.update(batch.graphs)
        self._forget(taken)
        self._pending, self._caught_up_at = None, gathered_at
        return True

    def _gather(self) -> tuple[Batch, list[_Taken]]:
        batch, taken = Batch(), []
        for call in islice((call for call in self._unsaved.values() if call.has_news), CALLS_A_BATCH):
            id, lines = call.row["id"], call.recorder.lines
            # Again at the end, for a call that was taken for lost, and has been reported or deleted as such.
            batch.started += [call.row] if call.saved_bytes is None or call.result else []
            if call.redactor.version not in self._versions:
                batch.graphs[call.redactor.version] = call.redactor.graph
            batch.sounds += [{"call": id, "side": s.side, "at": s.at, "audio": s.audio} for s in call.sounds]
            if call.result:
                batch.ended.append((id, call.result, bytes(lines)))
            elif piece := lines[call.saved_bytes :]:
                batch.pieces.append({"call": id, "lines": piece})
            taken.append((call, len(lines), len(call.sounds), bool(call.result)))
        census = json.dumps([[*place, calls] for place, calls in self._own_census().items()])
        is_idle = len(batch.ended) == len(self._unsaved)
        batch.worker = {
            "id": self._number,
            "batches": next(self._batches),
            "census": None if is_idle else census,
        }
        return batch, taken

    def _forget(self, taken: list[_Taken]) -> None:
        for call, saved_bytes, sounds, ended in taken:
            call.saved_bytes = saved_bytes
            self._unsaved_bytes -= sum(len(sound.audio) for sound in call.sounds[:sounds])
            del call.sounds[:sounds]
            if ended:
                self._unsaved_bytes -= len(call.recorder.lines)
                del self._unsaved[call.recorder]


def _as_recording(call: _Call) -> Recording:
    header, *entries = bytes(call.recorder.lines).splitlines()
    recording = Recording(decode_header(header), call.redactor.graph, result=call.result, sounds=call.sounds)
    recording.add_entries(entries)
    return recording
