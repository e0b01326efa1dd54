"""ElevenLabs' voices, models and streamed speech."""

from collections.abc import AsyncIterator
from typing import Annotated, Any

from fastapi import APIRouter, Body, Depends, Header, HTTPException
from fastapi.responses import StreamingResponse

from worker.audio import codec
from worker.standins.behaviour import KEY, Behaviour, tone

MODELS = ["eleven_flash_v2_5", "eleven_turbo_v2_5", "eleven_multilingual_v2"]


def routes(behaviour: Behaviour) -> APIRouter:
    speaking = 0

    async def authorised(xi_api_key: Annotated[str, Header()] = "") -> None:
        if xi_api_key != KEY:
            raise HTTPException(401, {"status": "invalid_api_key"})

    async def within_concurrency() -> AsyncIterator[None]:
        nonlocal speaking
        if speaking >= behaviour.voice_concurrency:
            raise HTTPException(429, {"status": "too_many_concurrent_requests"})
        speaking += 1
        try:
            yield
        finally:
            speaking -= 1

    api = APIRouter(prefix="/elevenlabs/v1", dependencies=[Depends(authorised)])

    @api.get("/models")
    async def models() -> list[dict[str, str]]:
        return [{"model_id": name} for name in MODELS]

    @api.get("/voices/{voice_id}")
    async def voice(voice_id: str) -> dict[str, str]:
        if not (len(voice_id) == 20 and voice_id.isalnum()):
            raise HTTPException(400, {"status": "voice_not_found"})
        return {"voice_id": voice_id}

    @api.post("/text-to-speech/{voice_id}/stream", dependencies=[Depends(voice), Depends(within_concurrency)])
    async def speech(body: Annotated[dict[str, Any], Body()], output_format: str = "") -> StreamingResponse:
        if output_format != "ulaw_8000" or body.get("model_id") not in MODELS or not body.get("text"):
            raise HTTPException(
                400, {"status": "invalid_request", "message": "The stand-in gives only ulaw_8000."}
            )
        pcm = tone(body["text"], codec.RATE, await behaviour.begin("audio", body))
        return StreamingResponse((codec.encode(chunk) async for chunk in pcm), media_type="audio/basic")

    return api
