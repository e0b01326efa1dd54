"""What a recorded caller did, each move tied to the prompt that it answered."""

from collections import Counter
from dataclasses import dataclass, field
from math import inf

from worker.call import vocabulary as v
from worker.call.session import Session
from worker.graph.agent import Step
from worker.graph.messages import ONE_MOMENT


@dataclass(eq=False)
class Prompt:
    """One stretch of our speech on one node."""

    name: tuple[str, int, int]  # The node, which visit to it, and which prompt of that visit.
    started_at: float
    ended_at: float = inf
    seconds: float = 0.0  # Of the audio sent so far.
    texts: list[str] = field(default_factory=list)
    was_cut: bool = False


class Prompts:
    """Follows a session, in a recording or in a new take of it."""

    def __init__(self) -> None:
        self.named: dict[tuple[str, int, int], Prompt] = {}
        self.latest: Prompt | None = None
        self.heard_out = 0  # How many have ended with the call left waiting for the caller.
        self._visits: Counter[str] = Counter()
        self._entered = self._on_this_visit = 0

    def observe(self, session: Session, fact: v.Input, commands: list[v.Command]) -> None:
        path, prompt = session.journal.node_path, self.latest
        if moved := len(path) > self._entered:
            self._visits.update(path[self._entered :])
            self._entered, self._on_this_visit = len(path), 0
        phrases = [command.phrase for command in commands if isinstance(command, v.Say)]
        speaking = session.speaking and not session.ended
        if prompt and prompt.ended_at == inf:
            prompt.seconds += fact.seconds if isinstance(fact, v.Sent) else 0
            prompt.was_cut = v.StopSpeaking() in commands
            if prompt.was_cut or moved or not speaking:
                prompt.ended_at = session.now
                self.heard_out += not (prompt.was_cut or speaking or session.ended or session.is_working)
        if speaking and (not prompt or prompt.ended_at < inf) and ONE_MOMENT not in phrases:
            self._on_this_visit += 1
            name = path[-1], self._visits[path[-1]], self._on_this_visit
            prompt = self.latest = self.named[name] = Prompt(name, session.now)
        if prompt and prompt.ended_at == inf:
            prompt.texts += [phrase.text for phrase in phrases]


@dataclass
class Move:
    fact: v.Act
    at: float
    order: int  # Among the log's entries.
    step: Step
    prompt: Prompt | None  # The latest to have started.
    during: bool
    sent_seconds: float  # How much of that prompt had been sent.
    heard_out: int
    quiet_seconds: float  # Since the caller last made a sound.
    continues: bool  # It is the rest of an utterance, whose length no prompt can change.

    @property
    def delay(self) -> float:
        prompt = self.prompt
        return self.at - ((prompt.started_at if self.during else prompt.ended_at) if prompt else 0)

    @property
    def when(self) -> str:
        delay = f"{self.delay * 1000:.0f} ms" if self.delay < 1 else f"{self.delay:.1f} s"
        if not self.prompt:
            return f"{delay} into the call"
        node = self.prompt.name[0]
        if self.during:
            return f"{delay} into {node}"
        return f"{delay} after {node} {'was cut short' if self.prompt.was_cut else 'ended'}"


class Moves:
    """Gathers them from an exact replay."""

    def __init__(self) -> None:
        self.all: list[Move] = []
        self._prompts = Prompts()
        self._step: Step | None = None
        self._order, self._talking, self._spoke_until = 0, False, 0.0

    def observe(self, session: Session, fact: v.Input, commands: list[v.Command]) -> None:
        self._order += 1
        if isinstance(fact, v.Act):
            self.add(fact, session.now)
        self._prompts.observe(session, fact, commands)
        self._step = session.step

    def add(self, fact: v.Act, at: float) -> None:
        if not self._step:
            return
        prompt, is_speech = (
            self._prompts.latest,
            isinstance(fact, v.SpeechStarted | v.SpeechPaused | v.SpeechEnded),
        )
        during, sent = (prompt.ended_at == inf, prompt.seconds) if prompt else (False, 0)
        quiet, continues = 0 if self._talking else at - self._spoke_until, is_speech and self._talking
        heard_out = self._prompts.heard_out
        self.all.append(
            Move(fact, at, self._order, self._step, prompt, during, sent, heard_out, quiet, continues)
        )
        if is_speech:
            self._talking, self._spoke_until = not isinstance(fact, v.SpeechEnded), at
