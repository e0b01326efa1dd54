"""Gives each graph the services that it names, or says what is missing. Graphs that name the same share them.

Each service is imported only when a graph needs it, because together they take a second to import.
"""

import asyncio
import os
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, Protocol, TypeVar
from urllib.parse import urlsplit

from worker import UserError
from worker.call.vocabulary import Retrieve
from worker.graph.agent import Agent
from worker.graph.messages import versions
from worker.graph.schema import MODEL_PROVIDERS, Transcriber, VoiceConfig
from worker.graph.tool_checks import check_environment
from worker.services import models
from worker.services.mind import Mind, QueuedRouter
from worker.services.queue import ModelQueue
from worker.services.recognisers.ear import Recogniser

if TYPE_CHECKING:
    from worker.services.hosted import OpenAIServer
    from worker.services.language.model import LanguageModel
    from worker.services.tools import Tools
    from worker.services.voices.clips import Clips, Voice

T = TypeVar("T")

DEFAULT_MODEL = "gpt-5.4-mini"
OPENAI_URL = "https://api.openai.com/v1"
_LOCAL_FIX = "or pass --speech local"


class Hosted(Protocol):
    async def check(self) -> None:
        """Raises `UserError` if the key or a name is wrong. It makes no paid request."""

    async def close(self) -> None: ...


@dataclass
class Kit:
    """An agent, with everything that its calls need."""

    agent: Agent
    clips: "Clips"
    recogniser: Recogniser | None
    mind: Mind
    tools: "Tools | None" = None


