"""Passages for the caller's latest words, sought while routing goes on for any node that may reply."""

from functools import partial

from worker.call.jobs import RETRIEVAL_SECONDS, Jobs
from worker.call.journal import Journal
from worker.call.vocabulary import Retrieve
from worker.graph.agent import Knowledge


class Retrieval:
    def __init__(self, jobs: Jobs, journal: Journal) -> None:
        self._jobs, self._journal = jobs, journal
        self._query = ""
        self._sought: dict[int, Knowledge] = {}
        self.found: dict[Knowledge, list[str]] = {}

    def seek(self, sources: list[Knowledge], query: str, now: float) -> None:
        if query != self._query:
            while self._sought:
                self._jobs.cancel(self._sought.popitem()[0])
            self._query, self.found = query, {}
        for source in sources:
            if not query:
                self.found[source] = []
            elif source not in self.found and source not in self._sought.values():
                job = partial(Retrieve, vector_ids=list(source.ids), query=query, top_k=source.top_k)
                self._sought[self._jobs.start(job, now + RETRIEVAL_SECONDS)] = source

    def landed(self, id: int, passages: list[str], failure: str = "") -> None:
        if source := self._sought.pop(id, None):
            self._jobs.finish(id)
            self.found[source] = passages
            if failure:
                self._journal.warn(f"Retrieval failed, so a reply had no passages: {failure}.")
