"""What a call's log needs in order to leave secret digits out, and still replay.

A digit is logged as `HIDDEN` until a node shows that it was no secret. A hidden digit behaves as any other,
and a rule that reads it has its outcome logged instead.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

from worker import UserError

HIDDEN = "x"
DIGITS = f"0123456789{HIDDEN}"

# By the number of the key press that ended the latest secret entry, and then by condition.
Outcomes = dict[int, dict[str, bool]]


class Press(NamedTuple):
    number: int  # Among all of the call's presses, from 1.
    key: str


class UnknownOutcomeError(UserError):
    """A rule reads hidden digits, and nothing says how it comes out."""


class Secrecy:
    def __init__(self) -> None:
        self.presses = self.entry = 0
        self.given: Outcomes | None = None  # Only where digits may be hidden, so never on a live call.
        # The log empties these two.
        self.shown: dict[int, str] = {}
        self.found: Outcomes = {}

    def press(self, key: str) -> Press:
        self.presses += 1
        return Press(self.presses, key)

    def outcome(self, condition: str, value: Any, test: Callable[[], bool]) -> bool:
        if self.given is None or HIDDEN not in str(value):
            holds = test()
        elif (given := self.given.get(self.entry, {}).get(condition)) is None:
            raise UnknownOutcomeError(f"the outcome of {condition!r} on the hidden digits is not known")
        else:
            holds = given
        self.found.setdefault(self.entry, {})[condition] = holds
        return holds