@dataclass
class Catalogue:
    model_dir: Path
    audio_cache: Path = Path()
    voices: list[str] | None = None
    local_speech: bool = False
    model: str = ""  # Overrides every graph's. "none" means no language model.
    data_dir: Path = Path()
    environment: dict[str, str] = field(default_factory=lambda: dict(os.environ), repr=False)
    _queue: ModelQueue = field(default_factory=ModelQueue)
    _made: dict[tuple[Any, ...], Any] = field(default_factory=dict)
    _hosted: list[Hosted] = field(default_factory=list)

    async def check(self) -> None:
        await asyncio.gather(*(service.check() for service in self._hosted))

    async def close(self) -> None:
        await asyncio.gather(*(service.close() for service in self._hosted))

    @asynccontextmanager
    async def connected(self) -> AsyncIterator[None]:
        try:
            await self.check()
            yield
        finally:
            await self.close()

    @asynccontextmanager
    async def on_trial(self) -> AsyncIterator[None]:
        """If the block fails, the services that it made are forgotten, so that they fail no later check."""
        made, count = dict(self._made), len(self._hosted)
        for server in (service for key, service in made.items() if key[0] == "server"):
            server.models.clear()
        try:
            yield
        except Exception:
            self._made, self._hosted, rejected = made, self._hosted[:count], self._hosted[count:]
            await asyncio.gather(*(service.close() for service in rejected))
            raise

    def fetch_models(self, agent: Agent) -> None:
        """Those for hearing and routing that `serve` could need, with a key or without."""
        if agent.listens and self._transcriber(agent).provider == "whisper":
            self.recogniser(agent)
        routing = [step.routing_model for step in agent.steps.values() if step.intents]
        if routing and (self.model == "none" or not (self.model or any(routing))):
            self._embedded_router()

    def kit(self, agent: Agent) -> Kit:
        check_environment(agent, self.environment)
        mind = self.mind(agent)
        for node in (step.node for step in agent.steps.values() if step.needs_model):
            if not (mind.writer or versions(node.fallback_message)):
                fix = "Set OPENAI_API_KEY, or give it a fallback_message."
                raise UserError(f"LLM node {node.id!r} would say nothing without a model. {fix}")
        self._retriever(agent)  # An unknown base is a mistake even while there is no model to read it.
        recogniser = self.recogniser(agent)
        return Kit(agent, self.clips(agent), recogniser, mind, self.tools(agent))

    def tools(self, agent: Agent) -> "Tools | None":
        if not agent.tools:
            return None
        from worker.services.tools import Tools

        if ("tools",) not in self._made:
            self._hosted.append(self._once(("tools",), lambda: Tools(self.environment)))
        tools: Tools = self._made["tools",]
        return tools

    def mind(self, agent: Agent) -> Mind:
        graph = agent.graph
        writers = [step.node.llm_config or graph for step in agent.steps.values() if step.needs_model]
        writing = [settings.model or graph.model for settings in writers]
        routing = [step.routing_model for step in agent.steps.values() if step.intents]
        available = self._variable("OPENAI_API_KEY") or self._variable("OPENAI_BASE_URL") or graph.base_url
        if self.model == "none" or not (self.model or available or any(writing + routing)):
            return Mind(self._embedded_router() if routing else None)
        providers = {settings.provider or graph.provider for settings in writers}
        providers |= {graph.routing_provider or graph.provider} if routing else set()
        if not (self.model or graph.base_url) and (odd := providers - MODEL_PROVIDERS):
            fix = "Set base_url to its OpenAI-compatible API, or pass --model NAME or --model none."
            raise UserError(f"the model provider {min(odd)!r} is not supported. {fix}")
        url = (self.model and self._variable("OPENAI_BASE_URL")) or graph.base_url
        routes_at_openai = graph.routing_provider == "openai" and graph.routing_model and not self.model
        return Mind(
            self._language("" if routes_at_openai else url, routing),
            self._language(url, writing),
            self._retriever(agent),
        )

    def recogniser(self, agent: Agent) -> Recogniser | None:
        if not agent.listens:
            return None
        config = self._transcriber(agent)
        return self._once(("recogniser", config.model_dump_json()), lambda: self._new_recogniser(config))

    def clips(self, agent: Agent) -> "Clips":
        from worker.audio.cache import DiskCache
        from worker.services.voices.clips import Clips

        block = agent.graph.synthesizer
        if block and not (self.local_speech and block.provider != "piper"):
            provider, config = block.provider, block.provider_config
        else:
            provider, config = "piper", VoiceConfig.model_validate({})
        key = ("clips", provider, config.model_dump_json())
        return self._once(key, lambda: Clips(self._new_voice(provider, config), DiskCache(self.audio_cache)))

    def _retriever(self, agent: Agent) -> Callable[[Retrieve], Awaitable[list[str]]] | None:
        if not (ids := {id for step in agent.steps.values() if step.knowledge for id in step.knowledge.ids}):
            return None
        from worker.services.embedder import Embedder
        from worker.services.knowledge.base import Shelf, nearest

        bases = {id: self._once(("base", id), partial(Shelf(self.data_dir).base, id)) for id in sorted(ids)}
        embedder = self._once(("embedder",), lambda: self._queue.run_now(partial(Embedder, self.model_dir)))
        return lambda job: self._queue.run(
            partial(nearest, embedder, [bases[id] for id in job.vector_ids], job.query, job.top_k)
        )

    def _embedded_router(self) -> QueuedRouter:
        from worker.services.intents.router import EmbeddedRouter

        load = partial(EmbeddedRouter, self.model_dir)
        return self._once(("router",), lambda: QueuedRouter(self._queue.run_now(load), self._queue))

    def _transcriber(self, agent: Agent) -> Transcriber:
        config = agent.graph.transcriber
        if config and not (self.local_speech and config.provider != "whisper"):
            return config
        return Transcriber.model_validate({"provider": "whisper", "keywords": config and config.keywords})

    def _new_recogniser(self, config: Transcriber) -> Recogniser:
        if config.provider == "whisper":
            from worker.services.recognisers.whisper import Whisper

            size = config.model or "base"
            if size not in ("tiny", "base", "small", "medium"):
                raise UserError(f"there is no Whisper model {size!r}. Use tiny, base, small or medium.")
            whisper = self._once(("whisper", size), lambda: Whisper(size, self.model_dir, self._queue))
            return partial(whisper.ear, config.terms)
        if config.provider == "deepgram":
            from worker.services.recognisers.deepgram import Deepgram

            url = self._variable("DIALGRAPH_DEEPGRAM_URL") or "wss://api.deepgram.com"
            self._hosted.append(deepgram := Deepgram(url, self._key("DEEPGRAM_API_KEY", _LOCAL_FIX), config))
            return deepgram.ear
        if config.provider in ("openai", "custom"):
            from worker.services.recognisers.openai import OpenAIRecogniser

            return OpenAIRecogniser(self._server(config.base_url, _LOCAL_FIX), config).ear
        raise UserError(
            f"the transcriber {config.provider!r} is not supported. Use deepgram or openai, {_LOCAL_FIX}."
        )

    def _new_voice(self, provider: str, config: VoiceConfig) -> "Voice":
        if provider == "piper":
            from worker.services.voices.piper import Piper

            names = [config.voice] if config.voice else self.voices or [models.DEFAULT_VOICE]
            return Piper(names, self.model_dir, self._queue)
        from worker.services.voices.hosted import ElevenLabs, OpenAIVoice

        if provider == "elevenlabs":
            if not config.voice_id:
                raise UserError(
                    f"the ElevenLabs voice has no voice_id. Add it to provider_config, {_LOCAL_FIX}."
                )
            url = self._variable("DIALGRAPH_ELEVENLABS_URL") or "https://api.elevenlabs.io"
            self._hosted.append(voice := ElevenLabs(url, self._key("ELEVENLABS_API_KEY", _LOCAL_FIX), config))
            return voice
        if provider in ("openai", "custom"):
            return OpenAIVoice(self._server(config.base_url, _LOCAL_FIX), config)
        raise UserError(
            f"the voice provider {provider!r} is not supported. Use elevenlabs or openai, {_LOCAL_FIX}."
        )

    def _language(self, url: str, names: list[str]) -> "LanguageModel | None":
        if not names:
            return None
        server = self._server(url, "or pass --model none")
        from worker.services.language.model import LanguageModel

        model = self._once(
            ("model", server), lambda: LanguageModel(server, self.model or DEFAULT_MODEL, bool(self.model))
        )
        server.models |= dict.fromkeys(map(model.name, names), "Change the graph, or pass --model NAME.")
        return model

    def _server(self, written_url: str, other_fix: str) -> "OpenAIServer":
        own_url = (self._variable("OPENAI_BASE_URL") or OPENAI_URL).rstrip("/")
        url = written_url.rstrip("/") or own_url
        if not url.startswith(("http://", "https://")):
            raise UserError(f"the base URL {url!r} must begin with http:// or https://.")
        # A graph from elsewhere must not be able to collect the OpenAI key by naming its own server.
        is_loopback = urlsplit(url).hostname in ("localhost", "127.0.0.1", "::1")
        trusted = url in (own_url, OPENAI_URL) or (
            is_loopback and not self._variable("DIALGRAPH_CUSTOM_API_KEY")
        )
        name = "OPENAI_API_KEY" if trusted else "DIALGRAPH_CUSTOM_API_KEY"
        key = self._key(name, other_fix) if url == OPENAI_URL else self._variable(name)
        from worker.services.hosted import OpenAIServer

        if ("server", url) not in self._made:
            self._hosted.append(self._once(("server", url), lambda: OpenAIServer(url, key, name)))
        server: OpenAIServer = self._made["server", url]
        return server

    def _key(self, name: str, other_fix: str) -> str:
        if not (key := self._variable(name)):
            raise UserError(f"it needs a service whose key is missing. Set {name}, {other_fix}.")
        return key

    def _variable(self, name: str) -> str:
        return self.environment.get(name, "").strip()

    def _once(self, key: tuple[Any, ...], make: Callable[[], T]) -> T:
        if key not in self._made:
            self._made[key] = make()
        made: T = self._made[key]
        return made
