"""How hard the worker is working, and so whether one more call would harm those that it has.

Lag shows only once the core is full, which is too late, so the share of it in use counts as well.
"""

import asyncio
import time
from collections import deque
from statistics import median

from worker.metrics import Metrics

SAMPLE_SECONDS, SAMPLES = 0.1, 10
MAX_LOOP_LAG_SECONDS, MAX_VAD_LAG_SECONDS, MAX_BUSY_SHARE = 0.01, 0.045, 0.87
# What a call that is too new to show in the share is taken to add to it.
SHARE_A_CALL = 0.0007
# Calls last and lulls do not, so the number at which we were full stays the limit for a while.
CEILING_SECONDS = 5.0


class Strain:
    def __init__(self, metrics: Metrics) -> None:
        self._loop_lag, self._vad_lag = metrics.loop_lag, metrics.vad_lag
        self._worst_vad_lag = self._vad_seconds = 0.0
        self._admitted = 0
        self._cause: str | None = None
        self._share = self._ceiling_until = 0.0
        self._ceiling = 0
        self._admitted_before = 0

    def judged(self, lag: float, cpu_seconds: float) -> None:
        self._vad_lag.observe(lag)
        self._worst_vad_lag = max(self._worst_vad_lag, lag)
        self._vad_seconds += cpu_seconds

    def admitted(self) -> None:
        self._admitted += 1

    def excess(self, calls: int) -> str | None:
        """Why there is no room beside these calls, if there is none."""
        share = self._share + SHARE_A_CALL * (self._admitted - self._admitted_before)
        if cause := self._cause or ("the worker's core is full" if share > MAX_BUSY_SHARE else None):
            self._ceiling, self._ceiling_until = calls, time.monotonic() + CEILING_SECONDS
        elif calls >= self._ceiling > 0 and time.monotonic() < self._ceiling_until:
            cause = "the worker's core was full a moment ago"
        return cause

    async def watch(self) -> None:
        # Medians over a second, so that one hiccup turns nobody away.
        loop_lags, vad_lags = (deque([0.0] * SAMPLES, SAMPLES) for _ in range(2))
        spent = deque([(time.monotonic() - 1, time.thread_time(), 0)], SAMPLES + 1)
        while True:
            due = time.monotonic() + SAMPLE_SECONDS
            await asyncio.sleep(SAMPLE_SECONDS)
            self._loop_lag.observe(lag := max(0, (now := time.monotonic()) - due))
            loop_lags.append(lag)
            vad_lags.append(self._worst_vad_lag)
            self._worst_vad_lag = 0
            spent.append((now, cpu := time.thread_time() + self._vad_seconds, self._admitted))
            (then, cpu_then, _), self._admitted_before = spent[0], spent[-min(3, len(spent))][2]
            self._share = (cpu - cpu_then) / (now - then)
            if median(loop_lags) > MAX_LOOP_LAG_SECONDS:
                self._cause = "the event loop is lagging"
            else:
                self._cause = "voice detection is lagging" if median(vad_lags) > MAX_VAD_LAG_SECONDS else None
