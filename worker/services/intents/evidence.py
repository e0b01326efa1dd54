"""What the form of a reply says for or against one edge, before any model reads it."""

import re
from collections import Counter
from collections.abc import Sequence

from worker.call.vocabulary import Intent
from worker.services.intents import english, values
from worker.services.intents.english import CLAUSE_END, NEGATION, Reply, pattern

_REFUSING = pattern(r"""no|declin\w+|refus\w+|reject\w*|den(?:y|ies)|disagrees?|objects?|opts? out
    wrong|incorrect|to correct|(?:someone|somebody) else|(?:different|another) person|third party
    un(?:available|happy|interested|willing)|dissatisfied|done|finished|busy|ends? the call""")
_AGREEING = pattern(r"""yes|confirm(?:s|ed)?|agree[sd]?|accept(?:s|ed)?|consents?|approves?|affirm\w*
    correct|right|interested|verifie[sd]""")
_ENQUIRING = pattern(r"""(?:ask|enquir|inquir)\w*(?! (?:to|not)\b)|questions?|(?:to|wants?) (?:know|hear)
    check(?:s|ing)?|status|track\w*|info(?:rmation)?|details|help|hours|directions""")
_WONDERING = pattern(r"to (?:know|ask|check|find out)|wondering|questions?")
_DOUBTING = pattern(r"""unsure|undecided|uncertain|sure|(?<!to )know|remember|forg[eo]t\w*|think|maybe
    (?:more|needs) time|(?:not|doesn't|cannot|can't) (?:have|find|provide)""")
_DELAYING = pattern(r"repeat\w*|again|hold|wait|understand|confused|think|(?:more|needs) time|moment")
_POSTPONING = pattern(r"""later|(?:another|different|other) (?:time|day|date)|call(?:ed)? ?back
    reschedul\w+|postpon\w+""")
# People put these as negatives: "I can't find my card" does not deny that it is lost. "Not lost" does.
_TROUBLE = pattern(r"lost|missing|problems?|issues?|trouble|fault|broken|locked|fail\w*|forgot\w*")
_GIVING = pattern(r"""(?:giv|provid|stat|shar|suppl|specif|nam|propos|promis)(?:e|es|ed|ing|y|ies|ied)
    (?:offer|tell|read|enter|suggest|pick|choose|select|commit|mention|spell)(?:s|ed)?|given|gave
    says(?= (?:a|when|how)\b)""")
_ANYTHING = re.compile(r"(the )?\w+ (has )?(replie[sd]|respond(s|ed)|answer(s|ed)|says anything)\.?", re.I)
_FUTURE = pattern(r"will|\w+'ll|can|could|going to|gonna|would|should")
_COMMON = "the caller wants and has for about says not"
_BYGONE = pattern("did|was|were|birth|born|last|happen(?:ed)?")


def side(condition: str) -> int:
    """1 if the condition is worded as a yes, -1 as a no, and otherwise 0."""
    refusing = _REFUSING.search(condition) or NEGATION.search(condition)
    return -1 if refusing else int(bool(_AGREEING.search(condition)))


def gather(reply: Reply, conditions: list[str], intents: Sequence[Intent]) -> dict[int, dict[str, float]]:
    """Named signs for each edge that the reply does not rule out."""
    sides = [side(condition) for condition in conditions]
    if reply.identity is not None and sorted(sides) == [-1, 0]:
        sides[sides.index(0)] = 1  # However it is worded, the other edge is for the right person.
    uses = Counter(stem for text in [*conditions, _COMMON] for stem in english.stems(text))
    said = english.stems(reply.text)
    when = values.find("date", reply) or values.find("time", reply)
    later = bool(_POSTPONING.search(reply.text) or (when and when.lower() not in reply.asked.lower()))
    # "Not the blue one" chooses nothing when two other options remain.
    excluding = len(sides) > 2 and NEGATION.match(reply.rest) and not CLAUSE_END.search(reply.rest[:-1])
    found: dict[int, dict[str, float]] = {}
    for i, (condition, leaning) in enumerate(zip(conditions, sides, strict=True)):
        if _ANYTHING.fullmatch(condition) and not reply.stalling:
            found[i] = {"anything": 1}
        elif _is_ruled_out(reply, condition, leaning):
            continue
        elif leaning >= 0 and (given := _given(reply, condition, intents[i])) is not None:
            if given:
                found[i] = given
        else:
            signs: dict[str, float] = {
                "agrees": leaning * reply.polarity > 0,
                "identity": bool(leaning and reply.identity),
            }
            own = [said[stem] for stem in english.stems(condition) if uses[stem] == 1 and stem in said]
            if _TROUBLE.search(condition):
                own = [span for span in own if _TROUBLE.match(reply.text, span[0])]
            denied = any(english.is_denied(reply.text, *span) for span in own)
            either = " or " in reply.asked and not any(sides)
            yes = leaning == reply.polarity == sides.count(1) == 1
            found[i] = signs | (
                {"bare": 1, "either": either, "two": len(sides) == 2, "yes": yes}
                if reply.bare
                else {
                    "worded": 1,
                    "answered": bool(reply.polarity) and leaning * reply.polarity >= 0,
                    "checking": reply.question and not re.search(r"(?i)\b(wh|how)", reply.text),
                    "no_question": bool(_ENQUIRING.search(condition))
                    and not (reply.question or reply.request or _WONDERING.search(reply.text)),
                    "doubt": reply.unsure or reply.stalling,
                    "denied": denied and leaning >= 0,
                    "postponed": later and bool(_POSTPONING.search(condition)),
                    "excluding": bool(excluding) and leaning >= 0,
                    "negative": leaning < 0 and bool(NEGATION.search(reply.rest)),
                }
            )
    return found


def _is_ruled_out(reply: Reply, condition: str, leaning: int) -> bool:
    hedged = reply.polarity > 0 and not reply.identity and re.search(r"\b(but|if|except)\b", reply.rest)
    return bool(
        (reply.unsure and not _DOUBTING.search(condition))
        or (reply.stalling and not _DELAYING.search(condition))
        or (reply.question and not _ENQUIRING.search(condition))
        or (reply.bare and reply.open and leaning >= 0)
        or (hedged and leaning > 0)
        or (leaning and reply.identity is not None and leaning * reply.identity <= 0)
    )


def _given(reply: Reply, condition: str, intent: Intent) -> dict[str, float] | None:
    """Signs for a condition like "The caller gives a date": none without the value. None for any other."""
    if not (giving := _GIVING.search(condition)):
        return None
    kind = values.kind_of(condition[giving.end() :])
    menu = next((p for p in intent.parameters.values() if p.allowed_values), None)
    if menu:
        kind, value = None, values.capture("", menu, reply)
    elif kind in ("date", "time") or (kind and not re.match("pick|choose|select", giving[0])):
        value = values.find(kind, reply)  # But "picks email" names an option, and asks for no address.
    else:
        return None
    plan = bool(_FUTURE.search(reply.text))
    # "I sent it on Monday" does not answer "When will you pay?"
    bygone = english.PAST.search(reply.text) and not plan and not _BYGONE.search(f"{reply.asked} {condition}")
    if value is None or (bygone and kind in ("date", "time", "number")):
        return None if re.search(r" or | that ", condition) else {}
    spare = re.findall(r"[a-z']+", values.NUMBER.sub("", reply.rest.lower().replace(str(value).lower(), "")))
    return {"value": 1, "terse": len(spare) <= 2, "exact": kind in ("code", "email", None), "plan": plan}
