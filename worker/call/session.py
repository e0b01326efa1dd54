"""The state machine that decides a call.

`handle` takes one input and the time, and returns commands. The driver carries out all of them before it
hands over the next input, and sends `Tick` when `deadline` comes. Times are seconds since the call connected.

Inputs only record what happened; `_advance` then makes every move that needs no further input.
"""

from collections.abc import Mapping
from datetime import UTC, datetime
from math import inf
from typing import Any

from worker.call import vocabulary as v
from worker.call.course import Course, Phase
from worker.call.entries import Entries
from worker.call.events import Events
from worker.call.handover import Handover
from worker.call.hearing import Hearing
from worker.call.jobs import Jobs
from worker.call.journal import Decision, Journal, Utterance
from worker.call.keypad import Keypad
from worker.call.opening import Opening
from worker.call.patience import Patience
from worker.call.position import Position
from worker.call.prompts import Prompts
from worker.call.routing import Routing
from worker.call.secrecy import Secrecy
from worker.call.silence import Silence
from worker.call.speaker import Speaker
from worker.call.tooling import Tooling
from worker.call.turns import Turns
from worker.call.variables import Variables
from worker.graph.agent import Agent, Step
from worker.graph.messages import Phrase
from worker.graph.schema import ENDPOINTING_MS, TRANSFER_FAILED, VOICEMAIL

# A word or two is too little to tell a language by.
MIN_WORDS_FOR_LANGUAGE = 3
# In these, nothing that the caller says or presses counts.
_DEAF = (Phase.LEAVING, Phase.TRANSFERRING, Phase.SCREENING)
# In these, the call's own timers wait for what is under way.
_COMMITTED = (Phase.LEAVING, Phase.TRANSFERRING, Phase.WORKING, Phase.ENDED)
_UNPROMPTED = (v.Tick, v.EventReceived, v.Screened)


