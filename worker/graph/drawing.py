"""A graph as boxes and arrows. The console and `dialgraph draw` both show this."""

from dataclasses import dataclass, field, replace
from typing import Literal

from worker.graph.agent import Agent, Exit, Step
from worker.graph.expressions import describe
from worker.graph.messages import versions

_ENTRIES = {"": "any key", "invalid": "invalid key", "collected": "digits entered"}


@dataclass
class Box:
    """A node, or one of two boxes that have no id: where calls start, and where global edges leave from."""

    id: str | None
    kind: Literal["static", "llm", "router", "start", "global"]
    title: str
    messages: dict[str, str] = field(default_factory=dict)  # What it says, by language.
    prompt: str = ""
    ends: bool = False
    traits: list[str] = field(default_factory=list)


@dataclass
class Arrow:
    source: int  # These two are places in the list of boxes.
    target: int
    kind: Literal["keypad", "event", "intent", "expression", "unconditional"]
    label: str
    condition: str = ""
    index: int | None = None  # Among its node's edges, or the global ones.


@dataclass
class Drawing:
    nodes: list[Box]
    edges: list[Arrow]

    @property
    def is_large(self) -> bool:
        """A large graph fans out, so it reads better across the page than down it."""
        return len(self.nodes) > 24 or len(self.edges) > 100

    def only(self, ids: set[str]) -> "Drawing":
        """These nodes and the start, with the edges between them."""
        kept = {place for place, box in enumerate(self.nodes) if box.id in ids or box.id is None}
        edges = [arrow for arrow in self.edges if {arrow.source, arrow.target} <= kept]
        joined = sorted({0, *(place for arrow in edges for place in (arrow.source, arrow.target))})
        places = {old: new for new, old in enumerate(joined)}
        return Drawing(
            [self.nodes[place] for place in joined],
            [replace(arrow, source=places[arrow.source], target=places[arrow.target]) for arrow in edges],
        )


def draw(agent: Agent) -> Drawing:
    boxes = [Box(None, "start", "Start", versions(agent.graph.agent_welcome_message))]
    boxes += map(_box, agent.steps.values())
    places = {id: place for place, id in enumerate(agent.steps, 1)}
    exits = [step.own for step in agent.steps.values()]
    if agent.global_exits:
        boxes.append(Box(None, "global", "Any node that waits"))
        exits.append(agent.global_exits)
    arrows = [Arrow(0, places[agent.graph.current_node_id], "unconditional", "")]
    for source, own in enumerate(exits, 1):
        arrows += [_arrow(agent, exit, source, places[exit.edge.to_node_id]) for exit in own]
    return Drawing(boxes, arrows)


def shortened(text: str, most: int) -> str:
    return line if len(line := " ".join(text.split())) <= most else f"{line[: most - 1].rstrip()}…"


def _box(step: Step) -> Box:
    node, form, traits = step.node, step.node.collect_digits, []
    if step.forced:
        traits.append(
            f"Transfers to {step.forced.number}" if step.forced_transfer else f"Runs {step.forced.name}"
        )
    if form:
        count = (
            form.min_digits
            if form.min_digits == form.max_digits
            else f"{form.min_digits} to {form.max_digits}"
        )
        traits.append(f"Collects {count} {'secret ' * form.secret}digits as {form.variable}")
    if step.knowledge:
        traits.append(f"Looks in {', '.join(step.knowledge.ids)}")
    if step.repeat_seconds:
        traits.append(f"Repeats after {step.repeat_seconds:g} s of silence")
    if not (step.waits or step.closing or step.is_router):
        traits.append("Moves on once heard")
    if not node.interruptible:
        traits.append("Cannot be interrupted")
    messages = {} if step.is_router else versions(step.message)
    if step.recording:
        messages = {"": next(iter(messages.values()), step.recording.name)}
        traits.append(f"Plays {step.recording.name}")
    prompt = (node.node_type != "static" and node.prompt) or node.description
    return Box(node.id, node.node_type, node.id, messages, prompt, step.closing, traits)


def _arrow(agent: Agent, exit: Exit, source: int, target: int) -> Arrow:
    edge, arrow = exit.edge, Arrow(source, target, "unconditional", "", "", exit.number)
    if (keys := edge.keys) is not None:
        arrow.kind, arrow.condition = "keypad", _ENTRIES.get(keys, f"key {keys}")
    elif edge.condition_type == "event":
        arrow.kind, arrow.condition = "event", edge.event_name
    elif edge.condition_type == "llm":
        arrow.kind, arrow.condition = "intent", edge.wording
    elif edge.condition_type == "expression" and edge.expression:
        arrow.kind, arrow.condition = "expression", describe(edge.expression, agent.is_secret)
    label = edge.label or arrow.condition.replace("recipient_data.", "")
    arrow.label = shortened(f"{arrow.condition}: {label}" if edge.label and keys is not None else label, 52)
    return arrow
