"""Telnyx media streaming, in its `rtp` mode."""

from collections.abc import Mapping
from typing import Any

from msgspec import Struct, field

from worker.audio.formats import Encoding
from worker.carriers.streams.events import EventCodec, Media
from worker.carriers.wire import Pace, Started, audio_format, numbers, parse

_ENCODINGS: dict[str, Encoding] = {"pcmu": "mulaw", "pcma": "alaw", "l16": "pcm16be"}
# Frames can come out of order. A missing one is given up on once this many are waiting behind it.
MAX_HELD_FRAMES = 3


class _Format(Struct):
    encoding: str = "PCMU"
    sample_rate: int | str = 8000
    channels: int | str = 1


class _Start(Struct):
    user_id: str = ""
    call_control_id: str | None = None
    caller: str | None = field(default=None, name="from")
    to: str | None = None
    custom_parameters: dict[str, Any] | None = None
    media_format: _Format = field(default_factory=_Format)


class _Message(Struct):
    start: _Start


class Telnyx(EventCodec):
    def __init__(self, query: Mapping[str, str]) -> None:
        super().__init__(query)
        self._held: dict[int, bytes] = {}
        self._next_chunk: int | None = None

    def _start(self, text: bytes) -> Started:
        start = parse(text, _Message).start
        form, parameters = start.media_format, start.custom_parameters or {}
        self.inbound = audio_format(_ENCODINGS, form.encoding, form.sample_rate, form.channels)
        # The way back has a codec of its own, which Telnyx does not announce.
        back = str((dict(self._query) | parameters).get("bidirectional_codec", "PCMU"))
        self.outbound = audio_format(_ENCODINGS, back, 16_000 if back.lower() == "l16" else 8000)
        frame = self.outbound.frame_bytes
        self.pace = Pace(ahead_seconds=20, most_bytes=100 * frame, least_bytes=frame, step_bytes=frame)
        return Started(
            start.call_control_id or "", numbers(start.caller, start.to) | parameters, start.user_id
        )

    def _audio(self, media: Media, is_stale: bool) -> bytes | None:
        chunk, expected, held = media.chunk, self._next_chunk, self._held
        if chunk is None:
            return media.payload
        if expected is None or (not held and expected == chunk):
            self._next_chunk = chunk + 1
            return media.payload
        if chunk < expected:
            return media.payload if expected <= 2 and not is_stale else None  # Its chunks never advance.
        held[chunk] = media.payload
        expected, audio = min(held) if len(held) > MAX_HELD_FRAMES else expected, b""
        while expected in held:
            audio, expected = audio + held.pop(expected), expected + 1
        self._next_chunk = expected
        return audio or None
