"""What a node says on this call."""

from worker.call.journal import Journal
from worker.call.variables import Variables
from worker.graph.agent import Step, recording
from worker.graph.messages import Phrase, compose
from worker.graph.schema import Message


class Prompts:
    def __init__(self, variables: Variables, journal: Journal) -> None:
        self._variables, self._journal = variables, journal

    def of_node(self, step: Step) -> list[Phrase]:
        if step.recording:
            return [recording(step)]
        if step.node.node_type == "llm" and not step.message:
            self._journal.warn(f"LLM node {step.node.id!r} has no fallback_message, so it said nothing.")
        return self.of_message(step.message, f"node {step.node.id!r}", step.node.fallback_message)

    def of_message(self, message: Message, owner: str, fallback: Message = "") -> list[Phrase]:
        phrases, missing = self._compose(message)
        for name in missing:
            why = "secret" if self._variables.is_secret(name) else "missing, blank or too long"
            self._journal.warn(f"The variable {name!r} is {why}, so {owner} could not say it.")
        return (missing and fallback and self.of_message(fallback, owner)) or phrases

    def upcoming(self, step: Step) -> list[Phrase]:
        """Personal phrases that may be next, as far as their variables are known by now."""
        return [
            phrase for near in step.upcoming for phrase in self._compose(near.message)[0] if phrase.personal
        ]

    def _compose(self, message: Message) -> tuple[list[Phrase], list[str]]:
        return compose(message, self._variables.language, self._variables.speakable)
