"""Our side of a call: a node's message or a model's reply."""

from worker.call import vocabulary as v
from worker.call.jobs import Jobs
from worker.call.journal import Journal
from worker.call.playback import Playback
from worker.call.prompts import Prompts
from worker.call.reply import Reply
from worker.call.retrieval import Retrieval
from worker.graph.agent import Step


class Speaker:
    def __init__(self, jobs: Jobs, prompts: Prompts, journal: Journal) -> None:
        self._jobs, self._prompts = jobs, prompts
        self.playback = Playback(jobs, journal)
        self.reply = Reply(jobs, self.playback, journal)
        self._retrieval = Retrieval(jobs, journal)
        self._preparing = 0

    @property
    def busy(self) -> bool:
        return self.playback.busy or self.reply.active

    def look_ahead(self, step: Step, words: str, now: float) -> None:
        if words and step.knowledge_ahead and self._prompts.has_model:
            self._retrieval.seek(step.knowledge_ahead, words, now)

    def retrieved(self, id: int, passages: list[str], failure: str, step: Step, now: float) -> None:
        self._retrieval.landed(id, passages, failure)
        self._send_draft(step, now)

    def _send_draft(self, step: Step, now: float) -> None:
        if (passages := self._retrieval.found.get(step.knowledge) if step.knowledge else []) is not None:
            self.reply.send(passages, now)

    def draft(self, step: Step, words: str, now: float, after_silence: bool = False) -> None:
        """Starts on the reply that the node would give if the call stayed there."""
        if self._prompts.generates(step):
            self.reply.draft(self._prompts.reply(step, words, after_silence))
            if step.knowledge:
                self._retrieval.seek([step.knowledge], words or self._prompts.last_words(), now)
            self._send_draft(step, now)

    def speak(self, step: Step, now: float, after_silence: bool = False) -> None:
        prompts = self._prompts
        if prompts.generates(step):
            if self.reply.active or not self.reply.drafted:
                self.draft(step, "", now, after_silence)
            self.reply.accept(step.node.id, lambda: prompts.of_node(step), prompts.fixed_fallback(step))
        else:
            self.playback.say(prompts.of_node(step), step.node.id, now)
        before, upcoming = self._preparing, prompts.upcoming(step)
        self._preparing = self._jobs.start(lambda id: v.Prepare(id, upcoming)) if upcoming else 0
        self._jobs.cancel(before)

    def chose(self, choice: v.Chose, step: Step, now: float) -> None:
        if tool := self._prompts.offered(step).get(choice.tool):
            for phrase in self._prompts.announcement(tool, self.reply.has_words):
                self.reply.generated(phrase, now)
            self.reply.chose(choice)

    def stop(self, now: float) -> None:
        self.playback.stop(now)
        self.reply.cancel()
