"""Where a drawing's boxes and arrows go, in pixels from the top left. Graphviz decides.

It is given sizes and no text, so no font matters, and nothing that a user wrote reaches it.
"""

import json
from collections import Counter, defaultdict
from dataclasses import asdict
from typing import Any

import pygraphviz

from worker.graph.drawing import Arrow, Box, Drawing

NODE_WIDTH, CHARACTER_WIDTH, LINE_HEIGHT, LINE_CHARACTERS = 216, 6.6, 15, 28
# In a large graph, an edge that would cross many others becomes a jump: a stub that names its target.
MAX_ARRIVALS = 4
# Untangling takes time that grows steeply, so past this many, every edge that would need it is a jump.
MAX_TANGLED_EDGES = 150
# Past this many, centring each node among its neighbours would take most of the time.
MAX_POLISHED_EDGES = 1500
_POINTS_AN_INCH = 72


def laid_out(drawing: Drawing) -> dict[str, Any]:
    """The drawing as JSON. Each `box` is a centre, a width and a height."""
    spacing = {"rankdir": "LR", "nodesep": 0.2} if drawing.is_large else {"nodesep": 0.4}
    polish = 2 if len(drawing.edges) <= MAX_POLISHED_EDGES else 0.01
    graph = pygraphviz.AGraph(directed=True, strict=False, ranksep=0.4, nslimit=polish, **spacing)
    graph.node_attr.update(shape="box", fixedsize=True, label="")
    graph.edge_attr.update(arrowhead="none")
    sizes = {str(place): _size(box) for place, box in enumerate(drawing.nodes)}
    jumps, backward = _untangle(drawing) if drawing.is_large else (set(), set())
    for number in sorted(jumps):
        sizes[f"jump{number}"] = _text_size(drawing.nodes[drawing.edges[number].target].title[:24], 48)
    for name, size in sizes.items():
        graph.add_node(name, width=size[0] / _POINTS_AN_INCH, height=size[1] / _POINTS_AN_INCH)
    for number, arrow in enumerate(drawing.edges):
        label = _blank(*_text_size(arrow.label)) if arrow.label else ""
        ends = arrow.source, f"jump{number}" if number in jumps else arrow.target
        graph.add_edge(*(reversed(ends) if number in backward else ends), id=number, label=label)

    placed = json.loads(graph.draw(format="json0", prog="dot"))
    width, height = map(float, placed["bb"].split(",")[2:])

    def point(text: str) -> list[float]:
        x, y = map(float, text.split(","))
        return [round(x, 1), round(height - y, 1)]

    boxes = {each["name"]: [*point(each["pos"]), *sizes[each["name"]]] for each in placed["objects"]}
    edges = list(map(asdict, drawing.edges))
    for each in placed["edges"]:
        edge, curve = edges[number := int(each["id"])], list(map(point, each.get("pos", "").split()))
        edge["curve"] = curve[::-1] if number in backward else curve
        edge["box"] = [*point(each["lp"]), *_text_size(edge["label"])] if "lp" in each else None
        edge["jump"] = boxes.get(f"jump{number}")
    nodes = [asdict(box) | {"box": boxes[str(place)]} for place, box in enumerate(drawing.nodes)]
    return {"width": width, "height": height, "nodes": nodes, "edges": edges}


def _size(box: Box) -> tuple[int, int]:
    if box.id is None and not box.messages:
        return _text_size(box.title, 56)[0], 34
    has_text = box.messages or box.prompt or box.traits
    return NODE_WIDTH, 36 + 34 * bool(has_text) + 24 * (box.id is not None)


def _text_size(text: str, padding: int = 18) -> tuple[int, int]:
    """On one line, or else on two."""
    lines = 1 if len(text) <= LINE_CHARACTERS else 2
    characters = len(text) if lines == 1 else len(text) // 2 + 4
    return round(characters * CHARACTER_WIDTH) + padding, lines * LINE_HEIGHT + 7


def _blank(width: int, height: int) -> str:
    size = f'FIXEDSIZE="TRUE" WIDTH="{width + 8}" HEIGHT="{height}"'
    return f"<<TABLE {size}><TR><TD></TD></TR></TABLE>>"


def _untangle(drawing: Drawing) -> tuple[set[int], set[int]]:
    """The edges that are jumps, and those that run backward.

    Nodes stay in order of their distance from the start. The edge by which a caller first reaches a node is
    never a jump, so every node stays joined up.
    """
    ranks, others = _explore(drawing)
    arrivals = Counter(arrow.target for arrow in others.values())
    spans = {number: ranks[arrow.target] - ranks[arrow.source] for number, arrow in others.items()}
    drawn, sources, targets = set(), set(), set()
    for number, arrow in others.items():
        # An edge within a rank pushes its target along, so a chain of them would stretch the whole graph.
        is_chained = spans[number] == 0 and (arrow.source in targets or arrow.target in sources)
        if arrivals[arrow.target] <= MAX_ARRIVALS and abs(spans[number]) <= 1 and not is_chained:
            drawn.add(number)
            if spans[number] == 0:
                sources.add(arrow.source)
                targets.add(arrow.target)
    if len(drawn) > MAX_TANGLED_EDGES:
        drawn.clear()
    return others.keys() - drawn, {number for number in drawn if spans[number] < 0}


def _explore(drawing: Drawing) -> tuple[dict[int, int], dict[int, Arrow]]:
    """Each node's distance from the start, and by number the edges that lead to a node already reached."""
    leaving: defaultdict[int, list[tuple[int, Arrow]]] = defaultdict(list)
    for number, arrow in enumerate(drawing.edges):
        leaving[arrow.source].append((number, arrow))
    ranks: dict[int, int] = {}
    others: dict[int, Arrow] = {}
    for root in range(len(drawing.nodes)):
        frontier = [] if root in ranks else [root]
        ranks.setdefault(root, 0)
        for source in frontier:
            for number, arrow in leaving[source]:
                if arrow.target not in ranks:
                    ranks[arrow.target] = ranks[source] + 1
                    frontier.append(arrow.target)
                elif arrow.target != source:
                    others[number] = arrow
    return ranks, others
