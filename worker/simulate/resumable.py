"""A chat that can be put down and taken up elsewhere, since its history is enough to rebuild it."""

import asyncio
from collections import deque
from collections.abc import Awaitable, Callable
from typing import Any

from msgspec import Struct

from worker import UserError
from worker.call import vocabulary as v
from worker.call.session import Session
from worker.services.catalogue import Kit
from worker.services.mind import Question
from worker.simulate.chat import Chat

# Each new line replays the whole history, and a graph can loop for as long as a call may last.
MAX_FACTS = 5000


class History(Struct):
    run_id: str
    started_at: float
    variables: dict[str, Any]
    lines: list[str] = []
    answers: list[list[v.News]] = []  # What the services said to each job, in order.


class ResumableChat(Chat):
    """It adds to its history, and asks no service for what is already there."""

    def __init__(self, kit: Kit, history: History, before_tool: Callable[[int], Awaitable[None]]) -> None:
        """`before_tool` is given the number of tools that have run so far, and may raise."""
        self.history, self._before_tool = history, before_tool
        self.hints: list[str] = []
        self._known = deque(history.answers)
        self._heard: list[v.News] | None = None
        self._facts = self._tools_run = 0
        has_model = kit.mind.writer is not None
        session = Session(kit.agent, history.run_id, history.variables, history.started_at, has_model)
        super().__init__(session, kit.mind, kit.tools, self.hints.append)

    async def catch_up(self) -> None:
        await self.listen()
        for line in self.history.lines:
            await asyncio.sleep(0)  # Live calls share this event loop.
            self.send(line)
            await self.listen()
        self.hints.clear()

    async def take(self, line: str) -> None:
        if self.session.ended:
            raise UserError("This chat has ended. Start another.")
        self.send(line)
        self.history.lines.append(line)
        await self.listen()

    def feed(self, fact: v.Input) -> None:
        self._facts += 1
        if self._facts > MAX_FACTS:
            raise UserError(f"This chat is over the limit of {MAX_FACTS:,} steps. Start another.")
        if self._heard is not None and isinstance(fact, v.News):
            self._heard.append(fact)
        super().feed(fact)

    async def work(self, job: Question | v.CallTool) -> None:
        if self._known:
            for answer in self._known.popleft():
                self.feed(answer)
        else:
            if isinstance(job, v.CallTool):
                await self._before_tool(self._tools_run)
            self._heard = []
            await super().work(job)
            self.history.answers.append(self._heard)
            self._heard = None
        self._tools_run += isinstance(job, v.CallTool)
