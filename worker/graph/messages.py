"""Turns a graph's messages into the phrases that a caller hears: language maps, sentences, placeholders."""

import json
import re
from collections.abc import Iterator
from functools import lru_cache
from math import inf, isfinite
from pathlib import Path
from typing import Any, NamedTuple

from worker.graph.expressions import MISSING, Lookup, as_number
from worker.graph.schema import Message
from worker.graph.templates import PATH

MAX_SPOKEN_CHARACTERS = 1000

_PLACEHOLDER = re.compile(rf"\{{\{{\s*({PATH})\s*\}}\}}|\{{({PATH})(?::([^{{}}\s\"]{{1,12}}))?\}}")
_ABBREVIATIONS = "".join(rf"(?<!\b{word}\.)" for word in ("Mr", "Mrs", "Ms", "Dr", "St", "Rs", "[A-Z]"))
SENTENCE_BREAK = re.compile(
    rf"(?<=[.!?\N{{DEVANAGARI DANDA}}]){_ABBREVIATIONS}(?<!\b[Nn]o\.(?= [{{\d]))\s+(?![a-z\s])"
    r"|(?<=\N{IDEOGRAPHIC FULL STOP})"
)


class Phrase(NamedTuple):
    """What one clip holds."""

    text: str
    language: str = ""
    personal: bool = False  # Has a variable in it, so must not reach the shared disk cache.
    file: Path | None = None


ONE_MOMENT = Phrase("One moment, please.", "en")
APOLOGY = Phrase("Sorry, I can't read that part out right now.", "en")
TROUBLE = Phrase("Sorry, I'm having trouble just now. Please try again.", "en")
UNHEARD = Phrase("Sorry, I couldn't hear that.", "en")
NOT_TRANSFERRED = Phrase("Sorry, I couldn't transfer your call.", "en")
TRANSFERRING, GOODBYE = "Please hold while I transfer you.", "Goodbye."


def base_language(code: str) -> str:
    return re.split("[-_]", code.strip().lower().removeprefix("multi-"))[0]


def versions(message: Message) -> dict[str, str]:
    """The texts that are not blank, by language. Plain text has no language."""
    texts = message if isinstance(message, dict) else {"": message}
    return {language: text for language, text in texts.items() if text.strip()}


def placeholders(message: Message) -> list[str]:
    return [m[1] or m[2] for text in versions(message).values() for m in _PLACEHOLDER.finditer(text)]


def fixed_phrases(message: Message) -> Iterator[Phrase]:
    """Every part that is the same for all callers, in every language."""
    for language, text in versions(message).items():
        yield from (phrase for phrase in _split(text, language) if not phrase.personal)


def compose(message: Message, language: str, lookup: Lookup) -> tuple[list[Phrase], list[str]]:
    """The phrases to say, and the missing variables whose sentences were left out."""
    texts = versions(message)
    if not texts:
        return [], []
    phrases: list[Phrase] = []
    missing: list[str] = []
    chosen = _choose(texts, language)
    for phrase in _split(texts[chosen], chosen):
        text, holes = (
            fill(phrase.text, lookup, MAX_SPOKEN_CHARACTERS) if phrase.personal else (phrase.text, [])
        )
        phrases += [] if holes else [phrase._replace(text=text)]
        missing += holes
    return phrases, missing


def fill(text: str, lookup: Lookup, longest: float = inf) -> tuple[str, list[str]]:
    """The text with NULL for each variable that is missing, blank or too long, and their names."""
    missing: list[str] = []

    def value(match: re.Match[str]) -> str:
        if 0 < len(shown := _show(lookup(name := match[1] or match[2]), match[3])) <= longest:
            return shown
        missing.append(name)
        return "NULL"

    return _PLACEHOLDER.sub(value, text), missing


def _choose(texts: dict[str, str], language: str) -> str:
    if language in texts or len(texts) == 1:
        return language if language in texts else next(iter(texts))
    near = (code for base in (base_language(language), "en") for code in texts if base_language(code) == base)
    return next(near, next(iter(texts)))


@lru_cache(maxsize=16_384)
def _split(text: str, language: str) -> tuple[Phrase, ...]:
    # Splitting before filling in means that no value can move a sentence break.
    sentences = SENTENCE_BREAK.split(text) if _PLACEHOLDER.search(text) else [text]
    stripped = filter(None, map(str.strip, sentences))
    return tuple(Phrase(s, language, personal=bool(_PLACEHOLDER.search(s))) for s in stripped)


def _show(value: Any, spec: str | None) -> str:
    """A value as text, or "" if there is none."""
    if value is MISSING or value is None or (isinstance(value, float) and not isfinite(value)):
        return ""
    text = json.dumps(value, ensure_ascii=False) if isinstance(value, dict | list) else str(value).strip()
    if spec == "digits":
        return " ".join(filter(str.isalnum, text))
    # Parameters and keyed digits arrive as text, and "{amount:.2f}" should still apply to them.
    if (
        spec
        and len(text) < 100
        and (number := as_number(value)) is not None
        and not re.search(r"\d{3}", spec)
    ):
        try:
            return format(
                int(number) if spec.endswith("d") and number == int(number) else number, spec
            ).strip()
        except ValueError:
            pass
    return text
