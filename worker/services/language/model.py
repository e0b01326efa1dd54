"""A language model behind OpenAI's chat completions."""

import logging
import re
from collections.abc import AsyncGenerator
from functools import partial
from typing import Any

import openai

from worker.call.vocabulary import Chose, Function, Generate, Intent, Route, Routed
from worker.graph.agent import STAY
from worker.graph.document import from_outside
from worker.services import ServiceError
from worker.services.hosted import OpenAIServer, failures_named
from worker.services.language.sentences import Sentences

log = logging.getLogger(__name__)

MAX_REPLY_CHARACTERS = 5000
TOKENS_FOR_ARGUMENTS = 200

_STAY = Intent(STAY, "None of the others clearly fits, or the caller has not answered yet.", {})


class LanguageModel:
    def __init__(self, server: OpenAIServer, default: str, overrides: bool) -> None:
        """With `overrides`, the default is used whatever a graph names."""
        self._client, self._default, self._overrides = server.client, default, overrides
        self._refused: set[tuple[str, str]] = set()  # A model, and a setting that it will not take.

    def name(self, written: str) -> str:
        return self._default if self._overrides or not written else written

    async def reply(self, job: Generate) -> AsyncGenerator[str | Chose, None]:
        sentences, length, cut_short = Sentences(), 0, True
        offer: dict[str, Any] = {"tools": list(map(_function, job.tools))} if job.tools else {}
        offer |= {"tool_choice": "required"} if job.must_choose else {}
        name = arguments = ""
        with failures_named():
            # It is read to the very end, so that the connection can be used again.
            async with await self._create(job, stream=True, **offer) as chunks:
                async for chunk in chunks:
                    for choice in chunk.get("choices") or ():
                        text = (delta := choice.get("delta") or {}).get("content") or ""
                        # Only the first tool that it asks for is run.
                        for call in (call for call in delta.get("tool_calls") or () if not call.get("index")):
                            name = name or (call.get("function") or {}).get("name") or ""
                            arguments += (piece := (call.get("function") or {}).get("arguments") or "")
                            length += len(piece)
                        cut_short &= choice.get("finish_reason") not in ("stop", "tool_calls")
                        fresh = sentences.add(text[: max(0, MAX_REPLY_CHARACTERS - length)])
                        for sentence in fresh + ([] if cut_short else sentences.finish(cut_short)):
                            yield sentence
                        length += len(text)
                    if length >= MAX_REPLY_CHARACTERS:
                        break
        for sentence in sentences.finish(cut_short):
            yield sentence
        if name:
            yield Chose(job.id, str(name), _arguments(arguments))

    async def route(self, job: Route) -> Routed:
        with failures_named():
            answer = await self._create(
                job, tools=[*map(_tool, job.intents), _tool(_STAY)], tool_choice="required"
            )
        try:
            call = answer["choices"][0]["message"]["tool_calls"][0]["function"]
            if call["name"] == STAY:
                return Routed(job.id, None)
            return Routed(job.id, str(call["name"]), _arguments(call.get("arguments")))
        except (LookupError, TypeError) as error:
            raise ServiceError("its answer was not a function call") from error

    async def _create(self, job: Generate | Route, **more: Any) -> Any:
        """Models differ in the settings that they take, and say so with a 400. Each lesson is remembered."""
        model = self.name(job.sampling.model)
        body = {"model": model, "messages": [line._asdict() for line in job.lines], **more}
        # Plain JSON, because the typed method spends more CPU on checking it than on all the rest.
        post = partial(
            self._client.post, "/chat/completions", cast_to=object, stream_cls=openai.AsyncStream[object]
        )
        while True:
            settings = self._settings(model, job)
            try:
                return await post(body=body | settings, stream="stream" in more)
            except openai.BadRequestError as error:
                lesson = _lesson(error, settings, "tools" in more)
                if lesson and (model, lesson) not in self._refused:
                    self._refused.add((model, lesson))
                    instead = "effort none" if lesson == "tools with reasoning" else "the request without it"
                    log.warning("%s refuses %s, so we are sending %s.", model, lesson, instead)
                if self._settings(model, job) == settings:
                    raise

    def _settings(self, model: str, job: Generate | Route) -> dict[str, Any]:
        def takes(setting: str) -> bool:
            return (model, setting) not in self._refused

        # Reasoning spends the token limit and the caller's patience, so it is off unless the graph asks.
        effort = job.sampling.effort or ("none" if re.match(r"gpt-5\.\d", model) else None)
        if (isinstance(job, Route) or job.tools) and not takes("tools with reasoning"):
            effort = "none"
        settings: dict[str, Any] = {"temperature": job.sampling.temperature, "reasoning_effort": effort}
        modern = re.match(r"gpt-|o\d", model) or not takes("max_tokens")
        # A limit that is meant for speech would cut a tool's arguments short.
        room = TOKENS_FOR_ARGUMENTS if isinstance(job, Generate) and job.tools else 0
        settings["max_completion_tokens" if modern else "max_tokens"] = job.sampling.max_tokens + room
        return {name: value for name, value in settings.items() if value is not None and takes(name)}


def _lesson(error: openai.BadRequestError, settings: dict[str, Any], has_tools: bool) -> str | None:
    if has_tools and "reasoning" in error.message and settings.get("reasoning_effort") != "none":
        return "tools with reasoning"
    named = (name for name in ("temperature", "max_tokens", "reasoning_effort") if name in settings)
    return next(
        (name for name in named if name == error.param or (not error.param and name in error.message)), None
    )


def _tool(intent: Intent) -> dict[str, Any]:
    properties: dict[str, Any] = {
        name: {"type": parameter.type, "description": parameter.description or name.replace("_", " ")}
        | ({"enum": parameter.allowed_values} if parameter.allowed_values else {})
        | ({"items": {}} if parameter.type == "array" else {})
        for name, parameter in intent.parameters.items()
    }
    schema = {"type": "object", "properties": properties, "required": list(properties)}
    return _function(Function(intent.name, intent.condition, schema))


def _function(tool: Function) -> dict[str, Any]:
    return {
        "type": "function",
        "function": {"name": tool.name, "description": tool.description, "parameters": tool.schema},
    }


def _arguments(text: str | None) -> dict[str, Any]:
    try:
        return dict(from_outside(text or "{}"))
    except (TypeError, ValueError) as error:
        raise ServiceError("its answer was not a function call") from error
