"""Real models' answers for a call in virtual time, whose clock stands still meanwhile."""

import asyncio
import time
from collections.abc import Callable
from contextlib import aclosing

from worker import UserError
from worker.call import vocabulary as v
from worker.graph.agent import Agent
from worker.services import cause_of
from worker.services.catalogue import Catalogue
from worker.services.mind import Mind, Question

# Each answer, with the seconds that it took to come.
Ask = Callable[[Agent, Question], list[tuple[float, v.News]]]


class Asker:
    """It loads a graph's models only once they are needed."""

    def __init__(self, catalogue: Catalogue) -> None:
        self._catalogue, self._runner = catalogue, asyncio.Runner()
        self._minds: dict[Agent, Mind] = {}

    def __call__(self, agent: Agent, job: Question) -> list[tuple[float, v.News]]:
        if not isinstance(job, v.Route) and not self.mind(agent).writer:
            raise UserError("The call had a language model. Set OPENAI_API_KEY or OPENAI_BASE_URL.")
        return self._runner.run(_answers(self.mind(agent), job))

    def mind(self, agent: Agent) -> Mind:
        if agent not in self._minds:
            self._minds[agent] = self._catalogue.mind(agent)
            self._runner.run(self._catalogue.check())
        return self._minds[agent]

    def close(self) -> None:
        self._runner.run(self._catalogue.close())
        self._runner.close()


async def _answers(mind: Mind, job: Question) -> list[tuple[float, v.News]]:
    began = time.monotonic()
    timed: list[tuple[float, v.News]] = []
    try:
        async with aclosing(mind.answers(job)) as answers:
            async for answer in answers:
                timed.append((time.monotonic() - began, answer))
    except Exception as error:
        timed.append((time.monotonic() - began, v.Failed(job.id, cause_of(error))))
    return timed
