"""Finds dates, numbers, names and options in a reply. Two different candidates count as none."""

import re
from collections.abc import Iterable
from typing import Any

from worker.graph.schema import Parameter
from worker.services.intents.english import CLAUSE_END, Reply, is_denied, pattern

_SMALL = """zero one two three four five six seven eight nine ten eleven twelve thirteen fourteen fifteen
    sixteen seventeen eighteen nineteen"""
_TENS = "twenty thirty forty fifty sixty seventy eighty ninety"
_WORDS = {word: n for n, word in enumerate(_SMALL.split())} | {"oh": 0}
_WORDS |= {word: 10 * n for n, word in enumerate(_TENS.split(), 2)}
_SCALES = {"dozen": 12, "hundred": 100, "thousand": 1000, "grand": 1000, "lakh": 10**5, "million": 10**6}
_COUNT = rf"(?:\d+(?:[,.]\d+)*|{'|'.join(w for w in _WORDS if w != 'oh')})"
_SCALE = f"(?:{'|'.join(_SCALES)})"
_PART = rf"(?:(?:double |triple )?(?:{_COUNT}|oh)|{_SCALE}(?: and(?= {_COUNT}))?|point)\b"
NUMBER = pattern(rf"(?!oh,|oh \D*$(?<!\d)|point|grand){_PART}(?:(?:,? |-){_PART})*|oh(?: {_PART}){{2,}}")
_PRONOUN = pattern(rf"""one (?:of|more|thing)|out of \w+
    (?:this|that|the|which|no|any|some|(?:an?|the|my) (?!number|code)\w+) one(?! {_PART})""")
_CENTS = re.compile(r"(.+) (?:dollars?|pounds?|euros?|rupees?)(?: and)? (.+) (?:cents?|pence|paise)", re.I)
_LETTERS = r"(?:(?-i:[A-Z]{1,4}|[b-hj-z]|[ai](?= [a-z] ))[ -])*"
_CODE = pattern(rf"{_LETTERS}(?=[a-z\d-]*\d)[a-z\d]+(?:(?:-|,? )(?:[a-z]*\d[a-z\d]*|[a-z]\b(?!')))*")

_MONTH = r"(?:january|february|march|april|may|june|july|august|september|october|november|december)"
_ORDINAL = (
    r"(?:\d\d?(?:st|nd|rd|th)|(?:ten|eleven|twelf|\w+teen|twentie|thirtie)th"
    r"|(?:(?:twenty|thirty)[ -])?(?:first|second|third|(?:four|fif|six|seven|eigh|nin)th))"
)
_DAY = rf"(?:{_ORDINAL}|(?:twenty[ -]|thirty[ -])?{_COUNT})"
_YEAR = rf"(?:,? (?:\d{{4}}|(?:nineteen|twenty|two thousand(?: and)?)(?:[ -](?:oh|{_COUNT}))+))?"
_PERIOD = r"(?:day|week|weekend|fortnight|month|year)"
_DATE = rf"""{_DAY} (?:of )?{_MONTH}{_YEAR}|{_MONTH} (?:the )?{_DAY}{_YEAR}
    \d{{1,4}}[/-]\d\d?[/-]\d{{1,4}}|\d\d?/\d\d?|(?<!\d )(?:[0-3]?\d ){{2}}(?:19|20)?\d\d(?! ?\d)
    (?:day after )?tomorrow|(?:the|this) weekend
    (?:(?:this coming|this|next|last|coming) )?(?:mon|tues|wednes|thurs|fri|satur|sun)day
    today|tonight|yesterday|(?:end|start|beginning|middle) of (?:(?:the|this|next) )?(?:{_PERIOD}|{_MONTH})
    (?:early |later? )?(?:this|next|last) (?:{_PERIOD}|{_MONTH})|(?:(?<=in )|(?<=by )|mid[ -]){_MONTH}
    (?:in|within|after) (?:about )?(?:a|a couple(?: of)?|a few|{_DAY}) {_PERIOD}s?
    (?:a|{_DAY}) {_PERIOD}s? from \w+
    (?:(?<=the )|(?=\d)){_ORDINAL}(?: of (?:the|this|next) month)?(?! (?:one|option|time|floor))"""
