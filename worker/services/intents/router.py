"""Weighs the evidence for each edge against staying, and takes an edge only when it is clearly ahead."""

import math
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from worker.call.vocabulary import Intent
from worker.services.intents import english, evidence, values
from worker.services.intents.english import Reply
from worker.services.intents.semantics import Semantics

CONFIDENCE = 0.76
TOKEN_BUDGET = 220  # The classifier's time goes with its tokens, so only the likeliest edges get any.
# Each sign's worth in log odds against staying: a logistic regression, by benchmarks/fit_router.py.
# Only "anything" is set by choice: enough to be taken alone, and little enough to yield to a real match.
WEIGHTS: dict[str, float] = {
    "agrees": 1.57,  # The reply's yes or no matches how the condition is worded.
    "identity": 1.39,  # It settles who is speaking, and the edge is about that.
    "bare": -2.69,  # The reply is only a yes or a no. The next five signs go with this one.
    "either": -5.17,  # The question offered alternatives.
    "two": 2.16,  # There are two edges.
    "yes": 2.0,  # A yes, and the only edge that is worded as one.
    "bare_gap": 1.33,  # The condition follows better from this answer than from the opposite one.
    "bare_rival": 0.48,  # The other of two conditions follows from the opposite answer.
    "worded": 1.49,  # The reply says more than yes or no. The signs down to "topical" go with this one.
    "answered": 3.33,  # It opens with a yes or no that does not go against the edge.
    "checking": -2.58,  # It is a yes-or-no question.
    "no_question": -1.14,  # The condition is an enquiry, and the reply asks nothing.
    "doubt": 1.11,  # It is unsure or stalling, and the condition allows for that.
    "denied": -2.03,  # It negates a word that only this condition has.
    "excluding": -1.16,  # It only rules something out, among three or more edges.
    "postponed": 2.64,  # It names another time, and the edge is for putting things off.
    "negative": 0.73,  # Both it and the condition are negative.
    "alone": 0.33,  # The condition follows from the reply.
    "answer": 0.37,  # The condition follows from the question and the reply.
    "lead": 3.23,  # How much nearer in meaning the reply is to this condition than to any other.
    "topical": 5.66,  # How near it is, up to a limit.
    "value": 1.26,  # The reply holds the value that the condition asks for. The next four go with this one.
    "terse": 2.87,  # It holds little else.
    "exact": 1.66,  # The value is a code, an email address or a listed option.
    "plan": 1.29,  # It speaks of the future.
    "value_answer": 0.81,  # As "answer".
    "anything": 1.5,  # The condition accepts any reply.
}


class EmbeddedRouter:
    def __init__(self, model_dir: Path) -> None:
        self._models = Semantics(model_dir)

    def choose(
        self, agent_said: str, reply: str, intents: Sequence[Intent]
    ) -> tuple[int, dict[str, Any]] | None:
        """The index of the intent and a value for each of its parameters, or None to stay."""
        heard = english.read(reply, agent_said, any("identity" in intent.condition for intent in intents))
        odds = {
            index: math.exp(sum(WEIGHTS[name] * strength for name, strength in signs.items()))
            for index, signs in self.evidence(heard, intents).items()
        }
        best = max(odds, key=odds.__getitem__, default=None)
        if best is None or odds[best] < CONFIDENCE * (1 + sum(odds.values())):
            return None
        captured = {name: values.capture(name, p, heard) for name, p in intents[best].parameters.items()}
        return None if None in captured.values() else (best, captured)

    def evidence(self, reply: Reply, intents: Sequence[Intent]) -> dict[int, dict[str, float]]:
        """The signs for each edge that is still in the running."""
        if not reply.polarity and not re.search(r"[a-zA-Z0-9]", reply.rest):
            return {}
        models = self._models
        conditions = [english.tidy(i.condition[: english.MAX_CHARACTERS]).replace("_", " ") for i in intents]
        found = evidence.gather(reply, conditions, intents)
        settled = {i: signs for i, signs in found.items() if "anything" in signs}
        near = [
            models.similarity(reply.asked if reply.bare else reply.text, english.topic(c)) for c in conditions
        ]

        # The reply alone shows what it says, and after the question, what it answers. A bare yes or no says
        # nothing alone, so it is set against the opposite answer.
        exchange = f"Agent: {reply.asked} Caller: "
        premises = [reply.text, f'Asked "{reply.asked}", the caller says: "{reply.text}"']
        if reply.bare:
            premises = [exchange + word for word in ["No.", "Yes."][:: reply.polarity]]
        shortlist: list[int] = []
        pairs: list[list[int]] = []
        for i in sorted(
            found.keys() - settled,
            key=lambda i: -near[i] - found[i].get("value", 0) - found[i].get("agrees", 0),
        ):
            texts = [reply.text, exchange + reply.text] if "value" in found[i] else premises
            more = [models.pair(text, english.claim(conditions[i])) for text in texts]
            if len(shortlist) > 1 and sum(map(len, pairs + more)) > TOKEN_BUDGET:
                break
            shortlist.append(i)
            pairs += more
        scores = models.entailment(pairs) if pairs else []

        for place, i in enumerate(shortlist):
            alone, answer = scores[2 * place : 2 * place + 2]
            lead = near[i] - max(near[:i] + near[i + 1 :], default=0.3)
            if reply.bare:
                # Between two edges, a no goes to the one that a yes would not.
                rival = scores[2 - 2 * place] if len(shortlist) == len(intents) == 2 else -5
                learnt = {"bare_gap": min(max(answer - alone, -3), 3), "bare_rival": rival + 5}
            elif "value" in found[i]:
                learnt = {"value_answer": max(answer, -1.5)}
            else:
                learnt = {"alone": alone, "answer": answer, "lead": lead, "topical": min(near[i], 0.3)}
            settled[i] = found[i] | learnt
        return settled
