"""The work that a session is waiting for. An answer about any other job is stale, and is dropped."""

from collections.abc import Callable
from math import inf

from worker.call import vocabulary as v

TRANSCRIPT_SECONDS = 2.0
ROUTING_SECONDS = 2.0
SENTENCE_SECONDS = 4.0
VOICE_SECONDS = 2.0
TRANSFER_SECONDS = TOOL_SECONDS = 10.0
RETRIEVAL_SECONDS = 0.5
# As timelines and metrics name them.
STAGES: dict[type, str] = {
    v.Transcribe: "transcript",
    v.Route: "routing",
    v.Retrieve: "retrieval",
    v.Generate: "sentence",
    v.Say: "voice",
    v.CallTool: "tool",
    v.Transfer: "transfer",
}


class Jobs:
    def __init__(self) -> None:
        self.commands: list[v.Command] = []
        self.deadlines: dict[int, float] = {}
        self._last_id = 0

    @property
    def deadline(self) -> float:
        return min(self.deadlines.values(), default=inf)

    def start(self, job: Callable[[int], v.Job], deadline: float = inf) -> int:
        self._last_id += 1
        self.deadlines[self._last_id] = deadline
        self.commands.append(job(self._last_id))
        return self._last_id

    def finish(self, id: int) -> None:
        self.deadlines.pop(id, None)

    def cancel(self, id: int) -> None:
        if self.deadlines.pop(id, None) is not None:
            self.commands.append(v.Cancel(id))

    def cancel_most_overdue(self) -> int:
        self.cancel(id := min(self.deadlines, key=self.deadlines.__getitem__))
        return id
