"""Voice detection with Silero: one track for each call, and one model run for many tracks."""

from collections import deque
from collections.abc import Sequence
from enum import Enum, auto
from pathlib import Path

import numpy as np
import onnxruntime

from worker.audio import codec
from worker.audio.gate import Gate

# The model takes 32 ms at a time, behind the last 4 ms of the window before.
WINDOW_BYTES, CONTEXT_BYTES = 2 * 256, 2 * 32
INPUT_BYTES = CONTEXT_BYTES + WINDOW_BYTES
PRE_ROLL_FRAMES, PRE_ROLL_BYTES = 5, 2 * codec.RATE // 10
MAX_BACKLOG_BYTES = 2 * codec.RATE * 10
START_PROBABILITY, START_WINDOWS = 0.5, 2
PAUSE_PROBABILITY, PAUSE_WINDOWS = 0.35, 3
WINDOW_MS = 32
# Recognisers take 30 s at most, so a sound that never pauses is cut here and starts again.
MAX_UTTERANCE_WINDOWS = 20_000 // WINDOW_MS

_FRESH_STATE = np.zeros((2, 128), np.float32)


class Voicing(Enum):
    STARTED = auto()
    PAUSED = auto()
    RESUMED = auto()
    ENDED = auto()


class Track:
    """One caller's audio on its way to the model, and the verdict so far."""

    __slots__ = (
        "_against",
        "_backlog",
        "_end_windows",
        "_frame_bytes",
        "_gate",
        "_length",
        "_pre_roll",
        "resumed",
        "speaking",
        "state",
    )

    def __init__(self, endpointing_ms: int = 500) -> None:
        self._end_windows = max(PAUSE_WINDOWS + 1, round(endpointing_ms / WINDOW_MS))
        self._gate = Gate()
        self._pre_roll: deque[bytes] = deque(maxlen=PRE_ROLL_FRAMES)
        self._backlog = bytearray()
        self.speaking, self.state = False, _FRESH_STATE
        self.resumed = True  # The next window does not follow on from the last.
        self._against = 0  # Windows in a row that disagree with `speaking`.
        self._length = self._frame_bytes = 0

    def add(self, audio: bytes) -> bool:
        """Takes a frame. Returns whether there is now a window for the model."""
        pcm = codec.decode(audio)
        # Once the model hears speech, it is the model that says when it ends.
        if not (self._gate.passes(pcm) or self.speaking or len(self._backlog) >= INPUT_BYTES):
            self._pre_roll.append(pcm)
            return False
        if self._pre_roll:
            skipped = b"".join(self._pre_roll)
            if len(self._pre_roll) == PRE_ROLL_FRAMES or len(skipped) > PRE_ROLL_BYTES:
                self.reset()  # Audio was skipped, so the model's memory is of another moment.
            self._backlog += skipped[-PRE_ROLL_BYTES:]
            self._pre_roll.clear()
        self._backlog += pcm
        self._frame_bytes = len(pcm)
        del self._backlog[:-MAX_BACKLOG_BYTES]
        return self.ready

    @property
    def ready(self) -> bool:
        return len(self._backlog) >= INPUT_BYTES

    @property
    def on_the_brink(self) -> bool:
        """Whether one more quiet window would make a pause, or an end."""
        return self.speaking and self._against + 1 in (PAUSE_WINDOWS, self._end_windows)

    @property
    def seconds_behind(self) -> float:
        """The backlog, beyond the pre-roll, the latest frame and the window that is filling."""
        return (
            max(0, len(self._backlog) - 5 * WINDOW_BYTES - max(self._frame_bytes, WINDOW_BYTES))
            / 2
            / codec.RATE
        )

    def take_window(self) -> bytearray:
        window = self._backlog[:INPUT_BYTES]
        del self._backlog[:WINDOW_BYTES]
        return window

    def judge(self, probability: float) -> Voicing | None:
        """Takes the model's answer for a window. Time is audio, so a stalled network is no pause."""
        if not self.speaking:
            self._against = self._against + 1 if probability >= START_PROBABILITY else 0
            if self._against < START_WINDOWS:
                return None
            self.speaking, self._against, self._length = True, 0, 0
            return Voicing.STARTED
        paused = self._against >= PAUSE_WINDOWS
        self._against = (
            0 if probability >= (START_PROBABILITY if paused else PAUSE_PROBABILITY) else self._against + 1
        )
        self._length += 1
        if self._against == self._end_windows or self._length == MAX_UTTERANCE_WINDOWS:
            self.speaking, self._against = False, 0
            return Voicing.ENDED
        if self._against == PAUSE_WINDOWS:
            return Voicing.PAUSED
        return Voicing.RESUMED if paused and not self._against else None

    def reset(self) -> None:
        self.speaking, self.state, self.resumed, self._against = False, _FRESH_STATE, True, 0
        self._backlog.clear()


class Silero:
    def __init__(self, model: Path) -> None:
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = options.inter_op_num_threads = 1
        self._session = onnxruntime.InferenceSession(model, options, providers=["CPUExecutionProvider"])
        self._rate = np.array(codec.RATE, np.int64)

    def run(self, windows: bytes, states: Sequence[codec.Samples]) -> tuple[list[float], codec.Samples]:
        """Each window's chance of being speech, and each track's next state."""
        samples = codec.to_samples(windows).reshape(len(states), -1)
        state = np.ascontiguousarray(np.array(states).swapaxes(0, 1))
        probabilities, state = self._session.run(None, {"input": samples, "state": state, "sr": self._rate})
        return probabilities.ravel().tolist(), state.swapaxes(0, 1)
