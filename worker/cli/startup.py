"""What has to be ready before the first call."""

import logging
import sys
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from functools import partial
from typing import TypeVar

import uvloop
from rich.console import Console
from rich.progress import Progress

from worker import UserError
from worker.audio.vad import Silero
from worker.graph.agent import Agent
from worker.graph.messages import Phrase
from worker.services import models
from worker.services.catalogue import Catalogue, Kit
from worker.services.voices.clips import Clips

log = logging.getLogger(__name__)

T = TypeVar("T")


def equip(agents: list[Agent], catalogue: Catalogue) -> tuple[list[Kit], Silero]:
    """Loads every model that calls will need, and fetches those that are new."""
    return _for_each(agents, catalogue.kit), Silero(models.silero(catalogue.model_dir))


@asynccontextmanager
async def warmed_up(kits: list[Kit], catalogue: Catalogue) -> AsyncIterator[None]:
    """Checks the hosted services, and then renders the fixed speech."""
    async with catalogue.connected():
        log.info("%s", await _preload([(kit.agent, kit.clips) for kit in kits], catalogue))
        yield


def render(agents: list[Agent], catalogue: Catalogue) -> None:
    """A deploy often renders without the keys that it will serve with, so only the voice's are needed."""

    def fetch(agent: Agent) -> tuple[Agent, Clips]:
        catalogue.fetch_models(agent)
        return agent, catalogue.clips(agent)

    async def fill_cache() -> None:
        async with catalogue.connected():
            print(await _preload(voiced, catalogue), file=sys.stderr)

    voiced = _for_each(agents, fetch)
    models.silero(catalogue.model_dir)
    uvloop.run(fill_cache())


def _for_each(agents: list[Agent], prepare: Callable[[Agent], T]) -> list[T]:
    ready, problems = [], []
    for agent in agents:
        try:
            ready.append(prepare(agent))
        except UserError as error:
            problems.append(f"{agent.name}: {error}")
    if problems:
        raise UserError("\n  ".join(["Cannot go on:", *problems]))
    return ready


async def _preload(voiced: list[tuple[Agent, Clips]], catalogue: Catalogue) -> str:
    wanted: dict[Clips, set[Phrase]] = {}
    for agent, clips in voiced:
        wanted.setdefault(clips, set()).update(agent.fixed_phrases())
    total, console = sum(map(len, wanted.values())), Console(stderr=True)
    with Progress(console=console, transient=True, disable=not console.is_terminal) as progress:
        advance = partial(progress.advance, progress.add_task("Rendering speech", total=total))
        rendered = sum([await clips.preload(phrases, advance) for clips, phrases in wanted.items()])
    return f"{total} clips ready, {rendered} of them newly rendered into {catalogue.audio_cache}"
