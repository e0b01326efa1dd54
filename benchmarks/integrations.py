"""An outside event's way through a real broker to the caller's ear, and retrieval from 10,000 passages."""

import asyncio
import json
import os
import random
import sys
import tempfile
import time
from pathlib import Path
from pydoc_data.topics import topics

import aiomqtt
import capacity
import uvloop
from capacity import HERE, KEYS, MENU, load, show
from harness import CALLER_CORE, TOKEN, WORKER_CORE, chosen, milliseconds, serving

from worker.call.vocabulary import Retrieve
from worker.callers.caller import Caller
from worker.cli.main import app
from worker.cli.options import MODEL_DIR
from worker.graph.loading import load as load_graph
from worker.services.catalogue import Catalogue

sys.path.append(str(HERE.parent))
from tests.mosquitto import Mosquitto


def events() -> None:
    """480 of the load benchmark's callers, and 20 more who are each sent an event every 0.3 to 0.7 s."""

    async def one(url: str, client: aiomqtt.Client) -> None:
        async with (caller := Caller()).dial(url, {"token": TOKEN}):
            await caller.agent_spoke.wait()
            for _ in range(50):
                await asyncio.sleep(random.uniform(0.3, 0.7))
                caller.agent_spoke.clear()
                began, topic = time.monotonic(), f"dialgraph/calls/{caller.peer.call_id}/events"
                sending = asyncio.create_task(client.publish(topic, '{"event": "paid"}', qos=1))
                await asyncio.wait_for(caller.agent_spoke.wait(), 5)
                waits.append(time.monotonic() - began)
                await sending

    async def measure(url: str) -> None:
        crowd = asyncio.create_task(asyncio.to_thread(load, url, *KEYS, "--calls=480", "--seconds=35"))
        await asyncio.sleep(10)
        async with aiomqtt.Client(**broker.login, socket_options=[(6, 1, 1)]) as client:  # TCP_NODELAY
            await asyncio.gather(*(one(url, client) for _ in range(20)))
        show("The other callers", await crowd)

    edge = {"condition_type": "event", "event_name": "paid", "interrupt": True}
    nodes = [node | {"edges": [*node["edges"], node["edges"][0] | edge]} for node in MENU["nodes"]]
    waits: list[float] = []
    os.sched_setaffinity(0, {CALLER_CORE})
    broker = Mosquitto(Path(tempfile.mkdtemp(dir=capacity.FILES))).start()
    try:
        with serving(MENU | {"nodes": nodes}, f"--mqtt={broker.url}") as worker:
            uvloop.run(measure(worker.url))
    finally:
        broker.stop()
    print("From publishing to first audio:", milliseconds(waits))


def retrieval() -> None:
    """Passages are random runs of sentences from Python's help topics. A query is the start of one."""

    async def measure() -> None:
        waits = []
        for _ in range(500):
            query, began = " ".join(rng.choice(sentences).split()[:20]), time.perf_counter()
            assert len(await mind.retrieve(Retrieve(0, ["docs"], query, 10))) == 10
            waits.append(time.perf_counter() - began)
        print("From the request to ten passages:", milliseconds(waits))

    os.sched_setaffinity(0, {WORKER_CORE})
    rng, data = random.Random(1), capacity.FILES / "data"
    sentences = [s for s in " ".join(" ".join(topics.values()).split()).split(". ") if 40 < len(s) < 200]
    paragraphs = (". ".join(rng.sample(sentences, 9))[:500] for _ in range(10_000))
    (path := capacity.FILES / "docs.txt").write_text("\n\n".join(paragraphs))
    began = time.perf_counter()
    app(["knowledge", "add", "docs", str(path), f"--data-dir={data}"], standalone_mode=False)
    print(f"Indexed in {time.perf_counter() - began:.0f} s")
    graph = {"current_node_id": "a", "nodes": [{"id": "a"}], "rag_config": {"vector_id": "docs"}}
    catalogue = Catalogue(
        MODEL_DIR, data_dir=data, environment={"OPENAI_BASE_URL": "http://127.0.0.1/unused"}
    )
    mind = catalogue.mind(load_graph(json.dumps(graph).encode())[0])
    uvloop.run(measure())


if __name__ == "__main__":
    parts, _ = chosen(__doc__, [events, retrieval])
    capacity.write_files()
    for part in parts:
        part()
