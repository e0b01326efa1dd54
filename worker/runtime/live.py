"""Drives one session in real time."""

import asyncio
import logging
import time
from collections import deque
from collections.abc import AsyncGenerator, Callable
from contextlib import aclosing, suppress
from math import inf
from typing import Protocol

from worker.audio import codec
from worker.call import vocabulary as v
from worker.call.jobs import VOICE_SECONDS
from worker.call.journal import Decision
from worker.call.session import Session
from worker.graph.schema import Transcriber
from worker.runtime.listener import Detector, Listener
from worker.services import ServiceError, cause_of
from worker.services.catalogue import Kit
from worker.services.queue import Need

log = logging.getLogger(__name__)


class Line(Protocol):
    """The way out to the caller. Nothing need be sent before `flush`."""

    def play(self, audio: bytes) -> None: ...
    def mark(self, id: int) -> None: ...
    def clear(self) -> None: ...
    def flush(self) -> None: ...
    def hang_up(self) -> None: ...


class LiveCall:
    def __init__(
        self, session: Session, kit: Kit, line: Line, detector: Detector, on_end: Callable[[Session], None]
    ) -> None:
        self.session, self._kit, self._line, self._on_end = session, kit, line, on_end
        hearing = kit.agent.graph.transcriber or _DEFAULT_HEARING
        self._ear = kit.recogniser(hearing.spoken_language(session.language)) if kit.recogniser else None
        self.listener = Listener(detector, self.feed, self._ear, hearing.endpointing)
        self._zero = time.monotonic()
        self._timer: asyncio.TimerHandle | None = None
        self._timer_at = inf
        self._tasks: dict[int, asyncio.Task[None]] = {}
        self._logged = self._warned = 0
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
        self._log_news()  # After the audio has gone, so that the caller never waits for a log line.
        if session.ended:
            self._end()
        elif (deadline := session.deadline) < self._timer_at:
            self._arm(deadline)

    def _log_news(self) -> None:
        run_id, journal = self.session.run_id, self.session.journal
        for entry in journal.timeline[self._logged :]:
            if isinstance(entry, Decision):
                log.info("call %r %s", run_id, entry)
        for warning in journal.warnings[self._warned :]:
            log.warning("call %r %s", run_id, warning)
        self._logged, self._warned = len(journal.timeline), len(journal.warnings)

    def _obey(self, command: v.Command) -> list[v.Input]:
        match command:
            case v.Say(id, phrase) if audio := self._kit.clips.get(phrase):
                self._line.play(audio)
                self._line.mark(id)
                return [v.Sent(id, len(audio) / codec.RATE)]
            case v.StopSpeaking():
                self._line.clear()
            case v.Job(id):
                self._tasks[id] = asyncio.create_task(self._work(command))
            case v.Cancel(id) if id in self._tasks:
                self._tasks.pop(id).cancel()
            case v.Listen(on):
                self.listener.listen(on)
        return []

    async def _work(self, job: v.Job) -> None:
        try:
            async with aclosing(self._answers(job)) as answers:
                async for answer in answers:
                    self.feed(answer)
        except Exception as error:
            self.feed(v.Failed(job.id, cause_of(error)))
        finally:
            self._tasks.pop(job.id, None)

    async def _answers(self, job: v.Job) -> AsyncGenerator[v.News, None]:
        match job:
            case v.Say():
                yield await self._say(job)
            case v.Prepare(_, phrases):
                for phrase in phrases:
                    with suppress(ServiceError):  # It gets another try if it is needed.
                        _ = [_ async for _ in self._kit.clips.stream(phrase, Need.LATER)]
            case v.Transcribe(id, final) if self._ear:
                yield v.Transcribed(id, *await self._ear.words(final))
            case v.Route() | v.Generate():
                async with aclosing(self._kit.mind.answers(job)) as answers:
                    async for answer in answers:
                        yield answer

    async def _say(self, job: v.Say) -> v.Sent:
        loop, seconds, began, whole = asyncio.get_running_loop(), 0.0, 0.0, True
        try:
            async with (
                asyncio.timeout(None) as stall,
                aclosing(self._kit.clips.stream(job.phrase, Need.NOW)) as chunks,
            ):
                async for chunk in chunks:
                    self._line.play(chunk)
                    self._line.flush()
                    if not seconds:
                        began = loop.time()
                        self.feed(v.Sending(job.id))
                    seconds += len(chunk) / codec.RATE
                    stall.reschedule(began + seconds + VOICE_SECONDS)
        except (ServiceError, TimeoutError):
            if not seconds:
                raise
            whole = False
        self._line.mark(job.id)
        return v.Sent(job.id, seconds, whole)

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
        while self._tasks:
            self._tasks.popitem()[1].cancel()
        self.listener.close()
        self._on_end(self.session)
        self._line.hang_up()


_DEFAULT_HEARING = Transcriber.model_validate({})
