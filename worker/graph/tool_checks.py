"""Checks a graph's tools and knowledge bases."""

import re
from collections.abc import Mapping

from worker import UserError
from worker.graph import templates
from worker.graph.agent import Agent
from worker.graph.document import MAX_DEPTH, check_contents
from worker.graph.findings import GRAPH, Place, Report
from worker.graph.messages import placeholders
from worker.graph.tools import END_CALL, Tool, destination

_METHODS = ("GET", "POST", "PUT", "PATCH", "DELETE")


def check(agent: Agent, report: Report) -> None:
    forced = {node.function_call for node in agent.graph.nodes}
    try:  # Any of it may have been written as text, which the file's own check did not look inside.
        check_contents(agent.graph.api_tools and agent.graph.api_tools.model_dump(), MAX_DEPTH)
    except (ValueError, RecursionError) as error:
        report.error("invalid_tool", f"JSON text in api_tools is unusable: {error}")
        return
    for name, tool in agent.tools.items():
        if tool.kind == "transfer" and not (placeholders(tool.number) or destination(tool.number)):
            fix = f"Set tools_params.{name}.param.call_transfer_number to a number such as +15550100."
            (report.error if name in forced else report.warn)(
                "invalid_transfer_number", f"The transfer has nowhere to go. {fix}"
            )
        if tool.kind == "http" and not tool.params.url:
            (report.error if name in forced else report.warn)(
                "invalid_tool", f"{name!r} cannot run. Set tools_params.{name}.url."
            )
        if problem := _problem(tool):
            report.error("invalid_tool", f"Tool {name!r}: {problem}")
        if not any(name in step.tools for step in agent.steps.values()) and (
            tool.params.digest or tool.number
        ):
            report.warn(
                "no_effect", f"No node forces {name!r}, and no LLM node is in its scope. You can remove it."
            )
        if tool.kind != "http" and tool.params.url:
            report.warn(
                "no_effect",
                f"The url of {name!r} has no effect, since we do that ourselves. You can remove it.",
            )
        if tool.params.nodes and tool.params.scope == "global":
            report.warn("no_effect", f'The nodes of {name!r} have no effect. Set "scope": "node".')
        for id in (id for id in tool.params.nodes if id not in agent.steps):
            fix = report.hint(id, agent.steps) or " Remove it."
            report.warn("unknown_scope", f"The scope of {name!r} has no node {id!r}.{fix}")
    for step in agent.steps.values():
        node, place = step.node, Place(step.node.id)
        if node.function_call not in ("", END_CALL, *agent.tools):
            report.error(
                "unknown_tool", f"No tool is named {node.function_call!r}. Add it to api_tools.", place
            )
        if step.forced and node.collect_digits and node.collect_digits.variable in step.forced.params.uses:
            problem = (
                "The tool runs on entry, before the digits are typed. Move function_call to the next node."
            )
            report.error("tool_before_digits", problem, place)
        if node.rag_config and node.rag_config.ids and not step.needs_model:
            report.warn(
                "no_effect", "rag_config has no effect where no model replies. You can remove it.", place
            )
    if (rag := agent.graph.rag_config) and rag.ids and not agent.has_llm_nodes:
        report.warn("no_effect", "rag_config has no effect with no LLM node. You can remove it.", GRAPH)
    if (url := agent.graph.webhook_url) and (templates.variables(url) or not _is_url(url)):
        report.error(
            "invalid_field", "webhook_url must begin with http:// or https://, and have no variables."
        )


def check_environment(agent: Agent, environment: Mapping[str, str]) -> None:
    written = [agent.graph.webhook_url, *(tool.params.templates for tool in agent.tools.values())]
    needed = (hole["environment"] for hole in templates.holes(written) if hole["default"] is None)
    if unset := sorted({name for name in needed if name and not environment.get(name, "").strip()}):
        raise UserError(f"its tools or webhook need environment variables. Set {', '.join(unset)}.")


def _problem(tool: Tool) -> str | None:
    params = tool.params
    if not re.fullmatch(r"[A-Za-z0-9_-]{1,64}", tool.name):
        return "a model takes only letters, digits, _ and - in a name. Rename it."
    if params.method.upper() not in _METHODS:
        return f"use one of the methods {', '.join(_METHODS)}."
    for url in filter(None, (params.url if tool.kind == "http" else "", params.pre_call_webhook_url)):
        if not templates.has_fixed_host(url):
            return "a variable could change its host. Keep variables after a / or a ?."
        if not _is_url(url):
            return "its URL must begin with http://, https:// or ${NAME}."
    for field in ("param", "headers", "pre_call_webhook_param"):
        try:
            check_contents(value := templates.parsed(getattr(params, field)), MAX_DEPTH)
        except (ValueError, RecursionError) as error:
            return f"{field} is not JSON ({error}). Write it as an object."
        is_query = field == "param" and params.method.upper() in ("GET", "DELETE")
        if (field == "headers" or is_query) and not isinstance(value, dict | None):
            return f"{field} must be an object."
        if field == "headers" and any(
            k.lower() == "host" and templates.variables(x) for k, x in (value or {}).items()
        ):
            return "a variable could change its Host header. Remove it."
    return None


def _is_url(url: str) -> bool:
    return url.startswith(("http://", "https://", "${"))
