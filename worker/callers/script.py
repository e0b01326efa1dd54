"""What a synthetic caller does, step by step."""

import re
from pathlib import Path
from typing import Any, NamedTuple

import yaml

from worker import UserError
from worker.audio.codec import without_trailing_silence
from worker.audio.files import read_audio
from worker.services import models

MAX_BYTES = 100_000
_KEYS = re.compile(r"[0-9*#A-D]+")
_STEPS = "listen, hangup, repeat, press: KEYS, say: WORDS, play: FILE, wait: SECONDS or silence: SECONDS"
_SECONDS = r"(\d{1,5}(?:\.\d*)?|\.\d+)"


class Action(NamedTuple):
    verb: str
    keys: str = ""
    seconds: float = 0.0
    up_to: float = 0.0  # If set, the wait is a random one.
    text: str = ""
    audio: bytes = b""


def from_keys(groups: str) -> list[Action]:
    """Listens to a prompt before each comma-separated group of keys."""
    return [action for keys in groups.split(",") for action in (Action("listen"), _action({"press": keys}))]


def from_lines(lines: list[str]) -> list[Action]:
    return [action for text in lines for action in (Action("listen"), _action({"say": text}))]


def voiced(scripts: list[list[Action]], model_dir: Path) -> list[list[Action]]:
    """The scripts with audio for everything that they say."""
    if not (texts := {action.text for script in scripts for action in script if action.verb == "say"}):
        return scripts
    from worker.services.voices.piper import PiperModel

    voice = PiperModel.load(models.piper_voice(models.DEFAULT_VOICE, model_dir))
    audio = {text: without_trailing_silence(voice.speak(voice.script(text))) for text in sorted(texts)}
    return [[a._replace(audio=audio[a.text]) if a.verb == "say" else a for a in script] for script in scripts]


def load(path: Path) -> list[Action]:
    if len(data := path.read_bytes()) > MAX_BYTES:
        raise UserError(f"{path} is over the limit of {MAX_BYTES:,} bytes.")
    if re.search(rb"(?m)press:[ \d*#]* #[\d*#]*\s*$", data):
        raise UserError(f'{path}: YAML takes a # after a space as a comment. Put those keys in "quotes".')
    try:
        # The base loader leaves every value as text, so "007" keeps its zeros.
        steps = yaml.load(data, yaml.BaseLoader)
    except (yaml.YAMLError, RecursionError) as error:
        raise UserError(f'{path} is not YAML. Keys that begin with * or # need "quotes".\n{error}') from error
    if not isinstance(steps, list):
        raise UserError(f"{path} must be a list with a step on each line, as in: - press: 1")
    actions = []
    for number, step in enumerate(steps, 1):
        try:
            actions.append(_action(step, path.parent))
        except (UserError, OSError) as error:
            raise UserError(f"{path}, step {number}: {error}") from error
    verbs = [action.verb for action in actions]
    if "repeat" in verbs and not any(
        a.verb != "wait" or a.seconds >= 0.1 for a in actions[: verbs.index("repeat")]
    ):
        raise UserError(f"{path} repeats with nothing to do. Put a step that takes time before repeat.")
    return actions


def _action(step: Any, folder: Path = Path()) -> Action:
    match step:
        case "listen" | "hangup" | "repeat":
            return Action(step)
        case {"press": str(keys)} if len(step) == 1:
            if not _KEYS.fullmatch(keys := "".join(keys.upper().split())):
                raise UserError(
                    f'{keys!r} is not keys. Give digits, * and #, in "quotes" if * or # comes first.'
                )
            return Action("press", keys=keys)
        case {"say": str(text)} if len(step) == 1 and text.strip():
            return Action("say", text=text)
        case {"play": str(name)} if len(step) == 1:
            return Action("play", text=name, audio=without_trailing_silence(read_audio(folder / name)))
        case {"wait": str(seconds)} | {"silence": str(seconds)} if len(step) == 1:
            if not (number := re.fullmatch(rf"{_SECONDS}(?: ?- ?{_SECONDS})? ?s?", seconds)):
                raise UserError(f"Give seconds, as in 2.5 or 2-6, not {seconds!r}.")
            return Action(next(iter(step)), seconds=float(number[1]), up_to=float(number[2] or 0))
    raise UserError(f"{step!r:.60} is not one of {_STEPS}.")
