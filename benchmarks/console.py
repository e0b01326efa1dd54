"""What an open console costs a busy worker, and how long each of its endpoints takes."""

import argparse
import os
import random
import shutil
import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager

import capacity
import httpx
from capacity import FILES, HERE, KEYS, MENU, load, show
from harness import TOKEN, Worker, serving
from playwright.sync_api import sync_playwright

from worker.audio import codec
from worker.records import tables
from worker.records.recording import encode
from worker.records.store import Batch, Store

sys.path.append(str(HERE.parent))
from tests.graphs import graph, key, static
from tests.recorded import RecordedPhone

options = argparse.Namespace(calls=1000, stored=1_000_000, seconds=20)
SHOWN = {"graph": ".foot", "calls": "td a", "call": ".beat"}


def meter(worker: Worker) -> Callable[[], tuple[float, float, float]]:
    """From now on: the seconds that pass, and the CPU that the worker and its helper processes use."""

    def read() -> tuple[float, float, float]:
        own, *helpers = (sum(each.cpu_times()[:2]) for each in (worker.process, *worker.process.children()))
        return time.monotonic(), own, sum(helpers)

    before = read()
    return lambda: tuple(now - then for now, then in zip(read(), before, strict=True))


def cost() -> None:
    """The load benchmark's callers, with Chromium open on each view in turn.

    A busy worker's CPU varies by more than a console costs. So the console's requests are also noted and
    made again twenty times over, and the rise in the worker's CPU is shared among them.
    """

    def watch(view: str, run_id: str) -> None:
        page = browser.new_page()
        page.goto(f"{worker.api.base_url}/#token={TOKEN}")
        page.wait_for_selector("#bar")
        page.goto(f"{worker.api.base_url}/#/{view}?agent=agent&id={run_id}")
        page.wait_for_selector(SHOWN[view])
        urls = []
        page.on("request", lambda request: urls.append(request.url))
        since = meter(worker)
        page.wait_for_timeout(options.seconds * 1000)
        seconds, opened, helpers = since()
        page.close()
        since = meter(worker)
        time.sleep(seconds / 2)
        closed = (spent := since())[1] / spent[0]
        since = meter(worker)
        for url in urls * 20:
            worker.api.get(url).raise_for_status()
        requests = ((spent := since())[1] - closed * spent[0]) / 20
        live = sum(worker.api.get("/v1/agents").json()[0]["live"].values())
        print(
            f"{view}, beside {live} calls: the console costs {(requests + helpers) / seconds:.1%} of a core,"
            f" {helpers / seconds:.1%} of it in helpers, with {len(urls)} requests."
            f" The worker ran at {opened / seconds:.1%} with it open, and {closed:.1%} with it closed"
        )

    ramp, reports = options.calls / 50 + 5, []
    flags = [*KEYS, f"--calls={options.calls}", "--rate=50", f"--seconds={7 * options.seconds + 30}"]
    with serving(MENU) as worker, sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"), args=["--disable-gpu"])
        (crowd := threading.Thread(target=lambda: reports.append(load(worker.url, *flags)))).start()
        time.sleep(ramp)
        run_id = worker.api.get("/v1/calls?end_reason=live&limit=1").json()[0]["run_id"]
        for view in SHOWN:
            watch(view, run_id)
        crowd.join()
    show("The callers", reports[0])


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


def time_endpoints(worker: Worker) -> None:
    def timed(label: str, method: str, path: str, **body: str) -> None:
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

    paths = ["/v1/agents", *(f"/v1/agents/agent{part}" for part in ("", "/graph", "/clip?node=n1"))]
    paths += ["/v1/agents/agent/funnel?hours=24", "/v1/agents/agent/funnel"]
    paths += ["/v1/calls", "/v1/calls?agent=agent", "/v1/calls?node=n7", "/v1/calls?end_reason=live"]
    paths += [
        f"/v1/calls/long/{part}"
        for part in ("timeline", "graph", "graph?path_only=true", "scenario", "audio")
    ]
    for path in paths:
        timed(path, "GET", path)
    timed("ticket", "POST", "/v1/agents/agent/ticket")
    timed("chat, its start", "POST", chat := "/v1/agents/agent/chat")
    state = worker.api.post(chat).json()["state"]
    for _ in range(199):
        state = worker.api.post(chat, json={"state": state, "line": "/key 9"}).json()["state"]
    timed("chat, its 200th line", "POST", chat, state=state, line="/key 9")


def endpoints() -> None:
    """The second request of all also starts the helper process."""
    for nodes, seconds, calls in ((10, 60, 100), (1000, 3600, options.stored)):
        print(f"{nodes} nodes, a call of {seconds} s, and {calls} more in the store")
        (data := FILES / f"data{nodes}").mkdir()
        with closing(Store(data)) as store:
            fill(store, document := menus(nodes), seconds, calls)
        with serving(document, f"--data-dir={data}") as worker:
            time_endpoints(worker)


if __name__ == "__main__":
    parts = {part.__name__: part for part in (cost, endpoints)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", help=f"{', '.join(parts)}; both if none")
    parser.add_argument("--calls", type=int, help="live ones, for cost")
    parser.add_argument("--seconds", type=int, help="on each view, for cost")
    parser.add_argument("--stored", type=int, help="finished calls, for endpoints")
    parser.parse_args(namespace=options)
    sys.stdout.reconfigure(line_buffering=True)
    capacity.write_files()
    for name in options.parts or parts:
        parts[name]()
