"""What Twilio, Plivo, Telnyx and Exotel share: JSON events, with the audio inside them as base64."""

from abc import abstractmethod
from collections.abc import Mapping
from typing import Any

import msgspec
from msgspec import Struct, field

from worker.call.vocabulary import Disconnected, KeyPressed
from worker.carriers.wire import Codec, Complaint, Received, Started, StreamError, encode, key_pressed, played

# A numbered key that comes again within this many is dropped.
REMEMBERED_KEYS = 8


class Media(Struct, gc=False):
    payload: bytes
    track: str = "inbound"
    chunk: int | None = None


class _Dtmf(Struct):
    digit: str | int


class _Mark(Struct):
    name: str


class _Error(Struct):
    code: int = 0


class _Message(Struct, gc=False):
    event: str
    number: int | None = field(default=None, name="sequenceNumber")
    sequence_number: int | None = None
    media: Media | None = None
    dtmf: _Dtmf | None = None
    mark: _Mark | None = None
    name: str = ""
    payload: _Error | None = None


_decode = msgspec.json.Decoder(_Message, strict=False).decode


class EventCodec(Codec):
    def __init__(self, query: Mapping[str, str]) -> None:
        super().__init__(query)
        self._address: dict[str, str] = {}  # The stream's id, under the name that our messages give it.
        self._latest = 0
        self._keys: list[bytes] = []

    @abstractmethod
    def _start(self, text: bytes) -> Started: ...

    def receive(self, text: bytes) -> Received:
        try:
            message = _decode(text)
        except (ValueError, RecursionError) as error:
            raise StreamError(f"malformed frame: {error}") from error
        number, event = message.number or message.sequence_number or 0, message.event
        if number > self._latest:
            self._latest, is_stale = number, False
        else:
            is_stale = bool(number) and self._latest > 2  # A peer whose numbers never advance is let off.
        if event == "media" and (media := message.media):
            return None if media.track.startswith("outbound") else self._audio(media, is_stale)
        if event == "mark" and message.mark:
            return played(message.mark.name)
        if event == "dtmf" and message.dtmf:
            return self._key(str(message.dtmf.digit), text if number else b"")
        if event in ("media", "mark", "dtmf"):
            raise StreamError(f"malformed frame: a {event} message has no {event} object")
        if event == "playedStream":
            return played(message.name)
        if event == "error":
            return Complaint(str(message.payload.code) if message.payload else "unnamed")
        return self._start(text) if event == "start" else Disconnected() if event == "stop" else None

    def media(self, audio: bytes) -> bytes:
        return self._message("media", media={"payload": audio})

    def mark(self, id: int) -> bytes:
        return self._message("mark", mark={"name": str(id)})

    def clear(self) -> bytes:
        return self._message("clear")

    def _audio(self, media: Media, is_stale: bool) -> bytes | None:
        """A frame that has come twice, or too late, is dropped."""
        return None if is_stale else media.payload

    def _key(self, digit: str, numbered: bytes) -> KeyPressed | None:
        if numbered and numbered in self._keys:
            return None
        self._keys = [*self._keys[1 - REMEMBERED_KEYS :], numbered]
        return key_pressed(digit)

    def _address_as(self, name: str, stream_id: str) -> None:
        if not stream_id:
            raise StreamError(f"malformed frame: the start message has no {name}")
        self._address = {name: stream_id}

    def _message(self, event: str, **body: Any) -> bytes:
        return encode({"event": event, **self._address, **body})
