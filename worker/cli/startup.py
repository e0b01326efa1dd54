"""What has to be ready before the first call."""

import sys
from collections.abc import Iterator
from pathlib import Path

from rich.console import Console
from rich.progress import track

from worker import UserError
from worker.audio.cache import DiskCache
from worker.audio.vad import Silero
from worker.cli.options import VOICE, ModelChoice, SpeechChoice
from worker.graph.agent import Agent
from worker.graph.messages import versions
from worker.runtime.clips import Clips
from worker.services import models
from worker.services.voice import Voice, Voices


def require_services(agents: list[Agent], speech: SpeechChoice, model: ModelChoice | None = None) -> None:
    """Stops if a graph needs what we cannot give it. With no `model`, only the voice matters."""
    problems = [
        f"{agent.name}: the voice provider {agent.graph.synthesizer.provider!r} is not supported. "
        "Pass --speech local."
        for agent in agents
        if agent.graph.synthesizer and speech != SpeechChoice.local
    ]
    if model:
        problems += [f"{agent.name}: {problem}" for agent in agents for problem in _unmet_needs(agent, model)]
    if problems:
        raise UserError("\n  ".join(["Cannot go on:", *problems]))


def _unmet_needs(agent: Agent, model: ModelChoice) -> Iterator[str]:
    graph = agent.graph
    if graph.model and model != ModelChoice.none and any(step.converses for step in agent.steps.values()):
        yield f"this version cannot run the model {graph.model!r}. Pass --model none to go without."
    for node in graph.nodes:
        if node.node_type == "llm" and not versions(node.fallback_message):
            yield f"LLM node {node.id!r} would say nothing without a model. Give it a fallback_message."
        if node.function_call not in ("", "end_call"):
            yield f"this version runs no tools. Remove function_call from node {node.id!r}."


def prepare_audio(
    agents: list[Agent], audio_cache: Path, model_dir: Path, voice_names: list[str] | None
) -> tuple[Clips, Silero]:
    vad = Silero(models.silero(model_dir))
    voices = Voices([Voice.load(models.piper_voice(name, model_dir)) for name in voice_names or [VOICE]])
    for language in {code for agent in agents for message in agent.messages() for code in versions(message)}:
        voices.for_language(language)
    clips = Clips(voices, DiskCache(audio_cache))
    phrases = {phrase for agent in agents for phrase in agent.fixed_phrases()}
    console = Console(stderr=True)
    progress = track(
        clips.preload(phrases),
        "Rendering speech",
        len(phrases),
        console=console,
        transient=True,
        disable=not console.is_terminal,
    )
    print(
        f"{len(phrases)} clips ready, {sum(progress)} of them newly rendered into {audio_cache}",
        file=sys.stderr,
    )
    return clips, vad
