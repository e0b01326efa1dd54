"""What a reply and its question do, as far as its form shows. None of it knows any business."""

import re
from dataclasses import dataclass
from difflib import get_close_matches

MAX_CHARACTERS = 240


def pattern(alternatives: str) -> re.Pattern[str]:
    """Matches whole words. Line breaks in `alternatives` stand for |."""
    return re.compile(rf"(?<![\w'])(?:{'|'.join(map(str.strip, alternatives.splitlines()))})(?![\w'])", re.I)


NEGATION = pattern(r"""not|never|cannot|unable|neither|nor|nothing|nobody|none|without|instead of|rather than
    \w+n't|(?:do|does|did|ca|wo|is|was|have|has|could|would)nt|no(?= \w)""")
CLAUSE_END = re.compile(
    r"[;!?]|[.,](?!\d)|\b(?:but|so|just|because|though|however|until|till|before)\b", re.I
)
_FILLER = pattern(r"(?:u+h+(?![ -]?h?uh)|u+m+|e+r+m*|(?<!m[ -])h+m+|a+h+)[,.]*")
_CORRECTION = pattern(r"""no,? wait|wait,? no|actually,? no|no,? (?:well,? )?actually|no,? sorry|i meant?
    scratch that|or rather|on second thoughts?|(?<=\d )no(?= \d)|(?<=\w, )no(?=,)""")
_GOOD = "(?:all )?(?:right|correct|fine|good|great|perfect)"
_YES = pattern(rf"""y(?:es|eah?|ep|up|a|ah)|aye|sure(?: thing)?|ok(?:ay)?|al(?:l )?right|uh[ -]?huh
    mm?[ -]?hmm?|absolutely|definitely|certainly|of course|indeed|exactly|affirmative|why not|by all means
    you bet|you got it|spot on|(?:i|it|you) sure \w+|gladly|{_GOOD}(?=[.,!]|$| thank| by me)
    (?:(?:that|it)(?:'?s| is| would be|'d be| will be| sounds)|sounds) {_GOOD}|that'?s (?:me|the one)
    go (?:ahead|on|for it)|please do|(?:let'?s )?do (?:it|that)|no (?:problem|worries)|that works(?: for me)?
    i (?:think|guess|suppose|believe) so|i'?d (?:love|like|be (?:happy|glad)) (?:to|that)(?=[.,!]|$)
    (?:i'?m )?afraid so|speaking|(?:no,? )?i don'?t mind(?: at all)?(?=[.,!]|$)
    (?:i|we|you|it|he|she|they|there) (?:am|is|are|do|does|did|have|has|will|would|can|was)(?=[.,!]|$)""")
_NO = pattern(r"""(?:absolutely|definitely|certainly|of course|(?:i'?m )?afraid|i'?d rather|probably) not
    no way|nope|nah|negative|not (?:really|at all|quite)|i don'?t (?:think|believe) so|i'?ll pass
    (?:that|it)(?:'s| is) (?:not (?:right|correct)|wrong|incorrect)|(?:that )?(?:was|is)n'?t me
    thanks,? but no|no(?! (?:problems?|worries|idea|clue|complaints?|objections?|one|more)\b|,? i don'?t mind)
    (?:i|we|it|he|she|they|there)(?:'m not|'s not| am not| \w+n't)(?=[.,!]|$)""")
_COURTESY = pattern(r"""please|thanks?(?: you)?(?: (?:very|so) much| for \w+)?|well|oh|sorry|actually
    sir|ma'?am|hi|hello|hey|good (?:morning|afternoon|evening)""")
_UNSURE = pattern(r"""not (?:really |too |quite |so )?(?:sure|certain)|(?:do not|don'?t) (?:really )?know
    dunno|no (?:idea|clue)|(?:can'?t|don'?t) (?:remember|recall)|hard to say|depends|yes and no|^either
    (?:maybe|perhaps|possibly|i might(?: be)?|we'?ll see)(?=[.,!]|$)|haven'?t decided|think (?:about )?it
    only if""")
_STALL = pattern(r"""(?:hold|hang) on|bear with|^wait\W*$|pardon|come again|say (?:that|it) again|repeat
    (?<!got )(?<!have )(?:one|a|just a|give me a) (?:sec(?:ond)?|moment|minute)(?=[.,!]|$| please| let| i)
    (?:let me|lemme) (?:just |go )?(?:check|see|look|think|ask|grab|find|get my)|(?:was|am) talking to
    (?:have|need|got) to (?:check|see|look|think|ask)(?=[.,!]|$| with| if| at| first| in)
    (?:have|need|got) to (?:ask|talk to) my|you(?:'re| are)? (?:cut|breaking) \w+|hear me
    (?:didn'?t|can'?t|couldn'?t|don'?t) (?:quite )?(?:catch|hear|understand)(?! (?:my|the|why))""")
