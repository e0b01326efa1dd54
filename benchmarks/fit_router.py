"""Prints the embedded router's WEIGHTS, fitted on the development replies. Run it after changing a sign."""

import json
from pathlib import Path

import numpy as np

from worker.call.vocabulary import Intent
from worker.cli.options import MODEL_DIR
from worker.services.intents import english
from worker.services.intents.router import WEIGHTS, EmbeddedRouter

RIDGE, STEPS, SLOTS = 0.15, 40, 10
STAY = SLOTS - 1  # Its signs are all zero.

router, names = EmbeddedRouter(MODEL_DIR), [name for name in WEIGHTS if name != "anything"]
rows, offered, answers = [], [], []
for line in Path(__file__).with_name("intent_development.jsonl").read_text().splitlines():
    case = json.loads(line)
    intents = [Intent("", condition, {}) for condition in case["conditions"]]
    found = router.evidence(english.read(case["reply"], case["agent_said"]), intents) | {STAY: {}}
    if (answer := STAY if case["expected"] is None else case["expected"]) in found:
        rows.append([[found.get(slot, {}).get(name, 0) for name in names] for slot in range(SLOTS)])
        offered.append([slot in found for slot in range(SLOTS)])
        answers.append(answer)

signs, weights = np.array(rows, float), np.zeros(len(names))
for _ in range(STEPS):  # Newton's method, in half steps.
    odds = np.exp(signs @ weights) * offered
    chances = odds / odds.sum(axis=1, keepdims=True)
    expected = np.einsum("cs,csn->cn", chances, signs)
    gradient = (expected - signs[np.arange(len(signs)), answers]).sum(axis=0) + RIDGE * weights
    hessian = np.einsum("cs,csn,csm->nm", chances, signs, signs) - expected.T @ expected
    weights -= np.linalg.solve(hessian + RIDGE * np.eye(len(names)), gradient) / 2
print(json.dumps(WEIGHTS | dict(zip(names, weights.round(2).tolist(), strict=True)), indent=4))
