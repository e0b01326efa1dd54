"""How a call begins. One that we placed says nothing until it is known who, or what, has answered."""

from math import inf

from worker.call.course import Course, Phase
from worker.call.prompts import Prompts
from worker.call.silence import Silence
from worker.call.speaker import Speaker
from worker.graph.schema import VOICEMAIL

# A greeting is over after this much quiet, which leaves time for the beep.
GREETING_PAUSE_SECONDS = 2.0


class Opening:
    def __init__(self, course: Course, speaker: Speaker, prompts: Prompts, silence: Silence) -> None:
        self._course, self._speaker, self._prompts, self._silence = course, speaker, prompts, silence
        self._until = inf
        self.found_machine = False
        self.machine_awaits_tool = False  # The news came late, and a tool's result must land first.

    @property
    def deadline(self) -> float:
        if self._course.phase is not Phase.SCREENING:
            return inf
        return self._silence.deadline(GREETING_PAUSE_SECONDS) if self.found_machine else self._until

    def connect(self, screen_seconds: float) -> None:
        course = self._course
        course.position.enter(course.step.node.id, course.now)
        course.phase, self._until = Phase.SCREENING, course.now + screen_seconds
        if not screen_seconds:
            self.meet_person()

    def meet_person(self) -> None:
        course, step = self._course, self._course.step
        if course.phase is Phase.SCREENING and not self.found_machine:
            self._speaker.playback.say(welcome := self._prompts.welcome(), step.node.id, course.now)
            stands_in_for_opening = welcome and step.needs_model and not step.forced
            course.phase = Phase.SPEAKING if stands_in_for_opening else Phase.ENTERED

    def meet_machine(self) -> bool:
        """Returns whether the graph has a message for it."""
        course = self._course
        course.note("event", VOICEMAIL)
        if not course.position.own_event(VOICEMAIL):
            course.decide("end", f"a machine answered, and no edge takes the event {VOICEMAIL!r}")
            return False
        course.phase, self.found_machine = Phase.SCREENING, True
        self._silence.restart(course.now)
        return True

    def time_out(self) -> None:
        if self.found_machine:
            self._course.follow_own_event(VOICEMAIL)
        self.meet_person()
