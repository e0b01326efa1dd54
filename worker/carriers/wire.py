"""What every carrier's stream comes down to."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple, TypeVar

import msgspec

from worker.audio.formats import OURS, RATES, Encoding, Format
from worker.call.vocabulary import Disconnected, KeyPressed, Played
from worker.graph.document import MAX_DEPTH, check_contents
from worker.graph.schema import KEYS

T = TypeVar("T")

encode = msgspec.json.Encoder().encode


class StreamError(Exception):
    """A peer broke the protocol. The message is safe to log: it never quotes a parameter."""


class FullError(StreamError):
    """There is no room for another call."""


@dataclass(slots=True)
class Started:
    call_id: str
    parameters: dict[str, Any]
    account: str = ""

    def __post_init__(self) -> None:
        try:
            check_contents(self.parameters, MAX_DEPTH)
        except RecursionError:
            raise StreamError(f"its parameters nest over {MAX_DEPTH} levels deep") from None


@dataclass(slots=True)
class Complaint:
    """The carrier did not like something that we sent."""

    code: str


class Pace(NamedTuple):
    """What a carrier takes. Sizes are of one message's audio, in the carrier's own format."""

    ahead_seconds: float  # Well inside its buffer.
    most_bytes: int
    least_bytes: int = 1
    step_bytes: int = 1


# Audio is the caller's. None is a message that means nothing to a call.
Received = bytes | Started | KeyPressed | Played | Disconnected | Complaint | None


class Codec(ABC):
    """One stream's messages. The formats and the pace are settled once it has started."""

    is_binary = False  # Whether audio travels in binary messages of its own.
    is_paused = False
    inbound = outbound = OURS
    pace: Pace

    def __init__(self, query: Mapping[str, str]) -> None:
        self._query = query

    @abstractmethod
    def receive(self, text: bytes) -> Received: ...

    def media(self, audio: bytes) -> bytes:
        return audio

    @abstractmethod
    def mark(self, id: int) -> bytes: ...

    @abstractmethod
    def clear(self) -> bytes: ...

    def hang_up(self) -> bytes | None:
        """What to send before closing, if closing is not enough."""
        return None


def parse(text: bytes, shape: type[T]) -> T:
    try:
        return msgspec.json.decode(text, type=shape, strict=False)
    except (ValueError, RecursionError) as error:
        raise StreamError(f"malformed frame: {error}") from error


def key_pressed(digit: str) -> KeyPressed | None:
    return KeyPressed(key) if len(key := digit.upper()) == 1 and key in KEYS else None


def played(name: str) -> Played | None:
    return Played(int(name)) if name.isdecimal() and len(name) < 10 else None


def audio_format(
    names: Mapping[str, Encoding], name: str, rate: int | str, channels: int | str = 1
) -> Format:
    encoding = names.get(name.strip().lower())
    if not (encoding and str(rate) in map(str, RATES) and str(channels) == "1"):
        # Short, since a socket's closing reason has room for 120 bytes.
        raise StreamError(
            f"unsupported audio {f'{name} {rate} Hz x{channels}'!r:.40}; use mono {', '.join(names)}"
        )
    return Format(encoding, int(rate))


def numbers(caller: str | None, called: str | None, is_outbound: bool = False) -> dict[str, str]:
    given = {"from_number": caller, "to_number": called, "user_number": called if is_outbound else caller}
    return {name: number for name, number in given.items() if number}
