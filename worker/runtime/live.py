"""Drives one session in real time."""

import asyncio
import logging
import time
from collections import deque
from collections.abc import Callable
from functools import partial
from math import inf
from typing import Protocol

from worker.audio import codec
from worker.call import vocabulary as v
from worker.call.journal import Decision
from worker.call.session import Session
from worker.runtime.clips import Clips, Rendering
from worker.runtime.listener import Detector, Listener

log = logging.getLogger(__name__)


class Line(Protocol):
    """The way out to the caller. Nothing need be sent before `flush`."""

    def play(self, audio: bytes, mark: int) -> None: ...
    def clear(self) -> None: ...
    def flush(self) -> None: ...
    def hang_up(self) -> None: ...


class LiveCall:
    def __init__(
        self,
        session: Session,
        line: Line,
        clips: Clips,
        detector: Detector,
        on_end: Callable[[Session], None],
    ) -> None:
        self.session, self._line, self._clips, self._on_end = session, line, clips, on_end
        self.listener = Listener(detector, self.feed)
        self._zero = time.monotonic()
        self._timer: asyncio.TimerHandle | None = None
        self._timer_at = inf
        self._saying: Rendering | None = None
        self._preparing: list[Rendering] = []
        self._logged = 0
        self._ended = False

    def feed(self, fact: v.Input, not_before: float = 0.0) -> None:
        if self._ended:
            return
        session, facts = self.session, deque([fact])
        try:
            while facts:
                now = max(time.monotonic() - self._zero, session.now, not_before)
                for command in session.handle(facts.popleft(), now):
                    facts.extend(self._obey(command))
            self._line.flush()
        except Exception:
            log.exception("call %r hit a bug", session.run_id)
            session.abort("internal_error")
        # After the audio has gone, so that the caller never waits for a log line.
        for entry in session.journal.timeline[self._logged :]:
            if isinstance(entry, Decision):
                log.info("call %r %s", session.run_id, entry)
        self._logged = len(session.journal.timeline)
        if session.ended:
            self._end()
        elif session.deadline < self._timer_at:
            self._arm(session.deadline)

    def _obey(self, command: v.Command) -> list[v.Input]:
        match command:
            case v.Say(id, phrase):
                self._stop_rendering()
                if audio := self._clips.get(phrase):
                    return [self._send(id, audio)]
                self._saying = self._clips.render(phrase, urgent=True)
                self._saying.add_done_callback(partial(self._rendered, id))
            case v.StopSpeaking():
                self._stop_rendering()
                self._line.clear()
            case v.Prepare(phrases):
                self._stop_preparing()
                self._preparing = [
                    self._clips.render(p, urgent=False) for p in phrases if not self._clips.get(p)
                ]
        return []

    def _send(self, id: int, audio: bytes) -> v.Sent:
        self._line.play(audio, id)
        return v.Sent(id, len(audio) / codec.RATE)

    def _rendered(self, id: int, rendering: Rendering) -> None:
        # It may have finished just before it was withdrawn, with this callback already on its way.
        if rendering is self._saying:
            audio = rendering.result()
            self.feed(self._send(id, audio) if audio else v.VoiceFailed(id))

    def _stop_rendering(self) -> None:
        if self._saying:
            self._saying.cancel()
            self._saying = None

    def _stop_preparing(self) -> None:
        while self._preparing:
            self._preparing.pop().cancel()

    def _arm(self, deadline: float) -> None:
        """A deadline that moves later keeps its timer, since the session ignores an early `Tick`."""
        if self._timer:
            self._timer.cancel()
        delay = self._zero + deadline - time.monotonic()
        self._timer, self._timer_at = asyncio.get_running_loop().call_later(delay, self._tick), deadline

    def _tick(self) -> None:
        due, self._timer_at = self._timer_at, inf
        self.feed(v.Tick(), not_before=due)  # The loop's timers round to the millisecond.

    def _end(self) -> None:
        self._ended = True
        if self._timer:
            self._timer.cancel()
        self._stop_rendering()
        self._stop_preparing()
        self.listener.close()
        self._on_end(self.session)
        self._line.hang_up()
