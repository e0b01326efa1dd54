"""Turns every call's frames into facts about speech, with the model run in batches off the event loop."""

import asyncio
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from itertools import islice

from worker.audio.codec import Samples
from worker.audio.vad import Silero, Track
from worker.call.vocabulary import Input, SpeechEnded, SpeechStarted

# Half a window: long enough to fill a batch, and too short to hear.
BATCH_SECONDS = 0.016
MAX_BATCH = 256
STALL_SECONDS = 1.0


class Detector:
    def __init__(self, model: Silero) -> None:
        self._model = model
        self._ready: dict[Listener, None] = {}  # An ordered set, so that no call starves.
        self._thread = ThreadPoolExecutor(1, "vad")
        self._task: asyncio.Task[None] | None = None

    def enlist(self, listener: "Listener") -> None:
        self._ready[listener] = None
        if self._task is None:
            self._task = asyncio.create_task(self._run())

    async def _run(self) -> None:
        try:
            behind = False
            while self._ready:
                if not behind:
                    await asyncio.sleep(BATCH_SECONDS)
                batch = list(islice(self._ready, MAX_BATCH))
                for listener in batch:
                    del self._ready[listener]
                behind = len(batch) == MAX_BATCH
                behind |= await self._judge([listener for listener in batch if listener.track.ready])
        finally:
            self._task = None

    async def _judge(self, batch: list["Listener"]) -> bool:
        """Returns whether some call has a backlog, beyond the pre-roll of a gate that has just opened."""
        if not batch:
            return False
        windows = b"".join([listener.track.take_window() for listener in batch])
        states = [listener.track.state for listener in batch]
        run = asyncio.get_running_loop().run_in_executor(self._thread, self._model.run, windows, states)
        behind = False
        for listener, probability, state in zip(batch, *await run, strict=True):
            listener.judge(probability, state)
            if listener.track.ready:
                self._ready[listener] = None
                behind |= listener.track.behind
        return behind


class Listener:
    """One call's ear."""

    __slots__ = ("_detector", "_frames", "_report", "_watchdog", "track")

    def __init__(self, detector: Detector, report: Callable[[Input], None]) -> None:
        self._detector = detector
        self._report: Callable[[Input], None] | None = report
        self.track = Track()
        self._frames = 0
        self._watchdog: asyncio.TimerHandle | None = None

    def hear(self, audio: bytes) -> None:
        self._frames += 1
        if self.track.add(audio):
            self._detector.enlist(self)

    def judge(self, probability: float, state: Samples) -> None:
        self.track.state = state
        if self.track.judge(probability):
            self._changed()

    def close(self) -> None:
        self._report = None
        self.track.reset()
        self._changed()

    def _changed(self) -> None:
        if self._watchdog:
            self._watchdog.cancel()
        if self._report:
            if self.track.speaking:
                self._watch(-1)
            self._report(SpeechStarted() if self.track.speaking else SpeechEnded())

    def _watch(self, frames_before: int) -> None:
        """Ends the speech of a caller whose frames stop in the middle of a word."""
        if self._frames == frames_before:
            self.track.reset()
            self._changed()
        else:
            self._watchdog = asyncio.get_running_loop().call_later(STALL_SECONDS, self._watch, self._frames)
