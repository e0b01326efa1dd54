"""Carries out a session's questions to models, for live calls and chat alike."""

from collections.abc import AsyncGenerator, Awaitable, Callable
from contextlib import aclosing
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING, Protocol

from worker.call import vocabulary as v
from worker.services.queue import ModelQueue

if TYPE_CHECKING:
    from worker.services.intents.router import EmbeddedRouter


Question = v.Route | v.Generate | v.Retrieve


class Router(Protocol):
    async def route(self, job: v.Route) -> v.Routed: ...


class Writer(Protocol):
    def reply(self, job: v.Generate) -> AsyncGenerator[str | v.Chose, None]:
        """Sentences, as they come, and then any tool that it has chosen."""


@dataclass
class QueuedRouter:
    router: "EmbeddedRouter"
    queue: ModelQueue

    async def route(self, job: v.Route) -> v.Routed:
        question = next((line.content for line in reversed(job.lines) if line.role == "assistant"), "")
        if choice := await self.queue.run(partial(self.router.choose, question, job.turn, job.intents)):
            return v.Routed(job.id, job.intents[choice[0]].name, choice[1])
        return v.Routed(job.id, None)


@dataclass
class Mind:
    router: Router | None = None
    writer: Writer | None = None
    retrieve: Callable[[v.Retrieve], Awaitable[list[str]]] | None = None

    async def answers(self, job: Question) -> AsyncGenerator[v.News, None]:
        if isinstance(job, v.Route):
            assert self.router
            yield await self.router.route(job)
        elif isinstance(job, v.Retrieve):
            assert self.retrieve
            yield v.Retrieved(job.id, await self.retrieve(job))
        else:
            assert self.writer
            async with aclosing(self.writer.reply(job)) as sentences:
                async for sentence in sentences:
                    yield v.Generated(job.id, sentence) if isinstance(sentence, str) else sentence
            yield v.Finished(job.id)
