"""Twilio's side of a media stream, as strict as Twilio is about what it is sent."""

import uuid
from binascii import b2a_base64
from typing import Any, Literal

import msgspec
from msgspec import Struct

from worker.audio import codec
from worker.carriers.wire import StreamError


class _Media(Struct, forbid_unknown_fields=True):
    payload: bytes


class _Mark(Struct, forbid_unknown_fields=True):
    name: str


class Received(Struct, rename="camel", forbid_unknown_fields=True):
    event: Literal["media", "mark", "clear"]
    stream_sid: str
    media: _Media | None = None
    mark: _Mark | None = None


_decode = msgspec.json.Decoder(Received).decode
_encode = msgspec.json.Encoder().encode


class TwilioPeer:
    __slots__ = ("_chunks", "_ids", "_media", "_samples", "_sequence", "_stream_sid", "call_id")

    def __init__(self, call_id: str | None = None) -> None:
        self.call_id = call_id or f"CA{uuid.uuid4().hex}"
        self._stream_sid = f"MZ{uuid.uuid4().hex}"
        self._ids = {"accountSid": "AC" + "0" * 32, "callSid": self.call_id}
        self._sequence = self._chunks = self._samples = 0
        body = {"track": "inbound", "chunk": "%d", "timestamp": "%d", "payload": "%b"}
        self._media = _encode(
            {"event": "media", "sequenceNumber": "%d", "media": body, "streamSid": self._stream_sid}
        )

    def opening(self, parameters: dict[str, str]) -> list[bytes]:
        start = self._ids | {
            "streamSid": self._stream_sid,
            "tracks": ["inbound"],
            "customParameters": parameters,
            "mediaFormat": {"encoding": "audio/x-mulaw", "sampleRate": codec.RATE, "channels": 1},
        }
        connected = {"event": "connected", "protocol": "Call", "version": "1.0.0"}
        return [_encode(connected), self._message("start", start)]

    def media(self, audio: bytes) -> bytes:
        self._sequence += 1
        self._chunks += 1
        timestamp, self._samples = self._samples * 1000 // codec.RATE, self._samples + len(audio)
        return self._media % (self._sequence, self._chunks, timestamp, b2a_base64(audio, newline=False))

    def key(self, key: str) -> bytes:
        return self._message("dtmf", {"track": "inbound_track", "digit": key})

    def mark(self, name: str) -> bytes:
        return self._message("mark", {"name": name})

    def stop(self) -> bytes:
        return self._message("stop", self._ids)

    def receive(self, data: bytes) -> Received:
        try:
            message = _decode(data)
        except ValueError as error:
            raise StreamError(f"Twilio would reject this message: {error}") from error
        if message.stream_sid != self._stream_sid:
            raise StreamError("Twilio would reject this message: it has the wrong streamSid")
        if (message.event == "media") != bool(message.media) or (message.event == "mark") != bool(
            message.mark
        ):
            raise StreamError(f"Twilio would reject this message: its body does not fit {message.event!r}")
        if message.media and message.media.payload.startswith(b"RIFF"):
            raise StreamError("Twilio would play this WAV header as noise")
        return message

    def _message(self, event: str, body: dict[str, Any]) -> bytes:
        self._sequence += 1
        envelope = {"event": event, "sequenceNumber": str(self._sequence), "streamSid": self._stream_sid}
        return _encode(envelope | {event: body})
