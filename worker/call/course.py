"""Where a call goes next: along an edge, round the same node again, or to its end.

Each node goes ENTERED -> SPEAKING -> WAITING, and back to SPEAKING to repeat itself.
"""

from collections import deque
from collections.abc import Sequence
from enum import Enum, auto

from worker.call.journal import Decision, Journal, Utterance
from worker.call.position import Position
from worker.call.prompts import Prompts
from worker.call.secrecy import Press
from worker.call.speaker import Speaker
from worker.graph.agent import Exit, Step
from worker.graph.messages import Phrase


class Phase(Enum):
    ENTERED = auto()
    SPEAKING = auto()
    INTERRUPTED = auto()  # Waiting, but the node must speak again if the interruption comes to nothing.
    WAITING = auto()
    SCREENING = auto()  # Silent, until machine detection answers or a machine's greeting ends.
    WORKING = auto()  # A tool is running. What the caller does waits for it.
    TRANSFERRING = auto()
    LEAVING = auto()  # We have given up on the call, and are saying so.
    ENDED = auto()


class Course:
    def __init__(self, position: Position, speaker: Speaker, prompts: Prompts, journal: Journal) -> None:
        self.position, self._speaker, self._prompts, self._journal = position, speaker, prompts, journal
        self.phase = Phase.ENTERED
        self.end_reason: str | None = None
        self.keys: deque[Press] = deque()  # Pressed, but not yet given to a node.
        # The stream has closed with a tool or transfer unanswered. A carrier that takes a call closes it too.
        self.line_is_gone = False
        self.now = 0.0
        self.caused_at = 0.0  # When the input that the next decision answers arrived.

    @property
    def step(self) -> Step:
        return self.position.step

    def speak(self, after_silence: bool = False) -> None:
        self.phase = Phase.SPEAKING
        if self.keys:  # The caller has typed ahead of this prompt.
            self._speaker.reply.cancel()
        else:
            self._speaker.speak(self.step, self.now, after_silence)

    def retry(self, cause: str, may_repeat: bool, end_reason: str) -> None:
        """After silence or unusable input. The unconditional edge is kept for when the repeats run out."""
        if self.follow_rule(cause, unconditional=False):
            return
        if may_repeat:
            self.decide("stay", f"{cause}, so the node repeats")
            self.speak(after_silence=end_reason == "silence")
        elif not self.follow_rule(cause := f"{cause}, and no repeats are left"):
            self._leave(end_reason, cause)

    def follow_rule(self, cause: str, unconditional: bool = True) -> bool:
        if chosen := self.position.choose(unconditional):
            exit, rule = chosen
            self.move(exit, exit.edge.condition_type, f"{cause}; {rule}")
        return chosen is not None

    def follow_own_event(self, name: str) -> bool:
        if exit := self.position.own_event(name):
            self.move(exit, "event", f"event {name!r}")
        return exit is not None

    def move(self, exit: Exit, kind: str, reason: str) -> None:
        origin, target = self.step.node.id, exit.edge.to_node_id
        self._speaker.reply.cancel()
        if self.position.enter(target, self.now):
            self.phase = Phase.ENTERED
            caption = f" [{exit.edge.caption}]" if exit.edge.caption else ""
            decision = self._decision(origin, kind, reason + caption)
            decision.to_node_id = target
            decision.edge_index, decision.global_edge = exit.number, exit.is_global
        else:
            end_reason = "silence" if self.position.has_timed_out else "graph_loop"
            self.give_up(end_reason, f"the call keeps returning to {target!r} with no input")

    def give_up(self, end_reason: str, cause: str, excuse: Sequence[Phrase] = ()) -> None:
        self._speaker.stop(self.now)
        self._leave(end_reason, cause, excuse)

    def _leave(self, end_reason: str, cause: str, excuse: Sequence[Phrase] = ()) -> None:
        self._speaker.reply.cancel()
        self.decide("end", cause)
        self.phase, self.end_reason = Phase.LEAVING, end_reason
        self._speaker.playback.say([*excuse, *self._prompts.farewell()], self.step.node.id, self.now)

    def decide(self, kind: str, reason: str) -> None:
        self._decision(self.step.node.id, kind, reason)

    def note(self, role: str, text: str) -> None:
        if text:
            self._journal.timeline.append(Utterance(self.now, role, self.step.node.id, text))

    def _decision(self, node_id: str, kind: str, reason: str) -> Decision:
        latency_ms = round((self.now - self.caused_at) * 1000, 1)
        decision = Decision(self.now, node_id, kind, reason, latency_ms, unmet=self.position.take_unmet())
        self._journal.timeline.append(decision)
        return decision