_AUXILIARY = r"(?:am|is|are|was|were|do|does|did|have|has|can|could|will|would|shall|should|may)(?:n'?t)?"
_WH = r"(?:what|who|when|where|why|how|which)(?:'?s|'re)?"
_SUBJECT = r"(?:i|you|we|he|she|they|it|this|that|there|my|your|the|someone|anyone)"
_ASKS = re.compile(
    rf"(?:^|[.,!?] )(?:(?:and|so|but) )?(?:{_WH}|(?!(?:do|have) (?:it|that)){_AUXILIARY} {_SUBJECT})\b", re.I
)
_REQUEST = pattern(
    r"(?:can|could|may|would|will) (?:you|i|we)|how about|what about|is it possible|any chance"
)
_OPEN = re.compile(
    rf"(?:^|[,:] )(?:(?:and|so|ask|on|for|at) )?(?:{_WH}\b|(?:can|could|may) i (?:have|get|take) (?:your|the)"
    r"|(?:(?:can|could) you )?(?:please )?(?:tell|give|share|provide|enter|describe)\b"
    r"(?!.*\b(?:if|whether)\b))",
    re.I,
)

PAST = pattern(r"""yesterday|ago|last \w+|already|was|were|sent|went|did|took|made|gave|put it
    (?<!get )(?<!getting )(?<!be )(?<!it )(?<!'m )(?:paid|(?!need)\w{3,}(?<!e)ed)""")
_WHO = re.compile(
    r"(?i:(?:(?:speaking|talking|i speak|i talk) (?:to|with)|is (?:this|that)|i reached|are you) )"
    r"([A-Z][\w.'-]*(?: [A-Z][\w.'-]*)*)(?:,? ?(?:please|today|speaking))?\W*$"
)
_ABSENT = pattern(r"""wrong (?:number|person)|(?<!this is )(?<!am )(?:he|she)(?:'s|'ll)?(?! speaking)
    (?:his|her) (?!speaking)\w+|heard of|by that name
    \w+'s (?:wife|husband|partner|mother|mom|father|dad|son|daughter|sister|brother)""")
_INTRODUCTION = re.compile(r"(?i:this is|it's|i'm|i am|name is|name's) (?:M\w{1,3}\.? )?([A-Z][a-z]+)")
_PARTY = r"(?:the )?(?:caller|customer|user|client|patient|guest|member|person|tenant|parent|prospect)\b"
_VERB = r"(?:want|need|ask|say|confirm|decline|agree|accept|report|request|choose|pick|prefer|pay)s|is|has"
_FRAME = rf"(?i)^(?:{_PARTY}(?:'s)? )?(?:(?:{_VERB}|would like|asking|calling|to|about|for|an?|the|their) )*"


@dataclass(slots=True)
class Reply:
    text: str
    asked: str
    open: bool  # Whether what we asked needs more than a yes.
    polarity: int  # 1 if it opens with a yes, -1 with a no.
    rest: str  # What follows the yes or no, without courtesies.
    question: bool
    request: bool  # A question only in form: "Can you move it?"
    unsure: bool
    stalling: bool
    identity: int | None  # Whether the speaker is who we asked for (1, -1, or 0 for unclear), if we asked.

    @property
    def bare(self) -> bool:
        return bool(self.polarity) and not self.rest


def tidy(text: str) -> str:
    return " ".join(text.encode(errors="ignore").decode().replace("\u2019", "'").split())


