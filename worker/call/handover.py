"""Transfers. The announcement is heard first, and the call is then the carrier's until it says otherwise."""

from worker.call.course import Course, Phase
from worker.call.jobs import TRANSFER_SECONDS, Jobs
from worker.call.journal import Journal
from worker.call.prompts import Prompts
from worker.call.speaker import Speaker
from worker.call.vocabulary import Transfer
from worker.graph.messages import NOT_TRANSFERRED
from worker.graph.schema import TRANSFER_FAILED


class Handover:
    def __init__(
        self, course: Course, speaker: Speaker, prompts: Prompts, jobs: Jobs, journal: Journal
    ) -> None:
        self._course, self._speaker, self._prompts = course, speaker, prompts
        self._jobs, self._journal = jobs, journal
        self.job, self.number = 0, ""
        self.is_apologising = False

    def begin(self) -> bool:
        """Once the node has been heard. Returns whether it had a transfer to make."""
        course, step = self._course, self._course.step
        choice = self._speaker.reply.chosen
        tool = step.forced_transfer or (choice and step.tools[choice.tool])
        if self.is_apologising or not tool or tool.kind != "transfer":
            return False
        course.phase, course.caused_at, self._speaker.reply.chosen = Phase.TRANSFERRING, course.now, None
        if number := self._prompts.destination(tool):
            course.decide("transfer", f"{tool.name} to {number}")
            self.number = number
            self.job = self._jobs.start(
                lambda id: Transfer(id, tool.name, number), course.now + TRANSFER_SECONDS
            )
        else:
            self.failed(f"the call_transfer_number of {tool.name!r} is not a number on this call")
        return True

    def failed(self, cause: str) -> None:
        course, self.job = self._course, 0
        self._journal.warn(f"The transfer from node {course.step.node.id!r} failed: {cause}.")
        if not (course.line_is_gone or course.follow_own_event(TRANSFER_FAILED)):
            course.decide("stay", f"no edge takes the event {TRANSFER_FAILED!r}")
            course.phase, self.is_apologising = Phase.SPEAKING, True
            self._speaker.playback.say([NOT_TRANSFERRED], course.step.node.id, course.now)
