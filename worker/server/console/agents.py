"""/v1/agents: the graphs being served, their speech, and their traffic."""

from typing import Annotated, Any

from fastapi import APIRouter, HTTPException, Query, Response
from msgspec import Raw

from worker.audio import codec
from worker.call.variables import Variables
from worker.graph.agent import Agent, recording
from worker.graph.expressions import MISSING
from worker.graph.messages import Phrase, compose
from worker.records.recording import encode
from worker.server.console import chores
from worker.server.console.aside import Aside
from worker.server.switchboard import Switchboard
from worker.services import ServiceError
from worker.services.catalogue import Kit
from worker.services.queue import Need

FUNNEL_SECONDS = 2.0


def kit_of(switchboard: Switchboard, name: str) -> Kit:
    if not (kit := switchboard.agents.get(name)):
        raise HTTPException(404, f"There is no agent {name!r:.80}.")
    return kit


def json_response(body: bytes) -> Response:
    return Response(body, media_type="application/json")


def routes(switchboard: Switchboard, aside: Aside) -> APIRouter:
    router = APIRouter(prefix="/v1/agents")

    @router.get("")
    async def list_agents() -> Response:
        census, agents = await switchboard.census(), [kit.agent for kit in switchboard.agents.values()]
        listed = [
            {
                "name": a.name,
                "graph_version": switchboard.writer.redactors[a].version,
                "live": census.get(a.name, {}),
            }
            for a in agents
        ]
        return json_response(encode(listed))

    @router.get("/{name}")
    async def describe(name: str) -> Response:
        stored = switchboard.writer.redactors[agent := kit_of(switchboard, name).agent]
        variables = await aside.shared(("variables", stored.version), chores.variables, stored.graph)
        about = {"name": name, "graph_version": stored.version, "variables": Raw(variables)}
        return json_response(encode(about | {"warnings": [each.as_json() for each in agent.warnings]}))

    @router.get("/{name}/graph")
    async def graph(name: str) -> Response:
        stored = switchboard.writer.redactors[kit_of(switchboard, name).agent]
        return json_response(await aside.shared(stored.version, chores.drawing, stored.graph))

    @router.get("/{name}/funnel")
    async def funnel(name: str, hours: Annotated[float | None, Query(gt=0, le=1e5)] = None) -> Response:
        kit_of(switchboard, name)
        return json_response(
            await aside.shared(("funnel", name, hours), chores.funnel, name, hours, seconds=FUNNEL_SECONDS)
        )

    @router.get("/{name}/clip")
    async def clip(name: str, node: str | None = None, language: str = "") -> Response:
        kit = kit_of(switchboard, name)
        phrases = _phrases(kit.agent, node, language)
        try:
            chunks = [chunk for phrase in phrases async for chunk in kit.clips.stream(phrase, Need.SOON)]
        except ServiceError as error:
            raise HTTPException(503, f"The voice failed: {error}.") from error
        return Response(codec.wav(codec.decode(b"".join(chunks))), media_type="audio/wav")

    return router


def _phrases(agent: Agent, node: str | None, language: str) -> list[Phrase]:
    """What a node says, or with no node the welcome. A variable with no default is read out by name."""

    def lookup(path: str) -> Any:
        value = variables.speakable(path)
        return path.rpartition(".")[2].replace("_", " ") if value is MISSING or value in (None, "") else value

    variables, message = Variables(agent, "", {}), agent.graph.agent_welcome_message
    if node is not None:
        if not (step := agent.steps.get(node)):
            raise HTTPException(404, f"There is no node {node!r:.80}.")
        if step.recording:
            return [recording(step)]
        message = "" if step.is_router else step.message
    if not (phrases := compose(message, language or variables.language, lookup)[0]):
        raise HTTPException(404, "There is no message to play there.")
    return phrases
