"""What a caller does, step by step, and what they should meet. `call`, `load` and `test` all follow these."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from datetime import datetime
from pathlib import Path
from typing import Any, NamedTuple

from worker import UserError
from worker.audio.codec import without_trailing_silence
from worker.audio.files import read_audio
from worker.call import vocabulary as v
from worker.services import models
from worker.simulate import yaml_text

KEY_GAP_SECONDS = 0.15
FAULTS = {"transcript": v.Transcribe, "routing": v.Route, "transfer": v.Transfer}

_KEYS = re.compile(r"[0-9*#A-Dx]+")
_SECONDS = r"(\d{1,5}(?:\.\d*)?|\.\d+)"
_STEPS = (
    "listen, hangup, repeat, press: KEYS, say: WORDS, play: FILE, wait: SECONDS, silence: SECONDS, "
    "event: NAME or expect:"
)
# What may stand beside each verb, and its shape.
_ROUTING = {"means": str | list, "calls": str, "with": dict, "fails": str}
_DETAILS: dict[str, dict[str, Any]] = {
    "press": _ROUTING | {"holds": dict},
    "say": _ROUTING,
    "event": {"with": dict, "fails": str, "calls": str},
    "wait": {"into": str},
    "silence": {},
    "play": {},
    "expect": {},
}
_EXPECTED: dict[str, Any] = {
    "node": str,
    "heard": str | list,
    "not_heard": str | list,
    "path": list,
    "ended": str,
}
_EXPECTED |= {"collected": dict, "transferred_to": str}
_HEADING = {"name": str, "graph": str, "time": str, "variables": dict, "tools": dict, "steps": list}


class Action(NamedTuple):
    verb: str
    keys: str = ""
    seconds: float = 0.0
    up_to: float = 0.0  # If set, the wait is a random one.
    text: str = ""
    audio: bytes = b""
    details: Mapping[str, Any] = {}


@dataclass(frozen=True)
class Script:
    steps: list[Action]
    variables: dict[str, Any] = field(default_factory=dict)
    name: str = ""
    graph: Path | None = None
    started_at: float | None = None
    tools: dict[str, Any] = field(default_factory=dict)  # What each returns in a test.
    track: bytes = field(default=b"", repr=False)  # What the microphone picks up, from the start.


def from_keys(groups: str) -> list[Action]:
    """Listens to a prompt before each comma-separated group of keys."""
    return [action for keys in groups.split(",") for action in (Action("listen"), _action({"press": keys}))]


def from_lines(lines: list[str]) -> list[Action]:
    return [action for text in lines for action in (Action("listen"), _action({"say": text}))]


def voiced(scripts: list[Script], model_dir: Path) -> list[Script]:
    """The scripts with audio for everything that they say."""
    if not (texts := {action.text for script in scripts for action in script.steps if action.verb == "say"}):
        return scripts
    from worker.services.voices.piper import PiperModel

    voice = PiperModel.load(models.piper_voice(models.DEFAULT_VOICE, model_dir))
    audio = {text: without_trailing_silence(voice.speak(voice.script(text))) for text in sorted(texts)}
    return [
        replace(
            script, steps=[a._replace(audio=audio[a.text]) if a.verb == "say" else a for a in script.steps]
        )
        for script in scripts
    ]


def load(path: Path) -> list[Script]:
    with path.open("rb") as file:
        return parse(file.read(yaml_text.MAX_BYTES + 1), path)


def parse(data: bytes, path: Path) -> list[Script]:
    """A file holds one script, or several with --- between them."""
    if not (documents := yaml_text.load_all(data, path)):
        raise UserError(f"{path} is empty.")
    scripts = []
    for number, document in enumerate(documents, 1):
        try:
            scripts.append(
                _script(document, path.parent, f"{path.stem} {number}" if documents[1:] else path.stem)
            )
        except UserError as error:
            raise UserError(f"{path}{f', script {number}' if documents[1:] else ''}: {error}") from error
    return scripts


def _script(document: Any, folder: Path, name: str) -> Script:
    heading = {"steps": document} if isinstance(document, list) else document
    if not isinstance(heading, dict) or "steps" not in heading:
        raise UserError("it must be a list of steps, as in - press: 1, or have such a list under steps:")
    _check(heading, _HEADING)
    if not heading["steps"]:
        raise UserError("it has no steps.")
    actions = []
    for number, step in enumerate(heading["steps"], 1):
        try:
            actions.append(_action(step, folder))
        except (UserError, OSError) as error:
            raise UserError(f"step {number}: {error}") from error
    verbs = [action.verb for action in actions]
    if "repeat" in verbs and not any(map(_takes_time, actions[: verbs.index("repeat")])):
        raise UserError("it repeats with nothing to do. Put a step that takes time before repeat.")
    # A carrier's variables are text, unless they are objects.
    given = heading.get("variables", {})
    variables = {str(k): str(x) if isinstance(x, str) else yaml_text.typed(x) for k, x in given.items()}
    graph = folder / heading["graph"] if "graph" in heading else None
    return Script(
        actions,
        variables,
        str(heading.get("name", name)),
        graph,
        _time(heading.get("time")),
        yaml_text.typed(heading.get("tools", {})),
    )


def _takes_time(action: Action) -> bool:
    return action.seconds >= 0.1 if action.verb == "wait" else action.verb not in ("expect", "event")


def _time(written: str | None) -> float | None:
    try:
        if written is None or (time := datetime.fromisoformat(written)).tzinfo:
            return None if written is None else time.timestamp()
    except ValueError:
        pass
    raise UserError(f"time must have a date and a UTC offset, as in 2027-01-04T09:30-05:00, not {written!r}.")


def _check(given: dict[str, Any], shapes: Mapping[str, Any]) -> None:
    for name, value in given.items():
        if name not in shapes:
            raise UserError(
                f"{name!r:.60} does not belong here. Use {', '.join(shapes) or 'a step of its own'}."
            )
        if not isinstance(value, shapes[name]) or (
            isinstance(value, list) and name != "steps" and not _flat(value)
        ):
            kind = {dict: "NAME: VALUE pairs", list: "a list"}.get(shapes[name], "text")
            raise UserError(f"{name} takes {kind}, not {value!r:.60}.")


def _flat(values: list[Any]) -> bool:
    return all(isinstance(value, str) for value in values)


def _action(step: Any, folder: Path = Path()) -> Action:
    if step in ("listen", "hangup", "repeat", "silence"):
        return Action(str(step))
    if not (
        verb := next((verb for verb in step if verb in _DETAILS), None) if isinstance(step, dict) else None
    ):
        raise UserError(f"{step!r:.60} is not one of {_STEPS}.")
    details = dict(step)
    value = details.pop(verb)
    _check(details, _DETAILS[verb])
    if details.get("fails", "routing") not in FAULTS:
        raise UserError(f"fails takes {' or '.join(FAULTS)}.")
    if not set(map(str, details.get("holds", {}).values())) <= {"true", "false"}:
        raise UserError("holds takes true or false for each condition.")
    if verb == "expect":
        if not (value and isinstance(value, dict)):
            raise UserError(f"expect takes any of {', '.join(_EXPECTED)}, as in - expect: {{node: menu}}")
        _check(value, _EXPECTED)
        return Action("expect", details=_plain(value))
    if not (isinstance(value, str) and value.strip()):
        raise UserError(f'{verb} needs a value. Put it in "quotes" if it begins with #, {{ or [.')
    return _input(str(verb), str(value), folder)._replace(details=_plain(details))


def _plain(details: dict[str, Any]) -> dict[str, Any]:
    """Only what is inside NAME: VALUE pairs may be other than text."""
    return {
        str(k): yaml_text.typed(x)
        if isinstance(x, dict)
        else list(map(str, x))
        if isinstance(x, list)
        else str(x)
        for k, x in details.items()
    }


def _input(verb: str, value: str, folder: Path) -> Action:
    if verb == "press":
        if not _KEYS.fullmatch(keys := "".join(value.upper().split()).replace("X", "x")):
            raise UserError(
                f'{value!r:.60} is not keys. Give digits, * and #, in "quotes" if * or # comes first.'
            )
        return Action(verb, keys=keys)
    if verb in ("wait", "silence"):
        if not (number := re.fullmatch(rf"{_SECONDS}(?: ?- ?{_SECONDS})? ?s?", value)):
            raise UserError(f"Give seconds, as in 2.5 or 2-6, not {value!r:.60}.")
        return Action(verb, seconds=float(number[1]), up_to=float(number[2] or 0))
    audio = without_trailing_silence(read_audio(folder / value)) if verb == "play" else b""
    return Action(verb, text=value, audio=audio)
