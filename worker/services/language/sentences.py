"""Cuts a model's reply into sentences as it streams, leaving out whatever is not meant to be spoken."""

import re
import unicodedata

from worker.graph.messages import SENTENCE_BREAK

_HIDDEN = "think|thinking|reasoning|tool_call|function_call|function"
# Each runs to the end of the text until its closing mark arrives.
_BLOCK = re.compile(
    rf"<({_HIDDEN})\b.*?(</\1>|\Z)|```.*?(```|\Z)|<[/|A-Za-z][^<>]*(>|\Z)|\{{[^{{}}]*(\{{.*\}}[^{{}}]*)?(\}}|\Z)",
    re.DOTALL | re.IGNORECASE,
)
_LINK = re.compile(r"\[([^\[\]]*)\]\([^()]*(\)|\Z)")
_ASIDE = re.compile(
    r"\[[^\[\]]*(\]|\Z)|^\((The call|Go on).*?(\)|\Z)"
    r"|[*(](laugh|sigh|paus|smil|chuckl|wait|nod)(e|s|es|ing)?\b[^*()]*[*)]"
)
_LINE_START = re.compile(r"(?m)^[ \t]*(#+ |[-+*>•] |\d+[.)] |(Assistant|Agent|AI):)")
_EMPHASIS = re.compile(r"(?<![Pp]ress )\*+|[`~|]+|(?<!\w)_+|_+(?!\w)|-{3,}")


class Sentences:
    def __init__(self) -> None:
        self._text, self._given = "", 0

    def add(self, text: str) -> list[str]:
        before, self._text = self._text[-3:], self._text + text
        # Most tokens cannot have completed a sentence.
        return self._fresh(self._split()[:-1]) if re.search(r"[^\w ,']", before + text) else []

    def finish(self, cut_short: bool) -> list[str]:
        """A reply that ran out of tokens loses its unfinished sentence, unless that is all there is."""
        parts = self._split()
        if cut_short and any(map(_speakable, parts[:-1])) and not SENTENCE_BREAK.search(f"{parts[-1]} A"):
            parts.pop()
        return self._fresh(parts)

    def _split(self) -> list[str]:
        text = _ASIDE.sub("", _LINK.sub(r"\1", _BLOCK.sub(" ", self._text)))
        text = _EMPHASIS.sub("", _LINE_START.sub("", text))
        # A trailing space does not show yet whether a sentence has ended, as after "p.m."
        return [sentence for line in text.rstrip(" ").split("\n") for sentence in SENTENCE_BREAK.split(line)]

    def _fresh(self, parts: list[str]) -> list[str]:
        sentences = list(filter(None, map(_speakable, parts)))[self._given :]
        self._given += len(sentences)
        return sentences


def _speakable(text: str) -> str:
    kept = "".join(
        c for c in text if c == "°" or c.isspace() or unicodedata.category(c) not in ("So", "Sk", "Cc", "Cs")
    )
    return " ".join(kept.replace("\ufe0f", "").split()) if any(map(str.isalnum, kept)) else ""
