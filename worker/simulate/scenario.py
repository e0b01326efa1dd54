"""Follows a script in virtual time, and checks what it expects."""

import time
from collections import Counter
from collections.abc import Iterator, Mapping
from functools import cache
from itertools import cycle
from pathlib import Path
from typing import Any

from worker.audio import codec
from worker.audio.files import read_audio
from worker.call import vocabulary as v
from worker.call.journal import Utterance
from worker.call.secrecy import UnknownOutcomeError
from worker.call.session import Session
from worker.call.words import folded
from worker.graph.agent import Agent
from worker.graph.messages import Phrase
from worker.simulate.asking import Ask
from worker.simulate.script import FAULTS, KEY_GAP_SECONDS, Action, Script
from worker.simulate.virtual import SECONDS_PER_WORD, VirtualCall

NO_INTENT, TOOL_FAILS = "nothing", "fails"
TIMER_TOLERANCE_SECONDS = 0.1


class ScenarioError(Exception):
    """The call did not go as the script expects."""


class Scenario(VirtualCall):
    def __init__(self, script: Script, agent: Agent, ask: Ask | None = None, has_model: bool = False) -> None:
        self._script, self._ask, self._uses_models = script, ask, has_model
        self._runs: Counter[str] = Counter()
        self._has_called = False
        # Only a model chooses tools, so a script that says which plays the model's part.
        has_model |= any("calls" in action.details for action in script.steps)
        self._details: Mapping[str, Any] = {}  # Of the latest input.
        self._spoke = False  # Since the caller last listened.
        self._input_at = 0  # In the journal's timeline.
        session = Session(agent, "scenario", script.variables, script.started_at or time.time(), has_model)
        session.secrecy.given = {}
        self._early_fault = ""
        try:
            super().__init__(session)
        except ScenarioError as error:
            self._early_fault = f"at the start: {error}"

    def follow(self) -> str:
        """Returns why the scenario fails, if it does."""
        if self._early_fault:
            return self._early_fault
        steps = list(enumerate(self._script.steps, 1))
        repeats = next((number for number, action in steps if action.verb == "repeat"), 0)
        for number, action in cycle(steps[: repeats - 1]) if repeats else steps:
            if repeats and self.session.ended:
                break
            try:
                self._take(action)
            except (ScenarioError, UnknownOutcomeError) as error:
                return f"step {number}: {error}"
        return ""

    def seconds_of(self, phrase: Phrase) -> float:
        return _seconds_of(phrase.file) if phrase.file else super().seconds_of(phrase)

    def obey(self, command: v.Command) -> list[v.Input]:
        if isinstance(command, v.Say | v.StopSpeaking):
            self._spoke = isinstance(command, v.Say)
        match command:
            case v.Job(id) if isinstance(command, FAULTS.get(self._details.get("fails", ""), ())):
                return [v.Failed(id, "the scenario says so")]
            case v.Route(id) if "means" in self._details:
                return [v.Routed(id, self._intent(), self._details.get("with", {}))]
            case v.CallTool(id, tool):
                return [self._response(id, tool)]
            case v.Generate(id) if not self._uses_models:
                return self._reply(command)
            case v.Retrieve(id) if not self._uses_models:
                return [v.Retrieved(id, [])]
            case v.Route() | v.Generate() | v.Retrieve():
                if not self._ask:
                    raise ScenarioError(f"{self.session.step.node.id!r} routes on a turn that has no `means`")
                return [answer for _, answer in self._ask(self.session.agent, command)]
        return super().obey(command)

    def _take(self, action: Action) -> None:
        if action.verb in ("press", "say", "event", "play"):
            self._give(action)
        elif action.verb == "hangup":
            self.feed(v.Disconnected())
        elif action.verb == "expect":
            self._settle(to_the_end="ended" in action.details)
            if faults := list(self._faults(action.details)):
                raise ScenarioError("; ".join(faults))
        elif action.verb == "wait":
            self._wait((action.seconds + (action.up_to or action.seconds)) / 2, action.details.get("into"))
        else:
            self.run(done=lambda: self._spoke)
            self._settle()
            self._spoke = False
            if action.verb == "silence":
                self._stay_silent(action.seconds)

    def _give(self, action: Action) -> None:
        session = self.session
        if session.ended:
            raise ScenarioError(f"the call had already ended ({session.end_reason})")
        self._details, self._input_at = action.details, len(session.journal.timeline)
        self._spoke, self._has_called = self._spoke and session.speaking, False
        if action.verb == "play":
            raise ScenarioError("no recogniser runs in virtual time, so give the words with say")
        if action.verb == "event":
            self.feed(v.EventReceived(action.text, action.details.get("with", {})))
        elif action.verb == "say":
            self.say(action.text, SECONDS_PER_WORD * len(action.text.split()))
        for number, key in enumerate(action.keys):
            self.run(until=self.now + KEY_GAP_SECONDS * bool(number))
            assert session.secrecy.given is not None
            session.secrecy.given[session.secrecy.presses + 1] = action.details.get("holds", {})
            self.feed(v.KeyPressed(key))

    def _settle(self, to_the_end: bool = False) -> None:
        since = len(self.session.journal.node_path) - 1
        self.run(done=lambda: not to_the_end and self.has_settled(since))

    def _wait(self, seconds: float, into: str | None) -> None:
        if into is not None:
            self.run(done=lambda: self.session.speaking and self.session.step.node.id == into)
            if self.session.ended:
                raise ScenarioError(f"the call ended ({self.session.end_reason}) before {into!r} spoke")
            seconds = min(seconds, (self._playing_until - self.now) / 2)
        self.run(until=self.now + max(0, seconds))

    def _stay_silent(self, expected: float) -> None:
        self._input_at, began = len(self.session.journal.timeline), self.now
        self.run(done=lambda: self._spoke)
        if expected and abs(self.now - began - expected) > TIMER_TOLERANCE_SECONDS:
            raise ScenarioError(f"the silence lasted {self.now - began:g} s, not {expected:g}")

    def _reply(self, job: v.Generate) -> list[v.Input]:
        wanted = self._details.get("calls")
        if not self._has_called and any(tool.name == wanted for tool in job.tools):
            self._has_called = True
            return [v.Chose(job.id, str(wanted), self._details.get("with", {})), v.Finished(job.id)]
        return [v.Generated(job.id, f"[{self.session.step.node.id} replies]"), v.Finished(job.id)]

    def _response(self, id: int, tool: str) -> v.Input:
        if (given := self._script.tools.get(tool)) is None:
            raise ScenarioError(f"{tool!r} runs, and real tools never do here; give its response under tools")
        self._runs[tool] += 1
        response = (
            given[min(self._runs[tool], len(given)) - 1] if isinstance(given, list) and given else given
        )
        return v.Failed(id, "the scenario says so") if response == TOOL_FAILS else v.Returned(id, response)

    def _intent(self) -> str | None:
        step, meant = self.session.step, _each(self._details["means"])
        for wanted in meant:
            for name, exit in step.intents.items():
                if wanted in (name, exit.edge.to_node_id):
                    return name
        if NO_INTENT not in meant:
            targets = ", ".join(exit.edge.to_node_id for exit in step.intents.values())
            raise ScenarioError(
                f"the intent edges of {step.node.id!r} lead to {targets}, not to {meant[0]!r}"
            )
        return None

    def _faults(self, expected: Mapping[str, Any]) -> Iterator[str]:
        result, since_input = self.session.outcome(), self.session.journal.timeline[self._input_at :]
        actual = {
            "node": self.session.step.node.id,
            "path": result["node_path"],
            "ended": result["end_reason"],
            "transferred_to": result["transferred_to"],
        }
        for name in (name for name in actual if actual[name] != expected.get(name, actual[name])):
            yield f"expected {name} {expected[name]!r}, but it is {actual[name]!r}"
        for name, value in expected.get("collected", {}).items():
            collected = result["node_extracted_data"].get(name)
            if collected != value and (collected is None or str(collected) != str(value)):
                yield f"expected {name} to be collected as {value!r}, but it is {collected!r}"
        heard = " ".join(e.text for e in since_input if isinstance(e, Utterance) and e.role == "agent")
        for name, wanted in (("heard", True), ("not_heard", False)):
            for text in _each(expected.get(name, [])):
                if (folded(text) in folded(heard)) != wanted:
                    yield f"expected {'' if wanted else 'not '}to hear {text!r}, but heard {heard!r}"


def _each(value: str | list[str]) -> list[str]:
    return [value] if isinstance(value, str) else value


@cache
def _seconds_of(file: Path) -> float:
    return len(read_audio(file)) / codec.RATE
