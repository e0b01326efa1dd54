"""Asterisk's side of a WebSocket channel, with JSON control messages."""

from typing import Any, ClassVar, Literal

import msgspec

from worker.audio.formats import OURS, Format
from worker.callers.peers.peer import Heard, Peer, Strict, encode, with_query


class _Command(Strict):
    command: Literal["MARK_MEDIA", "FLUSH_MEDIA", "HANGUP"]
    correlation_id: str = ""


_DECODER = msgspec.json.Decoder(_Command)


class Asterisk(Peer):
    formats: ClassVar = {OURS: "ulaw", Format("alaw"): "alaw", Format("pcm16"): "slin"} | {
        Format("pcm16", rate): f"slin{rate // 1000}" for rate in (16_000, 24_000)
    }
    buffer_seconds, is_binary, subprotocol = 900 / 50, True, "media"

    def url(self, url: str, parameters: dict[str, str]) -> str:
        return with_query(url, parameters)

    def opening(self, parameters: dict[str, str]) -> list[bytes]:
        names = {
            "connection_id": self.stream_id,
            "channel": "WebSocket/dialgraph",
            "format": self.formats[self.format],
        }
        return [
            self._event(
                "MEDIA_START", **names, optimal_frame_size=self._frame_bytes, ptime=20, channel_variables={}
            )
        ]

    def key(self, key: str) -> bytes:
        return self._event("DTMF_END", digit=key)

    def mark(self, name: str) -> bytes:
        return self._event("MEDIA_MARK_PROCESSED", correlation_id=name)

    def receive(self, message: str | bytes) -> Heard:
        if isinstance(message, bytes):
            return self._hear(message, self._frame_bytes, 65_500, self._frame_bytes)
        if len(message) > 128:
            raise self.reject("a command may have 128 bytes")
        if (command := self._parse(message, _DECODER)).command == "MARK_MEDIA":
            return self._marked(command.correlation_id)
        return Heard("clear" if command.command == "FLUSH_MEDIA" else "hangup")

    def _event(self, event: str, **body: Any) -> bytes:
        return encode({"event": event, "channel_id": self.call_id, **body})
