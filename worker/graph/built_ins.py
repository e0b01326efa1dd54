"""The variables that every call has."""

import re
from collections.abc import Callable
from datetime import datetime
from functools import cache
from typing import Any
from zoneinfo import ZoneInfo, available_timezones

RECIPIENT = "recipient_data."
UNDERSCORED = ("_total_turns", "_node_turns", "_silence_repeats", "_last_key", "_last_event")
TIME_VARIABLES: dict[str, Callable[[datetime], int | str]] = {
    "current_hour": lambda time: time.hour,
    "current_minute": lambda time: time.minute,
    "current_day": lambda time: time.day,
    "current_month": lambda time: time.month,
    "current_year": lambda time: time.year,
    "current_weekday": lambda time: f"{time:%A}".lower(),
    "current_date": lambda time: f"{time:%A, %B} {time.day}, {time.year}",
    "current_time": lambda time: f"{time:%I:%M:%S %p}",
}
_RESERVED = {
    "recipient_data",
    "detected_language",
    "timezone",
    "user_number",
    "execution_id",
    *TIME_VARIABLES,
}


_CREDENTIAL = re.compile(
    r"token|secret|passw|credential|signature|auth(?!or\b|enticated|ori[sz]ed)|(api|access|private).?key"
    r"|(\b|_)(key|pin|otp|cvv)$",
    re.IGNORECASE,
)


def is_credential(name: str) -> bool:
    return bool(_CREDENTIAL.search(name))


def dotted(path: str) -> str:
    return path.replace("[", ".").replace("]", "")


def is_reserved(name: str) -> bool:
    return name.startswith("_") or name.partition(".")[0] in _RESERVED


@cache
def zone_names() -> set[str]:
    return available_timezones()


def zone(name: Any) -> ZoneInfo | None:
    # ZoneInfo treats its argument as a path, so only known names reach it.
    return ZoneInfo(name) if isinstance(name, str) and name in zone_names() else None
