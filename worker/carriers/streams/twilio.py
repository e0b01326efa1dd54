"""Twilio Media Streams."""

from typing import Any

from msgspec import Struct, field

from worker.audio.formats import Encoding
from worker.carriers.streams.events import EventCodec
from worker.carriers.wire import Pace, Started, audio_format, parse

_ENCODINGS: dict[str, Encoding] = {"audio/x-mulaw": "mulaw", "audio/x-alaw": "alaw"}


class _Format(Struct, rename="camel"):
    encoding: str = "audio/x-mulaw"
    sample_rate: int | str = 8000
    channels: int | str = 1


class _Start(Struct, rename="camel"):
    stream_sid: str = ""
    account_sid: str = ""
    call_sid: str | None = None
    custom_parameters: dict[str, Any] | None = None
    media_format: _Format = field(default_factory=_Format)


class _Message(Struct, rename="camel"):
    start: _Start
    stream_sid: str = ""


class Twilio(EventCodec):
    # It buffers ten minutes and takes any size, but cannot start a message until all of it has arrived.
    pace = Pace(ahead_seconds=300, most_bytes=16_000)

    def _start(self, text: bytes) -> Started:
        start = (message := parse(text, _Message)).start
        self._address_as("streamSid", start.stream_sid or message.stream_sid)
        form = start.media_format
        self.inbound = self.outbound = audio_format(
            _ENCODINGS, form.encoding, form.sample_rate, form.channels
        )
        return Started(start.call_sid or "", start.custom_parameters or {}, start.account_sid)
