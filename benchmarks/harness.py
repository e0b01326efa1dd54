"""Runs the real worker on one core, and leaves the other to the callers. Linux only."""

import argparse
import json
import os
import signal
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import httpx
import numpy as np
import psutil

from worker.server.switchboard import stream_url

TOKEN = "benchmark-token"
WORKER_CORE, CALLER_CORE = sorted(os.sched_getaffinity(0))[:2]


@dataclass
class Worker:
    process: psutil.Process
    api: httpx.Client
    url: str
    folder: Path

    def result(self, call_id: str) -> dict[str, Any]:
        return self.api.get(f"/v1/call/{call_id}").raise_for_status().json()


@contextmanager
def serving(graph: dict[str, Any], *flags: str, prelude: str = "", **variables: str) -> Iterator[Worker]:
    """`dialgraph serve` with its defaults: voice detection, tokens, the log and the store."""
    with tempfile.TemporaryDirectory() as folder, Path(folder, "log").open("w+") as log:
        Path(folder, "agent.json").write_text(json.dumps(graph))
        program = f"{prelude}\nfrom worker.cli.main import main; main()"
        command = [sys.executable, "-c", program, "serve", "agent.json", "--port=0", *flags]
        environment = os.environ | {"DIALGRAPH_API_TOKEN": TOKEN, "DIALGRAPH_STREAM_TOKEN": TOKEN} | variables
        os.sched_setaffinity(0, {WORKER_CORE})
        with psutil.Popen(
            command, cwd=folder, env=environment, stdout=subprocess.PIPE, stderr=log
        ) as process:
            os.sched_setaffinity(0, {CALLER_CORE})
            try:
                if not (banner := process.stdout.readline().decode()):
                    sys.exit(Path(log.name).read_text())
                base, headers = banner.split()[-1], {"Authorization": f"Bearer {TOKEN}"}
                with httpx.Client(base_url=base, headers=headers, trust_env=False) as api:
                    yield Worker(process, api, stream_url(base, "twilio", "agent"), Path(folder))
            finally:
                with suppress(psutil.NoSuchProcess):
                    process.send_signal(signal.SIGINT)


def chosen(about: str, parts: list[Callable], **defaults: Any) -> tuple[list[Callable], argparse.Namespace]:
    """The parts that the command line names, or all of them, and its options."""
    named, parser = {part.__name__: part for part in parts}, argparse.ArgumentParser(description=about)
    parser.add_argument("parts", nargs="*", help=f"{', '.join(named)}; all of them if none")
    for name, default in defaults.items():
        kind = {"type": int, "nargs": "+"} if isinstance(default, list) else {"type": type(default)}
        parser.add_argument(f"--{name.replace('_', '-')}", default=default, **kind)
    sys.stdout.reconfigure(line_buffering=True)
    options = parser.parse_args()
    return [named[name] for name in options.parts] or parts, options


def milliseconds(seconds: list[float]) -> str:
    p50, p99, worst = np.percentile(seconds, [50, 99, 100], method="higher") * 1000
    return f"p50 {p50:.1f}, p99 {p99:.1f}, max {worst:.1f} ms over {len(seconds)}"


@contextmanager
def standing_in(*flags: str) -> Iterator[dict[str, str]]:
    """`dialgraph stand-ins` on the callers' core, and the variables that point a worker at them."""
    os.sched_setaffinity(0, {CALLER_CORE})
    command = [sys.executable, "-m", "worker", "stand-ins", "--port=0", *flags]
    with psutil.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        try:
            yield dict(pair.split("=", 1) for pair in process.stdout.readline().split()[1:])
        finally:
            process.terminate()
