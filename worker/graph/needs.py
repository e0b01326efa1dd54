"""The variables that a call must be given, because nothing on the call can supply them."""

from worker.graph.agent import Agent
from worker.graph.built_ins import RECIPIENT, dotted
from worker.graph.messages import placeholders, versions
from worker.graph.schema import Message


def needs(agent: Agent) -> tuple[list[str], list[str]]:
    """Those of messages, which would lose a sentence, and those of prompts, which would read NULL."""
    graph, steps = agent.graph, agent.steps
    collected = {step.node.collect_digits.variable for step in steps.values() if step.node.collect_digits}
    collected |= {name for step in steps.values() for exit in step.exits for name in exit.edge.parameters}
    spoken: list[Message] = [graph.agent_welcome_message, graph.task_config.call_hangup_message]
    prompts: list[Message] = [graph.agent_information]
    # Past an outside event or a tool's response, any variable may have come with it.
    reached, frontier = {graph.current_node_id}, [steps[graph.current_node_id]]
    for step in frontier:
        node = step.node
        if any(tool.kind == "http" for tool in step.tools.values()):
            continue
        if not step.recording:
            spoken.append(node.fallback_message if versions(node.fallback_message) else step.message)
        spoken += [text for tool in step.tools.values() for text in (tool.number, tool.announcement)]
        prompts.append(node.prompt)
        for edge in (exit.edge for exit in step.exits):
            if not (edge.awaits_event and edge.keys is None) and edge.to_node_id not in reached:
                reached.add(edge.to_node_id)
                frontier.append(steps[edge.to_node_id])

    def names(messages: list[Message]) -> list[str]:
        found = dict.fromkeys(name for message in messages for name in placeholders(message))
        roots = {name: dotted(name).removeprefix(RECIPIENT).partition(".")[0] for name in found}
        return [name for name, root in roots.items() if root not in collected and not root.startswith("_")]

    return names(spoken), names(prompts)
