"""A call in text."""

import asyncio
from collections.abc import Callable
from contextlib import aclosing

from worker import UserError
from worker.call import vocabulary as v
from worker.call.session import Session
from worker.graph.document import from_outside
from worker.graph.schema import KEYS
from worker.services import cause_of
from worker.services.mind import Mind, Question
from worker.services.tools import Tools
from worker.simulate.virtual import VirtualCall

HELP = "Type the caller's words, or /key 12#, /silence, or /event NAME [JSON]. End of input hangs up."
MAX_LINE_CHARACTERS = 10_000


class Chat(VirtualCall):
    """Each line arrives once the agent has finished speaking. Models keep their real deadlines."""

    def __init__(
        self, session: Session, mind: Mind, tools: Tools | None, hint: Callable[[str], None]
    ) -> None:
        self._mind, self._tools, self._hint = mind, tools, hint
        self._jobs: dict[int, Question | v.CallTool] = {}
        super().__init__(session)

    def obey(self, command: v.Command) -> list[v.Input]:
        if isinstance(command, Question | v.CallTool):
            self._jobs[command.id] = command
            return []
        if isinstance(command, v.Cancel):
            self._jobs.pop(command.id, None)
        return super().obey(command)

    def send(self, line: str) -> None:
        if len(line) > MAX_LINE_CHARACTERS:
            raise UserError(f"The line is over the limit of {MAX_LINE_CHARACTERS:,} characters.")
        command, rest = _first_word(line)
        if command == "/key":
            self._press("".join(rest.upper().split()))
        elif command == "/event":
            self.feed(_event(*_first_word(rest)))
        elif command == "/silence":
            self._stay_silent()
        elif command == "/hangup":
            self.feed(v.Disconnected())
        elif command.startswith("/"):
            raise UserError(f"There is no command {command!r}. {HELP}")
        elif command:
            if not self.session.step.hears_words:
                self._hint("This node does not listen for words. Try /key 1.")
            self.say(line)

    async def listen(self) -> None:
        session = self.session
        before = len(session.journal.node_path)

        def settled() -> bool:
            return self.has_settled(before) or bool(self._jobs)

        self.run(done=settled)
        while self._jobs and not session.ended:
            # One at a time, so a draft that routing makes needless is never requested.
            await self.work(self._jobs.pop(next(iter(self._jobs))))
            self.run(done=settled)

    async def work(self, job: Question | v.CallTool) -> None:
        try:
            if isinstance(job, v.CallTool):
                assert self._tools
                self.feed(await self._tools.run(job, self.session))
                return
            async with aclosing(self._mind.answers(job)) as answers:
                while (seconds := self.session.seconds_left(job.id)) is not None:
                    self.feed(await asyncio.wait_for(anext(answers), seconds))
        except Exception as error:
            self.feed(v.Failed(job.id, cause_of(error)))

    def _press(self, keys: str) -> None:
        if not keys or not set(keys) <= set(KEYS):
            raise UserError("/key takes digits, * and #, as in /key 12#.")
        for key in keys:
            self.feed(v.KeyPressed(key))

    def _stay_silent(self) -> None:
        if self.session.step.silence_seconds:
            self.run(until=self.session.deadline)
        else:
            self._hint("This node has no silence timer, so it goes on waiting.")


def _first_word(text: str) -> tuple[str, str]:
    first, rest, *_ = [*text.split(maxsplit=1), "", ""]
    return first, rest


def _event(name: str, properties: str) -> v.EventReceived:
    example = 'as in /event paid {"amount": 20}'
    try:
        parsed = from_outside(properties or "{}")
    except ValueError as error:
        raise UserError(f"The event's properties are not JSON: {error}.") from error
    if not name or not isinstance(parsed, dict):
        raise UserError(f"/event takes a name and, if you like, a JSON object, {example}.")
    return v.EventReceived(name, parsed)
