"""Checks a graph's nodes, edges and settings against each other."""

import os
import re
from collections import Counter
from collections.abc import Iterator

from worker.graph.agent import Agent, Step
from worker.graph.built_ins import RECIPIENT, TIME_VARIABLES, is_reserved, zone_names
from worker.graph.fields import UNNAMED
from worker.graph.findings import GRAPH, Place, Report
from worker.graph.messages import placeholders, versions
from worker.graph.schema import MODEL_PROVIDERS, SYNTHESIZERS, TRANSCRIBERS, Edge, Graph, Message, Node

_PARAMETER_TYPES = ("string", "number", "integer", "boolean", "array", "object")
_KEYS_MISSPELT = re.compile(
    r"(?:(?:dtmf|press(?:ed)?|key(?:press|pad)?|digits?)[\W_]*?){1,3}(\w*|[*#]) ?|([\d*#]+)"
)
_KEY_WORDS = {"star": "*", "hash": "#", "pound": "#", "invalid": "invalid", "collected": "collected"}
# Families whose efforts are known. Any other model is given the benefit of the doubt.
_EFFORTS = {
    r"gpt-5(-mini|-nano)?": ("minimal", "low", "medium", "high"),
    r"gpt-5\.1": ("none", "low", "medium", "high"),
    r"gpt-5\.[24](-mini|-nano)?": ("none", "low", "medium", "high", "xhigh"),
}


def check(agent: Agent, damaged: set[Place], report: Report) -> None:
    """`damaged` places lost a faulty field, so whatever follows from that loss goes unreported."""
    graph = agent.graph
    _check_ids(graph, report)
    _check_settings(graph, report)
    for node in graph.nodes:
        if Place(node.id) not in damaged:
            step = agent.steps[node.id]  # Of two nodes with one id, it has only the last.
            _check_node(step if step.node is node else Step(node, agent), graph, report)
    for place, edge in edges(graph):
        if edge.to_node_id not in agent.steps and edge.to_node_id != UNNAMED:
            fix = report.hint(edge.to_node_id, agent.steps) or " Add it, or change to_node_id."
            report.error("unknown_target", f"There is no node {edge.to_node_id!r}.{fix}", place)
        if place not in damaged:
            _check_edge(edge, place, graph, report)
            _check_parameters(edge, place, report)
    for place, message in _messages(graph):
        for name in sorted(agent.secrets.intersection(placeholders(message))):
            report.warn("secret_spoken", f"{{{name}}} is secret and is never spoken. Remove it.", place)


def check_files(agent: Agent, report: Report) -> None:
    for step in agent.steps.values():
        if step.recording and not os.path.isfile(step.recording):  # noqa: PTH113 (Path.is_file raises on long names)
            problem = (
                f"There is no file {str(step.recording)!r}. Give audio_file relative to the graph's file."
            )
            report.error("missing_audio_file", problem, Place(step.node.id))


def edges(graph: Graph) -> Iterator[tuple[Place, Edge]]:
    for node_id, group in [*((node.id, node.edges) for node in graph.nodes), (None, graph.global_edges)]:
        yield from ((Place(node_id, index), edge) for index, edge in enumerate(group))


def _messages(graph: Graph) -> Iterator[tuple[Place, Message]]:
    yield from ((GRAPH, graph.agent_welcome_message), (GRAPH, graph.task_config.call_hangup_message))
    for node in graph.nodes:
        yield from ((Place(node.id), node.static_message), (Place(node.id), node.fallback_message))


def _check_ids(graph: Graph, report: Report) -> None:
    ids, start = Counter(node.id for node in graph.nodes), graph.current_node_id
    if not ids:
        report.error("empty_graph", 'The graph has no nodes. Add one to "nodes".')
    elif not start:
        report.error("missing_start", "No start node is named. Set current_node_id to a node's id.")
    elif start not in ids:
        fix = report.hint(start, ids) or " Set it to a node's id."
        report.error("unknown_start", f"current_node_id is {start!r}, but there is no such node.{fix}")
    for name, count in ids.items():
        if count > 1 and name != UNNAMED:
            report.error("duplicate_id", f"{count} nodes have this id. Rename all but one.", Place(name))


def _check_settings(graph: Graph, report: Report) -> None:
    _check_models(graph, graph, GRAPH, report)
    if (zone := graph.context_data.get("timezone")) and str(zone) not in zone_names():
        fix = report.hint(str(zone), zone_names()) or " Use a name such as 'Asia/Kolkata'."
        report.error("unknown_timezone", f"context_data.timezone {zone!r} is not a time zone.{fix}")
    for block, supported in ((graph.transcriber, TRANSCRIBERS), (graph.synthesizer, SYNTHESIZERS)):
        if block and block.provider not in supported:
            fix = f"Use one of {', '.join(sorted(supported))}, or serve with --speech local."
            report.warn("unsupported_provider", f"{block.provider!r} is not supported. {fix}")
    for provider in sorted(
        {graph.provider, graph.routing_provider} - MODEL_PROVIDERS if not graph.base_url else ()
    ):
        fix = "Set base_url to its OpenAI-compatible API, or serve with --model."
        report.warn("unsupported_provider", f"{provider!r} is not supported. {fix}")