class Session:
    def __init__(
        self,
        agent: Agent,
        run_id: str,
        parameters: Mapping[str, Any],
        started_at: float,
        has_model: bool = False,
    ) -> None:
        self.agent, self.run_id, self.started_at = agent, run_id, started_at
        self.parameters, self.has_model = parameters, has_model
        journal, secrecy = self.journal, self.secrecy = Journal(), Secrecy()
        jobs = self._jobs = Jobs()
        variables = self._variables = Variables(agent, run_id, parameters)
        prompts = self._prompts = Prompts(agent.graph, variables, journal, has_model)
        speaker = self._speaker = Speaker(jobs, prompts, journal)
        self._position = Position(agent, variables, journal, secrecy)
        self._course = Course(self._position, speaker, prompts, journal)
        self._hearing = Hearing(jobs, speaker.playback)
        self._routing = Routing(jobs, prompts)
        self._turns = Turns(self._course, self._hearing, self._routing, speaker, variables, journal)
        self._events = Events(variables, journal)
        self._keypad = Keypad(secrecy)
        self._entries = Entries(self._course, self._keypad, self._turns, self._routing, speaker, variables)
        self._silence = Silence()
        transcriber = agent.graph.transcriber
        self._patience = Patience((transcriber.endpointing if transcriber else ENDPOINTING_MS) / 1000)
        self._opening = Opening(self._course, speaker, prompts, self._silence)
        self._handover = Handover(self._course, speaker, prompts, jobs, journal)
        self._tooling = Tooling(self._course, speaker, prompts, self._turns, variables, jobs, journal)
        self.variable, self.has_room_for = variables.get, self._events.has_room_for

    @property
    def step(self) -> Step:
        return self._position.step

    @property
    def now(self) -> float:
        return self._course.now

    @property
    def language(self) -> str:
        return self._variables.language

    @property
    def ended(self) -> bool:
        return self._course.phase is Phase.ENDED

    @property
    def end_reason(self) -> str | None:
        return self._course.end_reason if self.ended else None

    @property
    def deadline(self) -> float:
        ours = min(self._speaker.playback.deadline, self._patience.deadline, self._jobs.deadline)
        if self._course.phase in _COMMITTED or self._course.line_is_gone:
            return ours
        waits = ours, self._turns.deadline, self._keypad.deadline
        timers = self.agent.graph.task_config.call_terminate, self._silence_deadline, self._opening.deadline
        return min(*timers, *waits)

    @property
    def speaking(self) -> bool:
        """Whether there is something that we have yet to finish saying."""
        return self._speaker.busy

    @property
    def is_working(self) -> bool:
        """Whether a tool or a transfer is under way."""
        return self._course.phase in (Phase.TRANSFERRING, Phase.WORKING)

    @property
    def is_beyond_events(self) -> bool:
        return self._course.phase in (Phase.LEAVING, Phase.ENDED) or self._course.line_is_gone

    @property
    def awaits_caller(self) -> bool:
        """Whether we have said all we had to, and the caller is not part-way through a turn."""
        return self._course.phase is Phase.WAITING and not (self._keypad.typing or self._turns.active)

    @property
    def _keeps_caller_waiting(self) -> bool:
        is_unheard = self._course.phase in (Phase.SCREENING, Phase.ENDED) or self._course.line_is_gone
        return not (is_unheard or self.awaits_caller or self._keypad.typing or self._hearing.has_floor)

    @property
    def _silence_deadline(self) -> float:
        return self._silence.deadline(self.step.silence_seconds) if self.awaits_caller else inf

    def handle(self, fact: v.Input, now: float) -> list[v.Command]:
        if self.ended or (isinstance(fact, v.Answer) and fact.id not in self._jobs.deadlines):
            return []
        self._course.now = self._course.caused_at = now
        self._variables.epoch_seconds = self.started_at + now
        if isinstance(fact, _UNPROMPTED) and (self.awaits_caller or self._course.phase is Phase.SCREENING):
            self._patience.restart(now)
        self._record(fact, now)
        while self._advance():
            pass
        if self._speaker.playback.audible or not self._keeps_caller_waiting:
            self._patience.deadline = inf
        else:
            self._patience.wait(self._speaker.playback.ends_at, now)
        commands, self._jobs.commands = self._jobs.commands, []
        return commands

    def seconds_left(self, job: int) -> float | None:
        """How long a job has for its next answer, or None if no more is wanted."""
        return self._jobs.deadlines[job] - self.now if job in self._jobs.deadlines else None

    def abort(self, end_reason: str) -> None:
        """Ends a call whose state can no longer be trusted, running none of its logic."""
        self._course.phase, self._course.end_reason = Phase.ENDED, end_reason

    def outcome(self) -> dict[str, Any]:
        """The part of the result that is quick to give."""
        return {
            "run_id": self.run_id,
            "agent": self.agent.name,
            "node_path": self.journal.node_path.copy(),
            "node_extracted_data": self._variables.extracted,
            "end_reason": self.end_reason,
            "transferred_to": self._handover.number if self.end_reason == "transferred" else None,
        }

    def result(self) -> dict[str, Any]:
        started = datetime.fromtimestamp(self.started_at, UTC).isoformat(timespec="milliseconds")
        journal, first_audio_at = self.journal, self.journal.first_audio_at
        return self.outcome() | {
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

    def _record(self, fact: v.Input, now: float) -> None:
        match fact:
            case v.Answer():
                self._record_answer(fact, now)
            case v.Played(id):
                self._speaker.playback.played(id, now)
            case v.KeyPressed(key):
                press = self.secrecy.press(key)
                self._patience.restart(now)
                if self._course.phase not in _DEAF:
                    self._entries.pressed(press)
                self._opening.meet_person()  # Machines press no keys.
            case v.SpeechStarted():
                self._silence.speech_started(now)
                self._patience.speech_started()
                listening = self.step.hears_words and self._course.phase not in _DEAF
                self._hearing.started(listening and not self._keypad.typing, self._speaker.busy, now)
            case v.SpeechPaused():
                self._hearing.paused(now)
            case v.SpeechEnded():
                self._silence.speech_ended(now)
                self._patience.speech_ended(now)
                self._hearing.ended(now)
            case v.EventReceived(name) if name == VOICEMAIL:
                self._record_machine()
            case v.Screened():
                self._opening.meet_person()
            case v.EventReceived():
                self._events.receive(fact, self.step.node.id, now)
            case v.Tick() if now >= self.deadline:
                self._time_out(now)
            case v.Connected(screen_seconds):
                self._opening.connect(screen_seconds)
            case v.Disconnected("caller_hung_up") if self._handover.job or self._tooling.job:
                self._course.line_is_gone = True
                self._speaker.stop(now)
            case v.Disconnected(reason, cause):
                if cause:
                    self.journal.warn(cause)
                self._hang_up(self._course.end_reason or reason)

    def _record_answer(self, answer: v.Answer, now: float) -> None:
        playback, reply = self._speaker.playback, self._speaker.reply
        match answer:
            case v.Sent(_, seconds, whole):
                playback.sent(seconds, whole, now)
                self._hearing.question_audible(now)
            case v.Sending():
                playback.sending(now)
                self._hearing.question_audible(now)
            case v.Transcribed(id, text, language, sure):
                self._hearing.transcribed(id, text, sure, now)
                if language and len(text.split()) >= MIN_WORDS_FOR_LANGUAGE:
                    self._variables.set_language(language)
            case v.Routed():
                self._routing.routed(answer, self.step)
            case v.Generated(_, sentence):
                reply.generated(Phrase(sentence, self._variables.language, personal=True), now)
            case v.Chose():
                self._speaker.chose(answer, self.step, now)
            case v.Retrieved(id, passages):
                self._speaker.retrieved(id, passages, "", self.step, now)
            case v.Returned(_, response):
                self._tooling.returned(response)
            case v.Failed(id, cause) if id == self._tooling.job:
                self._tooling.failed(cause)
            case v.Transferred(id):
                self._jobs.finish(id)
                self._hang_up("transferred")
            case v.Failed(id, cause) if id == self._handover.job:
                self._jobs.finish(id)
                self._handover.failed(cause)
            case v.Finished(id):
                reply.finished(id)
            case v.Failed(id, cause):
                self._jobs.finish(id)
                playback.failed(id, cause, now)
                reply.finished(id, cause)
                self._routing.failed(id, cause)
                self._speaker.retrieved(id, [], cause, self.step, now)
                if self._hearing.transcribed(id, None, False, now):
                    self.journal.warn(f"The recogniser failed: {cause}.")

    def _record_machine(self) -> None:
        course = self._course
        if self._opening.found_machine or course.phase in (Phase.LEAVING, Phase.TRANSFERRING):
            return
        self._speaker.stop(self.now)
        self._turns.abandon()
        self._keypad.discard()
        course.keys.clear()
        self._opening.machine_awaits_tool = bool(self._tooling.job)
        if not (self._tooling.job or self._opening.meet_machine()):
            self._hang_up(VOICEMAIL)

    def _advance(self) -> bool:
        """Makes one move, if there is one to make."""
        course, step, speaking = self._course, self.step, self._speaker.busy
        waiting = step.waits or step.is_router or course.phase is Phase.WAITING
        if course.line_is_gone and not (self.ended or self._handover.job or self._tooling.job):
            self._hang_up("caller_hung_up")
        is_held = course.phase in _DEAF and (speaking or course.phase is not Phase.LEAVING)
        if self.ended or course.line_is_gone or is_held:
            return False
        if self._opening.machine_awaits_tool and not self._tooling.job:
            self._record_machine()
        elif course.phase is Phase.LEAVING:
            self._hang_up(course.end_reason or "completed")
        elif course.phase is Phase.ENTERED and self.now >= self.agent.graph.task_config.call_terminate:
            self._run_out_of_time()  # Its timer waits for a tool, and tools can follow one another for ever.
        elif course.phase is Phase.ENTERED:
            self._open()
        elif (has_moved := self._tooling.advance()) or course.phase is Phase.WORKING:
            return has_moved
        elif self._tooling.routes_next:  # No key or event may get past the rules on a tool's response.
            if speaking:
                return False
            self._finish_speaking()
        elif course.phase is Phase.SPEAKING and not speaking and self._handover.begin():
            self._turns.abandon()
        elif event := self._events.take(step, speaking or self._turns.active, waiting and not step.is_router):
            self._take_event(*event)
        elif course.keys and (waiting or step.has_keypad) and not self._routing.verdict:
            self._entries.give_next_key()
        elif self._keypad.typing:
            return False
        elif course.phase is Phase.SPEAKING and not speaking:
            self._finish_speaking()
        else:
            return self._turns.advance()
        return True

    def _open(self) -> None:
        course, step = self._course, self.step
        self._keypad.discard()
        self._handover.is_apologising = False
        self._tooling.enter()
        if not step.is_router:
            if step.protected or self._position.is_revisit:
                course.keys.clear()
            if not step.hears_words:
                self._turns.abandon()
            if not self._tooling.open():
                course.speak()
        elif step.intents and self._prompts.last_turn() and not self._speaker.busy:
            self._turns.answer("router")
        elif not course.follow_rule("router", unconditional=not step.intents):
            course.phase = Phase.SPEAKING  # Its intent edges need the caller to say something.

    def _finish_speaking(self) -> None:
        course = self._course
        course.phase = Phase.WAITING
        self._silence.restart(self.now)
        self._keypad.stop_flushing()
        self._hearing.question_audible(self.now)
        self._hearing.forget_nods(self.now)
        has_apologised, self._handover.is_apologising = self._handover.is_apologising, False
        if self._tooling.heard_out():
            return
        if self.step.closing or self._speaker.reply.chosen:  # The one tool that is left by now is `end_call`.
            ending = VOICEMAIL if self._opening.found_machine else "completed"
            self._hang_up(TRANSFER_FAILED if has_apologised else ending)
        elif not (self.step.waits or self.step.is_router or course.follow_rule("heard")):
            course.decide("stay", "heard, and no rule holds")

    def _time_out(self, now: float) -> None:
        course = self._course
        if now >= self._jobs.deadline:
            self._record_answer(v.Failed(self._jobs.cancel_most_overdue(), "it was late"), now)
        elif now >= self._speaker.playback.deadline:
            self._speaker.playback.time_out(now)
        elif now >= self._patience.deadline:
            self._patience.asked(now)
            self._speaker.playback.ask_for_a_moment(self.step.node.id, now)
        elif now >= self.agent.graph.task_config.call_terminate:
            self._run_out_of_time()
        elif now >= self._opening.deadline:
            self._opening.time_out()
        elif now >= self._hearing.check_at:
            self._hearing.check(now)
        elif self._keypad.typing:
            self._entries.time_out()
        else:
            may_repeat = self._position.count_silence()
            if self.step.repeat_seconds:
                course.retry("silence", may_repeat, "silence")
            elif not (self.step.advances and course.follow_rule("silence")):
                course.give_up("silence", "hangup_after_silence has passed")

    def _run_out_of_time(self) -> None:
        self._turns.abandon()
        self._keypad.discard()
        self._course.give_up("max_duration", "call_terminate has passed")

    def _take_event(self, name: str, arrived_at: float) -> None:
        course = self._course
        course.caused_at = arrived_at
        if exit := self.step.events.get(name):
            self._speaker.stop(self.now)
            self._turns.abandon()
            course.keys.clear()  # They answer a node that the call is leaving.
            self._position.note_input()
            course.move(exit, "event", f"event {name!r}")
        else:
            course.decide("stay", f"no edge takes the event {name!r}")

    def _hang_up(self, end_reason: str) -> None:
        self._speaker.stop(self.now)
        self._turns.abandon()
        self.abort(end_reason)
        self._jobs.commands.append(v.HangUp(end_reason))
