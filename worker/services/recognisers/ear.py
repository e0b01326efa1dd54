"""What a call asks of a recogniser, and how one that takes whole recordings provides it."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field
from typing import NamedTuple, Protocol

from worker.audio import codec

# Past this, what has been transcribed at a pause is not sent again at the next one.
SETTLE_BYTES = 2 * codec.RATE * 6


class Heard(NamedTuple):
    text: str
    language: str = ""  # Only if it was detected.
    sure: bool = True


class Ear(Protocol):
    """One call's use of a recogniser."""

    def begin(self) -> None:
        """Starts a new utterance."""

    def add(self, pcm: bytes) -> None: ...

    async def words(self, final: bool) -> Heard:
        """The utterance so far. Unless `final`, a quick guess will do."""

    def close(self) -> None: ...


# Gives an ear for a language. A blank one is to be detected.
Recogniser = Callable[[str], Ear]


@dataclass(slots=True)
class _Recording:
    pcm: bytearray = field(default_factory=bytearray)
    settled: str = ""


class RecordingEar:
    def __init__(self, transcribe: Callable[[bytes, bool], Awaitable[Heard]]) -> None:
        self._transcribe, self._recording = transcribe, _Recording()

    def begin(self) -> None:
        self._recording = _Recording()

    def add(self, pcm: bytes) -> None:
        self._recording.pcm += pcm

    async def words(self, final: bool) -> Heard:
        recording = self._recording
        heard = await self._transcribe(pcm := bytes(recording.pcm), final)
        text = f"{recording.settled} {heard.text}".strip()
        if final and len(pcm) > SETTLE_BYTES:
            recording.settled = text
            del recording.pcm[: len(pcm)]
        # A recording that stops mid-word can turn "right" into "bye".
        return Heard(text, heard.language, heard.sure and (final or " " in text))

    def close(self) -> None:
        self.begin()
