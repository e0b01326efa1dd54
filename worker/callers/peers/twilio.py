"""Twilio's side of a media stream."""

from typing import Any, ClassVar

import msgspec

from worker.audio.formats import OURS
from worker.callers.peers.peer import Heard, Name, Payload, Peer, Strict, encode


class _Command(Strict, tag_field="event", rename="camel"):
    stream_sid: str


class _Media(_Command, tag="media"):
    media: Payload


class _Mark(_Command, tag="mark"):
    mark: Name


class _Clear(_Command, tag="clear"):
    pass


_DECODER = msgspec.json.Decoder(_Media | _Mark | _Clear)
_ACCOUNT = "AC" + "0" * 32


class Twilio(Peer):
    formats: ClassVar = {OURS: "audio/x-mulaw"}
    buffer_seconds, returns_cleared_marks = 600, True

    def __init__(self, call_id: str | None = None, *more: Any) -> None:
        super().__init__(call_id, *more)
        self.call_id, self.stream_id = call_id or f"CA{self.call_id}", f"MZ{self.stream_id}"
        media = {"track": "inbound", "chunk": "%d", "timestamp": "%d", "payload": "%b"}
        self._template(sequenceNumber="%d", media=media, streamSid=self.stream_id)

    def opening(self, parameters: dict[str, str]) -> list[bytes]:
        form = {"encoding": self.formats[self.format], "sampleRate": self.format.rate, "channels": 1}
        start = {"accountSid": _ACCOUNT, "callSid": self.call_id, "streamSid": self.stream_id}
        body = start | {"tracks": ["inbound"], "customParameters": parameters, "mediaFormat": form}
        return [
            encode({"event": "connected", "protocol": "Call", "version": "1.0.0"}),
            self._event("start", body),
        ]

    def key(self, key: str) -> bytes:
        return self._event("dtmf", {"track": "inbound_track", "digit": key})

    def mark(self, name: str) -> bytes:
        return self._event("mark", {"name": name})

    def stop(self) -> bytes:
        return self._event("stop", {"accountSid": _ACCOUNT, "callSid": self.call_id})

    def receive(self, message: str | bytes) -> Heard:
        if (command := self._parse(message, _DECODER)).stream_sid != self.stream_id:
            raise self.reject("it has the wrong streamSid")
        if isinstance(command, _Media):
            return self._hear(command.media.payload, 1, 600 * 8000, 1)
        return self._marked(command.mark.name) if isinstance(command, _Mark) else Heard("clear")

    def _event(self, event: str, body: dict[str, Any]) -> bytes:
        return encode(
            {"event": event, "sequenceNumber": str(self._next()), "streamSid": self.stream_id, event: body}
        )
