"""Which recorded calls a command is about: some by id or file, or all that pass a filter."""

import sys
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path

from worker import UserError
from worker.cli.timeline import printable
from worker.records import portable, search
from worker.records.recording import Recording
from worker.records.roll import Roll
from worker.records.search import Filter
from worker.records.store import FILE_NAME, Store, StoreError


@dataclass
class Selection:
    data_dir: Path
    names: list[str]
    which: Filter
    limit: int | None = None
    store_url: str = field(default="", repr=False)
    problems: int = 0

    @cached_property
    def store(self) -> Store:
        if not (self.store_url or (self.data_dir / FILE_NAME).exists()):
            raise UserError(
                f"There are no calls in {self.data_dir}. Give --data-dir or --store as it was given to serve."
            )
        store = Store(self.data_dir, self.store_url)
        try:
            while Roll(store).settle_lost():
                pass
        except StoreError as error:
            print(f"The calls of a worker that died may show as live. {error}", file=sys.stderr)
        return store

    def ids(self, name: str | None = None) -> list[int]:
        ids = self.store.ids(self.which if name is None else replace(self.which, run_id=name), self.limit)
        if name is not None and not ids:
            raise UserError(f"There is no file {name!r}, and no call with that run_id in {self.store.name}.")
        return ids

    def recordings(self, audio: bool = False, log: bool = True) -> Iterator[Recording]:
        """Each that has a part missing is reported, and counted in `problems`."""
        names: Sequence[str | None] = self.names
        for name in names or [None]:
            if name is not None and is_file(name):
                found = portable.read(Path(name))
            else:
                found = self.store.recordings(self.ids(name), audio, log)
            for recording in found:
                if recording.problem:
                    self.report(recording, f"{recording.problem}. What follows is the part that is intact")
                yield recording

    def only(self, audio: bool = False) -> Recording:
        """Of several streams with one id, the last."""
        found = self.recordings(audio)
        if not (last := next(found, None)):
            raise UserError("No call matches.")
        for other in found:
            if other.header.run_id != last.header.run_id:
                raise UserError("That is more than one call. Name one by its run_id.")
            last = other
        return last

    def keep_to_one_agent(self, likely: str) -> None:
        if not self.names:
            with self.store.transaction() as db:
                agents = search.funnels(db, self.which).keys()
            if len(agents) > 1 and likely not in agents:
                raise UserError(f"Choose whose calls meet the graph, with --agent: {', '.join(agents)}.")
            self.which = replace(self.which, agent=likely) if len(agents) > 1 else self.which

    def report(self, recording: Recording, problem: str) -> None:
        self.problems += 1
        print(printable(f"Call {recording.header.run_id}: {problem}."), file=sys.stderr)


def is_file(name: str) -> bool:
    return len(name.encode(errors="replace").rpartition(b"/")[2]) < 256 and Path(name).is_file()
