"""What the call log costs, how quickly and faithfully calls replay, and a store with a million of them."""

import contextlib
import io
import json
import os
import random
import shutil
import time
from copy import deepcopy
from pathlib import Path

import capacity
from capacity import FILES, MENU, load, show
from harness import WORKER_CORE, Worker, chosen, serving, standing_in
from speech import DELAYS, HOSTED, words

from worker.audio.files import write_wav
from worker.cli.main import app
from worker.records.recording import encode
from worker.records.search import Filter
from worker.records.store import Batch, Store

# Two runs differ by more than the log costs, so each part of it is timed inside one run.
STOPWATCH = """
import atexit, time
from worker.records.recorder import Recorder
from worker.records.store import Store
from worker.records.writer import Writer
from worker.server.switchboard import Switchboard

def timed(function):
    def run(*arguments):
        began = time.thread_time()
        result = function(*arguments)
        spent.append(time.thread_time() - began)
        return result
    return run

def admit(*arguments, admit=Switchboard.admit):
    first_call[:] = first_call or [time.process_time()]
    return admit(*arguments)

spent, first_call, Switchboard.admit = [], [], admit
for owner, names in ((Recorder, "_note"), (Writer, "begin end _gather _forget _tidy"), (Store, "write")):
    for name in names.split():
        setattr(owner, name, timed(getattr(owner, name)))
atexit.register(lambda: print(sum(spent) / (time.process_time() - first_call[0])))
"""
MINUTE = ["--script=minute.yaml", "--chatter=0.12", "--calls=1000", "--rate=50", "--seconds=70"]


def run(*arguments: object) -> tuple[str, float]:
    """A command's output and seconds, in this process, so without Python's start-up."""
    os.sched_setaffinity(0, {WORKER_CORE})
    with contextlib.redirect_stdout(output := io.StringIO()), contextlib.redirect_stderr(io.StringIO()):
        began = time.perf_counter()
        app(list(map(str, arguments)), standalone_mode=False)
        return output.getvalue(), time.perf_counter() - began


def keep(worker: Worker, name: str) -> Path:
    worker.process.terminate()
    worker.process.wait()
    shutil.rmtree(FILES / name, ignore_errors=True)
    return shutil.copytree(worker.folder / ".dialgraph", FILES / name)


def cost() -> None:
    """The load benchmark's callers, who here hang up after a minute and are replaced."""
    (FILES / "minute.yaml").write_text("- wait: 2-6\n- press: 1\n" * 15 + "- hangup\n")
    with serving(MENU, prelude=STOPWATCH) as worker:
        show("Calls of a minute", load(worker.url, *MINUTE))
        keep(worker, "minutes")
        print(f"The log took {float(worker.process.stdout.readlines()[-1]):.1%} of the worker's CPU")
    with serving(MENU, "--record-audio") as worker:
        show("With audio", load(worker.url, *MINUTE, "--calls=500", "--seconds=20"))

    store = Store(data := FILES / "minutes")
    whole = [r for r in store.recordings(store.ids(Filter())) if r.entries[-1].at > 50]
    mean, size = sum(r.entries[-1].at for r in whole) / len(whole), (data / "calls.sqlite").stat().st_size
    print(
        f"{len(whole)} calls ran their course, in {mean:.0f} s on average; the store is {size / 1e6:.1f} MB"
    )
    fill(FILES / "speed", whole, 5000)
    (FILES / "agent.json").write_text(json.dumps(MENU))
    for label, flags in (("Exact", []), ("On a graph", ["--graph", FILES / "agent.json"])):
        output, seconds = run("replay", "--data-dir", FILES / "speed", *flags)
        print(f"{label}: {5000 / seconds:.0f} calls a second. {output.strip()}")


