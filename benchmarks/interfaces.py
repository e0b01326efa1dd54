"""Every command and endpoint, on a small input and on one of ten times the usual size."""

import json
import os
import random
import subprocess
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager
from functools import cache
from pathlib import Path
from statistics import median

import httpx
from capacity import FILES, HERE
from harness import TOKEN, Worker, chosen, serving
from websockets.sync.client import connect

from worker.audio import codec
from worker.callers.peers.twilio import Twilio
from worker.records import tables
from worker.records.recording import encode
from worker.records.store import Batch, Store

sys.path.append(str(HERE.parent))
from tests.graphs import graph, key, static
from tests.recorded import RecordedPhone

# Each runs in a folder that has the graph and the store. Later ones use what earlier ones wrote.
COMMANDS = [
    "--help",
    "schema",
    "validate agent.json",
    "draw agent.json",
    "chat agent.json",
    "render agent.json",
    "calls",
    "calls funnel",
    "calls show long",
    *(f"calls export long -o long.{kind}" for kind in ("json", "csv", "wav", "jsonl")),
    "calls scenario long --graph agent.json -o long.test.yaml",
    "test long.test.yaml",
    "replay long",
    "replay long.jsonl",
    "replay long --graph agent.json",
]


def menus(size: int) -> dict:
    """Each leads to four more, back to the top, and to one at random."""
    rng = random.Random(1)

    def node(n: int) -> dict:
        down = [key(k, f"n{4 * n + k}") for k in range(1, 5) if 4 * n + k < size]
        edges = [*down, key(0, "n0"), key(9, f"n{rng.randrange(size)}")]
        return static(f"n{n}", *edges, say="Please choose from the menu.")

    return graph(*map(node, range(size)), task_config={"call_terminate": 7200})


