"""The state machine that decides a call.

`handle` takes one input and the time, and returns commands. The driver carries out all of them before it
hands over the next input, and sends `Tick` when `deadline` comes. Times are seconds since the call connected.

Each node goes ENTERED -> SPEAKING -> WAITING, and back to SPEAKING to repeat itself. Inputs only record what
happened; `_advance` then makes every move that needs no further input.
"""

from collections import deque
from collections.abc import Mapping
from datetime import UTC, datetime
from enum import Enum, auto
from math import inf
from typing import Any

from worker.call import vocabulary as v
from worker.call.events import Events
from worker.call.journal import SECRET, Decision, Journal, Utterance
from worker.call.keypad import Entry, Keypad
from worker.call.playback import Playback
from worker.call.position import Position
from worker.call.prompts import Prompts
from worker.call.silence import Silence
from worker.call.variables import Variables
from worker.graph.agent import Agent, Exit, Step


class Phase(Enum):
    ENTERED = auto()
    SPEAKING = auto()
    WAITING = auto()
    LEAVING = auto()  # We have given up on the call, and are saying so.
    ENDED = auto()


class Session:
    def __init__(self, agent: Agent, run_id: str, parameters: Mapping[str, Any], started_at: float) -> None:
        self.agent, self.run_id, self.started_at = agent, run_id, started_at
        self.journal = Journal()
        self.phase = Phase.ENTERED
        self.end_reason: str | None = None
        self.now = 0.0
        self._commands: list[v.Command] = []
        self._variables = Variables(agent, run_id, parameters)
        self._position = Position(agent, self._variables, self.journal)
        self._prompts = Prompts(self._variables, self.journal)
        self._events = Events(self._variables, self.journal)
        self._playback = Playback(self._commands, self.journal)
        self._keypad = Keypad()
        self._silence = Silence()
        self._keys: deque[str] = deque()  # Pressed, but not yet given to a node.
        self._caused_at = 0.0  # When the input that the next decision answers arrived.

    @property
    def step(self) -> Step:
        return self._position.step

    @property
    def ended(self) -> bool:
        return self.phase is Phase.ENDED

    @property
    def deadline(self) -> float:
        if self.phase in (Phase.LEAVING, Phase.ENDED):
            return self._playback.deadline
        limit = self.agent.graph.task_config.call_terminate
        return min(limit, self._playback.deadline, self._keypad.deadline, self._silence_deadline)

    @property
    def awaits_caller(self) -> bool:
        """Whether we have said all we had to, and the caller is not part-way through an entry."""
        return self.phase is Phase.WAITING and not self._keypad.typing

    @property
    def _silence_deadline(self) -> float:
        return self._silence.deadline(self.step.silence_seconds) if self.awaits_caller else inf

    def handle(self, fact: v.Input, now: float) -> list[v.Command]:
        if self.ended:
            return []
        self.now = self._caused_at = now
        self._variables.epoch_seconds = self.started_at + now
        protected = self.phase is Phase.LEAVING or (self._playback.busy and self.step.protected)
        match fact:
            case v.Sent(id, seconds):
                self._playback.sent(id, seconds, now)
            case v.Played(id):
                self._playback.played(id, now)
            case v.VoiceFailed(id):
                self._playback.failed(id, now)
            case v.KeyPressed(key) if not protected and not self._keypad.swallows(key, now):
                self._playback.stop(now)
                self._position.note_input()
                self._keys.append(key)
            case v.SpeechStarted():
                self._silence.speech_started(now)
            case v.SpeechEnded():
                self._silence.speech_ended(now)
            case v.Transcribed(text) if text.strip() and self.step.hears_words and not protected:
                self._playback.stop(now)
                self._take_words(text.strip())
            case v.EventReceived():
                self._events.receive(fact, self.step.node.id, now)
            case v.Tick():
                self._time_out()
            case v.Connected():
                self._start()
            case v.Disconnected(reason):
                self._hang_up(self.end_reason or reason)
        while self._advance():
            pass
        commands = self._commands.copy()
        self._commands.clear()
        return commands

    def abort(self, end_reason: str) -> None:
        """Ends a call whose state can no longer be trusted, running none of its logic."""
        self.phase, self.end_reason = Phase.ENDED, end_reason

    def result(self) -> dict[str, Any]:
        started = datetime.fromtimestamp(self.started_at, UTC).isoformat(timespec="milliseconds")
        journal, first_audio_at = self.journal, self.journal.first_audio_at
        return {
            "run_id": self.run_id,
            "agent": self.agent.name,
            "node_path": journal.node_path.copy(),
            "node_extracted_data": self._variables.extracted,
            "end_reason": self.end_reason if self.ended else None,
            "transcript": journal.as_json(Utterance),
            "decisions": journal.as_json(Decision),
            "timings": {
                "started_at": started,
                "duration_seconds": round(self.now, 3),
                "first_audio_ms": None if first_audio_at is None else round(first_audio_at * 1000, 1),
                "caller_speech_seconds": round(self._silence.spoken_seconds(self.now), 3),
            },
            "warnings": journal.warnings.copy(),
        }

    def _start(self) -> None:
        self._position.enter(self.step.node.id, self.now)
        welcome = self._prompts.of_message(self.agent.graph.agent_welcome_message, "the welcome")
        self._playback.say(welcome, self.step.node.id, self.now)
        # The welcome stands in for an LLM node's opening, and intent edges need the caller to speak first.
        if (welcome and self.step.node.node_type == "llm") or (self.step.is_router and self.step.converses):
            self.phase = Phase.SPEAKING

    def _advance(self) -> bool:
        """Makes one move, if there is one to make."""
        step, speaking = self.step, self._playback.busy
        waiting = step.waits or self.phase is Phase.WAITING
        if self.ended or (self.phase is Phase.LEAVING and speaking):
            return False
        if self.phase is Phase.LEAVING:
            self._hang_up(self.end_reason or "completed")
        elif self.phase is Phase.ENTERED:
            self._open()
        elif event := self._events.take(step, speaking, waiting):
            self._take_event(*event)
        elif self._keys and (waiting or step.has_keypad):
            self._take_entry(self._keypad.press(self._keys.popleft(), step, self.now))
        elif self.phase is Phase.SPEAKING and not speaking and not self._keypad.typing:
            self._finish_speaking()
        else:
            return False
        return True

    def _open(self) -> None:
        if self.step.is_router:
            self._follow_rule("router")
            return
        if self.step.protected or self._position.is_revisit:
            self._keys.clear()
        self.phase = Phase.SPEAKING
        if not self._keys:
            self._speak()

    def _speak(self) -> None:
        self.phase = Phase.SPEAKING
        self._playback.say(self._prompts.of_node(self.step), self.step.node.id, self.now)
        if upcoming := self._prompts.upcoming(self.step):
            self._commands.append(v.Prepare(upcoming))

    def _finish_speaking(self) -> None:
        self.phase = Phase.WAITING
        self._silence.restart(self.now)
        self._keypad.stop_flushing()
        if self.step.closing:
            self._hang_up("completed")
        elif not (self.step.waits or self.step.is_router or self._follow_rule("heard")):
            self._decide("stay", "heard, and no rule holds")

    def _time_out(self) -> None:
        if self.now < self.deadline:
            return
        if self.now >= self._playback.deadline:
            self._playback.time_out(self.now)
        elif self.now >= self.agent.graph.task_config.call_terminate:
            self._give_up("max_duration", "call_terminate has passed")
        elif self._keypad.typing:
            self._caused_at = self._keypad.pressed_at
            self._take_entry(self._keypad.finish(self.step, self.now))
        else:
            may_repeat = self._position.count_silence()
            if self.step.node.repeat_after_silence_seconds:
                self._retry("silence", may_repeat, "silence")
            elif not (self.step.advances and self._follow_rule("silence")):
                self._give_up("silence", "hangup_after_silence has passed")

    def _take_event(self, name: str, arrived_at: float) -> None:
        self._caused_at = arrived_at
        if exit := self.step.events.get(name):
            self._playback.stop(self.now)
            self._keys.clear()  # They answer a node that the call is leaving.
            self._position.note_input()
            self._move(exit, "event", f"event {name!r}")
        else:
            self._decide("stay", f"no edge takes the event {name!r}")

    def _take_words(self, text: str) -> None:
        self._keypad.discard()
        self._note("caller", text)
        self._position.count_turn()
        self._answer_turn("caller's turn")

    def _take_entry(self, entry: Entry | None) -> None:
        if entry is None:
            return
        if entry.kind == "number":
            self._take_words(f"dtmf_number: {entry.keys}")
            return
        form, name = self.step.node.collect_digits, entry.keys if entry.kind == "named" else entry.kind
        secret = form is not None and self._variables.is_secret(form.variable) and entry.kind != "named"
        self._note("keypad", SECRET if secret else entry.keys)
        self._variables.built_in["_last_event"] = f"dtmf:{name}"
        if not secret:
            self._variables.built_in["_last_key"] = entry.keys
        if form and entry.kind == "collected":
            self._variables.collect(form.variable, entry.keys)
        self._keys.extendleft(reversed(entry.rest))
        if entry.kind == "invalid":
            self._keys.clear()
        may_repeat = self._position.count_turn(invalid=entry.kind == "invalid")
        cause = f"key {name}" if entry.kind == "named" else f"{name} entry"
        if exit := self.step.keys.get(name):
            self._move(exit, "keypad", cause)
        elif entry.kind == "invalid":
            self._retry(cause, may_repeat, "invalid_input")
        else:
            self._answer_turn(cause)

    def _answer_turn(self, cause: str) -> None:
        if not self._follow_rule(cause):
            self._decide("stay", f"{cause}, and no rule holds")
            self._speak()

    def _retry(self, cause: str, may_repeat: bool, end_reason: str) -> None:
        """After silence or a wrong key. The unconditional edge is kept for when the repeats run out."""
        if self._follow_rule(cause, unconditional=False):
            return
        if may_repeat:
            self._decide("stay", f"{cause}, so the node repeats")
            self._speak()
        elif not self._follow_rule(cause := f"{cause}, and no repeats are left"):
            self._give_up(end_reason, cause)

    def _follow_rule(self, cause: str, unconditional: bool = True) -> bool:
        if chosen := self._position.choose(unconditional):
            exit, rule = chosen
            self._move(exit, exit.edge.condition_type, f"{cause}; {rule}")
        return chosen is not None

    def _move(self, exit: Exit, kind: str, reason: str) -> None:
        origin, target = self.step.node.id, exit.edge.to_node_id
        self._keypad.discard()
        if self._position.enter(target, self.now):
            self.phase = Phase.ENTERED
            self.journal.timeline.append(
                Decision(
                    self.now, origin, kind, reason, self._latency_ms, target, exit.number, exit.is_global
                )
            )
        else:
            end_reason = "silence" if self._position.has_timed_out else "graph_loop"
            self._give_up(end_reason, f"the call keeps returning to {target!r} with no input")

    def _give_up(self, end_reason: str, cause: str) -> None:
        self._playback.stop(self.now)
        self._decide("end", cause)
        self.phase, self.end_reason = Phase.LEAVING, end_reason
        farewell = self._prompts.of_message(self.agent.graph.task_config.call_hangup_message, "the farewell")
        self._playback.say(farewell, self.step.node.id, self.now)

    def _hang_up(self, end_reason: str) -> None:
        self._playback.stop(self.now)
        self.phase, self.end_reason = Phase.ENDED, end_reason
        self._commands.append(v.HangUp(end_reason))

    def _decide(self, kind: str, reason: str) -> None:
        self.journal.timeline.append(Decision(self.now, self.step.node.id, kind, reason, self._latency_ms))

    def _note(self, role: str, text: str) -> None:
        self.journal.timeline.append(Utterance(self.now, role, self.step.node.id, text))

    @property
    def _latency_ms(self) -> float:
        return round((self.now - self._caused_at) * 1000, 1)
