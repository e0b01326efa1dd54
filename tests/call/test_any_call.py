"""Every input, at any moment, on random valid graphs, with services that do their worst.

For a long run: SESSION_EXAMPLES=5000 pytest tests/call/test_any_call.py
"""

import os
import sys
from itertools import pairwise, product
from math import inf
from typing import get_args

from hypothesis import HealthCheck, settings
from hypothesis import strategies as st
from hypothesis.stateful import (
    RuleBasedStateMachine,
    initialize,
    precondition,
    rule,
    run_state_machine_as_test,
)

from tests.chance import whole_graphs
from tests.graphs import agent
from tests.recorded import Recorded
from worker.call import vocabulary as v
from worker.call.jobs import TOOL_SECONDS, VOICE_SECONDS
from worker.call.session import Session
from worker.graph.schema import Transcriber
from worker.records.rerun import rerun
from worker.simulate.retake import compare
from worker.simulate.virtual import VirtualCall

MAX_SILENCE_SECONDS = 4.5
PAUSE_SECONDS, FIRST_CHUNK_SECONDS = 0.2, 0.1
FED = set()

one_of = st.sampled_from
WORDS = ["Yes.", "Why is that so?", "", "Okay.", "4 7 2", "This is node", "Wait"]
ARGUMENTS = one_of([{"n": "2", "order": "7"}, {}, {"n": [], "_total_turns": 9}])
# Each answer, the jobs that can get it, and its fields.
ANSWERS = {
    v.Sending: (v.Say, ()),
    v.Sent: (v.Say, (one_of([0.1, 3]), st.booleans())),
    v.Transcribed: (v.Transcribe, (one_of(WORDS), one_of(["", "hi"]), st.booleans())),
    v.Routed: (v.Route, (one_of([None, "made_up", *(f"transition_to_{id}" for id in "abcd")]), ARGUMENTS)),
    v.Generated: (v.Generate, (one_of(["Right.", "Here is a longer sentence."]),)),
    v.Chose: (v.Generate, (one_of(["look", "transfer_call", "end_call", "made_up"]), ARGUMENTS)),
    v.Finished: (v.Generate, ()),
    v.Returned: (v.CallTool, (one_of([{"n": 1, "pin": "12"}, "text", None]),)),
    v.Retrieved: (v.Retrieve, (one_of([[], ["A passage."]]),)),
    v.Transferred: (v.Transfer, ()),
    v.Failed: (v.Job, (st.just("down"),)),
}
SERVICES = (v.Say, v.Transcribe, v.Route, v.Generate, v.CallTool, v.Retrieve, v.Transfer)
# Left to itself, a service answers, fails or stops part-way after so many seconds.
habit = st.tuples(
    one_of(["answers", "answers", "answers", "fails", "stalls"]), one_of([0.1, 0.1, 1.9, 3.9, 9, inf])
)


