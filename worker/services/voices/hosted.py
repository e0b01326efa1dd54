"""Hosted voices: ElevenLabs, and servers with OpenAI's audio.speech."""

import json
import logging
from collections.abc import AsyncGenerator, Callable
from urllib.parse import quote

import openai

from worker import UserError
from worker.audio.formats import Incoming
from worker.graph.messages import Phrase, base_language
from worker.graph.schema import VoiceConfig
from worker.services import ServiceError
from worker.services.hosted import OpenAIServer, failures_named, http_client
from worker.services.queue import Need
from worker.services.voices.spoken import spoken_english

log = logging.getLogger(__name__)


def _script(phrase: Phrase) -> str:
    # Voices take <tags> and [tags] as directions, and a caller's name must stay a name.
    text = phrase.text.translate(str.maketrans("<>[]", "    ")) if phrase.personal else phrase.text
    return spoken_english(text) if base_language(phrase.language) == "en" or _looks_english(phrase) else text


def _looks_english(phrase: Phrase) -> bool:
    """These voices speak any language, so plain text is rewritten only if it is plainly English."""
    return not phrase.language and bool({"the", "you", "your", "is"} & set(phrase.text.lower().split()))


def _expect_audio(content_type: str) -> None:
    if any(kind in content_type for kind in ("json", "text/", "mpeg", "ogg")):
        raise ServiceError(f"it sent {content_type:.40} in place of raw audio")


class ElevenLabs:
    concurrency = 2  # The smallest plans allow no more.

    def __init__(self, url: str, key: str, config: VoiceConfig) -> None:
        self._http = http_client(base_url=url, headers={"xi-api-key": key})
        self._voice, self._model = quote(config.voice_id, safe=""), config.model or "eleven_flash_v2_5"
        settings = config.model_dump(include={"speed", "similarity_boost", "style"}) | {
            "stability": config.temperature
        }
        settings = {name: value for name, value in settings.items() if value is not None}
        self._body = {"model_id": self._model} | ({"voice_settings": settings} if settings else {})

    def cache_key(self, phrase: Phrase) -> tuple[str, str]:
        return _script(phrase), json.dumps([str(self._http.base_url), self._voice, self._body])

    async def stream(self, phrase: Phrase, need: Callable[[], Need]) -> AsyncGenerator[bytes, None]:
        path, body = (
            f"/v1/text-to-speech/{self._voice}/stream?output_format=ulaw_8000",
            {"text": _script(phrase)},
        )
        with failures_named():
            async with self._http.stream("POST", path, json=body | self._body) as response:
                _expect_audio(response.raise_for_status().headers.get("content-type", ""))
                incoming = Incoming(pcm_rate=None)
                async for chunk in response.aiter_bytes():
                    yield incoming.add(chunk)
                yield incoming.add(b"", last=True)

    async def check(self) -> None:
        try:
            with failures_named():
                voice, models = [
                    await self._http.get(path) for path in (f"/v1/voices/{self._voice}", "/v1/models")
                ]
        except ServiceError as error:
            log.warning("Could not check ElevenLabs (%s). Calls will try it anyway.", error)
            return
        # A key that may only speak is refused these two, and is still good.
        if voice.status_code == 401 and "missing_permissions" not in voice.text:
            raise UserError("ElevenLabs refused the key. Set ELEVENLABS_API_KEY to a valid one.")
        if "voice_not_found" in voice.text:
            raise UserError(f"ElevenLabs has no voice {self._voice!r}. Change the synthesizer's voice_id.")
        if models.is_success and json.dumps(self._model) not in models.text:
            raise UserError(f"ElevenLabs has no model {self._model!r}. Change the synthesizer's model.")

    async def close(self) -> None:
        await self._http.aclose()


class OpenAIVoice:
    concurrency = 2

    def __init__(self, server: OpenAIServer, config: VoiceConfig) -> None:
        self._client, self._speed = server.client, config.speed
        self._model, self._voice = config.model or "tts-1", config.voice or "alloy"
        server.models[self._model] = "Change the synthesizer's model, or pass --speech local."

    def cache_key(self, phrase: Phrase) -> tuple[str, str]:
        return _script(phrase), json.dumps(
            [str(self._client.base_url), self._model, self._voice, self._speed]
        )

    async def stream(self, phrase: Phrase, need: Callable[[], Need]) -> AsyncGenerator[bytes, None]:
        request = self._client.audio.speech.with_streaming_response.create(
            model=self._model,
            voice=self._voice,
            input=_script(phrase),
            response_format="pcm",
            speed=self._speed or openai.omit,
        )
        with failures_named():
            async with request as response:
                _expect_audio(response.headers.get("content-type", ""))
                incoming = Incoming(pcm_rate=24_000)
                async for chunk in response.iter_bytes():
                    yield incoming.add(chunk)
                yield incoming.add(b"", last=True)
