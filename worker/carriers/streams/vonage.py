"""Vonage's WebSocket endpoint."""

from typing import Any

from worker.carriers.wire import (
    Codec,
    Pace,
    Received,
    Started,
    StreamError,
    audio_format,
    encode,
    key_pressed,
    parse,
    played,
)


class Vonage(Codec):
    is_binary = True

    def receive(self, text: bytes) -> Received:
        match message := parse(text, dict[str, Any]):
            case {"event": "websocket:dtmf", "digit": str() | int() as digit}:
                return key_pressed(str(digit))
            case {"event": "websocket:dtmf"}:
                raise StreamError("malformed frame: a dtmf message has no digit")
            case {"event": "websocket:notify", "payload": {"name": str(name)}}:
                return played(name)
            case {"event": "websocket:connected"}:
                return self._start(message)
        return None

    def mark(self, id: int) -> bytes:
        return encode({"action": "notify", "payload": {"name": str(id)}})

    def clear(self) -> bytes:
        return encode({"action": "clear"})

    def _start(self, headers: dict[str, Any]) -> Started:
        name, _, rate = str(headers.pop("content-type", "audio/l16;rate=16000")).partition(";")
        self.inbound = self.outbound = audio_format(
            {"audio/l16": "pcm16"}, name, rate.strip().removeprefix("rate=")
        )
        # It takes exactly 20 ms at a time, and has buffered as few as 1,024 of those.
        frame = self.outbound.frame_bytes
        self.pace = Pace(ahead_seconds=10, most_bytes=frame, least_bytes=frame, step_bytes=frame)
        del headers["event"]
        # The socket is a leg of its own, so the call's id is there only if the NCCO passed it on.
        return Started(str(headers.pop("uuid", None) or self._query.get("uuid", "")), headers)
