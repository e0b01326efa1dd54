"""One call's log, as it is made."""

import logging

from msgspec import Raw

from worker.call import vocabulary as v
from worker.call.secrecy import HIDDEN
from worker.call.session import Session
from worker.records.recording import FORMAT_VERSION, NO_COMMANDS, RAISED, Entry, Header, encode
from worker.records.redaction import Redactor
from worker.records.tape import Tape

log = logging.getLogger(__name__)


class Recorder:
    def __init__(self, session: Session, redactor: Redactor, record_audio: bool = False) -> None:
        self._session, self._redactor = session, redactor
        self.tape = Tape(bool(session.agent.secrets)) if record_audio else None
        self.lines = bytearray()
        self._stopped = False

    def handle(self, fact: v.Input, now: float) -> list[v.Command]:
        """Hands a fact to the session, and logs it even if the session raises."""
        commands = None
        try:
            return (commands := self._session.handle(fact, now))
        finally:
            if not self._stopped:
                self._note(now, fact, commands)
                self._stopped |= self._session.ended
            if self.tape:
                self.tape.hush(self._session.step.asks_secret, now)

    def _note(self, now: float, fact: v.Input, commands: list[v.Command] | None) -> None:
        """A fault here costs the rest of the log, and not the call."""
        try:
            if not self.lines:
                self.lines += encode(self._header()) + b"\n"
            entry = Entry(now, fact, Raw(encode(commands)) if commands else NO_COMMANDS)
            if commands is None:
                entry.commands = RAISED
            if isinstance(fact, v.Returned):
                entry.fact = v.Returned(fact.id, self._redactor.variables(fact.response))
            if self._session.agent.secrets:
                self._keep_secrets(entry)
            self.lines += encode(entry) + b"\n"
        except (ValueError, TypeError, RecursionError) as error:
            self._stopped = True
            log.error("call %r cannot be logged any further: %s", self._session.run_id, type(error).__name__)

    def _header(self) -> Header:
        session, redactor = self._session, self._redactor
        names = session.run_id, session.agent.name
        variables = redactor.variables(dict(session.parameters))
        return Header(
            FORMAT_VERSION, *names, session.started_at, redactor.version, variables, session.has_model
        )

    def _keep_secrets(self, entry: Entry) -> None:
        secrecy, fact, is_secret = self._session.secrecy, entry.fact, self._session.agent.is_secret
        entry.shown, entry.outcomes, secrecy.shown, secrecy.found = secrecy.shown, secrecy.found, {}, {}
        if isinstance(fact, v.KeyPressed) and fact.key.isdigit():
            entry.fact = v.KeyPressed(entry.shown.pop(secrecy.presses, HIDDEN))
        elif isinstance(fact, v.EventReceived):
            masked = {name: HIDDEN if is_secret(name) else value for name, value in fact.properties.items()}
            entry.fact = v.EventReceived(fact.name, masked, fact.id)
