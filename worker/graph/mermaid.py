"""A graph as a Mermaid flowchart."""

import re

from worker.graph.agent import Agent
from worker.graph.drawing import Box, draw, shortened

_SHAPES = {"static": "[{}]", "llm": "({})", "router": "{{{{{}}}}}", "start": "([{}])", "global": "([{}])"}
_LINKS = {"keypad": "==>", "event": "-.-o", "intent": "-->", "expression": "-.->", "unconditional": "-->"}
# Outlines only, so that the fill and the text follow the reader's light or dark theme.
_STYLES = {
    "static": "stroke:#0d9488",
    "llm": "stroke:#8b5cf6",
    "router": "stroke:#d97706",
    "ends": "stroke-width:4px",
}
# Mermaid reads HTML, Markdown and its own keywords even inside quotes, so only plain prose is left as it is.
_ACTIVE = re.compile(r"[^\w ,?'….-]|\b_|_\b|^[.-]|\.(?=\S)|(?<=^\d)\.|(?<=^\d\d)\.|(?<=direction) ")


def flowchart(agent: Agent) -> str:
    drawing = draw(agent)
    # Named after their nodes and not numbered, so that adding one changes few lines of a diff.
    names = [_name(box) for box in drawing.nodes]
    lines = [
        name + _SHAPES[box.kind].format(_caption(box)) for name, box in zip(names, drawing.nodes, strict=True)
    ]
    for arrow in drawing.edges:
        label = f'|"{_text(arrow.label)}"|' if arrow.label else ""
        lines.append(f"{names[arrow.source]} {_LINKS[arrow.kind]}{label} {names[arrow.target]}")
    for kind, style in _STYLES.items():
        members = [
            name
            for name, box in zip(names, drawing.nodes, strict=True)
            if kind == box.kind or (kind == "ends" and box.ends)
        ]
        lines += [f"classDef {kind} {style}", f"class {','.join(members)} {kind}"] if members else []
    return "\n    ".join([f"flowchart {'LR' if drawing.is_large else 'TD'}", *lines])


def _name(box: Box) -> str:
    if box.id is None:
        return box.kind
    return f"n_{box.id}" if re.fullmatch(r"\w+", box.id, re.ASCII) else f"x_{box.id.encode().hex()}"


def _caption(box: Box) -> str:
    says = shortened(box.prompt or next(iter(box.messages.values()), ""), 60)
    return f'"<b>{_text(box.title)}</b>' + (f'<br>{_text(says)}"' if says else '"')


def _text(text: str) -> str:
    return _ACTIVE.sub(lambda match: f"#{ord(match[0])};", text)
