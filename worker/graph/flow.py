"""Checks the paths through a graph: what cannot be reached, what never fires, and what never stops."""

from collections.abc import Callable, Iterator
from graphlib import CycleError, TopologicalSorter

from worker.graph.agent import Agent, Exit, Step
from worker.graph.built_ins import UNDERSCORED
from worker.graph.expressions import meets
from worker.graph.fields import UNNAMED
from worker.graph.findings import Place, Report
from worker.graph.schema import Edge

_MAX_LOOPS_REPORTED = 20


def check(agent: Agent, damaged: set[Place], report: Report) -> None:
    unsure = {place.node_id for place in damaged}
    for name, step in agent.steps.items():
        if name not in unsure:
            _check_exits(step, report)
    for exit in agent.global_exits:
        if problem := _never_holds(exit.edge, report):
            report.warn("edge_never_fires", problem, Place(None, exit.number))
    _check_reach(agent, report)
    _check_loops(agent, report)


def _check_exits(step: Step, report: Report) -> None:
    name = step.node.id
    catch_all = next((exit for exit in step.own if exit.edge.condition_type == "unconditional"), None)
    if step.is_router and not catch_all:
        problem = 'A router needs a catch-all. Add an edge with "condition_type": "unconditional".'
        report.error("router_without_catch_all", problem, Place(name))
    by_rank: dict[int, Exit] = {}
    for exit in step.own:
        edge, place = exit.edge, Place(name, exit.number)
        if step.is_router and edge.condition_type == "event":
            problem = "A router never waits for an event. Move this edge to a node that does."
            report.error("router_event_edge", problem, place)
        elif why := _never_holds(edge, report) or _out_of_reach(step, exit, catch_all):
            report.warn("edge_never_fires", why, place)
        elif edge.condition_type == "llm":
            if len(step.own) > 1 and not (
                edge.condition.strip() or edge.function_description or edge.phrases
            ):
                report.warn("unworded_intent", "Say in condition when this intent edge is taken.", place)
        elif edge.condition_type != "event" and not (step.is_router and exit is catch_all):
            rival = by_rank.setdefault(edge.rank, exit)
            if rival is not exit:
                problem = f"Edge {rival.number} has the same priority, so file order decides. Set priority."
                report.warn("shared_priority", problem, place)


def _never_holds(edge: Edge, report: Report) -> str | None:
    conditions = edge.conditions
    problems = []
    pinned = {c.variable: c for c in conditions if c.operator == "eq"}
    needs_all = edge.expression is not None and edge.expression.logic == "and"
    for condition in conditions:
        name, equal = condition.variable, pinned.get(condition.variable)
        if name.startswith("_") and name not in UNDERSCORED and condition.operator != "not_exists":
            problems.append(
                f"There is no built-in {name!r}.{report.hint(name, UNDERSCORED) or ' Rename it.'}"
            )
        elif condition.operator == "in" and not (condition.value and isinstance(condition.value, list)):
            problems.append(f"'{name} in' never holds without a list. Put the values in square brackets.")
        elif (
            needs_all and equal and condition.operator in ("eq", "neq") and not meets(condition, equal.value)
        ):
            problems.append(f'The conditions on {name!r} cannot all hold. Set "logic": "or", or remove one.')
    return problems[0] if problems and (needs_all or len(problems) == len(conditions)) else None


def _out_of_reach(step: Step, exit: Exit, catch_all: Exit | None) -> str | None:
    edge, node = exit.edge, step.node
    if edge.condition_type == "event":
        return _event_out_of_reach(step, exit)
    if edge.condition_type == "unconditional" and catch_all and exit is not catch_all:
        return f"Edge {catch_all.number} is also unconditional and always wins. Remove one."
    counts_silence = any(c.variable == "_silence_repeats" and not meets(c, 0) for c in edge.conditions)
    needs_all = edge.expression and (edge.expression.logic == "and" or len(edge.conditions) == 1)
    if counts_silence and needs_all and (step.is_router or not node.repeat_after_silence_seconds):
        return "_silence_repeats stays 0 on this node. Set repeat_after_silence_seconds."
    if step.is_router:
        return None
    if edge.condition_type == "llm" and not step.waits:
        return "The node moves on before the caller can answer. Remove wait_for_reply."
    if edge.condition_type == "llm" and not step.hears_words:
        return "Speech is never transcribed while a secret is asked for. Use a keypad edge."
    # Silence and wrong keys try expressions without the unconditional edge.
    tried_alone = edge.conditions and step.waits and (node.repeat_after_silence_seconds or step.has_keypad)
    if catch_all and not tried_alone:
        ties = catch_all.number < exit.number or edge.condition_type == "llm"
        if catch_all.edge.rank < edge.rank or (catch_all.edge.rank == edge.rank and ties):
            return f"Unconditional edge {catch_all.number} always wins. Give it a priority above {edge.rank}."
    return None


def _event_out_of_reach(step: Step, exit: Exit) -> str | None:
    keys, form = exit.edge.keys, step.node.collect_digits
    winner = step.events[exit.edge.event_name] if keys is None else step.keys.get(keys, exit)
    if winner is not exit:
        return f"Edge {winner.number} takes the same event first. Remove one."
    if keys == "collected" and not form:
        return "This node collects no digits. Add collect_digits."
    if keys and form and keys.isdigit() and len(keys) >= form.min_digits:
        return f"These keys are collected into {form.variable!r}. Test that in an expression."
    if keys is not None and not step.waits and step.protected:
        return "Keys are dropped during this prompt, and then it moves on. Remove interruptible."
    return None


def _check_reach(agent: Agent, report: Report) -> None:
    if (start := agent.graph.current_node_id) not in agent.steps:
        return
    reached, frontier = {start, UNNAMED}, [start]
    for name in frontier:
        for target in (exit.edge.to_node_id for exit in agent.steps[name].exits):
            if target in agent.steps and target not in reached:
                reached.add(target)
                frontier.append(target)
    for name in (name for name in agent.steps if name not in reached):
        problem = f"No path leads here from {start!r}. Add an edge to this node, or remove it."
        report.warn("unreachable_node", problem, Place(name))


def _check_loops(agent: Agent, report: Report) -> None:
    def forced(step: Step) -> bool:
        return not step.waits and all(edge.condition_type == "unconditional" for edge in step.node.edges)

    def unprompted(step: Step) -> bool:
        return (step.advances or not step.waits) and not step.awaits_event

    reported: set[str] = set()
    for tell, code, member, fix in (
        (report.error, "router_cycle", lambda step: step.is_router, "Put a node that waits between them."),
        (report.error, "loop_without_caller", forced, "Make one of them wait for a reply, or add a way out."),
        (report.warn, "loop_without_caller", unprompted, "Add a keypad edge to one of them, or a way out."),
    ):
        for loop in _loops(agent, member, reported):
            path = " -> ".join(loop if len(loop) < 12 else [*loop[:10], "...", loop[-1]])
            tell(code, f"{path} can repeat with nothing from the caller. {fix}", Place(loop[0]))


def _loops(agent: Agent, member: Callable[[Step], bool], reported: set[str]) -> Iterator[list[str]]:
    members = {name: step for name, step in agent.steps.items() if member(step)}
    for _ in range(_MAX_LOOPS_REPORTED):
        targets = {
            name: [edge.to_node_id for edge in step.node.edges if edge.condition_type != "event"]
            for name, step in members.items()
            if name not in reported
        }
        try:
            TopologicalSorter(targets).prepare()
            return
        except CycleError as error:
            reported.update(error.args[1])
            yield error.args[1][::-1]
