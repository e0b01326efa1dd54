"""What comes down a phone line, as wire audio."""

import numpy as np

from worker.audio import codec
from worker.callers import line


def wire(samples):
    return codec.from_samples(np.asarray(samples, np.float32), codec.RATE)


def samples(audio):
    return np.frombuffer(codec.decode(audio), np.int16) / 32768


def hiss(seconds, level):
    return wire(np.random.default_rng(1).normal(0, level, int(seconds * codec.RATE)))


def tones(seconds, *hertz, level=0.2):
    time = np.arange(int(seconds * codec.RATE)) / codec.RATE
    return wire(level * sum(np.sin(2 * np.pi * pitch * time) for pitch in hertz))


def over_hiss(audio, level):
    return line.over_hiss(audio, 20 * np.log10(level + 1e-12), seed=2)


def frames(audio, size=160):
    return [audio[start : start + size] for start in range(0, len(audio), size)]
