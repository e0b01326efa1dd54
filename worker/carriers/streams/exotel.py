"""Exotel's Voicebot applet."""

from typing import Any

from msgspec import Struct, field

from worker.audio.formats import Encoding
from worker.carriers.streams.events import EventCodec
from worker.carriers.wire import Pace, Started, audio_format, numbers, parse

# Its streams give the same PCM several names.
_PCM = ("raw", "raw/slin", "slin", "base64", "pcm", "audio/x-raw", "audio/x-l16", "linear16")
_ENCODINGS: dict[str, Encoding] = {"audio/x-mulaw": "mulaw", **dict.fromkeys(_PCM, "pcm16")}


class _Format(Struct):
    encoding: str = "raw"
    sample_rate: int | str | None = None


class _Start(Struct):
    stream_sid: str = ""
    call_sid: str | None = None
    caller: str | None = field(default=None, name="from")
    to: str | None = None
    custom_parameters: dict[str, Any] | None = None
    media_format: _Format = field(default_factory=_Format)


class _Message(Struct):
    start: _Start
    stream_sid: str = ""


class Exotel(EventCodec):
    # Messages are kept near the least that it takes, since a clear may not cut one that has begun.
    pace = Pace(ahead_seconds=10, most_bytes=6400, least_bytes=3200, step_bytes=320)

    def _start(self, text: bytes) -> Started:
        start = (message := parse(text, _Message)).start
        self._address_as("stream_sid", start.stream_sid or message.stream_sid)
        rate = start.media_format.sample_rate or self._query.get("sample-rate", 8000)
        self.inbound = self.outbound = audio_format(_ENCODINGS, start.media_format.encoding, rate)
        return Started(
            start.call_sid or "", numbers(start.caller, start.to) | (start.custom_parameters or {})
        )
