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
# Each sign's worth in log odds against staying: a logistic regression, by benchmarks/fit_router.py.
# Only "anything" is set by choice: enough to be taken alone, and little enough to yield to a real match.
WEIGHTS: dict[str, float] = {
    "agrees": 1.83,
    "implied": 0.45,
    "identity": 2.35,
    "bare": -1.59,
    "either": -6.01,
    "two": 2.5,
    "bare_answer": 0.66,
    "bare_opposite": -0.47,
    "bare_rival": 0.47,
    "bare_lead": 0.91,
    "worded": 2.03,
    "answered": 2.88,
    "checking": -4.17,
    "no_question": -1.94,
    "doubt": 1.52,
    "denied": -2.23,
    "negative": 0.93,
    "alone": 0.43,
    "answer": 0.32,
    "lead": 4.7,
    "topical": 4.04,
    "value": 1.33,
    "terse": 2.94,
    "exact": 0.99,
    "plan": 1.39,
    "value_answer": 0.26,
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
