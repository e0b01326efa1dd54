"""Exotel's side of a Voicebot stream."""

from typing import Any, ClassVar
from urllib.parse import parse_qsl, urlsplit

import msgspec

from worker import UserError
from worker.audio.formats import RATES, Format
from worker.callers.peers.peer import Heard, Name, Payload, Peer, Strict, encode, with_query
from worker.carriers.parameters import packed


class _Clear(Strict, tag_field="event", tag="clear"):
    stream_sid: str


class _Media(_Clear, tag="media"):
    media: Payload


class _Mark(_Clear, tag="mark"):
    mark: Name


_DECODER = msgspec.json.Decoder(_Media | _Mark | _Clear)
_ENDS = ("from_number", "to_number")


class Exotel(Peer):
    formats: ClassVar = dict.fromkeys((Format("pcm16", rate) for rate in RATES), "base64")
    buffer_seconds = 20  # It states none.

    def __init__(self, *given: Any) -> None:
        super().__init__(*given)
        self._frame_bytes *= 5
        self._custom: dict[str, str] = {}
        media = {"chunk": "%i", "timestamp": "%d", "payload": "%b"}
        self._template(sequence_number="%i", stream_sid=self.stream_id, media=media)

    def url(self, url: str, parameters: dict[str, str]) -> str:
        custom = {name: value for name, value in parameters.items() if name not in _ENDS}
        url = with_query(url, packed(custom, ("token",)) if len(custom) > 3 else custom)
        self._custom = dict(parse_qsl(query := urlsplit(url).query))
        if len(self._custom) > 3 or len(query) > 256:
            raise UserError("Exotel carries three parameters, and 256 characters in all.")
        return url

    def opening(self, parameters: dict[str, str]) -> list[bytes]:
        form = {"encoding": "base64", "sample_rate": str(self.format.rate), "bit_rate": "128kbps"}
        start = {"stream_sid": self.stream_id, "call_sid": self.call_id, "account_sid": "0"}
        ends = {"from": parameters.get("from_number", ""), "to": parameters.get("to_number", "")}
        body = start | ends | {"custom_parameters": self._custom, "media_format": form}
        return [encode({"event": "connected"}), self._event("start", body)]

    def key(self, key: str) -> bytes:
        return self._event("dtmf", {"digit": key, "duration": "100"})

    def mark(self, name: str) -> bytes:
        return self._event("mark", {"name": name})

    def stop(self) -> bytes:
        return self._event("stop", {"call_sid": self.call_id, "account_sid": "0", "reason": "callended"})

    def receive(self, message: str | bytes) -> Heard:
        if (command := self._parse(message, _DECODER)).stream_sid != self.stream_id:
            raise self.reject("it has the wrong stream_sid")
        if isinstance(command, _Media):
            return self._hear(command.media.payload, 3200, 100_000, 320)
        return self._marked(command.mark.name) if isinstance(command, _Mark) else Heard("clear")

    def _event(self, event: str, body: dict[str, Any]) -> bytes:
        return encode(
            {"event": event, "sequence_number": self._next(), "stream_sid": self.stream_id, event: body}
        )
