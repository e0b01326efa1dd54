"""Twilio Media Streams: the messages on the socket."""

from collections.abc import Iterator
from typing import Any

import msgspec
from msgspec import Struct

from worker.audio import codec
from worker.call.vocabulary import Disconnected, KeyPressed, Played
from worker.carriers.wire import Started, StreamError
from worker.graph.schema import KEYS

# Twilio takes any size, but cannot start a message until all of it has arrived.
CHUNK_BYTES = 2 * codec.RATE
# A numbered key that comes again within this many is dropped.
REMEMBERED_KEYS = 8


class _Media(Struct, gc=False):
    payload: bytes
    track: str = "inbound"


class _Dtmf(Struct):
    digit: str


class _Mark(Struct):
    name: str


class _Format(Struct, rename="camel"):
    encoding: str = "audio/x-mulaw"
    sample_rate: int | str = codec.RATE
    channels: int | str = 1


class _Start(Struct, rename="camel"):
    stream_sid: str = ""
    call_sid: str | None = None
    custom_parameters: dict[str, Any] | None = None
    media_format: _Format = msgspec.field(default_factory=_Format)


class _Message(Struct, rename="camel", gc=False):
    event: str
    sequence_number: int | None = None
    stream_sid: str = ""
    media: _Media | None = None
    dtmf: _Dtmf | None = None
    mark: _Mark | None = None
    start: _Start | None = None


_decode = msgspec.json.Decoder(_Message, strict=False).decode
_encode = msgspec.json.Encoder().encode


class TwilioCodec:
    __slots__ = ("_keys", "_latest", "_stream_sid")

    def __init__(self) -> None:
        self._stream_sid = ""
        self._latest = 0
        self._keys: list[bytes] = []

    def receive(self, data: bytes) -> bytes | Started | KeyPressed | Played | Disconnected | None:
        """The caller's audio, a fact, or None for a message that means nothing to a call."""
        try:
            message = _decode(data)
        except (ValueError, RecursionError) as error:
            raise StreamError(f"malformed frame: {error}") from error
        if (number := message.sequence_number or 0) > self._latest:
            self._latest = number
        elif number and message.media and self._latest > 2:
            return None  # It has come twice, or too late. A peer whose numbers never advance is let off.
        event = message.event
        if event == "media" and message.media:
            return None if message.media.track.startswith("outbound") else message.media.payload
        if event == "mark" and message.mark:
            name = message.mark.name
            return Played(int(name)) if name.isdecimal() and len(name) < 10 else None
        if event == "dtmf" and message.dtmf:
            if number and data in self._keys:
                return None
            self._keys = [*self._keys[1 - REMEMBERED_KEYS :], data]
            key = message.dtmf.digit.upper()
            return KeyPressed(key) if len(key) == 1 and key in KEYS else None
        if event == "start" and message.start:
            return self._start(message.start, message.start.stream_sid or message.stream_sid)
        if event in ("media", "mark", "dtmf", "start"):
            raise StreamError(f"malformed frame: a {event} message has no {event} object")
        return Disconnected() if event == "stop" else None

    def _start(self, start: _Start, stream_sid: str) -> Started:
        if self._stream_sid:
            raise StreamError("the stream started twice")
        if not stream_sid:
            raise StreamError("malformed frame: the start message has no streamSid")
        form = start.media_format
        if (
            announced := f"{form.encoding} {form.sample_rate} Hz x{form.channels}"
        ) != "audio/x-mulaw 8000 Hz x1":
            raise StreamError(
                f"unsupported audio {announced!r:.80}; Twilio streams are mono μ-law at 8000 Hz"
            )
        self._stream_sid = stream_sid
        return Started(start.call_sid or "", start.custom_parameters or {})

    def play(self, audio: bytes) -> Iterator[bytes]:
        view = memoryview(audio)
        for start in range(0, len(audio), CHUNK_BYTES):
            yield self._message("media", media={"payload": view[start : start + CHUNK_BYTES]})

    def mark(self, id: int) -> bytes:
        return self._message("mark", mark={"name": str(id)})

    def clear(self) -> bytes:
        return self._message("clear")

    def _message(self, event: str, **body: Any) -> bytes:
        return _encode({"event": event, "streamSid": self._stream_sid, **body})
