"""What a transcript amounts to: nothing, our own echo, a nod, half a sentence, or an interruption."""

import re
import unicodedata
from difflib import SequenceMatcher

_SOUND_LABEL = re.compile(r"\[[^\[\]]*\]|\([^()]*\)|\*[^*]*\*")
_HESITATION = re.compile(r"hu?m+|h+m+|m+|u+h+m*|u+m+|a+h+|o+h+|e+r+m*|eh|ahem|ugh")
_NODS = re.compile(
    r"((uh ?huh|m+h+m+|huh|o?k(ay)?|yeah|yep|(all |al)?right|sure|i see|got it|hello|hi|thanks|thank you"
    r"|haan|ji|ac+h+a) )*"
)
_URGENT = re.compile(r"\b(wait|stop|hold on|hang on|excuse me)\b")
_DIGIT = r"(\d|\b(zero|one|two|three|four|five|six|seven|eight|nine|double|triple)\b) ?"
_UNFINISHED = re.compile(rf"(({_DIGIT}){{3}}|\b(and|but|or|because|the|my|to|of|u+[hm]+|number is|name is))$")


def folded(text: str) -> str:
    """The same for any case or spacing, and whether or not accents are characters of their own."""
    return " ".join(unicodedata.normalize("NFC", text).casefold().split())


def plain(text: str) -> list[str]:
    """Words without case or punctuation, in any script."""
    return "".join(c for c in folded(text) if unicodedata.category(c)[0] in "LMN" or c.isspace()).split()


def meant(text: str) -> list[str]:
    return [word for word in plain(text) if not _HESITATION.fullmatch(word)]


def spoken(transcript: str) -> str:
    """The transcript, or "" if it holds only noises and hesitations."""
    text = " ".join(_SOUND_LABEL.sub(" ", transcript).split())
    return text if meant(text) else ""


def without_echo(text: str, ours: list[str], at_least: int) -> str:
    """Takes out our own words, if they are most of the transcript and there are `at_least` of them."""
    words = text.split()
    theirs = ["".join(plain(word)) for word in words]
    blocks = SequenceMatcher(None, theirs, plain(" ".join(ours)), autojunk=False).get_matching_blocks()[:-1]
    matched = sum(block.size for block in blocks)
    if 2 * matched <= len(words) or matched < min(at_least, len(ours)):
        return text
    rest = " ".join(words[blocks[-1].a + blocks[-1].size :])
    return rest if len(rest.split()) > 2 or is_urgent(rest) else ""


def is_urgent(text: str) -> bool:
    return bool(_URGENT.search(" ".join(plain(text))))


def interrupts(text: str, more_than: int | None, sure: bool) -> bool:
    """`more_than` is the graph's number of words, where 0 means that nothing interrupts."""
    words = meant(text)
    if more_than == 0 or _NODS.fullmatch("".join(f"{word} " for word in words)):
        return False
    return len(words) > max(more_than or 0, 0 if sure else 2) or is_urgent(text)


def is_unfinished(text: str) -> bool:
    """People pause for longer in the middle of a number, or while they look for a word."""
    return bool(_UNFINISHED.search(" ".join(plain(text[-40:]))))
