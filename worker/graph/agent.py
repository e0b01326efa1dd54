"""A graph arranged for taking calls: each node's edges indexed and its timers worked out, once."""

import re
from collections.abc import Iterator
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

from worker.graph.built_ins import RECIPIENT, dotted
from worker.graph.expressions import as_number
from worker.graph.findings import Finding
from worker.graph.messages import (
    APOLOGY,
    NOT_TRANSFERRED,
    ONE_MOMENT,
    TROUBLE,
    UNHEARD,
    Phrase,
    fixed_phrases,
    placeholders,
    versions,
)
from worker.graph.schema import KEYS, Edge, Graph, Message, Node
from worker.graph.tools import END_CALL, Tool, tools

ADVANCE_AFTER_SECONDS = 4.0
ROUTER_WAIT_SECONDS = 8.0
STAY = "stay_on_current_node"
MAX_REPROMPTS = 5
LOOK_AHEAD_NODES, LOOK_AHEAD_BASES = 16, 3


class Knowledge(NamedTuple):
    ids: tuple[str, ...]
    top_k: int


class Exit(NamedTuple):
    edge: Edge
    number: int  # Its index among the node's edges, or among the global ones.
    is_global: bool

    @property
    def label(self) -> str:
        return edge_label(self.number, self.is_global)


def edge_label(number: int | None, is_global: bool) -> str:
    return f"{'global ' if is_global else ''}edge {number}"


def _ordered(edges: list[Edge], is_global: bool = False) -> list[Exit]:
    exits = (Exit(edge, number, is_global) for number, edge in enumerate(edges))
    return sorted(exits, key=lambda exit: (exit.edge.rank, exit.edge.keys == ""))


class Step:
    """One node, and what each thing that can happen there leads to."""

    def __init__(self, node: Node, agent: "Agent") -> None:
        self.node, self._agent = node, agent
        self.is_router = node.node_type == "router"
        self.closing = not node.edges
        self.waits = not (self.is_router or self.closing) and (
            node.wait_for_reply or bool(node.collect_digits)
        )
        self.repeat_seconds = 0 if self.is_router else node.repeat_after_silence_seconds
        self.forced = (
            None if self.is_router or node.function_call == END_CALL else agent.tools.get(node.function_call)
        )
        self.forced_transfer = self.forced if self.forced and self.forced.kind == "transfer" else None
        self.protected = self.closing or not node.interruptible or bool(self.forced_transfer)
        self.own = _ordered(node.edges)
        self.exits = self.own + (agent.global_exits if self.waits else [])
        self.is_menu = not node.collect_digits and any(edge.keys is not None for edge in node.edges)
        self.asks_secret = bool(node.collect_digits and node.collect_digits.variable in agent.secrets)
        self.has_keypad = self.is_menu or bool(node.collect_digits)
        self.awaits_event = not self.has_keypad and any(edge.awaits_event for edge in node.edges)
        self.converses = node.node_type == "llm" or any(e.condition_type == "llm" for e in node.edges)
        self.message: Message = node.static_message if node.node_type == "static" else node.fallback_message
        self.recording = (
            agent.folder / node.audio_file if node.audio_file and node.node_type == "static" else None
        )

    @cached_property
    def rules(self) -> list[Exit]:
        """Expression and unconditional edges, in the order that they are tried."""
        rules = [exit for exit in self.exits if exit.edge.condition_type in ("expression", "unconditional")]
        if self.is_router:
            rules.sort(key=lambda exit: exit.edge.condition_type == "unconditional")
        return rules

    @cached_property
    def intents(self) -> dict[str, Exit]:
        """Intent edges by the name of the function that offers each to a model."""
        named: dict[str, Exit] = {}
        for place, exit in enumerate(e for e in self.exits if e.edge.condition_type == "llm"):
            name = re.sub(
                r"[^A-Za-z0-9_-]", "_", exit.edge.function_name or f"transition_to_{exit.edge.to_node_id}"
            )[:64]
            while name in named or name == STAY:
                name, place = f"{name[:56]}_{place + 1}", place + len(self.exits)
            named[name] = exit
        return named

    @cached_property
    def intents_first(self) -> bool:
        """Whether intent edges are tried before the unconditional one."""
        last = max((exit.edge.rank for exit in self.intents.values()), default=None)
        ranks = (edge.rank for edge in self.node.edges if edge.condition_type == "unconditional")
        return last is not None and (self.is_router or all(rank > last for rank in ranks))

    @cached_property
    def hears_words(self) -> bool:
        """Whether speech is transcribed. Never while a secret is asked for, in case it is read aloud."""
        if self.is_router or not self.waits:
            return self.is_router and bool(self.intents)
        has_rules = any(edge.condition_type != "event" for edge in self.node.edges)
        wants_words = self.converses or self.intents or (has_rules and not self.has_keypad)
        return bool(wants_words) and not self.asks_secret

    @cached_property
    def tools(self) -> dict[str, Tool]:
        """The one that the node forces, and those that its model may choose."""
        offered = (
            tool
            for tool in self._agent.tools.values()
            if self.needs_model and tool.is_offered_on(self.node.id)
        )
        return {tool.name: tool for tool in (*offered, self.forced) if tool}

    @cached_property
    def knowledge(self) -> Knowledge | None:
        config = next(
            (each for each in (self.node.rag_config, self._agent.graph.rag_config) if each and each.ids), None
        )
        return (
            Knowledge(tuple(dict.fromkeys(config.ids)), config.top_k) if config and self.needs_model else None
        )

    @cached_property
    def knowledge_ahead(self) -> list[Knowledge]:
        """Of the nodes that could answer the caller's next turn."""
        targets = (
            self._agent.steps[e.edge.to_node_id] for e in self.exits if e.edge.condition_type != "event"
        )
        return list(dict.fromkeys(step.knowledge for step in (self, *targets) if step.knowledge))[
            :LOOK_AHEAD_BASES
        ]

    @property
    def needs_model(self) -> bool:
        return self.node.node_type == "llm" and not self.forced_transfer

    @property
    def routing_model(self) -> str:
        return self.node.routing_model or self._agent.graph.routing_model or self._agent.graph.model

    @cached_property
    def interruption_words(self) -> int | None:
        own = self.node.number_of_words_for_interruption
        return self._agent.graph.task_config.number_of_words_for_interruption if own is None else own

    @cached_property
    def events(self) -> dict[str, Exit]:
        outside = (e for e in self.exits if e.edge.condition_type == "event" and e.edge.keys is None)
        return {exit.edge.event_name: exit for exit in reversed(list(outside))}

    @cached_property
    def keys(self) -> dict[str, Exit]:
        """Keypad edges by the keys that take them, or by "invalid" or "collected"."""
        any_key = [key for key in KEYS if not (self.node.collect_digits and key.isdigit())]
        table: dict[str, Exit] = {}
        for exit in self.exits:
            if (keys := exit.edge.keys) is not None:
                for name in [keys] if keys else any_key:
                    table.setdefault(name, exit)
        return table

    @cached_property
    def prefixes(self) -> frozenset[str]:
        """Keys after which a longer entry could still follow."""
        return frozenset(keys[:n] for keys in self.keys if keys[0] in KEYS for n in range(1, len(keys)))

    @cached_property
    def advances(self) -> bool:
        """Whether the node asks nothing of the caller, and so moves on after a short silence."""
        kinds = {edge.condition_type for edge in self.node.edges}
        asks = self.has_keypad or self.converses or self.awaits_event
        return self.is_router or ("unconditional" in kinds and not (asks or self.repeat_seconds))

    @cached_property
    def silence_seconds(self) -> float:
        """How long a silence lasts before something happens, or 0 if nothing ever does."""
        if self.advances:
            return ROUTER_WAIT_SECONDS if self.is_router else ADVANCE_AFTER_SECONDS
        hang_up = 0 if self.awaits_event else self._agent.graph.task_config.hangup_after_silence
        return self.repeat_seconds or hang_up

    @cached_property
    def max_repeats(self) -> float:
        if self.awaits_event:
            return float("inf")
        return max(self._agent.graph.task_config.max_silence_repeats, self._needed("_silence_repeats"))

    @cached_property
    def max_reprompts(self) -> int:
        return max(MAX_REPROMPTS, self._needed("_node_turns"), self._needed("_total_turns"))

    def _needed(self, counter: str) -> int:
        """The highest count that one of the node's rules waits for."""
        counts = [0]
        for condition in (c for exit in self.exits for c in exit.edge.conditions if c.variable == counter):
            values = condition.value if isinstance(condition.value, list) else [condition.value]
            if condition.operator in ("eq", "gt", "gte", "in"):
                numbers = (number for number in map(as_number, values) if number is not None)
                counts += [int(number) + (condition.operator == "gt") for number in numbers]
        return max(counts)

    @cached_property
    def upcoming(self) -> list["Step"]:
        """Nodes with personal messages that could be reached without waiting for the caller twice."""
        found: dict[str, Step] = {}
        frontier = [self]
        for step in frontier:
            for exit in step.exits:
                if len(found) < LOOK_AHEAD_NODES and (target := exit.edge.to_node_id) not in found:
                    found[target] = self._agent.steps[target]
                    frontier += [] if found[target].waits else [found[target]]
        return [step for step in found.values() if not step.recording and placeholders(step.message)]


