"""What a node says on this call, and what it asks of a language model."""

from collections.abc import Callable, Iterator
from itertools import groupby, islice

from worker.call.journal import Journal, Utterance
from worker.call.variables import Variables
from worker.call.vocabulary import Function, Generate, Intent, Job, Line, Route, Sampling
from worker.graph.agent import Step, recording
from worker.graph.messages import ONE_MOMENT, Phrase, base_language, compose, fill
from worker.graph.schema import Graph, Message
from worker.graph.tools import Tool, destination

REPLY_HISTORY, ROUTING_HISTORY = 50, 12

_STYLE = (
    "You are on a phone call. Write only the words to be spoken, in short plain sentences with no markup."
)
_ROUTING = (
    "You route a phone call, and never talk to the caller. Call the one function that the caller's latest "
    "message clearly fits. Take its arguments from what the caller said."
)
# Some servers carry on a conversation's last message if it is the assistant's, so it never is.
_OPENING, _GO_ON = "(The call has connected.)", "(Go on with your current task.)"
_SILENCE = "(The caller has said nothing. Ask again briefly, in other words.)"
_PASSAGES = "These passages from our documents may help. If they lack the answer, say that you do not know."

# Makes the job from its id and the passages that were retrieved for it.
Request = Callable[[int, list[str]], Job]


