"""Telnyx's side of a media stream, set up to take μ-law whatever it sends."""

from datetime import UTC, datetime
from typing import Any, ClassVar

import msgspec

from worker.audio.formats import OURS, Format, Transcoder
from worker.callers.peers.peer import Heard, Name, Payload, Peer, Strict, encode


class _Clear(Strict, tag_field="event", tag="clear"):
    pass


class _Media(_Clear, tag="media"):
    media: Payload


class _Mark(_Clear, tag="mark"):
    mark: Name


_DECODER = msgspec.json.Decoder(_Media | _Mark | _Clear)


class Telnyx(Peer):
    formats: ClassVar = {OURS: "PCMU", Format("alaw"): "PCMA", Format("pcm16be", 16_000): "L16"}
    buffer_seconds, returns_cleared_marks = 30, True  # It states no buffer, but takes that much at once.

    def __init__(self, call_id: str | None = None, *more: Any) -> None:
        super().__init__(call_id, *more)
        self.call_id, self._from_wire = call_id or f"v3:{self.call_id}", Transcoder(OURS, OURS)
        media = {"track": "inbound", "chunk": "%d", "timestamp": "%d", "payload": "%b"}
        self._template(sequence_number="%d", media=media, stream_id=self.stream_id)

    def opening(self, parameters: dict[str, str]) -> list[bytes]:
        form = {"encoding": self.formats[self.format], "sample_rate": self.format.rate, "channels": 1}
        start = {"user_id": "0", "call_control_id": self.call_id, "call_session_id": self.stream_id}
        ends = {"from": parameters.get("from_number", ""), "to": parameters.get("to_number", "")}
        body = start | ends | {"tags": [], "custom_parameters": parameters, "media_format": form}
        return [encode({"event": "connected", "version": "1.0.0"}), self._event("start", body)]

    def key(self, key: str) -> bytes:
        return self._event("dtmf", {"digit": key}, occurred_at=datetime.now(UTC))

    def mark(self, name: str) -> bytes:
        return self._event("mark", {"name": name})

    def stop(self) -> bytes:
        return self._event("stop", {"user_id": "0", "call_control_id": self.call_id})

    def receive(self, message: str | bytes) -> Heard:
        if isinstance(command := self._parse(message, _DECODER), _Media):
            return self._hear(command.media.payload, 160, 30 * 8000, 1)
        return self._marked(command.mark.name) if isinstance(command, _Mark) else Heard("clear")

    def _event(self, event: str, body: dict[str, Any], **more: Any) -> bytes:
        envelope = {"event": event, "sequence_number": str(self._next()), "stream_id": self.stream_id}
        return encode({**envelope, event: body, **more})
