"""Other mono formats, to and from our own μ-law at 8 kHz."""

import audioop
from typing import Literal, NamedTuple

import numpy as np
import soxr

from worker.audio import codec

Encoding = Literal["mulaw", "alaw", "pcm16", "pcm16be"]
RATES = (8000, 16_000, 24_000)

_TO_PCM = {"mulaw": audioop.ulaw2lin, "alaw": audioop.alaw2lin, "pcm16be": audioop.byteswap}
_FROM_PCM = {"mulaw": audioop.lin2ulaw, "alaw": audioop.lin2alaw, "pcm16be": audioop.byteswap}


class Format(NamedTuple):
    encoding: Encoding
    rate: int = codec.RATE

    @property
    def width(self) -> int:
        return 2 if self.encoding.startswith("pcm") else 1

    @property
    def bytes_a_second(self) -> int:
        return self.width * self.rate

    @property
    def frame_bytes(self) -> int:
        """Of 20 ms."""
        return self.bytes_a_second // 50

    @property
    def silence(self) -> bytes:
        return {"mulaw": codec.SILENCE, "alaw": b"\xd5"}.get(self.encoding, b"\0")


OURS = Format("mulaw")


class Transcoder:
    """For a stream that may be cut anywhere, even inside a sample."""

    __slots__ = ("_decode", "_encode", "_half", "_is_wide", "_resampler")

    def __init__(self, source: Format, target: Format) -> None:
        self._decode, self._encode = (
            (None, None)
            if source == target
            else (_TO_PCM.get(source.encoding), _FROM_PCM.get(target.encoding))
        )
        self._is_wide, self._half = source.width == 2, b""
        is_resampled = source.rate != target.rate
        self._resampler = (
            soxr.ResampleStream(source.rate, target.rate, 1, "int16", "MQ") if is_resampled else None
        )

    def add(self, audio: bytes, last: bool = False) -> bytes:
        """After the `last` piece, which brings out the resampler's tail, a new stream begins."""
        if self._is_wide and (self._half or len(audio) % 2):
            audio = self._half + audio
            audio, self._half = audio[: len(audio) // 2 * 2], audio[len(audio) // 2 * 2 :]
        if self._decode:
            audio = self._decode(audio, 2)
        if self._resampler:
            audio = self._resampler.resample_chunk(np.frombuffer(audio, np.int16), last).tobytes()
            if last:
                self._resampler.clear()
        return self._encode(audio, 2) if self._encode else audio


class Incoming:
    """Our audio from a voice's stream of PCM, or of μ-law if it has no rate.

    Some servers put a WAV header first, which would play as a pop, and which overrules the rate.
    """

    def __init__(self, pcm_rate: int | None) -> None:
        self._format, self._head = Format("pcm16", pcm_rate) if pcm_rate else OURS, b""
        self._transcoder: Transcoder | None = None

    def add(self, chunk: bytes, last: bool = False) -> bytes:
        if not self._transcoder:
            chunk = head = self._head = self._head + chunk
            if b"RIFF".startswith(head[:4]):
                if not 0 < (data := head.find(b"data")) <= len(head) - 8:
                    return b""
                form, chunk = head.find(b"fmt ") + 8, head[data + 8 :]
                rate = int.from_bytes(head[form + 4 : form + 8], "little")
                self._format = Format("mulaw" if head[form] == 7 else "pcm16", rate)
            self._transcoder = Transcoder(self._format, OURS)
        return self._transcoder.add(chunk, last)
