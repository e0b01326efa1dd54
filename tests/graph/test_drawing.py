import json
import re
from itertools import combinations

from typer.testing import CliRunner

from tests.graphs import agent, always, event, graph, intent, key, llm, router, static, when
from worker.cli.main import app
from worker.graph.drawing import draw
from worker.graph.layout import laid_out
from worker.graph.mermaid import flowchart

EVERY_KIND = graph(
    static(
        "menu",
        key(1, "check"),
        event("paid", "end"),
        collect_digits={"variable": "pin", "secret": True},
        say="Hi.",
    ),
    router("check", when("pin", "eq", "4821", "talk"), always("menu")),
    llm("talk", intent("They are done", "end")),
    global_edges=[key("*", "menu")],
)


def menus(size):
    """Each leads to four more, back to the top, and to its neighbour."""

    def edges(n):
        down = [key(k, f"n{4 * n + k}") for k in range(1, 5) if 4 * n + k < size]
        return [*down, key(0, "n0"), key(9, f"n{(n + 1) % size}")]

    return agent(graph(*(static(f"n{n}", *edges(n)) for n in range(size))))


def test_draw_prints_each_kind_of_node_and_edge_in_its_own_way_and_no_secret(tmp_path):
    (path := tmp_path / "agent.json").write_text(json.dumps(EVERY_KIND))
    lines = [line.strip() for line in CliRunner().invoke(app, ["draw", str(path)]).stdout.splitlines()]
    assert lines[:14] == [
        "flowchart TD",
        'start(["<b>Start</b>"])',
        'n_menu["<b>menu</b><br>Hi."]',
        'n_check{{"<b>check</b>"}}',
        'n_talk("<b>talk</b><br>Talk about talk.")',
        'n_end["<b>end</b><br>This is node end speaking."]',
        'global(["<b>Any node that waits</b>"])',
        "start --> n_menu",
        'n_menu ==>|"key 1"| n_check',
        'n_menu -.-o|"paid"| n_end',
        'n_check -.->|"pin eq #91;secret#93;"| n_talk',
        "n_check --> n_menu",
        'n_talk -->|"They are done"| n_end',
        'global ==>|"key #42;"| n_menu',
    ]


def test_text_cannot_become_mermaid_or_markup():
    text = '"]\nclick <img> `a` #1; %%{x}%% _b_ direction LR'
    lines = flowchart(agent(graph(static(text, intent(text, "a b"), say=text)))).splitlines()
    assert len(lines) == 10
    quoted = [part for line in lines for part in re.findall(r'"([^"]*)"', line)]
    bare = re.sub(r"#\d+;|</?b>|<br>", "", "".join(quoted))
    assert not re.search(r"[]<>`#%{_]|direction ", bare)
    assert f"<b>{text}</b>" in re.sub(r"#(\d+);", lambda code: chr(int(code[1])), quoted[1])


def test_nothing_overlaps_in_a_hundred_nodes_and_each_edge_reaches_its_target_or_names_it():
    drawing = laid_out(draw(menus(100)))
    nodes, edges = drawing["nodes"], drawing["edges"]
    boxes = [node["box"] for node in nodes] + [e[part] for e in edges for part in ("box", "jump") if e[part]]
    for (x, y, width, height), (x2, y2, width2, height2) in combinations(boxes, 2):
        assert abs(x - x2) + 1 >= (width + width2) / 2 or abs(y - y2) + 1 >= (height + height2) / 2
    for edge in edges:
        (x, y), (x2, y2, width, height) = edge["curve"][-1], edge["jump"] or nodes[edge["target"]]["box"]
        assert abs(x - x2) <= width / 2 + 2 and abs(y - y2) <= height / 2 + 2
    assert all(e["jump"] for e in edges if e["label"] == "key 0" and e["source"] != e["target"])
    assert {e["target"] for e in edges if not e["jump"]} == set(range(1, 101))