_CLOCK = rf"{_COUNT}(?::\d\d| (?:oh |twenty |forty |fifty )?{_COUNT})?"
_TIME = rf"""{_CLOCK} ?(?:[ap]\.?m|o'?clock)|(?:half|quarter) (?:past|to) {_COUNT}|\d\d?:\d\d
    (?:(?<=at )|(?<=around )|(?<=after )){_CLOCK}|(?:this )?(?:(?<!good )(?:morning|afternoon|evening))
    noon|midday|midnight|in (?:an|half an|{_DAY}) (?:hour|minute)s?"""
_MOMENT = pattern(f"{_DATE}\n{_TIME}").pattern
_MOMENTS = re.compile(rf"{_MOMENT}(?:,? (?:(?:at|on|the|in the|around|after) )?{_MOMENT})*", re.I)
_DATES, _TIMES = pattern(_DATE), pattern(f"{_TIME}\n^{_CLOCK}\\W*$")

_NAMED = pattern(r"name(?:'s| is)|call me|(?:it's|it is) under|^(?:this is|it'?s|it is|i'?m|i am|under)")
_LEAD_IN = (
    r"^(?:(?:my|the|our) (?:\w+ )?(?:{})(?: is|'s)|it'?s|it is|that'?s|i live (?:at|in|on)|i'?m (?:at|in)) "
)
_NOT_A_NAME = pattern(r"""i|you|it|we|my|your|me|is|are|the|a|an|to|for|in|on|at|that|this|what|not|no|so|very
    \w+'(?:s|m|t|re|ll)|\w*\d\w*|just|really|busy|fine|good|bye|goodbye|(?-i:[a-z]{3,}ing)""")
_EMAIL = re.compile(r"[\w.+-]+@[\w-]+(?:\.[\w-]+)+")
_KINDS = {
    "email": pattern("e-?mail"),
    "code": pattern(r"(?<!the )(?<!a )number(?! of)|id|code|pin|otp|zip|postcode|digits|reference|phone"),
    "date": pattern("date|day|when|birthday|dob|deadline"),
    "time": pattern("time"),
    "number": pattern(
        "number|amount|how (?:many|much)|size|quantity|count|rating|score|age|price|reading|budget"
    ),
    "name": pattern("(?:sur|first|last)?name"),
}


def kind_of(words: str) -> str | None:
    words = re.sub(r"_|(?<=[a-z])(?=[A-Z])", " ", words)
    return next((kind for kind, cue in _KINDS.items() if cue.search(words)), None)


def capture(name: str, parameter: Parameter, reply: Reply) -> Any:
    """The parameter's value as its declared type, or None."""
    if parameter.allowed_values:
        return _option(parameter, reply)
    if parameter.type == "boolean":
        return reply.polarity > 0 if reply.polarity else None
    if parameter.type in ("number", "integer"):
        if (digits := find("number", reply)) is None:
            return None
        whole, _, fraction = digits.partition(".")
        return (
            int(whole) if not fraction.strip("0") else float(digits) if parameter.type == "number" else None
        )
    if parameter.type == "object":
        return None  # Nothing says what its keys are.
    if parameter.type == "array":
        return [item for item in re.split(r",? and |, ", _plain(name, reply) or "") if item] or None
    kind = kind_of(name) or kind_of(parameter.description)
    return find(kind, reply) if kind else _plain(name, reply)


def _plain(name: str, reply: Reply) -> str | None:
    lead_in = _LEAD_IN.format("|".join(map(re.escape, name.split("_"))))
    words = (reply.rest or reply.text).strip(".!? ")
    return re.sub(rf"{lead_in}|,? (?:please|thanks|thank you)$", "", words, flags=re.I) or None


