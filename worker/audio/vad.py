"""Voice detection with Silero: one track for each call, and one model run for many tracks."""

from collections import deque
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import onnxruntime

from worker.audio import codec
from worker.audio.gate import Gate

# The model takes 32 ms at a time, behind the last 4 ms of the window before.
WINDOW_BYTES, CONTEXT_BYTES = 2 * 256, 2 * 32
INPUT_BYTES = CONTEXT_BYTES + WINDOW_BYTES
PRE_ROLL_FRAMES = 5
MAX_BACKLOG_BYTES = 2 * codec.RATE * 10
START_PROBABILITY, START_WINDOWS = 0.5, 2
END_PROBABILITY, END_WINDOWS = 0.35, 10

_FRESH_STATE = np.zeros((2, 128), np.float32)


class Track:
    """One caller's audio on its way to the model, and the verdict so far."""

    __slots__ = ("_against", "_backlog", "_gate", "_pre_roll", "speaking", "state")

    def __init__(self) -> None:
        self.speaking = False
        self.state = _FRESH_STATE
        self._gate = Gate()
        self._pre_roll: deque[bytes] = deque(maxlen=PRE_ROLL_FRAMES)
        self._backlog = bytearray()
        self._against = 0  # Windows in a row that disagree with `speaking`.

    def add(self, audio: bytes) -> bool:
        """Takes a frame. Returns whether there is now a window for the model."""
        pcm = codec.decode(audio)
        # Once the model hears speech, it is the model that says when it ends.
        if not (self._gate.passes(pcm) or self.speaking or self.ready):
            self._pre_roll.append(pcm)
            return False
        if self._pre_roll:
            if len(self._pre_roll) == PRE_ROLL_FRAMES:
                self.reset()  # Audio was skipped, so the model's memory is of another moment.
            self._backlog += b"".join(self._pre_roll)
            self._pre_roll.clear()
        self._backlog += pcm
        del self._backlog[:-MAX_BACKLOG_BYTES]
        return self.ready

    @property
    def ready(self) -> bool:
        return len(self._backlog) >= INPUT_BYTES

    @property
    def behind(self) -> bool:
        return len(self._backlog) > 6 * WINDOW_BYTES

    def take_window(self) -> bytearray:
        window = self._backlog[:INPUT_BYTES]
        del self._backlog[:WINDOW_BYTES]
        return window

    def judge(self, probability: float) -> bool:
        """Takes the model's answer for a window. Returns whether `speaking` changed."""
        disagrees = probability < END_PROBABILITY if self.speaking else probability >= START_PROBABILITY
        self._against = self._against + 1 if disagrees else 0
        if self._against < (END_WINDOWS if self.speaking else START_WINDOWS):
            return False
        self.speaking, self._against = not self.speaking, 0
        return True

    def reset(self) -> None:
        self.speaking, self.state, self._against = False, _FRESH_STATE, 0
        self._backlog.clear()


class Silero:
    def __init__(self, model: Path) -> None:
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = options.inter_op_num_threads = 1
        self._session = onnxruntime.InferenceSession(model, options, providers=["CPUExecutionProvider"])
        self._rate = np.array(codec.RATE, np.int64)

    def run(self, windows: bytes, states: Sequence[codec.Samples]) -> tuple[list[float], codec.Samples]:
        """Each window's chance of being speech, and each track's next state."""
        samples = np.frombuffer(windows, np.int16).reshape(len(states), -1) * np.float32(1 / 32768)
        state = np.ascontiguousarray(np.array(states).swapaxes(0, 1))
        probabilities, state = self._session.run(None, {"input": samples, "state": state, "sr": self._rate})
        return probabilities.ravel().tolist(), state.swapaxes(0, 1)
