"""Shorthand for writing graphs."""

import json

from worker.graph.loading import load


def static(id, *edges, say=None, **fields):
    message = f"This is node {id} speaking." if say is None else say
    return {"id": id, "node_type": "static", "static_message": message, "edges": list(edges), **fields}


def router(id, *edges, **fields):
    return {"id": id, "node_type": "router", "edges": list(edges), **fields}


def llm(id, *edges, **fields):
    return {"id": id, "prompt": f"Talk about {id}.", "edges": list(edges), **fields}


def event(name, to, **fields):
    return {"to_node_id": to, "condition_type": "event", "event_name": name, **fields}


def key(keys, to, **fields):
    return event(f"dtmf:{keys}", to, **fields)


def always(to, **fields):
    return {"to_node_id": to, "condition_type": "unconditional", **fields}


def when(variable, operator, value, to, **fields):
    expression = {"conditions": [{"variable": variable, "operator": operator, "value": value}]}
    return {"to_node_id": to, "condition_type": "expression", "expression": expression, **fields}


def intent(condition, to, **fields):
    return {"to_node_id": to, "condition": condition, **fields}


def graph(*nodes, **fields):
    """Starts at the first node. A target that is not among the nodes becomes a closing node."""
    edges = [edge for node in nodes for edge in node["edges"]] + fields.get("global_edges", [])
    closing = {edge["to_node_id"] for edge in edges} - {node["id"] for node in nodes}
    return {"current_node_id": nodes[0]["id"], "nodes": [*nodes, *map(static, sorted(closing))], **fields}


def check(document):
    return load(json.dumps(document).encode())[1]


def agent(document, name="test"):
    loaded, report = load(json.dumps(document).encode(), name)
    assert loaded, [str(error) for error in report.errors]
    return loaded
