"""Works out which intent edge a caller's turn takes. It changes nothing, so it can start on a guess."""

from dataclasses import dataclass, field
from typing import Any

from worker.call.jobs import ROUTING_SECONDS, Jobs
from worker.call.prompts import Prompts
from worker.call.vocabulary import Routed
from worker.call.words import folded, meant
from worker.graph.agent import Exit, Step
from worker.graph.expressions import as_boolean, as_number
from worker.graph.schema import Parameter


@dataclass(slots=True)
class Verdict:
    cause: str
    words: str  # What the caller said, if it is not in the transcript yet.
    since: float = 0.0
    job: int = 0
    exit: Exit | None = None
    values: dict[str, Any] = field(default_factory=dict)
    why: str = "no rule holds"
    failed: bool = False


class Routing:
    def __init__(self, jobs: Jobs, prompts: Prompts) -> None:
        self._jobs, self._prompts = jobs, prompts
        self.verdict: Verdict | None = None

    def begin(self, step: Step, cause: str, words: str, ask: bool, now: float) -> Verdict:
        self.cancel()
        verdict = self.verdict = Verdict(cause, words)
        if ask and step.intents:
            said = _gist(words or self._prompts.last_turn())
            for exit in step.intents.values():
                if phrase := next((p for p in exit.edge.phrases if said and _gist(p) == said), None):
                    verdict.exit, verdict.why = exit, f"phrase {phrase!r}"
                    return verdict
            verdict.job = self._jobs.start(self._prompts.routing(step, words), now + ROUTING_SECONDS)
        return verdict

    def routed(self, answer: Routed, step: Step) -> None:
        assert self.verdict
        self._jobs.finish(answer.id)
        verdict, exit = self.verdict, step.intents.get(answer.intent or "")
        if answer.intent and not exit:
            self.failed(answer.id, "it chose an edge that was not offered")
            return
        for name, parameter in exit.edge.declared.items() if exit else ():
            verdict.values[name] = _checked(answer.arguments.get(name), parameter)
            if verdict.values[name] is None:
                self.failed(answer.id, f"it gave no usable value for {name!r}")
                return
        verdict.job, verdict.exit = 0, exit
        verdict.why = f"intent {exit.edge.wording!r}" if exit else "no intent matches"

    def failed(self, id: int, cause: str) -> None:
        if self.verdict and self.verdict.job == id:
            self.verdict.job, self.verdict.why, self.verdict.failed = 0, f"routing failed: {cause}", True

    def cancel(self) -> None:
        if self.verdict:
            self._jobs.cancel(self.verdict.job)
            self.verdict = None


def _gist(text: str) -> list[str]:
    return [word for word in meant(text) if word != "please"]


def _checked(value: Any, parameter: Parameter) -> Any:
    """The value as the declared type, or None."""
    kind = parameter.type
    if kind in ("array", "object"):
        return value if isinstance(value, list if kind == "array" else dict) else None
    if kind == "boolean":
        return as_boolean(value)
    if isinstance(value, bool) or not isinstance(value, str | int | float):
        return None
    if kind == "string":
        text = str(value).strip()
        allowed = map(str, parameter.allowed_values or [text])
        return next((option for option in allowed if folded(option) == folded(text)), None) or None
    if (number := as_number(value)) is None or number.adjusted() > 100:
        return None
    return int(number) if number == int(number) else float(number) if kind == "number" else None
