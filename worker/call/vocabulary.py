"""Everything that goes into a session (facts) and comes out of it (verbs)."""

from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple

from worker.graph.messages import Phrase
from worker.graph.schema import Parameter


@dataclass(slots=True)
class Connected:
    pass


@dataclass(slots=True)
class KeyPressed:
    key: str = field(repr=False)  # It may turn out to be part of a secret.


@dataclass(slots=True)
class SpeechStarted:
    """An utterance has begun, or has gone on after a pause."""


@dataclass(slots=True)
class SpeechPaused:
    """The utterance may be over. Reported only while we `Listen`."""


@dataclass(slots=True)
class SpeechEnded:
    pass


@dataclass(slots=True)
class EventReceived:
    name: str
    properties: dict[str, Any] = field(default_factory=dict)
    id: str | None = None


@dataclass(slots=True)
class Played:
    """A clip's mark came back."""

    id: int


@dataclass(slots=True)
class Tick:
    """The session's deadline has come."""


@dataclass(slots=True)
class Disconnected:
    reason: str = "caller_hung_up"


@dataclass(slots=True)
class Answer:
    """News of the job with this id."""

    id: int


@dataclass(slots=True)
class Sending(Answer):
    """The first of a clip's audio is on its way, and the voice is still making the rest."""


@dataclass(slots=True)
class Sent(Answer):
    """A clip and its mark are on their way to the carrier. Sent is not heard."""

    seconds: float
    whole: bool = True


@dataclass(slots=True)
class Transcribed(Answer):
    text: str
    language: str = ""
    sure: bool = True  # If not, a word or two may be a misheard "hmm".


@dataclass(slots=True)
class Routed(Answer):
    intent: str | None  # None means stay.
    arguments: dict[str, Any] = field(default_factory=dict)


@dataclass(slots=True)
class Generated(Answer):
    sentence: str


@dataclass(slots=True)
class Finished(Answer):
    """The reply has no more sentences."""


@dataclass(slots=True)
class Failed(Answer):
    cause: str  # For the log and the result. It is never spoken.


Input = (
    Connected
    | KeyPressed
    | SpeechStarted
    | SpeechPaused
    | SpeechEnded
    | EventReceived
    | Played
    | Tick
    | Disconnected
    | Answer
)


class Line(NamedTuple):
    role: Literal["system", "user", "assistant"]
    content: str


class Sampling(NamedTuple):
    model: str  # Blank for the worker's default.
    max_tokens: int
    temperature: float
    effort: str | None


class Intent(NamedTuple):
    name: str
    condition: str
    parameters: dict[str, Parameter]


@dataclass(slots=True)
class Job:
    """Work that goes on until its last `Answer`, a `Cancel`, or the end of the call."""

    id: int


@dataclass(slots=True)
class Say(Job):
    """Queue a clip and a mark behind those already sent."""

    phrase: Phrase


@dataclass(slots=True)
class Prepare(Job):
    """Render phrases that may be needed next. It has no answer."""

    phrases: list[Phrase]


@dataclass(slots=True)
class Transcribe(Job):
    """Give the words of the latest utterance so far. `final` means that the caller has paused."""

    final: bool


@dataclass(slots=True)
class Route(Job):
    sampling: Sampling
    lines: list[Line]
    turn: str  # The end of `lines`: what the caller has just said.
    intents: list[Intent]


@dataclass(slots=True)
class Generate(Job):
    sampling: Sampling
    lines: list[Line]


@dataclass(slots=True)
class Cancel:
    id: int


@dataclass(slots=True)
class Listen:
    """Whether the utterance in progress may reach the recogniser. None does unless it is asked for."""

    on: bool


@dataclass(slots=True)
class StopSpeaking:
    """Clear the carrier's buffer."""


@dataclass(slots=True)
class HangUp:
    """The last command of every call."""

    reason: str


Command = Job | Cancel | Listen | StopSpeaking | HangUp
