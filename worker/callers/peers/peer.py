"""What the carriers' sides have in common."""

import uuid
from abc import ABC, abstractmethod
from binascii import b2a_base64
from collections.abc import Mapping
from typing import Any, ClassVar, Literal, NamedTuple, TypeVar
from urllib.parse import urlencode

import msgspec
from msgspec import Struct

from worker import UserError
from worker.audio.formats import OURS, Format, Transcoder
from worker.carriers.wire import StreamError

T = TypeVar("T")

encode = msgspec.json.Encoder().encode


class Strict(Struct, forbid_unknown_fields=True):
    pass


class Payload(Strict):
    payload: bytes


class Name(Strict):
    name: str


class Heard(NamedTuple):
    event: Literal["media", "mark", "clear", "hangup"]
    audio: bytes = b""  # In our own format.
    name: str = ""


class Peer(ABC):
    formats: ClassVar[
        Mapping[Format, str]
    ]  # Each with the carrier's name for it. The first is its usual one.
    buffer_seconds: float
    returns_cleared_marks = False
    is_binary = False
    subprotocol: str | None = None

    def __init__(self, call_id: str | None = None, format: Format | None = None) -> None:
        self.call_id, self.stream_id = call_id or uuid.uuid4().hex, uuid.uuid4().hex
        self.format = format or next(iter(self.formats))
        if self.format not in self.formats:
            known = ", ".join(f"{each.encoding}:{each.rate}" for each in self.formats)
            raise UserError(f"{type(self).__name__} carries only {known}.")
        self._to_wire, self._from_wire = Transcoder(OURS, self.format), Transcoder(self.format, OURS)
        self._unsent = b""
        self._frame_bytes = self.format.frame_bytes
        self._sequence = self._chunks = self._bytes = 0

    def url(self, url: str, parameters: dict[str, str]) -> str:
        """With the parameters, on carriers that pass them there."""
        return url

    @abstractmethod
    def opening(self, parameters: dict[str, str]) -> list[bytes]: ...

    def media(self, audio: bytes) -> bytes:
        """Empty while a frame is still filling."""
        if self.format != OURS:
            self._unsent += self._to_wire.add(audio)
            whole = len(self._unsent) // self._frame_bytes * self._frame_bytes
            audio, self._unsent = self._unsent[:whole], self._unsent[whole:]
        return audio if self.is_binary or not audio else self._media(audio)

    @abstractmethod
    def key(self, key: str) -> bytes: ...

    @abstractmethod
    def mark(self, name: str) -> bytes: ...

    def cleared(self) -> bytes:
        return b""

    def stop(self) -> bytes:
        return b""

    @abstractmethod
    def receive(self, message: str | bytes) -> Heard: ...

    def reject(self, why: str) -> StreamError:
        return StreamError(f"{type(self).__name__} would reject this message: {why}")

    def _parse(self, message: str | bytes, decoder: msgspec.json.Decoder[T]) -> T:
        try:
            if isinstance(message, bytes):
                raise ValueError("it is binary")
            return decoder.decode(message)
        except ValueError as error:
            raise self.reject(str(error)) from error

    def _hear(self, audio: bytes, least: int, most: int, step: int) -> Heard:
        if not least <= len(audio) <= most or len(audio) % step:
            raise self.reject(
                f"its audio is {len(audio)} bytes, not a multiple of {step} from {least} to {most}"
            )
        if audio.startswith(b"RIFF"):
            raise self.reject("it would play the WAV header as noise")
        return Heard("media", self._from_wire.add(audio))

    def _marked(self, name: str) -> Heard:
        return Heard("mark", self._from_wire.add(b"", last=True), name)

    # For the carriers that wrap their audio in JSON.

    _media_template: bytes

    def _template(self, **message: Any) -> None:
        """It is filled with a sequence number, a chunk number, milliseconds and the payload."""
        self._media_template = encode({"event": "media", **message}).replace(b'"%i"', b"%d")

    def _media(self, audio: bytes) -> bytes:
        self._sequence += 1
        self._chunks += 1
        milliseconds, self._bytes = self._bytes * 1000 // self.format.bytes_a_second, self._bytes + len(audio)
        return self._media_template % (
            self._sequence,
            self._chunks,
            milliseconds,
            b2a_base64(audio, newline=False),
        )

    def _next(self) -> int:
        self._sequence += 1
        return self._sequence


def with_query(url: str, parameters: Mapping[str, str]) -> str:
    return f"{url}{'&' if '?' in url else '?'}{urlencode(parameters)}" if parameters else url
