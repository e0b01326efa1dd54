"""What the server under test is spending: from our worker's metrics, or from any local server's process."""

from collections.abc import Callable
from dataclasses import dataclass, field
from time import monotonic

import httpx2
import psutil
from prometheus_client.parser import text_string_to_metric_families

from worker import UserError


@dataclass
class Reading:
    cpu_seconds: float
    memory_bytes: float
    vad_lags: dict[float, float] = field(default_factory=dict)  # How many have been within each bound.
    at: float = field(default_factory=monotonic)


Watch = Callable[[], Reading | None]


def by_metrics(url: str, token: str) -> Watch:
    client = httpx2.Client(headers={"Authorization": f"Bearer {token}"}, timeout=0.8, trust_env=False)

    def read() -> Reading | None:
        try:
            families = text_string_to_metric_families(client.get(url).raise_for_status().text)
            samples = [sample for family in families for sample in family.samples]
            values = {sample.name: sample.value for sample in samples}
            lags = {
                float(s.labels["le"]): s.value
                for s in samples
                if s.name == "dialgraph_vad_lag_seconds_bucket"
            }
            return Reading(values["process_cpu_seconds_total"], values["process_resident_memory_bytes"], lags)
        except (httpx2.HTTPError, ValueError, KeyError):
            return None

    return read


def by_pid(pid: int) -> Watch:
    if not psutil.pid_exists(pid):
        raise UserError(f"There is no process {pid}.")

    def read() -> Reading | None:
        try:
            process = psutil.Process(pid)
            return Reading(sum(process.cpu_times()[:2]), process.memory_info().rss)
        except psutil.Error:
            return None

    return read
