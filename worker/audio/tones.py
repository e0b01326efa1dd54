"""Silences keypad tones, which some lines carry as sound as well as reporting the key."""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from worker.audio import codec

WINDOW, HOP = 160, 40
# A tone's first and last moments are too short to recognise, so the silence reaches past them.
MARGIN = 120
# Of a window's energy: in one row's and one column's pitch together, and in each.
BOTH_SHARE, EACH_SHARE = 0.5, 0.04

_HERTZ = np.array([697, 770, 852, 941, 1209, 1336, 1477, 1633])
_WAVES = np.exp(2j * np.pi * np.outer(np.arange(WINDOW), _HERTZ) / codec.RATE).astype(np.complex64)


def without_tones(audio: bytes) -> bytes:
    if len(audio) < WINDOW:
        return audio
    windows = sliding_window_view(codec.to_samples(codec.decode(audio)), WINDOW)[::HOP]
    energy = np.square(windows).sum(axis=1, keepdims=True) + 1e-9
    shares = 2 * np.square(np.abs(windows @ _WAVES)) / WINDOW / energy
    row, column = shares[:, :4].max(axis=1), shares[:, 4:].max(axis=1)
    cleaned = np.frombuffer(audio, np.uint8).copy()
    for start in HOP * np.flatnonzero((row + column > BOTH_SHARE) & (np.minimum(row, column) > EACH_SHARE)):
        cleaned[max(0, start - MARGIN) : start + WINDOW + MARGIN] = codec.SILENCE[0]
    return cleaned.tobytes()