def fill(store: Store, document: dict, seconds: int, calls: int) -> None:
    """One recorded call with a key every 4 s, and as many more over 30 days, by 5,000 routes."""
    rng, phone = random.Random(1), RecordedPhone(*document["nodes"], task_config=document["task_config"])
    while phone.now < seconds:
        phone.wait(4).press(rng.choice(list(phone.session.step.keys)))
    recording, now = phone.finish().recording, time.time()
    header, result = recording.header, recording.result | {"agent": "agent"}
    header.agent = "agent"
    row = {"id": 0, "run_id": "long", "agent": "agent", "started_at": now, "graph": header.graph_version}
    lines = b"".join(encode(part) + b"\n" for part in (header, *recording.entries))
    sounds = [
        {"call": 0, "side": side, "at": at / 2, "audio": os.urandom(codec.RATE // 2)}
        for at in range(2 * seconds)
        for side in ("caller", "agent")
    ]
    store.write(Batch({header.graph_version: recording.graph}, [row], [], sounds, [(0, result, lines)]))
    names = [node["id"] for node in document["nodes"]]
    paths = (["n0", *rng.sample(names, 5)] for _ in range(5000))
    routes = list({r["id"]: r for r in (tables.route("agent", "caller_hung_up", p) for p in paths)}.values())
    with store.transaction(writes=True) as db:
        db.execute(tables.routes.insert(), routes)
        for start in range(1, calls + 1, 10_000):
            others = [
                row
                | {"id": id, "run_id": f"call{id}", "route": rng.choice(routes)["id"]}
                | {"started_at": now - 30 * 86_400 * (1 - id / (calls + 1))}
                for id in range(start, min(calls + 1, start + 10_000))
            ]
            db.execute(tables.calls.insert(), others)


@contextmanager
def probing(worker: Worker) -> Iterator[list[float]]:
    """How long /healthz takes meanwhile, which is how long a live call could have been held up."""

    def probe() -> None:
        while not done.wait(0.002):
            waits.append(client.get("/healthz").elapsed.total_seconds())

    waits, done = [0.0], threading.Event()
    with httpx.Client(base_url=worker.api.base_url, trust_env=False) as client:
        (thread := threading.Thread(target=probe)).start()
        try:
            yield waits
        finally:
            done.set()
            thread.join()


def time_endpoints(worker: Worker, document: dict) -> None:
    def timed(label: str, method: str, path: str, **body: object) -> None:
        seconds = []
        with probing(worker) as waits:
            for _ in range(2):
                began = time.perf_counter()
                with worker.api.stream(method, path, json=body or None, timeout=200) as answer:
                    size = sum(map(len, answer.raise_for_status().iter_raw()))
                seconds.append(1000 * (time.perf_counter() - began))
        print(
            f"  {label:<36} {seconds[0]:6.0f} ms, again {seconds[1]:5.0f} ms, {size / 1000:8.0f} kB,"
            f" longest stall {1000 * max(waits):3.0f} ms"
        )

    paths = [
        "/readyz",
        "/metrics",
        "/",
        "/v1/call/long",
        "/v1/agents",
        *(f"/v1/agents/agent{part}" for part in ("", "/graph", "/clip?node=n1")),
    ]
    paths += ["/v1/agents/agent/funnel?hours=24", "/v1/agents/agent/funnel"]
    paths += ["/v1/calls", "/v1/calls?agent=agent", "/v1/calls?node=n7", "/v1/calls?end_reason=live"]
    paths += [
        f"/v1/calls/long/{part}"
        for part in ("timeline", "graph", "graph?path_only=true", "scenario", "audio")
    ]
    for path in paths:
        timed(path, "GET", path)
    timed("validate", "POST", "/graph-agent/validate", **document)
    with connect(f"{worker.url}?token={TOKEN}", proxy=None) as line:
        line.send(Twilio("live").opening({})[1], text=True)
        line.recv()
        timed("an event", "POST", "/v1/call/live/events", event="paid")
    with probing(worker) as waits:
        (worker.folder / "agent.json").write_text(json.dumps(document | {"agent_welcome_message": "Hello."}))
        began = time.perf_counter()
        while "now serves" not in (worker.folder / "log").read_text():
            time.sleep(0.02)
    print(f"  an edit serves after {time.perf_counter() - began:.1f} s, stall {1000 * max(waits):.0f} ms")
    timed("ticket", "POST", "/v1/agents/agent/ticket")
    timed("chat, its start", "POST", chat := "/v1/agents/agent/chat")
    state = worker.api.post(chat).json()["state"]
    for _ in range(199):
        state = worker.api.post(chat, json={"state": state, "line": "/key 9"}).json()["state"]
    timed("chat, its 200th line", "POST", chat, state=state, line="/key 9")


@cache
def inputs() -> list[tuple[Path, dict, int]]:
    """A folder, its graph, and the seconds of its call."""
    made = []
    for nodes, seconds, calls in ((10, 60, 100), (1000, 3600, options.stored)):
        (data := FILES / f"{nodes} nodes, a call of {seconds} s, {calls} stored/.dialgraph").mkdir(
            parents=True
        )
        (data.parent / "agent.json").write_text(json.dumps(document := menus(nodes)))
        with closing(Store(data)) as store:
            fill(store, document, seconds, calls)
        made.append((data.parent, document, seconds))
    return made


def commands() -> None:
    """Whole processes. Medians of five, so `render` has its cache. `chat` has the call's keys."""

    def milliseconds(command: str, folder: Path, seconds: int) -> float:
        began, keys = time.perf_counter(), b"/key 9\n" * (seconds // 4)
        program = Path(sys.executable).with_name("dialgraph")
        subprocess.run([program, *command.split()], cwd=folder, input=keys, capture_output=True, check=True)
        return 1000 * (time.perf_counter() - began)

    print(*(folder.name for folder, *_ in inputs()), sep="; ")
    for command in COMMANDS:
        times = (median(milliseconds(command, f, seconds) for _ in range(5)) for f, _, seconds in inputs())
        print(f"  {command:<58}", *(f"{each:6.0f} ms" for each in times))


def endpoints() -> None:
    """The first request that needs a helper process also starts it."""
    for folder, document, _ in inputs():
        began = time.perf_counter()
        with serving(
            document, f"--data-dir={folder}/.dialgraph", f"--audio-cache={folder}/audio_cache"
        ) as worker:
            print(f"{folder.name}: serving after {time.perf_counter() - began:.1f} s")
            time_endpoints(worker, document)
            began = time.perf_counter()
        print(f"  stopped in {time.perf_counter() - began:.1f} s")


if __name__ == "__main__":
    parts, options = chosen(__doc__, [commands, endpoints], stored=1_000_000)
    for part in parts:
        part()