def find(kind: str, reply: Reply) -> str | None:
    text, rest = reply.text, reply.rest.strip(".!? ")
    if kind in ("date", "time"):
        needed = _DATES if kind == "date" else _TIMES
        moments = [m for m in _MOMENTS.finditer(text) if needed.search(text[max(m.start() - 7, 0) : m.end()])]
        return _only(text, moments) or (rest if kind == "time" and _TIMES.fullmatch(rest) else None)
    if kind in ("number", "code"):
        if kind == "number":  # "2-3" is a range.
            text = re.sub(r"(?<![\d-])(\d{1,3})-(\d{1,3})(?![\d-])", r"\1 or \2", text)
        if cents := _CENTS.search(text := NUMBER.sub(lambda m: _digits(m[0]), _PRONOUN.sub("it", text))):
            text = re.sub(r"(\d+) \w+(?: and)? (\d\d?) \w+", lambda m: f"{m[1]}.{m[2]:0>2}", cents[0])
        if kind == "number":
            text = re.sub(r"(?i)\bminus (?=\d)", "-", text.replace(" and a half", ".5"))
            return _only(text, re.finditer(r"(?<![\w.:/])-?\d{1,30}(?:\.\d+)?(?!\.?\d|[\w:/])", text))
        text = re.sub(r"(?<=\d)[).-] ?(?=\d)", "", text)  # Recognisers punctuate long numbers at will.
        code = _only(text, (match for match in _CODE.finditer(text) if len(match[0]) > 2))
        return code and re.sub("[ ,]", "", code).upper()
    if kind == "email":
        written = re.sub(
            r" (at|dot|underscore) ", lambda m: {"a": "@", "d": ".", "u": "_"}[m[1][0]], text.lower()
        )
        return _only(written, _EMAIL.finditer(written))
    name = CLAUSE_END.split(re.sub(r"\b(Mrs?|Ms|Dr|[A-Z])\.", r"\1", _NAMED.split(rest)[-1]))[0]
    words = re.split(r" (?:and|here|speaking|calling|from|please)\b", name)[0].split()
    if not 0 < len(words) < 5 or _NOT_A_NAME.search(" ".join(words)):
        return None
    # A recogniser that writes capitals gives them to names.
    return " ".join(words) if "name" in text or text.islower() or not words[-1].islower() else None


def _only(text: str, matches: Iterable[re.Match[str]]) -> str | None:
    found = {match[0] for match in matches if not is_denied(text, *match.span())}
    return found.pop() if len(found) == 1 else None


def _option(parameter: Parameter, reply: Reply) -> Any:
    answer = ["", "yes. true", "no. false"][reply.polarity]
    said = f"{reply.text.lower()}. {find('number', reply) or ''}. {answer}"
    chosen = {}
    for option in parameter.allowed_values or ():
        words = r"[ _-]?".join(map(re.escape, re.split(r"[ _-]", str(option).lower())))
        if _only(said, re.finditer(rf"(?<![\w']){words}s?(?![\w'])", said)):
            chosen[str(option).lower()] = option
    # "Extra large" also holds "large".
    longest = [option for words, option in chosen.items() if sum(words in other for other in chosen) == 1]
    if parameter.type == "array":
        return longest or None
    return longest[0] if len(longest) == 1 else None


def _digits(spoken: str) -> str:
    """Turns "two hundred and five" into 205. Parts that cannot add up follow on, as in "oh two fifteen"."""
    spoken = re.sub(r"(?<=\d),(?=\d{2,3}\b)", "", spoken.lower())
    spoken = spoken.replace(".", " ") if spoken.count(".") > 1 else spoken
    spoken = re.sub(r"(double|triple) (\w+)", lambda m: f"{m[2]} " * (2 if m[1] == "double" else 3), spoken)
    written, total, group, room = "", 0, 0.0, 0  # `room` bounds what can still be added to the group.
    current = ""
    for word in re.findall(r"[\w.]+", spoken):
        if word in _SCALES:
            room = _SCALES[word]
            group = (group or 1) * room
            total, group = (total + round(group), 0) if room > 100 else (total, group)
        elif word in _WORDS or re.fullmatch(r"\d+(\.\d+)?", word):
            value = _WORDS[word] if word in _WORDS else float(word)
            if not 0 < value < room:
                written, total, group = written + current, 0, 0
            group, room = group + value, 10 if word in _TENS.split() else 0
            if word not in _WORDS and total + group == value:
                current = word
                continue
        elif word == "point":
            written, current, room = written + current + ".", "", 0
            continue
        current = f"{total + group:.0f}"
    return written + current
