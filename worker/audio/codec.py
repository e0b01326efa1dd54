"""Telephone audio: mono at 8 kHz, as G.711 μ-law on the wire and 16-bit PCM everywhere else."""

import audioop
import io
import wave

import numpy as np
import soxr
from numpy.typing import NDArray

from worker.audio import RATE as RATE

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
