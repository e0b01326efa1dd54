"""Everything that goes into a session (facts) and comes out of it (verbs)."""

from dataclasses import dataclass, field
from typing import Any

from worker.graph.messages import Phrase


@dataclass(slots=True)
class Connected:
    pass


@dataclass(slots=True)
class KeyPressed:
    key: str = field(repr=False)  # It may turn out to be part of a secret.


@dataclass(slots=True)
class SpeechStarted:
    pass


@dataclass(slots=True)
class SpeechEnded:
    pass


@dataclass(slots=True)
class Transcribed:
    text: str


@dataclass(slots=True)
class EventReceived:
    name: str
    properties: dict[str, Any] = field(default_factory=dict)
    id: str | None = None


@dataclass(slots=True)
class Sent:
    """A clip is on its way to the carrier. Sent is not heard."""

    id: int
    seconds: float


@dataclass(slots=True)
class Played:
    """A clip's mark came back."""

    id: int


@dataclass(slots=True)
class VoiceFailed:
    id: int


@dataclass(slots=True)
class Tick:
    """The session's deadline has come."""


@dataclass(slots=True)
class Disconnected:
    reason: str = "caller_hung_up"


Input = (
    Connected
    | KeyPressed
    | SpeechStarted
    | SpeechEnded
    | Transcribed
    | EventReceived
    | Sent
    | Played
    | VoiceFailed
    | Tick
    | Disconnected
)


@dataclass(slots=True)
class Say:
    """Queue a clip and a mark behind those already sent, then answer with `Sent` or `VoiceFailed`.

    It replaces an earlier `Say` that has not been answered.
    """

    id: int
    phrase: Phrase


@dataclass(slots=True)
class StopSpeaking:
    """Clear the carrier's buffer, and drop a `Say` that has not been answered."""


@dataclass(slots=True)
class Prepare:
    """Render phrases that may be needed next, in place of those asked for before."""

    phrases: list[Phrase]


@dataclass(slots=True)
class HangUp:
    """The last command of every call."""

    reason: str


Command = Say | StopSpeaking | Prepare | HangUp
