"""Everything that a worker tells Prometheus. Its processes add theirs up through files in a shared folder."""

import asyncio
import os
import time
from collections.abc import Callable
from functools import partial

import psutil
from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram, generate_latest
from prometheus_client.multiprocess import MultiProcessCollector

SHARED_FOLDER_VARIABLE = "PROMETHEUS_MULTIPROC_DIR"

_LAGS = [ms / 1000 for ms in (1, 2, 5, 10, 15, 20, 25, 30, 35, 40, 50, 60, 80, 100, 200, 500, 1000, 5000)]
_WAITS = [ms / 1000 for ms in (1, 5, 20, 50, 100, 200, 300, 500, 750, 1000, 1500, 2000, 3000, 5000, 10_000)]


class Metrics:
    def __init__(self) -> None:
        self.registry = CollectorRegistry()
        counter = partial(Counter, namespace="dialgraph", registry=self.registry)
        histogram = partial(Histogram, namespace="dialgraph", registry=self.registry)
        self.started = counter("started_calls", "Calls admitted", ["agent", "carrier"])
        self.ended = counter("ended_calls", "Calls that ended here", ["agent", "end_reason"])
        self.refused = counter("refused_calls", "Calls turned away for want of room")
        self.lost = counter("lost_calls", "Calls of dead workers that this one gave a result")
        self.stage_seconds = histogram("stage_seconds", "Time to a first answer", ["stage"], buckets=_WAITS)
        self.service_errors = counter("service_errors", "Work that failed or was late", ["stage", "kind"])
        self.clips = counter("clip_cache", "Phrases spoken, by whether their audio was ready", ["outcome"])
        self.loop_lag = histogram("loop_lag_seconds", "How late timers run", buckets=_LAGS)
        self.vad_lag = histogram("vad_lag_seconds", "The longest wait in each detection batch", buckets=_LAGS)
        self.store_errors = counter("store_errors", "Writes that failed")
        self.dropped_bytes = counter("dropped_bytes", "Audio and logs that were not kept")
        self.deliveries = counter("deliveries", "Attempts to send a result", ["outcome"])
        self.reloads = counter("reloads", "Attempts to load an edited graph", ["outcome"])
        self._cpu, self._cpu_counted = counter("process_cpu_seconds", "CPU time", namespace=""), 0.0
        self._gauges: dict[Gauge, Callable[[], float]] = {}
        self.gauge("process_resident_memory_bytes", "Memory", lambda: psutil.Process().memory_info().rss)

    def gauge(self, name: str, meaning: str, read: Callable[[], float], worst: bool = False) -> None:
        """Across processes it is the sum, or else the highest."""
        mode = "livemax" if worst else "livesum"
        self._gauges[Gauge(name, meaning, registry=self.registry, multiprocess_mode=mode)] = read  # type: ignore[arg-type]

    def text(self) -> bytes:
        self._refresh()
        if SHARED_FOLDER_VARIABLE not in os.environ:
            return generate_latest(self.registry)
        return generate_latest(MultiProcessCollector(None))  # type: ignore[no-untyped-call]

    async def keep_sharing(self) -> None:
        """Any of the processes may be the one that is asked."""
        while SHARED_FOLDER_VARIABLE in os.environ:
            self._refresh()
            await asyncio.sleep(0.5)

    def _refresh(self) -> None:
        self._cpu.inc((spent := time.process_time()) - self._cpu_counted)
        self._cpu_counted = spent
        for gauge, read in self._gauges.items():
            gauge.set(read())
