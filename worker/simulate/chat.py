"""A call in text."""

from collections.abc import Callable

from pydantic_core import from_json

from worker import UserError
from worker.call import vocabulary as v
from worker.call.session import Session
from worker.graph.schema import KEYS
from worker.simulate.virtual import VirtualCall

HELP = "Type the caller's words, or /key 12#, /silence, or /event NAME [JSON]. End of input hangs up."
MAX_LINE_CHARACTERS = 10_000


class Chat:
    """Each line arrives once the agent has finished speaking."""

    def __init__(self, session: Session, hint: Callable[[str], None]) -> None:
        self._session, self._hint = session, hint
        self._call = VirtualCall(session)
        self._listen()

    def send(self, line: str) -> None:
        if len(line) > MAX_LINE_CHARACTERS:
            raise UserError(f"The line is over the limit of {MAX_LINE_CHARACTERS:,} characters.")
        command, rest = _first_word(line)
        if command == "/key":
            self._press("".join(rest.upper().split()))
        elif command == "/event":
            self._call.feed(_event(*_first_word(rest)))
        elif command == "/silence":
            self._stay_silent()
        elif command.startswith("/"):
            raise UserError(f"There is no command {command!r}. {HELP}")
        elif command:
            if not self._session.step.hears_words:
                self._hint("This node listens only for keys. Try /key 1.")
            self._call.feed(v.Transcribed(line))
        self._listen()

    def hang_up(self) -> None:
        self._call.feed(v.Disconnected())

    def _press(self, keys: str) -> None:
        if not keys or not set(keys) <= set(KEYS):
            raise UserError("/key takes digits, * and #, as in /key 12#.")
        for key in keys:
            self._call.feed(v.KeyPressed(key))

    def _stay_silent(self) -> None:
        if self._session.step.silence_seconds:
            self._call.run(until=self._session.deadline)
        else:
            self._hint("This node has no silence timer, so it goes on waiting.")

    def _listen(self) -> None:
        session = self._session
        before = len(session.journal.node_path)

        def settled() -> bool:
            # Hold music loops until an event comes, and only the next line can send one.
            step = session.step
            holding = step.awaits_event and session.journal.node_path[before:].count(step.node.id) > 1
            return session.awaits_caller or holding

        self._call.run(done=settled)


def _first_word(text: str) -> tuple[str, str]:
    first, rest, *_ = [*text.split(maxsplit=1), "", ""]
    return first, rest


def _event(name: str, properties: str) -> v.EventReceived:
    example = 'as in /event paid {"amount": 20}'
    try:
        parsed = from_json(properties or "{}", allow_inf_nan=False)
    except ValueError as error:
        raise UserError(f"The event's properties are not JSON: {error}.") from error
    if not name or not isinstance(parsed, dict):
        raise UserError(f"/event takes a name and, if you like, a JSON object, {example}.")
    return v.EventReceived(name, parsed)
