"""What every carrier's stream comes down to."""

from dataclasses import dataclass
from typing import Any


class StreamError(Exception):
    """A peer broke the protocol. The message is safe to log: it never quotes a parameter."""


class FullError(StreamError):
    """There is no room for another call."""


@dataclass(slots=True)
class Started:
    call_id: str
    parameters: dict[str, Any]
