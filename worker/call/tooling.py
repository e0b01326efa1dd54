"""HTTP tools. One runs at a time, nothing that the caller does cancels it, and its result always lands."""

import json
from typing import Any

from worker.call.course import Course, Phase
from worker.call.jobs import TOOL_SECONDS, Jobs
from worker.call.journal import Journal
from worker.call.prompts import Prompts
from worker.call.speaker import Speaker
from worker.call.turns import Turns
from worker.call.variables import Variables
from worker.call.vocabulary import CallTool
from worker.graph.messages import TROUBLE, placeholders
from worker.graph.schema import TOOL_FAILED
from worker.graph.tools import Tool

# How many a model may run before it has to say something.
MAX_IN_A_ROW = 4
MAX_TOLD_CHARACTERS = 4000


class Tooling:
    def __init__(
        self,
        course: Course,
        speaker: Speaker,
        prompts: Prompts,
        turns: Turns,
        variables: Variables,
        jobs: Jobs,
        journal: Journal,
    ) -> None:
        self._course, self._speaker, self._prompts, self._turns = course, speaker, prompts, turns
        self._variables, self._jobs, self._journal = variables, jobs, journal
        self.job = 0
        self.routes_next = False  # The node is to route as soon as it has been heard.
        self._name = self._request = ""
        self._is_forced = self._has_failed = False
        self._unheard: list[str] = []  # The requests since the caller last heard a reply out.

    def enter(self) -> None:
        self.routes_next, self._prompts.due_tool, self._prompts.offers_tools = False, None, True
        self._unheard.clear()

    def open(self) -> bool:
        """Returns whether the node's tool has begun, in place of its speech."""
        step, prompts = self._course.step, self._prompts
        if not (tool := step.forced) or tool.kind != "http":
            return False
        prompts.due_tool = tool
        if prompts.generates(step) and tool.schema["properties"]:
            return False  # The model is to give the arguments.
        phrases = prompts.announcement(tool, False) + ([] if self._speaks_after else prompts.of_node(step))
        self._speaker.playback.say([] if self._course.keys else phrases, step.node.id, self._course.now)
        self._run(tool, {})
        return True

    def advance(self) -> bool:
        """Makes one move, if there is one to make."""
        course, choice = self._course, self._speaker.reply.chosen
        if course.phase is Phase.WORKING:
            if is_over := not (self.job or self._speaker.busy):
                self._conclude()
            return is_over
        if choice and (tool := course.step.tools[choice.tool]).kind == "http":
            self._speaker.reply.chosen = None
            self._run(
                tool, {name: x for name, x in choice.arguments.items() if name in tool.schema["properties"]}
            )
            return True
        if (due := self._prompts.due_tool) and course.phase is Phase.SPEAKING and not self._speaker.busy:
            self._run(due, {})  # The model gave no arguments, so the variables will have to do.
            return True
        return False

    def heard_out(self) -> bool:
        """Returns whether the node has been left."""
        routes, self.routes_next, self._prompts.offers_tools = self.routes_next, False, True
        self._unheard.clear()
        return routes and self._course.follow_rule(f"{self._name} returned")

    def returned(self, response: Any) -> None:
        shown = self._variables.take_response(self._name, response)
        self._land(f"returned {json.dumps(shown, ensure_ascii=False):.{MAX_TOLD_CHARACTERS}}", False)

    def failed(self, cause: str) -> None:
        self._journal.warn(f"The tool {self._name!r} failed on node {self._course.step.node.id!r}: {cause}.")
        self._land(f"failed: {cause}", True)

    @property
    def _speaks_after(self) -> bool:
        """A message with variables in it may want the response."""
        step = self._course.step
        return step.needs_model or bool(placeholders(step.message))

    def _run(self, tool: Tool, arguments: dict[str, Any]) -> None:
        course, prompts = self._course, self._prompts
        self._name = tool.name
        self._request = f"{tool.name} {json.dumps(arguments, ensure_ascii=False, sort_keys=True)}"
        self._is_forced, self._has_failed = prompts.due_tool is tool, False
        course.phase, course.caused_at, prompts.due_tool = Phase.WORKING, course.now, None
        is_repeat = self._request in self._unheard
        self._unheard.append(self._request)
        prompts.offers_tools = not is_repeat and len(self._unheard) < MAX_IN_A_ROW
        if not is_repeat:  # If it is, the model has the result, and must now say something.
            self._variables.forget_response(tool.name)
            names = dict.fromkeys([*tool.params.uses, *tool.schema["properties"], *tool.withheld])
            values = self._variables.fit_to_log([name for name in names if name not in arguments])
            request = tool.name, tool.params.digest, arguments, values
            self.job = self._jobs.start(lambda id: CallTool(id, *request), course.now + TOOL_SECONDS)

    def _land(self, outcome: str, has_failed: bool) -> None:
        self._jobs.finish(self.job)
        self.job, self._has_failed = 0, has_failed
        self._course.note("tool", f"{self._request} {outcome}")

    def _conclude(self) -> None:
        course, step = self._course, self._course.step
        if self._has_failed and course.follow_own_event(TOOL_FAILED):
            course.keys.clear()
        elif self._prompts.generates(step) and self._is_forced and not self._has_failed:
            self._turns.answer(f"{self._name} returned")
        elif self._prompts.generates(step):
            course.phase = Phase.INTERRUPTED  # It replies, after taking whatever was said meanwhile.
        elif self._has_failed:  # Any other edge would go on as though it had worked.
            course.give_up(TOOL_FAILED, f"no edge takes the event {TOOL_FAILED!r}", [TROUBLE])
        else:
            self.routes_next, course.phase = True, Phase.SPEAKING
            if self._speaks_after:
                course.speak()
