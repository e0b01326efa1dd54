"""A call that we placed says nothing until it is known who, or what, has answered."""

from math import inf

from worker.call.course import Course, Phase
from worker.call.silence import Silence

# A greeting is over after this much quiet, which leaves time for the beep.
GREETING_PAUSE_SECONDS = 2.0


class Screening:
    def __init__(self, course: Course, silence: Silence) -> None:
        self._course, self._silence = course, silence
        self._until = inf
        self.found_machine = False

    @property
    def deadline(self) -> float:
        if self._course.phase is not Phase.SCREENING:
            return inf
        return self._silence.deadline(GREETING_PAUSE_SECONDS) if self.found_machine else self._until

    @property
    def is_undecided(self) -> bool:
        return self._course.phase is Phase.SCREENING and not self.found_machine

    def await_verdict(self, until: float) -> None:
        self._course.phase, self._until = Phase.SCREENING, until

    def hear_out_greeting(self) -> None:
        self._course.phase, self.found_machine = Phase.SCREENING, True
        self._silence.restart(self._course.now)
