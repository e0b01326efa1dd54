"""Everything that goes into a session (facts) and comes out of it (verbs).

Calls are logged in these very names and fields, so a change here is a change to that format.
"""

from typing import Any, Literal, NamedTuple

from msgspec import Struct, field

from worker.graph.messages import Phrase
from worker.graph.schema import Parameter


class _Named(Struct, tag=True, omit_defaults=True):
    pass


class Connected(_Named):
    screen_seconds: float = 0  # On a call that we placed: how long machine detection may take.


class Screened(_Named):
    """Machine detection has found no machine. If it finds one, that is the event `voicemail`."""


class KeyPressed(_Named):
    key: str

    def __repr__(self) -> str:
        return "KeyPressed()"  # It may turn out to be part of a secret.


class SpeechStarted(_Named):
    """An utterance has begun, or has gone on after a pause."""


class SpeechPaused(_Named):
    """The utterance may be over. Reported only while we `Listen`."""


class SpeechEnded(_Named):
    pass


class EventReceived(_Named):
    name: str
    properties: dict[str, Any] = field(default_factory=dict)
    id: str | None = None


class Played(_Named):
    """A clip's mark came back."""

    id: int


class Tick(_Named):
    """The session's deadline has come."""


class Disconnected(_Named):
    reason: str = "caller_hung_up"
    cause: str = ""  # A warning for the result, if something went wrong.


class Answer(_Named):
    """News of the job with this id."""

    id: int


class Sending(Answer):
    """The first of a clip's audio is on its way, and the voice is still making the rest."""


class Sent(Answer):
    """A clip and its mark are on their way to the carrier. Sent is not heard."""

    seconds: float
    whole: bool = True


class Transcribed(Answer):
    text: str
    language: str = ""
    sure: bool = True  # If not, a word or two may be a misheard "hmm".


class Routed(Answer):
    intent: str | None  # None means stay.
    arguments: dict[str, Any] = field(default_factory=dict)


class Generated(Answer):
    sentence: str


class Chose(Answer):
    """The model wants one of the tools that it was offered."""

    tool: str
    arguments: dict[str, Any] = field(default_factory=dict)


class Returned(Answer):
    """A tool's response: JSON, or else text."""

    response: Any


class Retrieved(Answer):
    passages: list[str]


class Transferred(Answer):
    """The carrier has taken the call over."""


class Finished(Answer):
    """The reply has no more sentences."""


class Failed(Answer):
    cause: str  # For the log and the result. It is never spoken.


Act = KeyPressed | SpeechStarted | SpeechPaused | SpeechEnded | EventReceived | Screened | Disconnected
News = (
    Sending
    | Sent
    | Transcribed
    | Routed
    | Generated
    | Chose
    | Returned
    | Retrieved
    | Transferred
    | Finished
    | Failed
)
Input = Connected | Act | Played | Tick | News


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


class Function(NamedTuple):
    name: str
    description: str
    schema: dict[str, Any]


class Job(_Named):
    """Work that goes on until its last `Answer`, a `Cancel`, or the end of the call."""

    id: int


class Say(Job):
    """Queue a clip and a mark behind those already sent."""

    phrase: Phrase


class Prepare(Job):
    """Render phrases that may be needed next. It has no answer."""

    phrases: list[Phrase]


class Transcribe(Job):
    """Give the words of the latest utterance so far. `final` means that the caller has paused."""

    final: bool


class Route(Job):
    sampling: Sampling
    lines: list[Line]
    turn: str  # The end of `lines`: what the caller has just said.
    intents: list[Intent]


class Generate(Job):
    sampling: Sampling
    lines: list[Line]
    tools: list[Function] = field(default_factory=list)
    must_choose: bool = False


class Retrieve(Job):
    vector_ids: list[str]
    query: str
    top_k: int


class CallTool(Job):
    """The driver takes the variables from the session. Here they are only as a log may have them."""

    tool: str
    digest: str  # Of its method, URL and body, as the graph writes them.
    arguments: dict[str, Any]
    values: dict[str, Any]


class Transfer(Job):
    tool: str
    number: str


class Cancel(_Named):
    id: int


class Listen(_Named):
    """Whether the utterance in progress may reach the recogniser. None does unless it is asked for."""

    on: bool


class StopSpeaking(_Named):
    """Clear the carrier's buffer."""


class HangUp(_Named):
    """The last command of every call."""

    reason: str


Command = Job | Cancel | Listen | StopSpeaking | HangUp
