"""What a caller's microphone picks up."""

import numpy as np

from worker.audio import codec
from worker.callers.metronome import FRAME_MS

FRAME_BYTES = FRAME_MS * codec.RATE // 1000


def frames(audio: bytes) -> list[bytes]:
    audio += codec.SILENCE * (-len(audio) % FRAME_BYTES)
    return [audio[start : start + FRAME_BYTES] for start in range(0, len(audio), FRAME_BYTES)]


def over_hiss(audio: bytes, dbfs: float, seed: int = 0) -> bytes:
    samples = codec.to_samples(codec.decode(audio))
    hiss = np.random.default_rng(seed).normal(0, 10 ** (dbfs / 20), len(samples))
    return codec.from_samples((samples + hiss).astype(np.float32), codec.RATE)
