"""Turns every call's frames into facts about speech, with the model run in batches off the event loop."""

import asyncio
import time
from collections import deque
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from itertools import islice
from statistics import median_low
from typing import Any

from worker.audio.codec import Samples
from worker.audio.vad import CONTEXT_BYTES, Silero, Track, Voicing
from worker.call.vocabulary import Input, SpeechEnded, SpeechPaused, SpeechStarted
from worker.runtime.strain import Strain
from worker.services.recognisers.ear import Ear

# Half a window: long enough to fill a batch, and too short to hear.
BATCH_SECONDS = 0.016
MAX_BATCH = 256
STALL_SECONDS = 1.0
PRE_ROLL_WINDOWS = 10


class Detector:
    def __init__(self, model: Silero, strain: Strain) -> None:
        self._model, self._strain = model, strain
        self._ready: dict[Listener, float] = {}  # In order and since when, so that no call starves.
        self._thread = ThreadPoolExecutor(1, "vad")
        self._task: asyncio.Task[None] | None = None

    def enlist(self, listener: "Listener") -> None:
        if listener not in self._ready:
            self._ready[listener] = time.monotonic()
            self._task = self._task or asyncio.create_task(self._run())

    async def _run(self) -> None:
        try:
            behind = False
            while self._ready:
                if not behind:
                    await asyncio.sleep(next(iter(self._ready.values())) + BATCH_SECONDS - time.monotonic())
                batch = list(islice(self._ready, MAX_BATCH))
                since = min(map(self._ready.pop, batch))
                behind = len(batch) == MAX_BATCH
                behind |= await self._judge([listener for listener in batch if listener.track.ready], since)
        finally:
            self._task = None

    async def _judge(self, batch: list["Listener"], since: float) -> bool:
        """Returns whether some call has a backlog, beyond the pre-roll of a gate that has just opened."""
        if not batch:
            return False
        windows = [listener.track.take_window() for listener in batch]
        states = [listener.track.state for listener in batch]
        loop = asyncio.get_running_loop()
        *answers, cpu_seconds = await loop.run_in_executor(
            self._thread, self._infer, b"".join(windows), states
        )
        for listener, window, probability, state in zip(batch, windows, *answers, strict=True):
            listener.judge(window, probability, state)
            if listener.track.ready:
                self.enlist(listener)
        backlogs = [listener.track.seconds_behind for listener in batch]
        # The median, because one call's burst after a stall on the network is not our lag.
        self._strain.judged(time.monotonic() - since + median_low(backlogs) * (len(batch) > 2), cpu_seconds)
        return any(backlogs)

    def _infer(self, windows: bytes, states: list[Samples]) -> tuple[Any, Any, float]:
        began = time.thread_time()
        return *self._model.run(windows, states), time.thread_time() - began


class Listener:
    """One call's voice detection. The recogniser gets the very windows that were judged, so the two agree."""

    __slots__ = ("_detector", "_ear", "_frames", "_listening", "_pre_roll", "_report", "_watchdog", "track")

    def __init__(
        self, detector: Detector, report: Callable[[Input], None], ear: Ear | None, endpointing_ms: int
    ) -> None:
        self._detector, self._ear = detector, ear
        self._report: Callable[[Input], None] | None = report
        self.track = Track(endpointing_ms)
        self._pre_roll: deque[bytearray] = deque(maxlen=PRE_ROLL_WINDOWS if ear else 0)
        self._listening = False
        self._frames = 0
        self._watchdog: asyncio.TimerHandle | None = None

    def hear(self, audio: bytes) -> None:
        self._frames += 1
        if self.track.add(audio):
            self._detector.enlist(self)

    def listen(self, on: bool) -> None:
        self._listening = on
        if on and self._ear:
            self._ear.begin()
            self._ear.add(b"".join(window[CONTEXT_BYTES:] for window in self._pre_roll))
        self._pre_roll.clear()

    def judge(self, window: bytearray, probability: float, state: Samples) -> None:
        track = self.track
        if self._listening and self._ear:
            self._ear.add(bytes(window[CONTEXT_BYTES:]))
        elif not track.speaking:
            if track.resumed:
                self._pre_roll.clear()
            self._pre_roll.append(window)
        track.state, track.resumed = state, False
        if voicing := track.judge(probability):
            self._changed(voicing)

    def close(self) -> None:
        self._report = None
        self.track.reset()
        self._changed(Voicing.ENDED)
        if self._ear:
            self._ear.close()

    def _changed(self, voicing: Voicing) -> None:
        if voicing is Voicing.STARTED:
            self._watch(-1)
        elif voicing is Voicing.ENDED:
            self._listening = False
            if self._watchdog:
                self._watchdog.cancel()
        elif not self._listening:
            return  # Pauses matter only to a recogniser.
        if self._report:
            self._report(_FACTS[voicing]())

    def _watch(self, frames_before: int) -> None:
        """Ends the speech of a caller whose frames stop in the middle of a word."""
        if self._frames == frames_before and not self.track.ready:
            self.track.reset()
            self._changed(Voicing.ENDED)
        else:
            self._watchdog = asyncio.get_running_loop().call_later(STALL_SECONDS, self._watch, self._frames)


_FACTS: dict[Voicing, Callable[[], Input]] = {
    Voicing.STARTED: SpeechStarted,
    Voicing.PAUSED: SpeechPaused,
    Voicing.RESUMED: SpeechStarted,
    Voicing.ENDED: SpeechEnded,
}