class Line(Recorded, VirtualCall):
    """Plays the carrier and the services, and checks each command by what a caller would know."""

    def __init__(self, document, has_model, screen_seconds, habits, mark_delay):
        self.habits, self.mark_delay = habits, mark_delay
        self.jobs, self.retired, self.streaming, self.ending = {}, [], None, None
        self.quiet_since, self.is_talking, self.is_unspoken = 0.0, False, False
        self.tools_called = 0
        # Nobody is owed anything while machine detection runs, if a machine answered, or once they have gone.
        self.nobody_until = screen_seconds
        session = Session(agent(document), "run", {"name": "Ann"}, 0, has_model)
        self.rendered = session.agent.fixed_phrases()
        self.endpointing = (session.agent.graph.transcriber or Transcriber()).endpointing / 1000
        super().__init__(session, screen_seconds)

    def feed(self, fact):
        if isinstance(fact, v.Sending) and fact.id == self.streaming and fact.id in self.jobs:
            return  # A clip begins once, and only one that has begun can be cut short.
        if isinstance(fact, v.Sent) and not fact.whole:
            self.feed(v.Sending(fact.id))
        session, was_idle = self.session, self.is_idle
        if not (was_idle or self.is_talking or session.ended):
            silence = self.now - max(self.quiet_since, self._playing_until, self.nobody_until)
            assert silence <= MAX_SILENCE_SECONDS + 1e-6, f"{silence:.1f} s of silence"
        if isinstance(fact, v.KeyPressed) or (was_idle and isinstance(fact, v.Tick | v.EventReceived)):
            self.quiet_since = self.now
        if isinstance(fact, v.Disconnected) or fact == v.EventReceived("voicemail"):
            self.nobody_until = inf
        state = ""
        if isinstance(fact, v.Answer):
            state = "current" if fact.id in self.jobs else "retired" if fact.id in self.retired else "unknown"
        FED.add((type(fact), state))
        if state == "current":
            self.answered(fact)
        is_stale, logged = session.ended or state in ("retired", "unknown"), len(session.journal.timeline)
        self.commands = []
        super().feed(fact)
        assert not is_stale or (self.commands, len(session.journal.timeline)) == ([], logged)
        assert session.ended == bool(self.ending)
        assert session.ended or session.deadline < self.now + 200

    @property
    def result(self):
        return self.session.result()

    @property
    def is_idle(self):
        return self.session.awaits_caller and not self.is_unspoken

    def answered(self, answer):
        if isinstance(answer, v.Sending):
            self.play(FIRST_CHUNK_SECONDS)
            self.streaming = answer.id
            # The live driver cuts a voice off this long after its audio has run out.
            cut = v.Sent(answer.id, FIRST_CHUNK_SECONDS, whole=False)
            self.schedule(self.now + FIRST_CHUNK_SECONDS + VOICE_SECONDS, cut)
        elif isinstance(answer, v.Sent):
            self.play(answer.seconds - FIRST_CHUNK_SECONDS * (answer.id == self.streaming))
            self.schedule(max(self._playing_until, self.now) + self.mark_delay, v.Played(answer.id))
        if not isinstance(answer, v.Sending | v.Generated | v.Chose):
            self.retire(answer.id)

    def retire(self, id):
        self.jobs.pop(id, None)
        self.retired.append(id)

    def play(self, seconds):
        if seconds:
            self._playing_until, self.is_unspoken = max(self._playing_until, self.now) + seconds, False

    def obey(self, command):
        assert not self.ending, f"{command} came after the end"
        self.commands.append(command)
        match command:
            case v.HangUp(reason):
                self.ending = reason
            case v.StopSpeaking():
                self._playing_until, self.is_unspoken = min(self._playing_until, self.now), False
            case v.Cancel(id):
                self.retire(id)
            case v.Say(id, phrase) if not phrase.personal:
                assert phrase in self.rendered or not self.session.has_model
                self.jobs[id] = command
                self.answered(sent := v.Sent(id, self.seconds_of(phrase) / 2))
                return [sent]
            case v.Job(id):
                assert id not in self.jobs and id not in self.retired
                self.jobs[id] = command
                self.is_unspoken |= isinstance(command, v.Say)
                self.tools_called += isinstance(command, v.CallTool)
                manner, seconds = self.habits.get(type(command), ("", inf))
                answers = [v.Failed(id, "down")] if manner == "fails" else self.usual_answers(command)
                for answer in answers[:-1] if manner == "stalls" else answers:
                    self.schedule(self.now + seconds, answer)
        return []

    def usual_answers(self, job):
        match job:
            case v.Say(id, phrase):
                assert "{" not in phrase.text and "typed ." not in phrase.text
                return [v.Sending(id), v.Sent(id, self.seconds_of(phrase))]
            case v.Transcribe(id):
                return [v.Transcribed(id, self.utterance)]
            case v.Route(id, _, _, turn, intents):
                return [v.Routed(id, intents[0].name if "Yes" in turn else None, {"n": "1"})]
            case v.Generate(id, _, lines, tools, must) if tools and (must or "Why" in lines[-1].content):
                return [v.Chose(id, tools[id % len(tools)].name, {"order": "7"}), v.Finished(id)]
            case v.Generate(id):
                return [v.Generated(id, "Model says hello."), v.Finished(id)]
            case v.CallTool(id):
                return [v.Returned(id, {"n": 2})]
            case v.Retrieve(id):
                return [v.Retrieved(id, ["A passage."])]
        return [v.Transferred(job.id)]

    def schedule(self, at, fact):
        if at < inf:
            super().schedule(at, fact)

    def wait(self, seconds):
        self.run(until=self.now + seconds)

    def start_talking(self, words):
        self._due = [due for due in self._due if not isinstance(due[1], v.SpeechPaused | v.SpeechEnded)]
        self.feed(v.SpeechStarted())
        self.utterance, self.is_talking = words, True

    def stop_talking(self, pauses=True):
        if self.is_talking:
            self.quiet_since, self.is_talking = self.now, False
            self.schedule(self.now + (PAUSE_SECONDS if pauses else inf), v.SpeechPaused())
            self.schedule(self.now + self.endpointing, v.SpeechEnded())


def answering(kind):
    """A rule that gives this answer to a current, a retired or an unknown job."""
    asks, fields = ANSWERS[kind]

    def answer(self, state, fields):
        def current():
            return [id for id, job in line.jobs.items() if isinstance(job, asks)]

        line = self.line
        if state == "current":
            line.run(until=line.now + 3, done=current)
        for id in {"current": current(), "retired": line.retired, "unknown": [10**6]}[state][-1:]:
            line.feed(kind(id, *fields))

    answer.__name__ = f"answer_{kind.__name__}"
    return rule(state=one_of(["current", "current", "retired", "unknown"]), fields=st.tuples(*fields))(answer)