def _check_models(owner: Graph | Node, graph: Graph, place: Place, report: Report) -> None:
    if owner.rag_config and owner.rag_config.model_fields_set and not owner.rag_config.ids:
        fix = "Set vector_store.provider_config.vector_id."
        report.error("missing_vector_id", f"rag_config names no knowledge base. {fix}", place)
    pairs = [(owner.routing_model or graph.routing_model, owner.routing_reasoning_effort)]
    if reply := owner if isinstance(owner, Graph) else owner.llm_config:
        pairs.append((reply.model or graph.model, reply.reasoning_effort))
    for model, effort in pairs:
        for family, efforts in _EFFORTS.items():
            if effort and effort not in efforts and re.fullmatch(family, model.rpartition("/")[2]):
                problem = f"{model} has no reasoning effort {effort!r}. Use one of: {', '.join(efforts)}."
                report.error("unsupported_effort", problem, place)


def _check_node(step: Step, graph: Graph, report: Report) -> None:
    node, place = step.node, Place(step.node.id)
    _check_models(node, graph, place, report)
    if node.collect_digits and is_reserved(variable := node.collect_digits.variable):
        report.error("reserved_variable", f"{variable!r} is built in. Collect into another variable.", place)
    speaks = bool(versions(node.static_message) or node.audio_file)
    if step.is_router and (speaks or node.prompt.strip()):
        problem = "A router never speaks. Remove its prompt and message, or change its node_type."
        report.error("router_speaks", problem, place)
    if node.node_type == "static" and not (speaks or step.forced):
        report.warn("missing_message", "This node says nothing. Add static_message or audio_file.", place)
    if step.needs_model and not node.prompt.strip():
        fix = 'Set "node_type": "static" to play its message.' if speaks else "Add one."
        report.warn("missing_prompt", f"This LLM node has no prompt. {fix}", place)
    if node.node_type == "llm" and step.closing and not node.function_call:
        problem = "This LLM node has no edges, so the call ends once it has spoken. Add an edge to go on."
        report.warn("llm_node_ends_call", problem, place)
    if node.llm_config and node.llm_config.provider not in ("", graph.provider or "openai"):
        problem = "llm_config.provider has no effect: the graph's server is asked for the model. Remove it."
        report.warn("no_effect", problem, place)
    passed_by = "a router" if step.is_router else "a node without edges" if step.closing else ""
    ends_early = node.function_call == "end_call" and bool(node.edges)
    idle = {
        "repeat_after_silence_seconds": passed_by,
        "collect_digits": passed_by,
        "wait_for_reply": "a node that collects digits" if node.collect_digits else "",
        "static_message": "an LLM node" if node.node_type == "llm" else "",
        "audio_file": "an LLM node" if node.node_type == "llm" else "",
        **dict.fromkeys(
            ("examples", "llm_config"), "" if step.needs_model else "a node where no model replies"
        ),
        **dict.fromkeys(
            ("routing_model", "routing_reasoning_effort"), "" if step.intents else "a node with no intents"
        ),
        "function_call": "a router" if step.is_router else "a node with edges" * ends_early,
    }
    for name, where in idle.items():
        if where and getattr(node, name) != Node.model_fields[name].default:
            report.warn("no_effect", f"{name} has no effect on {where}. You can remove it.", place)


def _check_edge(edge: Edge, place: Place, graph: Graph, report: Report) -> None:
    kind = edge.condition_type
    if kind == "expression" and not edge.conditions:
        problem = "This edge has no conditions. Add {variable, operator, value} to expression.conditions."
        report.error("invalid_expression", problem, place)
    if kind == "event" and not edge.event_name:
        report.error("missing_event_name", 'This edge names no event. Set event_name, as in "dtmf:1".', place)
    if kind == "event" and edge.keys is None and (meant := _keys_meant(edge.event_name)):
        problem = f"{edge.event_name!r} waits for an outside event, not a key. Did you mean {meant!r}?"
        report.warn("key_name", problem, place)
    for name, needs in (("event_name", "event"), ("expression", "expression")):
        if getattr(edge, name) and kind != needs:
            report.warn("no_effect", f'{name} has no effect here. Set "condition_type": "{needs}".', place)
    if edge.interrupt and (kind != "event" or edge.keys is not None):
        report.warn("no_effect", "interrupt applies only to outside events. You can remove it.", place)
    for name in ("parameters", "phrases", "function_name", "function_description"):
        if getattr(edge, name) and kind != "llm":
            report.warn("no_effect", f"{name} has no effect but on intent edges. You can remove it.", place)
    names = [condition.variable.removeprefix(RECIPIENT) for condition in edge.conditions]
    if TIME_VARIABLES.keys() & names and not graph.context_data.get("timezone"):
        problem = "This time rule fails on a call with no timezone variable. Set context_data.timezone."
        report.warn("missing_timezone", problem, place)


def _keys_meant(name: str) -> str | None:
    if len(name) > 80 or not (match := _KEYS_MISSPELT.fullmatch(name.strip().lower())):
        return None
    keys = (match[2] or match[1]).strip("_")
    if re.fullmatch(r"[\d*#]*", keys):
        return f"dtmf:{keys}".removesuffix(":")
    if keys in _KEY_WORDS or name.lower().startswith("dtmf"):
        return f"dtmf:{_KEY_WORDS.get(keys, '1')}"
    return None


def _check_parameters(edge: Edge, place: Place, report: Report) -> None:
    for name, parameter in edge.declared.items():
        if name in ("reasoning", "confidence", "recipient_data", "detected_language") or name[:1] == "_":
            problem = "has a reserved name. Rename it."
        elif parameter.type not in _PARAMETER_TYPES:
            problem = f"has the unknown type {parameter.type!r}. Use one of: {', '.join(_PARAMETER_TYPES)}."
        elif parameter.allowed_values is not None and not (
            parameter.allowed_values and parameter.type == "string"
        ):
            problem = "can have allowed_values only if it is a string and lists at least one."
        else:
            continue
        report.error("invalid_parameters", f"Parameter {name!r} {problem}", place)