def fill(folder: Path, recordings: list, count: int, vary=lambda number, row, result: None) -> None:
    folder.mkdir()
    store, first = Store(folder), recordings[0]
    logs = [b"".join(encode(part) + b"\n" for part in (r.header, *r.entries)) for r in recordings]
    for start in range(0, count, 5000):
        batch = Batch(graphs={first.header.graph_version: first.graph})
        for number in range(start, min(count, start + 5000)):
            header, result = (each := recordings[number % len(recordings)]).header, dict(each.result)
            row = {"id": number, "run_id": header.run_id, "agent": header.agent, "number": None}
            vary(
                number, row := row | {"started_at": header.started_at, "graph": header.graph_version}, result
            )
            batch.started.append(row)
            batch.ended.append((number, result, logs[number % len(logs)]))
        store.write(batch)
    store.close()


def million() -> None:
    """Copies of real calls, given other ids, times, numbers, agents, endings and paths."""

    def vary(number: int, row: dict, result: dict) -> None:
        agent, path = rng.choices(range(20), [1 / n for n in range(1, 21)])[0], [0]
        while rng.random() < 0.75 and len(path) < 8:
            path.append((3 * path[-1] + rng.choices((1, 2, 3), (6, 3, 1))[0]) % 40)
        reason = rng.choices(["completed", "caller_hung_up", "silence", "stream_error"], (70, 25, 5, 0.01))[0]
        row |= {"run_id": f"CA{rng.getrandbits(128):032x}", "started_at": now - 30 * (count - number)}
        row |= {"agent": f"agent{agent}", "number": f"+1555{rng.randrange(300_000):07}"}
        result |= {"agent": row["agent"], "end_reason": reason, "node_path": [f"n{agent}_{n}" for n in path]}
        ids.extend([row["run_id"]] if number == count // 2 else [])

    rng, now, count, ids = random.Random(1), time.time(), options.calls, []
    store = Store(FILES / "minutes")
    fill(data := FILES / "million", list(store.recordings(store.ids(Filter(), 1000)[:50])), count, vary)
    print(f"{count:,} calls in {(data / 'calls.sqlite').stat().st_size / 1e9:.1f} GB")
    for query in (
        "list",
        "list --agent agent0",
        "list --agent agent19 --since 200d --until 100d",
        "list --number +15550001234",
        "list --number +15550001234 --agent agent0 --end-reason completed",
        "list --end-reason completed",
        "list --end-reason stream_error --node n3_5",
        "list --node n0_0",
        "list --node n0_0 --agent agent1",
        "list --end-reason completed --until 300d",
        f"show {ids[0]}",
        "funnel --agent agent5 --since 7d",
        "funnel",
    ):
        times = sorted(run("calls", *query.split(), "--data-dir", data)[1] for _ in range(5))
        print(f"    {times[2] * 1000:6.1f} ms, at worst {times[-1] * 1000:6.1f}  calls {query}")


def fidelity() -> None:
    """Keys, secrets, speech and barge-in, on hosted services' stand-ins that fail or hang now and then."""

    def key(keys: str, to: str) -> dict:
        return {"to_node_id": to, "condition_type": "event", "event_name": f"dtmf:{keys}"}

    def static(id: str, message: str, *edges: dict, **fields: object) -> dict:
        return {"id": id, "node_type": "static", "static_message": message, "edges": list(edges), **fields}

    is_right = {"conditions": [{"variable": "pin", "operator": "eq", "value": "4821"}]}
    right = {"to_node_id": "bye", "condition_type": "expression", "expression": is_right}
    intents = [{"to_node_id": "pin", "condition": "The caller accepts"}, key("9", "bye")]
    nodes = [
        static("menu", "Press one to talk, or two for your account.", key("1", "talk"), key("2", "pin")),
        {
            "id": "talk",
            "prompt": "Offer a reminder.",
            "fallback_message": "Would you like one?",
            "edges": intents,
        },
        static(
            "pin",
            "Your PIN, {name}?",
            key("collected", "check"),
            collect_digits={"variable": "pin", "secret": True},
        ),
        {
            "id": "check",
            "node_type": "router",
            "edges": [right, {"to_node_id": "menu", "condition_type": "unconditional"}],
        },
        static("bye", "Goodbye."),
    ]
    graph = {"current_node_id": "menu", "nodes": nodes, "context_data": {"name": "please"}} | HOSTED
    write_wav(FILES / "answer.wav", words("Yes that would be fine with me.", "en_US-john-medium"))
    say = "play: answer.wav"
    scripts = {
        "keys": "wait: 0.1-3, press: 2, wait: 0.1-2, press: 1111#, wait: 0-2, press: 24821#",
        "talk": f"listen, press: 1, listen, {say}, wait: 3-5, {say}, wait: 3, press: 4821#",
        "barge": f"press: 1, wait: 0.3-2, {say}, wait: 0-2, {say}, wait: 0-3, press: 9",
    }
    for name, steps in scripts.items():
        (FILES / f"{name}.yaml").write_text(f"[{steps}, wait: 2, hangup]")
    faults = ["transcript=hang:0.05", "routing=hang:0.1", "sentence=cut:0.1"]
    flags = [
        *DELAYS,
        *(f"--fault={fault}" for fault in faults),
        "--transcript=She accepts.",
        "--transcript=Why is that?",
    ]
    with standing_in(*flags, "--fault=audio=error:0.1") as variables:
        for _ in range(20):  # The voice also fails while the fixed clips are rendered.
            with (
                contextlib.suppress(SystemExit),
                serving(graph, f"--audio-cache={FILES}/clips", **variables) as worker,
            ):
                mix = [f"--script={name}.yaml" for name in scripts]
                show(
                    "Load",
                    load(
                        worker.url,
                        *mix,
                        "--calls=250",
                        "--rate=30",
                        "--seconds=55",
                        "--hang-ups=0.1",
                        "--jitter=60",
                    ),
                )
                data = keep(worker, "mixed")
                break
    store = Store(data)
    results = [recording.result for recording in store.recordings(store.ids(Filter()))]
    kinds = {
        "keys": lambda r: any(line["role"] == "keypad" for line in r["transcript"]),
        "secrets": lambda r: "check" in r["node_path"],
        "speech": lambda r: any(line["role"] == "caller" for line in r["transcript"]),
        "a prompt cut short": lambda r: any(line["interrupted"] for line in r["transcript"]),
    } | {
        f"{name} failing": lambda r, name=name: any(f"{name} failed" in warning for warning in r["warnings"])
        for name in ("recogniser", "routing", "language model", "voice")
    }
    print("Calls with", ", ".join(f"{name}: {sum(map(has, results))}" for name, has in kinds.items()))
    print(run("replay", "--data-dir", data)[0].strip())
    for place, node in enumerate(nodes):
        for index in range(len(node["edges"])):
            edited = deepcopy(graph)
            edited["nodes"][place]["edges"][index]["to_node_id"] = "elsewhere"
            edited["nodes"].append(static("elsewhere", "Goodbye."))
            (FILES / "edited.json").write_text(json.dumps(edited))
            report = json.loads(
                run("replay", "--data-dir", data, "--graph", FILES / "edited.json", "--json")[0]
            )
            reported = {id for group in report["groups"] for id in group["run_ids"]}
            edge = node["id"], index
            crossed = {
                r["run_id"]
                for r in results
                if edge in [(d["node_id"], d["edge_index"]) for d in r["decisions"]]
            }
            counts = f"{report['different']} changed, {report['unknown']} unknown"
            counts += f", {len(reported ^ crossed)} misreported"
            print(f"    {node['id']} edge {index}: {len(crossed)} crossed it; {counts}")


if __name__ == "__main__":
    parts, options = chosen(__doc__, [fidelity, cost, million], calls=1_000_000)
    capacity.write_files()
    for part in parts:
        part()
