"""One process's share of the callers."""

import asyncio
import gc
import random
import signal
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import chain, islice, repeat
from math import inf
from multiprocessing.connection import Connection

import numpy as np
import uvloop

from worker import UserError
from worker.callers.caller import BusyError, Caller
from worker.callers.metronome import Metronome
from worker.open_files import raise_open_file_limit
from worker.simulate.script import Script

MAX_CALLS_A_PROCESS = 20_000
SUDDEN_HANG_UP_SECONDS = 20


@dataclass(frozen=True)
class Plan:
    url: str = field(repr=False)
    parameters: dict[str, str] = field(repr=False)
    scripts: list[Script]
    weights: list[float]
    background: list[bytes] = field(repr=False)  # The frames that each microphone goes round.
    calls: int  # The most at once. 0 lets them arrive whatever happens.
    rate: float  # New calls a second.
    seconds: float  # After the ramp.
    hang_ups: float = 0
    jitter_ms: int = 0
    seed: int = 0
    processes: int = 1
    api_token: str = field(default="", repr=False)

    @property
    def ramp_seconds(self) -> int:
        return int(self.calls / self.rate) + 1 if self.calls else 0


@dataclass
class Second:
    """What happened in one second."""

    waits: dict[str, list[float]] = field(default_factory=dict)
    failures: list[str] = field(default_factory=list)
    started: int = 0
    refused: int = 0
    live: int = 0
    lag: float = 0.0  # The 99th percentile of how late the callers' own frames were.

    def observe(self, kind: str, seconds: float) -> None:
        self.waits.setdefault(kind, []).append(seconds)

    def add(self, other: "Second") -> None:
        for kind, waits in other.waits.items():
            self.waits.setdefault(kind, []).extend(waits)
        self.failures += other.failures
        self.started, self.refused = self.started + other.started, self.refused + other.refused
        self.live, self.lag = self.live + other.live, max(self.lag, other.lag)


class Crowd:
    def __init__(self, plan: Plan, number: int) -> None:
        self._plan, self._number, self._rng = plan, number, random.Random(f"{plan.seed} {number}")
        self._second, self._metronome = Second(), Metronome()
        self._calls: set[asyncio.Task[None]] = set()
        self._live = 0

    async def run(self, report: Callable[[Second], None]) -> None:
        """Reports each second, and once more when every caller has hung up."""
        start, length = time.monotonic(), int(self._plan.ramp_seconds + self._plan.seconds)
        dialling = asyncio.create_task(self._dial(start, start + length))
        for second in range(1, length + 1):
            await asyncio.sleep(start + second - time.monotonic())
            report(self._take_second())
        dialling.cancel()
        await asyncio.gather(*self._calls)
        report(self._take_second())

    def _take_second(self) -> Second:
        second, self._second, lags = self._second, Second(), self._metronome.lags
        second.live, second.lag = self._live, float(np.percentile(lags or [0], 99))
        lags.clear()
        return second

    async def _dial(self, due: float, end: float) -> None:
        plan = self._plan
        most = len(range(self._number, plan.calls, plan.processes)) if plan.calls else MAX_CALLS_A_PROCESS
        gap = plan.processes / plan.rate
        while due < end:
            await asyncio.sleep(due - time.monotonic())
            if len(self._calls) < most:
                self._calls.add(
                    call := asyncio.create_task(self._call(random.Random(self._rng.random()), due, end))
                )
                call.add_done_callback(self._calls.discard)
            # Real callers arrive at random. A ramp is even, so that it ends on time.
            due += gap if plan.calls else self._rng.expovariate(1 / gap)

    async def _call(self, rng: random.Random, due: float, end: float) -> None:
        plan = self._plan
        (script,) = rng.choices(plan.scripts, plan.weights)
        microphone = islice(
            chain.from_iterable(repeat(plan.background)), rng.randrange(len(plan.background)), None
        )
        caller = Caller(
            microphone=microphone,
            observe=lambda kind, seconds: self._second.observe(kind, seconds),
            metronome=self._metronome,
            rng=rng,
            jitter_ms=plan.jitter_ms,
            api_token=plan.api_token,
        )
        # Spread out, so that the last second is not a stampede of hang-ups.
        sudden = rng.uniform(0, SUDDEN_HANG_UP_SECONDS) if rng.random() < plan.hang_ups else inf
        leave_at = min(due + sudden, end + 0.2 + rng.random() * min(3, len(self._calls) / 300))
        self._second.started += 1
        try:
            async with caller.dial(plan.url, script.variables | plan.parameters, min(due, time.monotonic())):
                self._live += 1
                try:
                    with suppress(TimeoutError):
                        async with asyncio.timeout(leave_at - time.monotonic()):
                            await caller.follow(script)
                    if time.monotonic() > end:
                        await caller.await_answer()
                finally:
                    self._live -= 1
        except BusyError:
            self._second.refused += 1
        except UserError as error:
            self._second.failures.append(str(error))


def run_in_process(plan: Plan, number: int, parent: Connection) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # The parent decides when to stop.
    raise_open_file_limit()
    gc.freeze()
    gc.set_threshold(700, 10, 100)  # Our own pauses would count against the server.
    parent.send("ready")
    parent.recv()
    uvloop.run(Crowd(plan, number).run(parent.send))
