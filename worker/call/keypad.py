"""Gathers key presses into entries."""

from math import inf
from typing import Literal, NamedTuple

from worker.call.secrecy import DIGITS, Press, Secrecy
from worker.graph.agent import Step
from worker.graph.schema import CollectDigits

# How long a menu with both 1 and 12 waits after the 1.
MENU_GAP_SECONDS = 1.5
# Keys this close behind an invalid one were typed ahead, not in answer to the new prompt.
BURST_GAP_SECONDS = 0.4

_FREE_ENTRY = CollectDigits(variable="dtmf_number", timeout_seconds=3)


class Entry(NamedTuple):
    kind: Literal["named", "collected", "invalid", "number"]
    keys: str
    rest: tuple[Press, ...] = ()  # Keys that turned out to be for the next menu.


class Keypad:
    def __init__(self, secrecy: Secrecy) -> None:
        self._secrecy = secrecy
        self.deadline = inf
        self.pressed_at = 0.0  # A key that was typed ahead reaches its node later than this.
        self._presses: list[Press] = []
        self._flush_until = -inf
        self._spare_terminator, self._spare_until = "", -inf

    @property
    def typing(self) -> bool:
        return bool(self._presses)

    def swallows(self, key: str, now: float) -> bool:
        """Whether a key is the tail of the last entry, and so must not touch the next prompt."""
        self.pressed_at = now
        if now < self._flush_until:
            self._flush_until = now + BURST_GAP_SECONDS
            return True
        spare, self._spare_terminator = self._spare_terminator, ""
        return key == spare and now < self._spare_until

    def press(self, press: Press, step: Step, now: float) -> Entry | None:
        self._presses.append(press)
        key, typed, form = press.key, _keys(self._presses), step.node.collect_digits or _FREE_ENTRY
        # Where a number could follow, a global "0" has to wait and see.
        at_once = step.is_menu or not (step.node.collect_digits or step.converses)
        stray = key not in DIGITS and (step.node.collect_digits or key in step.keys)
        ends = stray or key == form.terminator or len(typed) == form.max_digits
        if at_once and typed in step.prefixes:
            self.deadline = max(now, self.pressed_at + MENU_GAP_SECONDS)
        elif step.is_menu or (at_once and typed in step.keys) or ends:
            return self.finish(step, now)
        else:
            self.deadline = max(now, self.pressed_at + form.timeout_seconds)
        if not step.asks_secret:
            self._secrecy.shown[press.number] = key
        return None

    def finish(self, step: Step, now: float) -> Entry:
        presses, form = self._presses, step.node.collect_digits or _FREE_ENTRY
        self.discard()
        typed = _keys(presses)
        entry = _choose(presses, step) if step.is_menu else _read_number(typed, step, form)
        if not step.asks_secret or (entry.kind == "named" and typed.startswith(entry.keys)):
            self._secrecy.shown.update(presses[: len(presses) - len(entry.rest)])
        else:
            self._secrecy.entry = presses[-1].number
        if entry.kind == "invalid":
            self._flush_until = now + BURST_GAP_SECONDS
        # People end a number with # out of habit, even when we have already moved on.
        is_number = entry.kind != "named" or len(typed) > 1
        if is_number and not entry.rest and not typed.endswith(form.terminator):
            self._spare_terminator, self._spare_until = form.terminator, now + form.timeout_seconds
        return entry

    def discard(self) -> None:
        self._presses, self.deadline = [], inf

    def stop_flushing(self) -> None:
        self._flush_until = -inf


def _keys(presses: list[Press]) -> str:
    return "".join([press.key for press in presses])


def _choose(presses: list[Press], step: Step) -> Entry:
    typed = _keys(presses)
    for length in range(len(typed), 0, -1):
        if typed[:length] in step.keys:
            return Entry("named", typed[:length], tuple(presses[length + typed.startswith("#", length) :]))
    return Entry("invalid", typed)


def _read_number(typed: str, step: Step, form: CollectDigits) -> Entry:
    digits = typed.removesuffix(form.terminator)
    if step.node.collect_digits and not digits.strip(DIGITS) and len(digits) >= form.min_digits:
        return Entry("collected", digits)
    for keys in (typed, digits, digits.lstrip(DIGITS)):
        if keys in step.keys:
            return Entry("named", keys)
    return Entry("invalid" if step.node.collect_digits else "number", digits or typed)
