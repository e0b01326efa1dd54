"""What becomes of a caller's keys: a stopped prompt, and then an edge, a variable or a turn."""

from worker.call.course import Course
from worker.call.journal import SECRET
from worker.call.keypad import Entry, Keypad
from worker.call.routing import Routing
from worker.call.secrecy import Press
from worker.call.speaker import Speaker
from worker.call.turns import Turns
from worker.call.variables import Variables


class Entries:
    def __init__(
        self,
        course: Course,
        keypad: Keypad,
        turns: Turns,
        routing: Routing,
        speaker: Speaker,
        variables: Variables,
    ) -> None:
        self._course, self._keypad, self._turns, self._routing = course, keypad, turns, routing
        self._speaker, self._variables = speaker, variables

    def pressed(self, press: Press) -> None:
        course = self._course
        if (self._speaker.busy and course.step.protected) or self._keypad.swallows(press.key, course.now):
            return
        self._speaker.stop(course.now)
        # A key overrules words, but is typed ahead of a turn that has already been counted.
        if not (verdict := self._routing.verdict) or verdict.words:
            self._turns.abandon()
        course.position.note_input()
        course.keys.append(press)

    def give_next_key(self) -> None:
        course = self._course
        if entry := self._keypad.press(course.keys.popleft(), course.step, course.now):
            self._take(entry)

    def time_out(self) -> None:
        course = self._course
        course.caused_at = self._keypad.pressed_at
        self._take(self._keypad.finish(course.step, course.now))

    def _take(self, entry: Entry) -> None:
        course, step = self._course, self._course.step
        if entry.kind == "number":
            course.note("caller", f"dtmf_number: {entry.keys}")
            course.position.count_turn()
            self._turns.answer("caller's turn")
            return
        form, name = step.node.collect_digits, entry.keys if entry.kind == "named" else entry.kind
        secret = step.asks_secret and entry.kind != "named"
        course.note("keypad", SECRET if secret else entry.keys)
        self._variables.built_in["_last_event"] = f"dtmf:{name}"
        if not secret:
            self._variables.built_in["_last_key"] = entry.keys
        if form and entry.kind == "collected":
            self._variables.collect(form.variable, entry.keys)
        course.keys.extendleft(reversed(entry.rest))
        if entry.kind == "invalid":
            course.keys.clear()
        may_repeat = course.position.count_turn(invalid=entry.kind == "invalid")
        cause = f"key {name}" if entry.kind == "named" else f"{name} entry"
        if exit := step.keys.get(name):
            course.move(exit, "keypad", cause)
        elif entry.kind == "invalid":
            course.retry(cause, may_repeat, "invalid_input")
        else:
            self._turns.answer(cause)
