"""The energy gate, which spares the voice model the frames that are plainly not speech."""

import audioop

# Levels are RMS of 16-bit samples. Nothing under -52 dBFS is a caller talking to us.
MIN_LEVEL = 80
OPEN_RATIO = 1.7
# The floor drops quickly into the gaps between words, and takes seconds to rise to a steady noise.
FALL_PER_SAMPLE = 0.15 / 160
RISE_PER_SAMPLE = 0.01 / 160
HOLD_SAMPLES = 1600


class Gate:
    __slots__ = ("_floor", "_open_for")

    def __init__(self) -> None:
        self._floor = float(MIN_LEVEL)
        self._open_for = 0

    def passes(self, pcm: bytes) -> bool:
        level, samples, floor = audioop.rms(pcm, 2), len(pcm) // 2, self._floor
        pace = (FALL_PER_SAMPLE if level < floor else RISE_PER_SAMPLE) * samples
        self._floor += (level - floor) * (pace if pace < 0.5 else 0.5)
        if level > MIN_LEVEL and level > floor * OPEN_RATIO:
            self._open_for = HOLD_SAMPLES
            return True
        self._open_for -= samples
        return self._open_for > 0
