"""audio.transcriptions, at OpenAI or a compatible server."""

from functools import partial
from typing import Any

from worker.audio import codec
from worker.graph.messages import base_language
from worker.graph.schema import Transcriber
from worker.services.hosted import OpenAIServer, failures_named
from worker.services.recognisers.ear import Ear, Heard, RecordingEar


class OpenAIRecogniser:
    def __init__(self, server: OpenAIServer, config: Transcriber) -> None:
        self._client, self._model, self._keywords = (
            server.client,
            config.model or "gpt-transcribe",
            config.terms,
        )
        server.models[self._model] = "Change the transcriber's model, or pass --speech local."

    def ear(self, language: str) -> Ear:
        hints: dict[str, Any] = {"prompt": ", ".join(self._keywords)} if self._keywords else {}
        if code := base_language(language):
            hints |= {"languages": [code]} if self._model.startswith("gpt-transcribe") else {"language": code}
        return RecordingEar(partial(self._transcribe, hints, not code))

    async def _transcribe(self, hints: dict[str, Any], detect: bool, pcm: bytes, final: bool) -> Heard:
        with failures_named():
            result = await self._client.audio.transcriptions.create(
                model=self._model, file=("speech.wav", codec.wav(pcm)), response_format="json", **hints
            )
        return Heard(result.text.strip(), result.languages[0].code if detect and result.languages else "")