class AnyCall(RuleBasedStateMachine):
    line = None
    locals().update({f"answer_{kind.__name__}": answering(kind) for kind in ANSWERS})

    @initialize(
        document=whole_graphs(),
        has_model=one_of([True, True, False]),
        screen_seconds=one_of([0, 0, 0, 4]),
        habits=st.tuples(*[habit] * len(SERVICES)),
        mark_delay=one_of([0, 0.5, inf]),
    )
    def connect(self, document, has_model, screen_seconds, habits, mark_delay):
        self.document = document
        self.line = Line(
            document, has_model, screen_seconds, dict(zip(SERVICES, habits, strict=True)), mark_delay
        )

    @rule(seconds=one_of([0.1, 0.5, 2, 7]))
    def wait(self, seconds):
        self.line.wait(seconds)

    @rule()
    def tick_early(self):
        self.line.feed(v.Tick())

    @rule(keys=one_of(["1", "2", "7", "*", "#", "12#", "123"]), gap=one_of([0, 0.3, 2]))
    def press(self, keys, gap):
        for key in keys:
            self.line.feed(v.KeyPressed(key))
            self.line.wait(gap)

    @rule(words=one_of(WORDS), seconds=one_of([0.1, 1, 3]), is_polite=st.booleans(), then=one_of([0.3, 1, 6]))
    def speak(self, words, seconds, is_polite, then):
        line = self.line
        line.run(until=line.now + 10 * is_polite, done=lambda: line.session.awaits_caller)
        line.start_talking(words)
        line.wait(seconds)
        line.stop_talking()
        line.wait(then)

    @rule(words=one_of(WORDS))
    def start_talking(self, words):
        self.line.start_talking(words)

    @rule(pauses=st.booleans())
    def stop_talking(self, pauses):
        self.line.stop_talking(pauses)

    @rule(name=one_of(["paid", "other", "dtmf:1"]), properties=ARGUMENTS, id=one_of([None, "1"]))
    def send_event(self, name, properties, id):
        self.line.feed(v.EventReceived(name, properties, id))

    @rule(back=st.integers(0, 3))
    def return_a_mark(self, back):
        self.line.feed(v.Played([10**6, *self.line.jobs, *self.line.retired][-1 - back :][0]))

    @rule(fact=one_of([v.Screened(), v.Screened(), v.EventReceived("voicemail")]))
    def detect_machine(self, fact):
        self.line.feed(fact)

    @precondition(lambda self: self.line.now > 10 or self.line.session.is_working)
    @rule(reason=one_of(["caller_hung_up", "stream_error"]))
    def hang_up(self, reason):
        self.line.feed(v.Disconnected(reason))

    def teardown(self):
        if not (line := self.line) or sys.exception():
            return
        session, longest = line.session, self.document["task_config"]["call_terminate"]
        # A tool or a transfer may finish first, and then the farewell is said.
        line.run(until=max(line.now, longest) + TOOL_SECONDS + 20)
        assert line.ending == line.result["end_reason"] is not None
        moves = [d for d in line.result["decisions"] if d["to_node_id"]]
        assert [(d["node_id"], d["to_node_id"]) for d in moves] == list(pairwise(line.result["node_path"]))
        for move in moves:
            graph, node = session.agent.graph, session.agent.steps[move["node_id"]].node
            edges = graph.global_edges if move["global_edge"] else node.edges
            assert edges[move["edge_index"]].to_node_id == move["to_node_id"]
        tools = sum(said["role"] == "tool" for said in line.result["transcript"])
        assert tools == line.tools_called or line.ending == "stream_error"
        run = rerun(line.recording)
        assert (run.difference, run.error, run.session.result()) == ("", None, line.result)
        retaken = compare(line.recording, session.agent)
        assert (retaken.change, retaken.stuck) == ("", "")


def test_a_call_always_has_a_deadline_leaves_no_dead_air_ends_once_and_replays_exactly():
    examples = int(os.environ.get("SESSION_EXAMPLES", 500))
    limits = settings(max_examples=examples, stateful_step_count=30, suppress_health_check=list(HealthCheck))
    run_state_machine_as_test(AnyCall, settings=limits)
    # So that a new kind of input cannot be left without a rule.
    kinds = get_args(v.Input)
    answers = product(
        [kind for kind in kinds if issubclass(kind, v.Answer)], ["current", "retired", "unknown"]
    )
    assert {*answers, *((kind, "") for kind in kinds if not issubclass(kind, v.Answer))} == FED
