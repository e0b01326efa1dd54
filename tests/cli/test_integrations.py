import asyncio
import json
import re
import sqlite3
from contextlib import closing

import aiomqtt
import pytest
from matplotlib.figure import Figure

from tests.graphs import graph, key, llm
from worker.cli.options import EXAMPLES
from worker.server.switchboard import stream_url
from worker.services.knowledge.documents import PASSAGE_CHARACTERS, passages

HANDBOOK = """# Cards

## Losing one

Freeze it in the app at once. A new one arrives within five days.

```
# Not a heading
```

## Fees

Paying abroad costs 2% of {amount}.
"""


async def test_the_payment_link_runs_on_a_real_broker_and_replays_with_nothing_running(
    dialgraph, serve, mosquitto, stand_ins, tmp_path
):
    async def pay():
        while True:
            news = json.loads((await anext(client.messages)).payload)
            if news.get("node_id") == "waiting":
                payment = {"event": "payment_received", "properties": {"reference": "A7"}}
                await client.publish(f"dialgraph/calls/{news['run_id']}/events", json.dumps(payment), qos=1)
            elif "end_reason" in news:
                return news

    worker = serve(EXAMPLES / "payment_link.json", f"--mqtt={mosquitto.url}", **stand_ins.variables)
    url = stream_url(worker.url, "plivo", "payment_link")
    (tmp_path / "keys.yaml").write_text("- press: 1 4821")
    async with asyncio.timeout(60), aiomqtt.Client(**mosquitto.login) as client:
        await client.subscribe([("dialgraph/calls/+/status", 1), ("dialgraph/calls/+/result", 1)])
        result, _ = await asyncio.gather(
            pay(), asyncio.to_thread(dialgraph, "call", url, "--script=keys.yaml")
        )
    assert (result["node_path"], result["warnings"]) == (
        ["menu", "pin", "verify", "send", "waiting", "paid"],
        [],
    )
    assert [body for stage, body in stand_ins.requests if stage == "tool"] == [
        {"pin": "4821"},
        {"call": result["run_id"], "amount": 42.5},
    ]
    worker.terminate()
    worker.wait()
    mosquitto.stop()
    assert dialgraph("replay").stdout == "1 of 1 call replayed exactly.\n"
    assert dialgraph("replay", "--graph", EXAMPLES / "payment_link.json").returncode == 0
    assert dialgraph("calls", "scenario", "--graph", EXAMPLES / "payment_link.json").returncode == 0
    assert stand_ins.counts["tool"] == 2
    assert not re.search(r'\b4821"', dialgraph("calls", "export", "--format=recording").stdout)


async def test_documents_are_indexed_and_reach_the_model(dialgraph, write, stand_ins, tmp_path):
    (docs := tmp_path / "docs").mkdir()
    (docs / "cards.md").write_text(HANDBOOK)
    (docs / "hours.txt").write_bytes("Branches open at nine.\r\n\r\nThe café is shut.".encode("utf-8-sig"))
    (figure := Figure()).text(0.1, 0.5, "A mortgage needs a deposit of ten percent.")
    figure.savefig(docs / "homes.pdf")
    file = write(
        graph(
            llm("a", key(1, "bye"), fallback_message="Hi."),
            rag_config={"vector_id": "bank", "similarity_top_k": 1},
        )
    )
    assert "dialgraph knowledge add bank FILES" in dialgraph("serve", file, "--port=0").stderr
    assert dialgraph("knowledge", "add", "bank", docs).stdout.count("passages") == 3
    assert "in place of 2" in dialgraph("knowledge", "add", "bank", "docs/cards.md").stdout
    asked = {
        "My card was stolen": "Cards > Losing one: Freeze",
        "Charges in other countries?": "2% of {amount}",
        "I want to buy a house": "mortgage",
    }
    await asyncio.to_thread(dialgraph, "chat", file, input="\n".join(asked), **stand_ins.variables)
    prompts = [body["messages"][0]["content"] for stage, body in stand_ins.requests if stage == "sentence"]
    assert [[answer in prompt for answer in asked.values()].index(True) for prompt in prompts[1:]] == [
        0,
        1,
        2,
    ]
    dialgraph("knowledge", "remove", "bank", "docs/homes.pdf")
    assert "mortgage" not in dialgraph("knowledge", "search", "bank", "mortgage", "--top-k=9").stdout
    with closing(sqlite3.connect(tmp_path / ".dialgraph/knowledge.sqlite")) as db:
        db.execute("PRAGMA user_version = 2")
    assert "newer Dialgraph" in dialgraph("knowledge", "list").stderr


@pytest.mark.parametrize(
    ("name", "data", "cause"),
    [
        ("a.docx", b"x", "Save it as one"),
        ("a.pdf", b"x", "as a PDF"),
        ("a.txt", "é".encode("utf-16"), "UTF-8"),
        ("a.md", b"# x", "no text"),
    ],
)
def test_a_file_that_cannot_be_read_is_named_and_nothing_is_added(dialgraph, tmp_path, name, data, cause):
    (tmp_path / "good.txt").write_text("Fine.")
    (tmp_path / name).write_bytes(data)
    done = dialgraph("knowledge", "add", "bank", "good.txt", name)
    assert (name in done.stderr, cause in done.stderr, done.stdout) == (True, True, "")


def test_passages_are_bounded_and_lose_no_character(tmp_path):
    (path := tmp_path / "a.txt").write_text(
        text := "One short sentence. " * 90 + "\n\n" + "word " * 500 + "x" * 2000
    )
    found = passages(path)
    assert max(map(len, found)) <= PASSAGE_CHARACTERS
    assert "".join("".join(found).split()) == "".join(text.split())
