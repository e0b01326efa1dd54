"""What a synthetic caller does, step by step."""

import re
from pathlib import Path
from typing import Any, NamedTuple

import yaml

from worker import UserError
from worker.audio.files import read_audio
from worker.services import models

MAX_BYTES = 100_000
_KEYS = re.compile(r"[0-9*#A-D]+")
_STEPS = "listen, hangup, press: KEYS, say: WORDS, play: FILE or wait: SECONDS"


class Action(NamedTuple):
    verb: str
    keys: str = ""
    seconds: float = 0.0
    text: str = ""
    audio: bytes = b""


def from_keys(groups: str) -> list[Action]:
    """Listens to a prompt before each comma-separated group of keys."""
    return [action for keys in groups.split(",") for action in (Action("listen"), _action({"press": keys}))]


def from_lines(lines: list[str]) -> list[Action]:
    return [action for text in lines for action in (Action("listen"), _action({"say": text}))]


def voiced(script: list[Action], model_dir: Path) -> list[Action]:
    """The script with audio for everything that it says."""
    if not any(action.verb == "say" for action in script):
        return script
    from worker.services.voices.piper import PiperModel

    voice = PiperModel.load(models.piper_voice(models.DEFAULT_VOICE, model_dir))
    return [a._replace(audio=voice.speak(voice.script(a.text))) if a.verb == "say" else a for a in script]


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
    return actions


def _action(step: Any, folder: Path = Path()) -> Action:
    match step:
        case "listen" | "hangup":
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
            return Action("play", text=name, audio=read_audio(folder / name))
        case {"wait": str(seconds)} if len(step) == 1:
            if not (number := re.fullmatch(r"(\d{1,5}(\.\d*)?|\.\d+) ?s?", seconds)):
                raise UserError(f"wait takes seconds, as in 2.5, not {seconds!r}.")
            return Action("wait", seconds=float(number[1]))
    raise UserError(f"{step!r:.60} is not one of {_STEPS}.")
