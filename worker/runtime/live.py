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
from worker.metrics import Metrics
from worker.records.rerun import INTERNAL_ERROR
from worker.records.writer import Writer
from worker.runtime.listener import Detector, Listener
from worker.runtime.meter import Meter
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
    async def transfer(self, number: str) -> None: ...
    def hang_up(self) -> None: ...


class LiveCall:
    def __init__(
        self,
        session: Session,
        kit: Kit,
        line: Line,
        detector: Detector,
        writer: Writer,
        metrics: Metrics,
        on_end: Callable[[Session], None],
        on_node: Callable[[Session, int], None],
    ) -> None:
        self.session, self._kit, self._line, self._writer, self._on_end = session, kit, line, writer, on_end
        hearing = kit.agent.graph.transcriber or _DEFAULT_HEARING
        self._ear = kit.recogniser(hearing.spoken_language(session.language)) if kit.recogniser else None
        self._listener = Listener(detector, self.feed, self._ear, hearing.endpointing)
        zero = time.monotonic()
        self._clock: Callable[[], float] = lambda: time.monotonic() - zero
        self._recorder = writer.begin(session, self._clock)
        self._timer: asyncio.TimerHandle | None = None
        self._timer_at = inf
        self._tasks: dict[int, asyncio.Task[None]] = {}
        self._on_node, self._meter = on_node, Meter(session, metrics)
        self._logged = self._warned = self._entered = 0
        self._ended = False

    def hear(self, audio: bytes) -> None:
        self._listener.hear(audio)
        if tape := self._recorder.tape:
            tape.hear(audio, self._clock())

    def feed(self, fact: v.Input, not_before: float = 0.0) -> None:
        if self._ended:
            return
        session, facts = self.session, deque([fact])
        try:
            while facts:
                # No two facts share a moment, so that their times alone give their order.
                now = max(round(self._clock(), 6), session.now + 1e-6, not_before)
                for command in (commands := self._recorder.handle(fact := facts.popleft(), now)):
                    facts.extend(self._obey(command))
                self._meter.note(fact, commands)
            self._line.flush()
        except Exception:
            log.exception("call %r hit a bug", session.run_id)
            session.abort(INTERNAL_ERROR)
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
        for index in range(self._entered, len(journal.node_path)):
            self._on_node(self.session, index)
        self._logged, self._warned = len(journal.timeline), len(journal.warnings)
        self._entered = len(journal.node_path)

    def _obey(self, command: v.Command) -> list[v.Input]:
        match command:
            case v.Say(id, phrase) if audio := self._kit.clips.get(phrase):
                self._play(audio)
                self._line.mark(id)
                return [v.Sent(id, len(audio) / codec.RATE)]
            case v.StopSpeaking():
                self._line.clear()
                if tape := self._recorder.tape:
                    tape.agent.clear(self._clock())
            case v.Job(id):
                self._tasks[id] = asyncio.create_task(self._work(command))
            case v.Cancel(id) if id in self._tasks:
                self._tasks.pop(id).cancel()
            case v.Listen(on):
                self._listener.listen(on)
        return []

    def _play(self, audio: bytes) -> None:
        self._line.play(audio)
        if tape := self._recorder.tape:
            tape.agent.play(audio, self._clock())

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
            case v.CallTool() if self._kit.tools:
                yield await self._kit.tools.run(job, self.session)
            case v.Transfer(id, tool, number) if self._kit.tools:
                await self._kit.tools.announce(self.session.agent.tools[tool], self.session, {})
                await self._line.transfer(number)
                yield v.Transferred(id)
            case v.Route() | v.Generate() | v.Retrieve():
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
                    self._play(chunk)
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
        delay = deadline - self._clock()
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
        self._listener.close()
        self._writer.end(self._recorder, self.session.result())
        self._on_end(self.session)
        self._line.hang_up()


_DEFAULT_HEARING = Transcriber.model_validate({})
