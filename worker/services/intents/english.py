"""What a reply, a question or a condition does, as far as its form shows. None of it knows any business."""

import re
from dataclasses import dataclass

MAX_CHARACTERS = 240


def pattern(alternatives: str) -> re.Pattern[str]:
    """Matches whole words. Line breaks in `alternatives` stand for |."""
    return re.compile(rf"(?<![\w'])(?:{'|'.join(map(str.strip, alternatives.splitlines()))})(?![\w'])", re.I)


NEGATION = pattern(r"""not|never|cannot|unable|neither|nor|nothing|nobody|none|without|instead of|rather than
    \w+n't|(?:do|does|did|ca|wo|is|was|have|has|could|would)nt|no(?= \w)""")
CLAUSE_END = re.compile(
    r"[;!?]|[.,](?!\d)|\b(?:but|so|just|because|though|however|until|till|before)\b", re.I
)
_FILLER = pattern(r"(?:u+h+(?![ -]?h?uh)|u+m+|e+r+m*|h+m+|a+h+)[,.]*")
_CORRECTION = pattern(r"""no,? wait|wait,? no|actually,? no|no,? actually|no,? sorry|i meant?|scratch that
    or rather|on second thoughts?|yeah,? (?=no\b)no|(?<=\w), (?:no|sorry)(?=,)""")
_YES = pattern(r"""y(?:es|eah?|ep|up|a|ah)|aye|sure(?: thing)?|ok(?:ay)?|al(?:l )?right|uh[ -]?huh|mm?[ -]?hmm?
    absolutely|definitely|certainly|of course|indeed|exactly|affirmative|why not|by all means|you bet|gladly
    (?:(?:that|it)(?:'?s| is| would be|'d be| will be| sounds) |sounds )?(?:all )?(?:right|correct|fine|good|great|perfect)
    go (?:ahead|on|for it)|please do|(?:let'?s )?do (?:it|that)|no (?:problem|worries)|that works(?: for me)?
    i (?:think|guess|suppose|believe) so|i'?d (?:love|like) (?:to|that)|(?:i'?m )?afraid so|speaking|that'?s me
    (?:i|we|it|he|she|they|there) (?:am|is|are|do|does|did|have|has|will|would|can|was)(?=[.,!]|$)""")
_NO = pattern(r"""(?:absolutely|definitely|certainly|of course|(?:i'?m )?afraid|i'?d rather|probably) not
    no way|nope|nah|negative|not (?:really|at all|quite|yet|today|now|right now|this time|at the moment)
    i don'?t (?:think|believe) so|i'?ll pass|no(?! (?:problems?|worries|idea|clue|complaints?|one|more)\b)
    (?:i|we|it|he|she|they|there)(?:'m not|'s not| am not| \w+n't)(?=[.,!]|$)""")
_COURTESY = pattern(
    r"please|thanks?(?: you)?(?: (?:very|so) much)?|well|oh|sorry|actually|sir|ma'?am|hi|hello"
)
_UNSURE = pattern(r"""not (?:really |too |quite |so )?(?:sure|certain)|(?:do not|don'?t) (?:really )?know|dunno
    no (?:idea|clue)|(?:can'?t|don'?t) (?:remember|recall)|hard to say|depends|yes and no|either|only if
    (?:maybe|perhaps|possibly|i might(?: be)?|we'?ll see)(?=[.,!]|$)|haven'?t decided|think (?:about )?it""")
_STALL = pattern(r"""(?:hold|hang) on|(?:one|a|just a|give me a) (?:sec(?:ond)?|moment|minute)(?=[.,!]|$| please| let| i)
    (?:let me|lemme|(?:have|need|got) to) (?:just |go )?(?:check|see|look|think|ask|grab|find|get my|talk to my)
    bear with|^wait\W*$|pardon|come again|say (?:that|it) again|repeat|you(?:'re| are)? (?:cut|breaking) \w+
    (?:didn'?t|can'?t|couldn'?t|don'?t) (?:quite )?(?:catch|hear|understand)|hear me|(?:was|am|'m) talking to""")