def read(transcript: str, agent_said: str, identifying: bool = False) -> Reply:
    """`identifying` stands in for a question about who is speaking that was cut short."""
    asked = _last_question(agent_said)
    text = tidy(_FILLER.sub("", transcript[-MAX_CHARACTERS:].replace("dtmf_number:", ""))).lstrip(",. ")
    for correction in reversed(list(_CORRECTION.finditer(text))):
        after = text[correction.end() :].lstrip(",.! ")
        # After an opening no, these words mostly explain it, unless a yes follows.
        if re.match(r"(?i)ye(s|ah)\b", after) or (after and correction.start() and not _NO.match(text)):
            text = after
            break
    rest, polarity = text, 0
    while match := _NO.match(rest) or _COURTESY.match(rest) or _YES.match(rest):
        # "Yeah, no" is a no, and so is "No, that's fine".
        polarity = -1 if match.re is _NO else polarity or int(match.re is _YES)
        rest = rest[match.end() :].lstrip(",.!- ")
    if (is_open := bool(_OPEN.search(asked))) and polarity > 0:
        # "Fine" answers "How was it?", and no other open question.
        polarity, rest = 0, text if re.search(r"(?i)\bhow(?:'s| was| is| are| did)", asked) else rest
    if re.search(r"\byou mind\b", asked) and re.match(r"(?i)(?!.*n'?t mind)(yes|yeah|no|i do)", text):
        # "No" gives permission here, and "yes" may or may not.
        polarity, rest = (1, rest) if polarity < 0 and not rest else (0, "" if polarity > 0 else rest)
    if polarity > 0 and "anything else" in asked.lower() and re.match(rf"(?i)ok|al+ ?right|{_GOOD}", text):
        polarity, rest = 0, text  # "Okay, thanks" is taking leave.
    who = None if is_open else _WHO.search(asked)
    names = re.findall(r"\w{2,}", who[1]) if who else []
    identity = _identity(text, names, polarity) if who or (identifying and "?" not in asked) else None
    question = bool(_ASKS.search(rest)) or text.endswith("?")
    request = question and bool(_REQUEST.search(rest)) and not re.match(_WH + " (?!about)", rest, re.I)
    # "Yes, what's this about?" has answered before it asks.
    answered = identity or (polarity > 0 and text[0] in "Yy" and "but" not in rest)
    question = question and not request and not answered
    unsure, stalling = bool(_UNSURE.search(text)), bool(_STALL.search(text))
    return Reply(
        text, asked, is_open, polarity or identity or 0, rest, question, request, unsure, stalling, identity
    )


def _identity(text: str, names: list[str], polarity: int) -> int:
    name = "|".join(names) or "(?!)"
    named = re.search(rf"\b(?:{name})\b", text, re.I)
    if polarity < 0 or _ABSENT.search(text) or (named and is_denied(text, *named.span())):
        return -1
    if pattern(f"(?:this is|it's|i'm|i am) (?:{name}|s?he)|(?:{name}) (?:here|speaking)").search(text):
        return 1
    if names and (other := _INTRODUCTION.search(text)):
        # The recogniser may have spelt the right name another way.
        return polarity or -(not get_close_matches(other[1], names, cutoff=0.5))
    return polarity or bool(re.search(r"(?i)\byou\S* (?:\w+ ){1,3}(?:him|her)\W*$", text))


def _last_question(agent_said: str) -> str:
    said = tidy(agent_said[-2 * MAX_CHARACTERS :]).removeprefix("[prompt]")
    sentences = re.split(r"(?<=[.?!])(?<!\b[DM]r\.)(?<!Mrs\.)(?<!Ms\.)\s+", said.strip())
    return " ".join(next((s for s in reversed(sentences) if s.endswith("?")), sentences[-1]).split()[-20:])


def claim(condition: str) -> str:
    """The condition as a sentence about "the caller", so the classifier need not guess who is meant."""
    text = re.sub(f"(?i)^{_PARTY}", "The caller", condition.rstrip("."))
    if re.match(rf"(?i)(?:{_VERB}|does)\b", text):
        return f"The caller {text[0].lower()}{text[1:]}."
    phrase = len(text.split()) < 5 and not re.search(r"^The |\b(?:is|was|are|has|\w+[^s]s \w+)\b", text)
    return f"The caller wants {text.lower()}." if phrase else f"{text}."


def topic(condition: str) -> str:
    """The condition without an opening like "The caller wants to", which resembles every reply a little."""
    return re.sub(_FRAME, "", condition.rstrip("."))


def is_denied(text: str, start: int, end: int) -> bool:
    """Whether the clause around these characters rules them out: "not Monday", "Monday won't work"."""
    before, after = CLAUSE_END.split(text[:start])[-1], CLAUSE_END.split(text[end:])[0]
    negation = NEGATION.search(before) or NEGATION.match(re.sub(r"^ (?:is |will |does )?", "", after))
    return bool(negation and negation[0].lower() != "no") or before.lower().endswith(" no ")


def stems(text: str) -> dict[str, tuple[int, int]]:
    """The start of each word, which most inflections leave alone, and where the word lies."""
    return {re.sub("(ing|ed|es|e|s)$", "", m[0].lower())[:6]: m.span() for m in re.finditer(r"\w{3,}", text)}
