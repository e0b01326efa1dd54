"""Vonage's side of a WebSocket leg."""

from typing import ClassVar

import msgspec

from worker.audio.formats import RATES, Format
from worker.callers.peers.peer import Heard, Name, Peer, Strict, encode, with_query


class _Clear(Strict, tag_field="action", tag="clear"):
    pass


class _Notify(_Clear, tag="notify"):
    payload: Name


_DECODER = msgspec.json.Decoder(_Notify | _Clear)
_HEADERS = ("ticket", "uuid")


class Vonage(Peer):
    formats: ClassVar = {Format("pcm16", rate): f"audio/l16;rate={rate}" for rate in RATES}
    buffer_seconds, is_binary = 1024 / 50, True  # The smaller of the two that it has documented.

    def url(self, url: str, parameters: dict[str, str]) -> str:
        return with_query(url, {name: value for name, value in parameters.items() if name not in _HEADERS})

    def opening(self, parameters: dict[str, str]) -> list[bytes]:
        headers = {"uuid": self.call_id} | {name: parameters[name] for name in _HEADERS if name in parameters}
        return [encode({"event": "websocket:connected", "content-type": self.formats[self.format]} | headers)]

    def key(self, key: str) -> bytes:
        return encode({"event": "websocket:dtmf", "digit": key, "duration": 100})

    def mark(self, name: str) -> bytes:
        return encode({"event": "websocket:notify", "payload": {"name": name}})

    def cleared(self) -> bytes:
        return encode({"event": "websocket:cleared"})

    def receive(self, message: str | bytes) -> Heard:
        if isinstance(message, bytes):
            return self._hear(message, self._frame_bytes, self._frame_bytes, self._frame_bytes)
        command = self._parse(message, _DECODER)
        return self._marked(command.payload.name) if isinstance(command, _Notify) else Heard("clear")