class Agent:
    def __init__(self, name: str, graph: Graph, folder: Path) -> None:
        self.name, self.graph, self.folder = name, graph, folder
        self.secrets, self.tools = graph.secrets, tools(graph.api_tools, graph.secrets)
        self.warnings: list[Finding] = []
        self.global_exits = _ordered(graph.global_edges, is_global=True)
        self.steps = {node.id: Step(node, self) for node in graph.nodes}

    @cached_property
    def listens(self) -> bool:
        return any(step.hears_words for step in self.steps.values())

    @cached_property
    def has_llm_nodes(self) -> bool:
        return any(step.needs_model for step in self.steps.values())

    def is_secret(self, path: str) -> bool:
        return dotted(path).removeprefix(RECIPIENT) in self.secrets

    def messages(self) -> Iterator[Message]:
        yield from (self.graph.agent_welcome_message, self.graph.task_config.call_hangup_message)
        yield from (tool.announcement_or_stock for tool in self.tools.values())
        for step in self.steps.values():
            if not step.recording:
                yield from (step.message, step.node.fallback_message)

    def fixed_phrases(self) -> set[Phrase]:
        """Everything that can be rendered before any call."""
        spoken = {phrase for message in self.messages() for phrase in fixed_phrases(message)}
        recorded = {recording(step) for step in self.steps.values() if step.recording}
        return (
            spoken
            | recorded
            | {ONE_MOMENT, APOLOGY}
            | ({NOT_TRANSFERRED, TROUBLE} if self.tools else set())
            | ({TROUBLE, UNHEARD} if self.listens or self.has_llm_nodes else set())
        )


def recording(step: Step) -> Phrase:
    """A node's audio file. Its message, if it has one, is the caption in transcripts."""
    caption = next(iter(versions(step.message).values()), f"[{step.node.audio_file}]")
    return Phrase(caption, file=step.recording)
