"""Plivo Audio Streaming."""

import re
from typing import Any

from msgspec import Struct, field

from worker.audio.formats import Encoding
from worker.carriers.streams.events import EventCodec
from worker.carriers.wire import Pace, Started, audio_format, encode, parse

_ENCODINGS: dict[str, Encoding] = {"audio/x-mulaw": "mulaw", "audio/x-alaw": "alaw", "audio/x-l16": "pcm16"}


class _Format(Struct, rename="camel"):
    encoding: str = "audio/x-mulaw"
    sample_rate: int | str = 8000


class _Start(Struct, rename="camel"):
    stream_id: str = ""
    call_id: str | None = None
    media_format: _Format = field(default_factory=_Format)


class _Message(Struct):
    start: _Start
    extra_headers: str | dict[str, Any] | None = None


class Plivo(EventCodec):
    # It buffers 40 s, and recommends 16 kB of base64.
    pace = Pace(ahead_seconds=20, most_bytes=12_000, least_bytes=2, step_bytes=2)

    def _start(self, text: bytes) -> Started:
        start = (message := parse(text, _Message)).start
        self._address_as("streamId", start.stream_id)
        name, rate = start.media_format.encoding.partition(";")[0], start.media_format.sample_rate
        self.inbound = self.outbound = audio_format(_ENCODINGS, name, rate)
        self._media = {"contentType": name.strip().lower(), "sampleRate": self.outbound.rate}
        return Started(start.call_id or "", _pairs(message.extra_headers or {}))

    def media(self, audio: bytes) -> bytes:
        return encode({"event": "playAudio", "media": self._media | {"payload": audio}})

    def mark(self, id: int) -> bytes:
        return self._message("checkpoint", name=str(id))

    def clear(self) -> bytes:
        return self._message("clearAudio")


def _pairs(headers: str | dict[str, Any]) -> dict[str, Any]:
    """Plivo's pages give them as a=1,b=2, as a=1;b=2, and in braces with colons."""
    if isinstance(headers, dict):
        return headers
    pairs = (re.split("[=:]", pair, maxsplit=1) for pair in re.split("[,;]", headers.strip("{} ")))
    return {pair[0].strip('" ').removeprefix("X-PH-"): pair[1].strip('" ') for pair in pairs if pair[1:]}
