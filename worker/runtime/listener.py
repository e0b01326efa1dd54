"""Turns every call's frames into facts about speech, with the model run in batches off the event loop."""

import asyncio
import time
from collections import deque
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from math import inf
from statistics import median_low
from typing import Any

from worker.audio.codec import Samples
from worker.audio.vad import CONTEXT_BYTES, Silero, Track, Voicing
from worker.call.vocabulary import Input, SpeechEnded, SpeechPaused, SpeechStarted
from worker.runtime.strain import Strain
from worker.services.recognisers.ear import Ear

# Half a window: long enough to fill a batch, and too short to hear.
BATCH_SECONDS = 0.016
STALL_SECONDS = 1.0
PRE_ROLL_WINDOWS = 10


class Detector:
    """It runs on callbacks, since each await costs a turn of the loop, and a busy loop's turns are long."""

    def __init__(self, model: Silero, strain: Strain) -> None:
        self._model, self._strain = model, strain
        self._ready: dict[Listener, float] = {}  # Since when each has had a window ready.
        self._thread = ThreadPoolExecutor(1, "vad")
        self._loop = asyncio.get_running_loop()
        self._timer: asyncio.TimerHandle | None = None
        self._due, self._running = inf, False

    def enlist(self, listener: "Listener") -> None:
        if listener not in self._ready:
            now = self._ready[listener] = time.monotonic()
            # A caller's answer waits for the window that shows their pause, so that one waits for nothing.
            due = now + (0 if listener.may_be_pausing else BATCH_SECONDS)
            if due < self._due:
                self._due = due
                self._schedule()

    def _schedule(self) -> None:
        if self._timer:
            self._timer.cancel()
        if self._ready and not self._running:
            if (delay := self._due - time.monotonic()) > 0:
                self._timer = self._loop.call_later(delay, self._start)
            else:
                self._start()

    def _start(self) -> None:
        since, batch = next(iter(self._ready.values())), [each for each in self._ready if each.track.ready]
        self._ready, self._due, self._running = {}, inf, bool(batch)
        if not batch:
            return
        windows = [listener.track.take_window() for listener in batch]
        running = self._thread.submit(
            self._infer, b"".join(windows), [listener.track.state for listener in batch]
        )
        running.add_done_callback(
            lambda done: self._loop.call_soon_threadsafe(self._finish, batch, windows, since, done)
        )

    def _infer(self, windows: bytes, states: list[Samples]) -> tuple[Any, Any, float]:
        began = time.thread_time()
        return *self._model.run(windows, states), time.thread_time() - began

    def _finish(
        self, batch: list["Listener"], windows: list[bytearray], since: float, done: Future[Any]
    ) -> None:
        backlogs = [listener.track.seconds_behind for listener in batch]
        try:
            *answers, cpu_seconds = done.result()
            for listener, window, probability, state in zip(batch, windows, *answers, strict=True):
                listener.judge(window, probability, state)
                if listener.track.ready:
                    self.enlist(listener)
            # The median, because one call's burst after a stall on the network is not our lag.
            self._strain.judged(
                time.monotonic() - since + median_low(backlogs) * (len(batch) > 2), cpu_seconds
            )
        finally:
            self._running = False
            self._due = 0 if any(backlogs) and self._ready else self._due
            self._schedule()


class Listener:
    """One call's voice detection. The recogniser gets the very windows that were judged, so the two agree."""

    __slots__ = ("_detector", "_ear", "_heard", "_listening", "_pre_roll", "_report", "_watchdog", "track")

    def __init__(
        self, detector: Detector, report: Callable[[Input], None], ear: Ear | None, endpointing_ms: int
    ) -> None:
        self._detector, self._ear = detector, ear
        self._report: Callable[[Input], None] | None = report
        self.track = Track(endpointing_ms)
        self._pre_roll: deque[bytearray] = deque(maxlen=PRE_ROLL_WINDOWS if ear else 0)
        self._listening = False
        self._heard = False  # Since the watchdog last looked.
        self._watchdog: asyncio.TimerHandle | None = None

    @property
    def may_be_pausing(self) -> bool:
        return self._listening and self.track.on_the_brink

    def hear(self, audio: bytes) -> None:
        self._heard = True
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
            self._heard = True
            self._watch()
        elif voicing is Voicing.ENDED:
            self._listening = False
            if self._watchdog:
                self._watchdog.cancel()
        elif not self._listening:
            return  # Pauses matter only to a recogniser.
        if self._report:
            self._report(_FACTS[voicing]())

    def _watch(self) -> None:
        """Ends the speech of a caller whose frames stop in the middle of a word."""
        if not (self._heard or self.track.ready):
            self.track.reset()
            self._changed(Voicing.ENDED)
        else:
            self._heard = False
            self._watchdog = asyncio.get_running_loop().call_later(STALL_SECONDS, self._watch)


_FACTS: dict[Voicing, Callable[[], Input]] = {
    Voicing.STARTED: SpeechStarted,
    Voicing.PAUSED: SpeechPaused,
    Voicing.RESUMED: SpeechStarted,
    Voicing.ENDED: SpeechEnded,
}
