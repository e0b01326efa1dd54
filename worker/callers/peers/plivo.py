"""Plivo's side of an audio stream."""

from typing import Any, ClassVar

import msgspec

from worker import UserError
from worker.audio.formats import OURS, RATES, Format
from worker.callers.peers.peer import Heard, Peer, Strict, encode, with_query


class _Audio(Strict, rename="camel"):
    content_type: str
    sample_rate: int
    payload: bytes


class _Play(Strict, tag_field="event", tag="playAudio", rename="camel"):
    media: _Audio
    stream_id: str = ""  # Its SDK leaves this out, and other clients send it.


class _Clear(Strict, tag_field="event", tag="clearAudio", rename="camel"):
    stream_id: str


class _Checkpoint(_Clear, tag="checkpoint"):
    name: str


_DECODER = msgspec.json.Decoder(_Play | _Clear | _Checkpoint)


class Plivo(Peer):
    formats: ClassVar = {OURS: "audio/x-mulaw"} | {Format("pcm16", rate): "audio/x-l16" for rate in RATES}
    buffer_seconds = 40

    def __init__(self, *given: Any) -> None:
        super().__init__(*given)
        media = {"track": "inbound", "chunk": "%i", "timestamp": "%d", "payload": "%b"}
        self._template(sequenceNumber="%i", streamId=self.stream_id, media=media, extra_headers="")

    def url(self, url: str, parameters: dict[str, str]) -> str:
        if len(url := with_query(url, parameters)) > 2048:
            raise UserError("Plivo takes a URL of 2,048 characters at most.")
        return url

    def opening(self, parameters: dict[str, str]) -> list[bytes]:
        form = {"encoding": self.formats[self.format], "sampleRate": self.format.rate}
        ids = {"callId": self.call_id, "streamId": self.stream_id, "accountId": "0"}
        start = ids | {"tracks": ["inbound"], "mediaFormat": form}
        return [
            encode({"event": "start", "sequenceNumber": self._next(), "start": start, "extra_headers": ""})
        ]

    def key(self, key: str) -> bytes:
        milliseconds = str(self._bytes * 1000 // self.format.bytes_a_second)
        return self._event("dtmf", dtmf={"track": "inbound", "digit": key, "timestamp": milliseconds})

    def mark(self, name: str) -> bytes:
        return self._event("playedStream", name=name)

    def cleared(self) -> bytes:
        return self._event("clearedAudio")

    def receive(self, message: str | bytes) -> Heard:
        if len(message) > 64_000:
            raise self.reject("it is over 64 kB")
        if isinstance(command := self._parse(message, _DECODER), _Play):
            if (command.media.content_type, command.media.sample_rate) != (
                self.formats[self.format],
                self.format.rate,
            ):
                raise self.reject("its audio is not in the stream's format")
            return self._hear(command.media.payload, 1, 48_000, self.format.width)
        if command.stream_id != self.stream_id:
            raise self.reject("it has the wrong streamId")
        return self._marked(command.name) if isinstance(command, _Checkpoint) else Heard("clear")

    def _event(self, event: str, **body: Any) -> bytes:
        return encode({"event": event, "sequenceNumber": self._next(), "streamId": self.stream_id, **body})
