"""Telephone audio: mono at 8 kHz, as G.711 μ-law on the wire and 16-bit PCM everywhere else."""

import audioop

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
