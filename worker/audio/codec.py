"""Telephone audio: mono at 8 kHz, as G.711 μ-law on the wire and 16-bit PCM everywhere else."""

import audioop
import io
import wave

import numpy as np
import soxr
from numpy.typing import NDArray

RATE = 8000
FORMAT = f"mulaw/{RATE}"
SILENCE = b"\xff"

Samples = NDArray[np.float32]


def encode(pcm: bytes) -> bytes:
    return audioop.lin2ulaw(pcm, 2)


def decode(audio: bytes) -> bytes:
    return audioop.ulaw2lin(audio, 2)


def from_samples(samples: Samples, rate: int) -> bytes:
    """Wire audio from samples between -1 and 1. A clip is resampled whole, so it has no seams."""
    resampled = soxr.resample(samples, rate, RATE)
    return encode((np.clip(resampled, -1, 1) * 32767).astype(np.int16).tobytes())


def wav(pcm: bytes, channels: int = 1) -> bytes:
    with wave.open(buffer := io.BytesIO(), "wb") as file:
        file.setparams((channels, 2, RATE, 0, "NONE", ""))
        file.writeframes(pcm)
    return buffer.getvalue()


def stereo_wav(left: bytes, right: bytes) -> bytes:
    both = np.full((max(len(left), len(right)), 2), SILENCE[0], np.uint8)
    both[: len(left), 0], both[: len(right), 1] = (
        np.frombuffer(left, np.uint8),
        np.frombuffer(right, np.uint8),
    )
    return wav(decode(both.tobytes()), channels=2)


def to_samples(pcm: bytes) -> Samples:
    return np.frombuffer(pcm, np.int16) * np.float32(1 / 32768)


def without_trailing_silence(audio: bytes) -> bytes:
    """Up to the last sample within 30 dB of the loudest."""
    level = np.abs(to_samples(decode(audio)))
    return audio[: np.flatnonzero(level >= level.max() / 32)[-1] + 1]


class Incoming:
    """Wire audio from a stream of PCM, or of μ-law if it has no rate, that is cut anywhere.

    Some servers put a WAV header first, which would play as a pop, and which overrules the rate.
    """

    def __init__(self, pcm_rate: int | None) -> None:
        self._rate, self._pending, self._started = pcm_rate, b"", False
        self._resampler: soxr.ResampleStream | None = None

    def add(self, chunk: bytes, last: bool = False) -> bytes:
        self._pending += chunk
        if not (self._started or self._skip_header()):
            return b""
        whole = len(self._pending) // 2 * 2 if self._rate else len(self._pending)
        data, self._pending = self._pending[:whole], self._pending[whole:]
        if not self._rate:
            return data
        self._resampler = self._resampler or soxr.ResampleStream(self._rate, RATE, 1, "int16", "MQ")
        return encode(self._resampler.resample_chunk(np.frombuffer(data, np.int16), last).tobytes())

    def _skip_header(self) -> bool:
        head = self._pending
        if b"RIFF".startswith(head[:4]):
            if not 0 < (data := head.find(b"data")) <= len(head) - 8:
                return False
            form = head.find(b"fmt ") + 8
            is_mulaw = head[form] == 7
            self._rate = None if is_mulaw else int.from_bytes(head[form + 4 : form + 8], "little")
            self._pending = head[data + 8 :]
        self._started = True
        return True
