"""Deepgram's streaming recogniser. Each stretch of sound on a stream is heard as the next transcript."""

import asyncio
import audioop
import json
from contextlib import suppress
from typing import Any

from fastapi import APIRouter, HTTPException, Response, WebSocket, WebSocketDisconnect
from starlette.types import Message

from worker.audio import codec
from worker.standins.behaviour import KEY, Behaviour

IDLE_SECONDS = 10
SOUND_PEAK = 1600
INTERIM_BYTES = codec.RATE // 2


def routes(behaviour: Behaviour) -> APIRouter:
    api = APIRouter()

    @api.websocket("/deepgram/v1/listen")
    async def listen(socket: WebSocket) -> None:
        query = socket.query_params
        model, form = query.get("model", ""), (query.get("encoding"), query.get("sample_rate"))
        if socket.headers.get("authorization") != f"Token {KEY}":
            await socket.send_denial_response(Response(status_code=401))
        elif (
            not model.startswith(("nova", "base", "enhanced"))
            or form != ("mulaw", "8000")
            or (("keywords" if model.startswith("nova-3") else "keyterm") in query)
        ):
            await socket.send_denial_response(Response(status_code=400))
        else:
            await socket.accept()
            await _Stream(socket, behaviour).run()

    return api


class _Stream:
    def __init__(self, socket: WebSocket, behaviour: Behaviour) -> None:
        self._socket, self._behaviour = socket, behaviour
        self._start = self._end = self._guessed = self._segments = 0
        self._sound = False
        self._answers: set[asyncio.Task[None]] = set()

    async def run(self) -> None:
        with suppress(WebSocketDisconnect, RuntimeError):
            try:
                while await self._take(await asyncio.wait_for(self._socket.receive(), IDLE_SECONDS)):
                    pass
                await self._socket.close()
            except TimeoutError:
                await self._socket.close(1011, "NET-0001")
            finally:
                for answer in self._answers:
                    answer.cancel()

    async def _take(self, message: Message) -> bool:
        if audio := message.get("bytes"):
            self._end += len(audio)
            self._sound |= audioop.max(codec.decode(audio), 2) > SOUND_PEAK
            if self._end - self._guessed >= INTERIM_BYTES and "transcript" not in self._behaviour.faults:
                self._guessed = self._end
                await self._socket.send_json(self._result(final=False))
            return True
        kind = json.loads(message.get("text") or "{}").get("type")
        if kind == "Finalize" and self._end > self._start:
            self._answers.add(answer := asyncio.create_task(self._answer(self._result(final=True))))
            answer.add_done_callback(self._answers.discard)
            self._start, self._guessed, self._segments, self._sound = (
                self._end,
                self._end,
                self._segments + self._sound,
                False,
            )
        return kind in ("Finalize", "KeepAlive")

    def _result(self, final: bool) -> dict[str, Any]:
        text = self._behaviour.transcript(self._segments) if self._sound else ""
        times = {"start": self._start / codec.RATE, "duration": (self._end - self._start) / codec.RATE}
        flags = {"is_final": final, "from_finalize": final, "speech_final": False}
        channel = {"alternatives": [{"transcript": text, "confidence": 1.0, "words": []}]}
        return {"type": "Results", "channel": channel, **times, **flags}

    async def _answer(self, result: dict[str, Any]) -> None:
        try:
            fault = await self._behaviour.begin("transcript", result)
        except HTTPException:
            fault = "cut"
        with suppress(WebSocketDisconnect, RuntimeError):
            if fault == "empty":
                result["channel"]["alternatives"][0]["transcript"] = ""
            await (self._socket.close(1011) if fault == "cut" else self._socket.send_json(result))