class Prompts:
    def __init__(self, graph: Graph, variables: Variables, journal: Journal, has_model: bool) -> None:
        self._graph, self._variables, self._journal, self.has_model = graph, variables, journal, has_model
        self.due_tool: Tool | None = None  # The node forces it, and it has yet to run on this visit.
        self.offers_tools = True

    def offered(self, step: Step) -> dict[str, Tool]:
        if self.due_tool:
            return {self.due_tool.name: self.due_tool}
        return {
            name: tool for name, tool in step.tools.items() if self.offers_tools and tool is not step.forced
        }

    def generates(self, step: Step) -> bool:
        return self.has_model and step.needs_model

    def of_node(self, step: Step) -> list[Phrase]:
        """What the node says without a model."""
        if step.recording:
            phrases = [recording(step)]
        elif step.needs_model and not (step.message or self.has_model):
            # Only virtual calls get here, since serve refuses such a graph.
            phrases = [Phrase(f"[prompt] {self._fill(step.node.prompt, step)}")]
        else:
            phrases = self.of_message(step.message, f"node {step.node.id!r}", step.node.fallback_message)
        return (
            phrases + self.announcement(step.forced_transfer, bool(phrases))
            if step.forced_transfer
            else phrases
        )

    def announcement(self, tool: Tool, has_spoken: bool) -> list[Phrase]:
        """A node that has said its piece needs no stock one."""
        return self.of_message(tool.announcement if has_spoken else tool.announcement_or_stock, tool.name)

    def destination(self, tool: Tool) -> str | None:
        return destination(fill(tool.number, self._variables.speakable)[0])

    def of_message(self, message: Message, owner: str, fallback: Message = "") -> list[Phrase]:
        phrases, missing = self._compose(message)
        for name in missing:
            why = "secret" if self._variables.is_secret(name) else "missing, blank or too long"
            self._journal.warn(f"The variable {name!r} is {why}, so {owner} could not say it.")
        return (missing and fallback and self.of_message(fallback, owner)) or phrases

    def welcome(self) -> list[Phrase]:
        return self.of_message(self._graph.agent_welcome_message, "the welcome")

    def farewell(self) -> list[Phrase]:
        return self.of_message(self._graph.task_config.call_hangup_message, "the farewell")

    def fixed_fallback(self, step: Step) -> list[Phrase]:
        """The node's fallback message, if it can be played while the voice is down."""
        phrases, missing = self._compose(step.message)
        return [] if missing or any(phrase.personal for phrase in phrases) else phrases

    def upcoming(self, step: Step) -> list[Phrase]:
        """Personal phrases that may be next, as far as their variables are known by now."""
        messages = (near.message for near in step.upcoming if not self.generates(near))
        return [phrase for message in messages for phrase in self._compose(message)[0] if phrase.personal]

    def reply(self, step: Step, words: str = "", after_silence: bool = False) -> Request:
        graph, node, language = self._graph, step.node, self._variables.language
        examples = node.examples if isinstance(node.examples, dict) else {"": node.examples}
        ours = [texts for code, texts in examples.items() if base_language(code) == base_language(language)]
        samples = [
            t for texts in ours or examples.values() for t in ([texts] if isinstance(texts, str) else texts)
        ]
        parts = [graph.agent_information, _STYLE, f"Your current task: {node.prompt}"]
        parts += ["\n".join(["Examples of the tone to use:", *samples])] if samples else []
        parts += ["The caller's language is {detected_language}."] if self._variables.knows_language else []
        history = self._history(REPLY_HISTORY, words)
        if after_silence or history[-1].role != "user":
            history.append(Line("user", _SILENCE if after_silence else _GO_ON))
        own = node.llm_config.model_dump(exclude_unset=True) if node.llm_config else {}
        names = ("model", "max_tokens", "temperature", "reasoning_effort")
        sampling = Sampling(*(own.get(name, getattr(graph, name)) for name in names))
        system, *turns = self._lines(parts, history, step)
        tools = [
            Function(n, self._fill(t.description, step), t.schema) for n, t in self.offered(step).items()
        ]
        sampling, must_choose = sampling._replace(model=sampling.model or graph.model), bool(self.due_tool)

        def request(id: int, passages: list[str]) -> Job:
            # After the filling in, so that a document's braces stay as they are.
            text = "\n\n".join([system.content, _PASSAGES, *passages] if passages else [system.content])
            return Generate(id, sampling, [Line("system", text), *turns], tools, must_choose)

        return request

    def routing(self, step: Step, words: str) -> Callable[[int], Job]:
        graph, node = self._graph, step.node
        parts = [graph.routing_instructions, _ROUTING]
        parts += [f"The agent's current task: {task}"] if (task := node.prompt or node.description) else []
        lines = self._lines(parts, self._history(ROUTING_HISTORY, words), step)
        intents = [
            Intent(name, self._fill(exit.edge.wording, step), exit.edge.declared)
            for name, exit in step.intents.items()
        ]
        effort = node.routing_reasoning_effort or graph.routing_reasoning_effort
        sampling = Sampling(step.routing_model, graph.routing_max_tokens, 0, effort)
        turn = words or self.last_turn()
        return lambda id: Route(id, sampling, lines, turn, intents)

    def last_turn(self) -> str:
        """What the caller said last, unless we have spoken since."""
        last = next((line for line in map(_line, self._said(without="tool")) if line), None)
        return last.content if last and last.role == "user" else ""

    def last_words(self) -> str:
        return next((said.text for said in self._said() if said.role == "caller"), "")

    def _said(self, without: str = "") -> Iterator[Utterance]:
        """Latest first."""
        return (e for e in reversed(self._journal.timeline) if isinstance(e, Utterance) and e.role != without)

    def _lines(self, instructions: list[str], history: list[Line], step: Step) -> list[Line]:
        system = Line("system", self._fill("\n\n".join(filter(None, instructions)), step))
        turns = groupby(history, lambda line: line.role)
        return [system, *(Line(role, " ".join(line.content for line in same)) for role, same in turns)]

    def _history(self, length: int, words: str) -> list[Line]:
        lines = list(islice(filter(None, map(_line, self._said())), length))[::-1] + (
            [Line("user", words)] if words else []
        )
        return lines if lines and lines[0].role == "user" else [Line("user", _OPENING), *lines]

    def _fill(self, text: str, step: Step) -> str:
        filled, missing = fill(text, self._variables.speakable)
        for name in missing:
            self._journal.warn(
                f"The variable {name!r} is missing or secret, so node {step.node.id!r} had NULL."
            )
        return filled

    def _compose(self, message: Message) -> tuple[list[Phrase], list[str]]:
        return compose(message, self._variables.language, self._variables.speakable)


def _line(said: Utterance) -> Line | None:
    if said.role == "agent":
        return Line("assistant", said.text) if not ONE_MOMENT.text.startswith(said.text) else None
    # Not as a tool's own message, which would tie the history to one server's way with call ids.
    tool = f"(Not the caller, but our system: your tool call {said.text})"
    text = {"caller": said.text, "keypad": f"dtmf_number: {said.text}", "tool": tool}.get(said.role)
    return Line("user", text) if text else None
