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

CONFIDENCE = 0.8
TOKEN_BUDGET = 220  # The classifier's time goes with its tokens, so only the likeliest edges get any.
# Each sign's worth in log odds against staying: a multinomial logistic regression on model-labelled replies.
# Only "anything" is set by choice: enough to be taken alone, and little enough to yield to a real match.
WEIGHTS: dict[str, float] = {
    "agrees": 2.15,
    "implied": 0.32,
    "identity": 2.04,
    "bare": -1.72,
    "either": -5.91,
    "two": 2.6,
    "bare_answer": 0.64,
    "bare_opposite": -0.5,
    "bare_rival": 0.39,
    "bare_lead": 0.77,
    "worded": 2.1,
    "answered": 2.87,
    "checking": -4.31,
    "no_question": -1.84,
    "doubt": 1.53,
    "denied": -2.23,
    "negative": 0.97,
    "alone": 0.45,
    "answer": 0.32,
    "lead": 4.25,
    "topical": 4.38,
    "value": 1.41,
    "terse": 2.76,
    "exact": 1.35,
    "plan": 2.29,
    "value_answer": 0.29,
    "anything": 1.5,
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
            for index, signs in self._evidence(heard, intents).items()
        }
        best = max(odds, key=odds.__getitem__, default=None)
        if best is None or odds[best] < CONFIDENCE * (1 + sum(odds.values())):
            return None
        captured = {name: values.capture(name, p, heard) for name, p in intents[best].parameters.items()}
        return None if None in captured.values() else (best, captured)

    def _evidence(self, reply: Reply, intents: Sequence[Intent]) -> dict[int, dict[str, float]]:
        """The signs for each edge that is still in the running."""
        if not reply.polarity and not re.search(r"[a-zA-Z0-9]", reply.rest):
            return {}
        models = self._models
        conditions = [english.tidy(i.condition[: english.MAX_CHARACTERS]).replace("_", " ") for i in intents]
        found = evidence.gather(reply, conditions, intents)
        settled = {i: signs for i, signs in found.items() if "anything" in signs}
        near = [models.similarity(reply.asked if reply.bare else reply.text, c) for c in conditions]

        # The reply alone shows what it says, and after the question, what it answers. A bare yes or no says
        # nothing alone, so it is set against the opposite answer.
        exchange = f"Agent: {reply.asked} Caller: "
        premises = [reply.text, exchange + reply.text]
        if reply.bare:
            premises = [exchange + word for word in ["No.", "Yes."][:: reply.polarity]]
        shortlist: list[int] = []
        pairs: list[list[int]] = []
        for i in sorted(
            found.keys() - settled,
            key=lambda i: -near[i] - found[i].get("value", 0) - found[i].get("agrees", 0),
        ):
            more = [models.pair(premise, conditions[i].rstrip(".") + ".") for premise in premises]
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
                learnt = {
                    "bare_answer": answer,
                    "bare_opposite": alone,
                    "bare_rival": rival + 5,
                    "bare_lead": lead * reply.polarity,
                }
            elif "value" in found[i]:
                learnt = {"value_answer": max(answer, -3.5)}
            else:
                learnt = {
                    "alone": alone,
                    "answer": answer,
                    "lead": lead,
                    "topical": min(near[i], 0.25),
                }
            settled[i] = found[i] | learnt
        return settled
