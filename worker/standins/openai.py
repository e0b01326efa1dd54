"""OpenAI's models, chat completions, transcriptions and speech."""

import json
import re
from collections.abc import AsyncIterator
from typing import Annotated, Any

from fastapi import APIRouter, Body, Depends, Form, Header, HTTPException, UploadFile
from fastapi.responses import StreamingResponse

from worker.standins.behaviour import KEY, Behaviour, CutError, tone, whole_or_cut

MODELS = ["gpt-5.4-mini", "gpt-5.5", "gpt-4.1-mini", "gpt-4.1", "gpt-4o-mini", "gpt-4o"]
MODELS += ["gpt-transcribe", "whisper-1", "tts-1", "gpt-4o-mini-tts"]

Object = dict[str, Any]


def _refuse(status: int, message: str, param: str | None = None) -> HTTPException:
    return HTTPException(status, {"message": message, "type": "invalid_request_error", "param": param})


def routes(behaviour: Behaviour) -> APIRouter:
    async def authorised(authorization: Annotated[str, Header()] = "") -> None:
        if authorization != f"Bearer {KEY}":
            raise _refuse(401, "Incorrect API key provided.")

    api = APIRouter(prefix="/openai/v1", dependencies=[Depends(authorised)])

    @api.get("/models")
    async def models() -> Object:
        return {
            "object": "list",
            "data": [
                {"id": name, "object": "model", "created": 0, "owned_by": "stand-in"} for name in MODELS
            ],
        }

    @api.post("/chat/completions")
    async def chat(body: Annotated[Object, Body()]) -> Any:
        _check_chat(body)
        fault = await behaviour.begin(
            "routing" if body.get("tools") and not body.get("stream") else "sentence", body
        )
        reply = behaviour.reply.replace("{n}", str(behaviour.counts["sentence"]))
        envelope = {"id": "chatcmpl-0", "created": 0, "model": body["model"]}
        if body.get("stream"):
            call = _choose(body, "") if body.get("tools") else None
            events = _events(envelope, "" if fault == "empty" or call else reply, call, fault)
            return StreamingResponse(events, media_type="text/event-stream")
        calls = [_choose(body, fault)] if body.get("tools") and fault != "empty" else None
        message = {
            "role": "assistant",
            "content": None if body.get("tools") else reply,
            "tool_calls": calls,
        }
        choice = {"index": 0, "message": message, "finish_reason": "tool_calls" if calls else "stop"}
        return envelope | {"object": "chat.completion", "choices": [choice]}

    @api.post("/audio/transcriptions")
    async def transcriptions(file: UploadFile, model: Annotated[str, Form()]) -> Any:
        _check_model(model)
        if not (str(file.filename).endswith(".wav") and await file.read(4) == b"RIFF"):
            raise _refuse(400, "The stand-in takes only WAV.", "file")
        text = behaviour.transcript(behaviour.counts["transcript"])
        fault = await behaviour.begin("transcript", {"model": model, "bytes": file.size})
        return whole_or_cut({"text": "" if fault else text}, fault)

    @api.post("/audio/speech")
    async def speech(body: Annotated[Object, Body()]) -> StreamingResponse:
        _check_model(body.get("model"))
        if not 0 < len(body.get("input", "")) <= 4096 or body.get("response_format") != "pcm":
            raise _refuse(400, "The stand-in takes 1 to 4096 characters, and gives only pcm.")
        return StreamingResponse(
            tone(body["input"], 24_000, await behaviour.begin("audio", body)), media_type="audio/pcm"
        )

    return api


def _check_model(model: Any) -> None:
    if model not in MODELS:
        raise _refuse(404, "The model does not exist.", "model")


def _check_chat(body: Object) -> None:
    _check_model(model := body.get("model", ""))
    names = [tool["function"]["name"] for tool in body.get("tools", [])]
    if (
        len(set(names)) < len(names)
        or len(names) > 128
        or not all(re.fullmatch(r"[\w-]{1,64}", n, re.A) for n in names)
    ):
        raise _refuse(400, "Give at most 128 functions, with distinct and valid names.", "tools")
    effort = body.get("reasoning_effort", "medium" if model == "gpt-5.5" else "none")
    if not model.startswith("gpt-5"):
        if "reasoning_effort" in body:
            raise _refuse(400, "This model does not take reasoning_effort.", "reasoning_effort")
    elif "max_tokens" in body:
        raise _refuse(400, "Use max_completion_tokens with this model.", "max_tokens")
    elif effort != "none" and names:
        raise _refuse(400, "Function tools with reasoning_effort are not supported here.", "reasoning_effort")
    elif effort != "none" and "temperature" in body:
        raise _refuse(400, "This model takes only the default temperature.", "temperature")


async def _events(envelope: Object, text: str, call: Object | None, fault: str) -> AsyncIterator[str]:
    def event(delta: Object, finish_reason: str | None = None) -> str:
        choice = {"index": 0, "delta": delta, "finish_reason": finish_reason}
        return f"data: {json.dumps(envelope | {'object': 'chat.completion.chunk', 'choices': [choice]})}\n\n"

    tokens = re.findall(r"\s*\S{1,6}|\s+", text)
    yield event({"role": "assistant", "content": ""})
    for number, token in enumerate(tokens):
        if fault == "cut" and number == len(tokens) - 2:
            raise CutError
        yield event({"content": token})
    if call:
        function = call["function"]
        yield event({"tool_calls": [call | {"index": 0, "function": function | {"arguments": ""}}]})
        for piece in re.findall(r".{1,9}", function["arguments"]):
            yield event({"tool_calls": [{"index": 0, "function": {"arguments": piece}}]})
    yield event({}, "tool_calls" if call else "stop")
    yield "data: [DONE]\n\n"


def _choose(body: Object, fault: str) -> Object | None:
    """The function whose description shares most words with the last message. A tie is for none."""

    def words(text: str) -> set[str]:
        return {word[:5] for word in re.findall(r"\w{3,}", text.lower())} - {"the", "calle"}

    said, functions = body["messages"][-1]["content"], [tool["function"] for tool in body["tools"]]
    offered = functions[:-1] if (is_required := body.get("tool_choice")) else functions
    scores = [len(words(said) & words(function.get("description", ""))) for function in offered]
    best = max(scores, default=0)
    is_told = said.endswith(")") and body.get("stream")  # Of a tool's result, or to go on.
    if not ((is_clear := best and scores.count(best) == 1 and not is_told) or is_required):
        return None
    chosen = functions[scores.index(best) if is_clear else -1]
    samples = {"string": said, "number": 1, "integer": 1, "boolean": True, "array": [], "object": {}}
    properties = chosen["parameters"]["properties"].items()
    arguments = json.dumps(
        {name: schema.get("enum", [samples[schema["type"]]])[0] for name, schema in properties}
    )
    function = {"name": chosen["name"], "arguments": arguments[:-1] if fault == "cut" else arguments}
    return {"id": "call_0", "type": "function", "function": function}
