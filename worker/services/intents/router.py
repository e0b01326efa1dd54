"""Weighs the evidence for each edge against staying, and takes an edge only when it is clearly ahead."""

import math
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from worker.call.vocabulary import Intent
from worker.services.intents import english, values
from worker.services.intents.english import Reply
from worker.services.intents.semantics import Semantics

CONFIDENCE = 0.7
TOKEN_BUDGET = 230  # The classifier's time goes with its tokens, so only the likeliest edges get any.
# Log odds against staying: a multinomial logistic regression on model-labelled replies.
WEIGHTS: dict[str, float] = {
    "b_bias": 1.03,
    "b_opposite": 0.0,
    "b_context": 0.24,
    "b_agrees": 1.63,
    "b_disagrees": -0.84,
    "b_echo": 0.7,
    "b_open": -2.15,
    "b_missing": -3.34,
    "b_implied": 1.09,
    "b_or": -3.64,
    "b_first": 1.19,
    "agrees": 1.62,
    "disagrees": 0.06,
    "implied": 0.53,
    "question": -4.67,
    "enquiry": -2.17,
    "request": -0.6,
    "unsure": -3.74,
    "stalling": -4.62,
    "doubt": 0.88,
    "named": -0.35,
    "denied": -2.36,
    "negative": 1.32,
    "negated": 0.99,
    "but": -2.93,
    "bias": 1.97,
    "alone": 0.47,
    "context": 0.25,
    "near": 0.61,
    "lead": 3.26,
    "both": -0.05,
    "sure": -0.43,
    "echo": 2.32,
    "value": 2.24,
    "missing": -1.3,
    "past": -4.41,
}
_GIVING = english.pattern(r"""(?:giv|provid|stat|shar|offer|suppl|specif|nam|tell|read|enter|propos|suggest)\w*
    (?:pick|choos|select|promis|commit|mention|spell)\w*|says (?=an?|the|their|when|how)\w+""")


class EmbeddedRouter:
    def __init__(self, model_dir: Path) -> None:
        self._models = Semantics(model_dir)

    def choose(
        self, agent_said: str, reply: str, intents: Sequence[Intent]
    ) -> tuple[int, dict[str, Any]] | None:
        """The index of the intent and a value for each of its parameters, or None to stay."""
        heard = english.read(reply)
        evidence = self._evidence(english.last_question(agent_said), heard, intents)
        odds = {i: math.exp(sum(WEIGHTS[k] * v for k, v in signs.items())) for i, signs in evidence.items()}
        best = max(odds, key=odds.__getitem__, default=None)
        if best is None or odds[best] < CONFIDENCE * (1 + sum(odds.values())):
            return None
        captured = {name: values.capture(name, p, heard) for name, p in intents[best].parameters.items()}
        return None if None in captured.values() else (best, captured)

    def _evidence(
        self, question: str, reply: Reply, intents: Sequence[Intent]
    ) -> dict[int, dict[str, float]]:
        models = self._models
        if not intents or not re.search(r"[a-zA-Z0-9]", reply.text):
            return {}
        conditions = [intent.condition[: english.MAX_CHARACTERS].replace("_", " ") for intent in intents]
        bare = bool(reply.polarity) and not reply.rest
        polarity = 0 if reply.polarity > 0 and english.is_open(question) else reply.polarity
        if re.search(r"\byou mind\b", question):
            polarity = 0
        signs = [_form(question, reply, polarity, conditions, i, intent) for i, intent in enumerate(intents)]
        near = [models.similarity(question if bare else reply.text, c) for c in conditions]
        premises = [reply.text, f"Agent: {question} Caller: {reply.text}"]
        if bare:
            premises = [f"Agent: {question} Caller: {word}" for word in ["No.", "Yes."][:: reply.polarity]]
        pairs: list[list[int]] = []
        shortlist = []
        for i in sorted(
            range(len(intents)), key=lambda i: -near[i] - signs[i].get("value", 0) - 0.2 * signs[i]["agrees"]
        ):
            more = [models.pair(premise, conditions[i].rstrip(".") + ".") for premise in premises]
            if len(shortlist) > 1 and sum(map(len, pairs + more)) > TOKEN_BUDGET:
                break
            shortlist.append(i)
            pairs += more
        scores = models.entailment(pairs)
        out = {}
        for i, alone, context in zip(shortlist, scores[::2], scores[1::2], strict=True):
            s = signs[i]
            lead = near[i] - max((n for j, n in enumerate(near) if j != i), default=0.15)
            if bare:
                out[i] = {
                    "b_bias": 1,
                    "b_opposite": alone,
                    "b_context": context,
                    "b_agrees": s["agrees"],
                    "b_disagrees": s["disagrees"],
                    "b_echo": lead * polarity,
                    "b_open": float(english.is_open(question)),
                    "b_missing": s.get("missing", 0),
                    "b_implied": s["implied"],
                    "b_or": float(" or " in question and not s["agrees"] and not s["implied"]),
                    "b_first": float(i == 0) * polarity,
                }
            else:
                out[i] = s | {
                    "bias": 1,
                    "alone": alone,
                    "context": context,
                    "near": near[i],
                    "lead": lead,
                    "both": min(alone, context),
                    "sure": max(alone, 0),
                    "echo": models.similarity(question, reply.text),
                }
        return out


def _form(
    question: str, reply: Reply, polarity: int, conditions: list[str], index: int, intent: Intent
) -> dict[str, float]:
    """The evidence for one edge that needs no model."""
    condition, others = conditions[index], conditions[:index] + conditions[index + 1 :]
    side = english.side(condition)
    enquiry, doubt = bool(english.ENQUIRING.search(condition)), bool(english.DOUBTING.search(condition))
    said = english.stems(reply.text)
    own = (
        english.stems(condition).keys()
        - english.stems(" ".join([*others, "the caller wants and has for about"])).keys()
    )
    denied = [english.is_denied(reply.text, *said[stem]) for stem in own & said.keys()]
    signs = {
        "agrees": side * polarity > 0,
        "disagrees": side * polarity < 0,
        "implied": -polarity * english.side(others[0]) if not side and len(others) == 1 else 0,
        "question": reply.question and not enquiry and not polarity,
        "enquiry": reply.question and enquiry,
        "request": reply.request,
        "unsure": reply.unsure and not doubt,
        "stalling": reply.stalling and not doubt,
        "doubt": reply.unsure and doubt,
        "named": any(not d for d in denied),
        "denied": any(denied) and side >= 0,
        "negative": side < 0 and bool(english.NEGATION.search(reply.rest)),
        "negated": side > 0 and bool(english.NEGATION.search(reply.rest)),
        "but": polarity > 0 and side > 0 and bool(re.search(r"\bbut\b", reply.rest)),
    }
    giving = _GIVING.search(condition) if side >= 0 else None
    if kind := giving and values.kind_of(condition[giving.end() :]):
        found = values.find(kind, reply) is not None
        signs |= {
            "value": found,
            "missing": not found,
            "past": found and bool(values.PAST.search(reply.text)),
        }
    return {name: float(sign) for name, sign in signs.items()}
