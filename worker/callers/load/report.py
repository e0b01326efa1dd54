"""What a load test found. Every figure has a name, which a limit can refer to."""

from collections import Counter
from itertools import pairwise
from math import ceil, inf, isfinite
from typing import Any

from worker.callers.load.crowd import Plan, Second
from worker.callers.load.watch import Reading

WAITS = ("first_audio", "key_to_audio", "speech_to_audio", "event_to_audio", "silence_error")
RANKS = {"p50": 0.5, "p99": 0.99, "max": 1.0}
COUNTS = ("failed", "refused", "unanswered", "gaps")
SPENDING = ("cpu_ms_per_call_second", "cpu_percent", "memory_mb", "memory_kb_per_call", "vad_lag_p99")
FIGURES = (*(f"{kind}_{rank}" for kind in WAITS for rank in RANKS), *COUNTS, *SPENDING)
# A frame that is a whole frame late is no longer the load that was asked for.
MAX_OWN_LAG_SECONDS = 0.02


def percentile(values: list[float], share: float) -> float:
    return sorted(values)[ceil(share * len(values)) - 1]


class Report:
    def __init__(self, plan: Plan, limits: dict[str, float], idle: Reading | None) -> None:
        self.plan, self.limits, self._idle = plan, limits, idle
        self.seconds: list[tuple[Second, Reading | None]] = []
        self.total = Second()

    def add(self, second: Second, reading: Reading | None) -> None:
        self.seconds.append((second, reading))
        self.total.add(second)

    @property
    def peak_calls(self) -> int:
        return max(second.live for second, _ in self.seconds)

    @property
    def own_lag_ms(self) -> float:
        return round(1000 * percentile([second.lag for second, _ in self.seconds], 0.9), 1)

    @property
    def fell_behind(self) -> bool:
        return self.own_lag_ms > 1000 * MAX_OWN_LAG_SECONDS

    @property
    def passed(self) -> bool:
        return not (self.broken() or self.fell_behind)

    def figures(self) -> dict[str, float]:
        """Times are in milliseconds. An input that was never answered counts as an infinite wait."""
        waits = {kind: list(map(abs, self.total.waits[kind])) for kind in WAITS if kind in self.total.waits}
        figures = {
            f"{k}_{rank}": 1000 * percentile(w, share)
            for k, w in waits.items()
            for rank, share in RANKS.items()
        }
        figures["failed"], figures["refused"] = len(self.total.failures), self.total.refused
        figures["unanswered"] = sum(group.count(inf) for group in waits.values())
        figures["gaps"] = len(self.total.waits.get("gap", ()))
        return {name: round(value, 2) for name, value in (figures | self._spending()).items()}

    def broken(self) -> list[str]:
        figures = self.figures()
        return [
            f"{name} is {figures[name]:g}, over {limit:g}" if name in figures else f"{name} was not measured"
            for name, limit in self.limits.items()
            if figures.get(name, inf) > limit
        ]

    def cpu_shares(self) -> list[tuple[int, float]]:
        read = [(number, reading) for number, (_, reading) in enumerate(self.seconds, 1) if reading]
        return [(n, (b.cpu_seconds - a.cpu_seconds) / (b.at - a.at)) for (_, a), (n, b) in pairwise(read)]

    def as_json(self) -> dict[str, Any]:
        plan = self.plan
        return {
            "passed": self.passed,
            "broken_limits": self.broken(),
            "generator_fell_behind": self.fell_behind,
            "generator_lag_ms": self.own_lag_ms,
            "plan": {"calls": plan.calls, "rate": plan.rate, "seconds": plan.seconds, "seed": plan.seed},
            "calls_started": self.total.started,
            "peak_calls": self.peak_calls,
            "samples": {kind: len(self.total.waits.get(kind, ())) for kind in WAITS},
            "figures": {name: value if isfinite(value) else None for name, value in self.figures().items()},
            "failures": dict(Counter(self.total.failures).most_common()),
        }

    def _spending(self) -> dict[str, float]:
        """Measured once the ramp is over, and before the callers leave."""
        steady = [
            (s.live, reading)
            for s, reading in self.seconds[max(0, self.plan.ramp_seconds - 1) : -1]
            if reading
        ]
        if len(steady) < 2:
            return {}
        first, last = steady[0][1], steady[-1][1]
        calls = sum(live for live, _ in steady) / len(steady)
        share = (last.cpu_seconds - first.cpu_seconds) / (last.at - first.at)
        memory = max(reading.memory_bytes for _, reading in steady)
        figures = {"cpu_percent": 100 * share, "memory_mb": memory / 1e6}
        if calls and self._idle:
            figures["cpu_ms_per_call_second"] = 1000 * share / calls
            figures["memory_kb_per_call"] = (memory - self._idle.memory_bytes) / 1000 / calls
        if within := {bound: count - first.vad_lags[bound] for bound, count in last.vad_lags.items()}:
            figures["vad_lag_p99"] = 1000 * min(
                bound for bound, n in within.items() if n >= 0.99 * within[inf]
            )
        return figures