_AUXILIARY = r"(?:am|is|are|was|were|do|does|did|have|has|can|could|will|would|shall|should|may)(?:n'?t)?"
_WH = r"(?:what|who|when|where|why|how|which)(?:'?s|'re)?"
_SUBJECT = r"(?:i|you|we|he|she|they|it|this|that|there|my|your|the|someone|anyone)"
_ASKS = re.compile(
    rf"(?:^|[.,!?] )(?:(?:and|so|but) )?(?:{_WH}|(?!do (?:it|that)){_AUXILIARY} {_SUBJECT})\b", re.I
)
_REQUEST = pattern(
    r"(?:can|could|may|would|will) (?:you|i|we)|how about|what about|is it possible|any chance"
)
_OPEN = re.compile(
    rf"(?:^|[,:] |\] )(?:(?:and|so|ask|on|for|at) )?{_WH}\b|\b(?:tell|give|share|provide|say|enter)\b", re.I
)

REFUSING = pattern(r"""no|declin\w+|refus\w+|reject\w*|den(?:y|ies)|disagrees?|objects?|opts? out|wrong|incorrect
    (?:someone|somebody) else|different person|third party|un(?:available|happy|interested|willing)|dissatisfied""")
AGREEING = pattern(
    r"yes|confirm\w*|agree\w*|accept\w*|consent\w*|approv\w+|affirm\w*|correct|interested|verifie[sd]"
)
ENQUIRING = pattern(r"""(?:ask|enquir|inquir)\w*(?! (?:to|not|for an?)\b)|questions?|know|check\w*|status|track\w*
    information|info|details|help""")
DOUBTING = pattern(r"""unsure|undecided|uncertain|sure|know|remember|forg[eo]t\w*|think|(?:more|needs) time|repeat\w*|again
    hold|wait|understand|confused|maybe|(?:not|n't|cannot) (?:have|find|provide)|doesn't have""")


@dataclass(slots=True)
class Reply:
    text: str
    polarity: int  # 1 if it opens with a yes, -1 with a no.
    rest: str  # What follows the yes or no, without courtesies.
    question: bool
    request: bool  # A question only in form: "Can you move it?"
    unsure: bool
    stalling: bool


def read(transcript: str) -> Reply:
    text = transcript[-MAX_CHARACTERS:].encode(errors="ignore").decode().replace("\u2019", "'")
    text = " ".join(_FILLER.sub("", text.replace("dtmf_number:", "")).split()).lstrip(",. ")
    for correction in reversed(list(_CORRECTION.finditer(text))):
        after = text[correction.end() :].strip(",.! ")
        if after and correction.start() and not _NO.fullmatch(text[: correction.start()].strip(",. ")):
            text = after
            break
    rest, polarity = text, 0
    while match := _NO.match(rest) or _YES.match(rest) or _COURTESY.match(rest):
        # "Yeah, no" is a no, and so is "No, that's fine".
        polarity = -1 if match.re is _NO else polarity or int(match.re is _YES)
        rest = rest[match.end() :].lstrip(",.!- ")
    question = bool(_ASKS.search(rest)) or text.endswith("?")
    request = question and bool(_REQUEST.match(rest))
    unsure, stalling = bool(_UNSURE.search(text)), bool(_STALL.search(text))
    return Reply(text, polarity, rest, question and not request, request, unsure, stalling)


def last_question(agent_said: str) -> str:
    said = agent_said[-2 * MAX_CHARACTERS :].encode(errors="ignore").decode().removeprefix("[prompt]")
    sentences = re.split(r"(?<=[.?!])(?<!\b[DM]r\.)(?<!Mrs\.)(?<!Ms\.)\s+", said.strip())
    return " ".join(next((s for s in reversed(sentences) if s.endswith("?")), sentences[-1]).split()[-20:])


def is_open(question: str) -> bool:
    """Whether a yes would fail to answer it."""
    return bool(_OPEN.search(question))


def side(condition: str) -> int:
    """1 if the condition is worded as a yes, -1 as a no, and otherwise 0."""
    return (
        -1
        if REFUSING.search(condition) or NEGATION.search(condition)
        else int(bool(AGREEING.search(condition)))
    )


def is_denied(text: str, start: int, end: int) -> bool:
    """Whether the clause around these characters rules them out: "not Monday", "Monday won't work"."""
    before, after = CLAUSE_END.split(text[:start])[-1], CLAUSE_END.split(text[end:])[0]
    negation = NEGATION.search(before) or NEGATION.match(re.sub(r"^ (?:is |will |does )?", "", after))
    return bool(negation and negation[0].lower() != "no") or before.lower().endswith(" no ")


def stems(text: str) -> dict[str, tuple[int, int]]:
    """The start of each word, which most inflections leave alone, and where the word lies."""
    return {re.sub("(ing|ed|es|e|s)$", "", m[0].lower())[:6]: m.span() for m in re.finditer(r"\w{3,}", text)}
