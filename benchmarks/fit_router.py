"""Prints the embedded router's WEIGHTS, fitted on the development replies. Run it after changing a sign.

Then, for choosing CONFIDENCE, prints how each value does on nodes that were left out of the fit.
"""

import json
import zlib
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from worker.call.vocabulary import Intent
from worker.cli.options import MODEL_DIR
from worker.services.intents import english
from worker.services.intents.router import WEIGHTS, EmbeddedRouter

RIDGE, STEPS, SLOTS, FOLDS = 0.15, 40, 10, 6
STAY = SLOTS - 1  # Its signs are all zero.

router, names = EmbeddedRouter(MODEL_DIR), [name for name in WEIGHTS if name != "anything"]
lines = Path(__file__).with_name("intent_development.jsonl").read_text().splitlines()
cases = [json.loads(line) for line in lines]
found: list[dict[int, dict[str, float]]] = []
for case in cases:
    intents = [Intent("", condition, {}) for condition in case["conditions"]]
    reply = english.read(case["reply"], case["agent_said"], any("identity" in i.condition for i in intents))
    found.append(router.evidence(reply, intents) | {STAY: {}})

table = [[[f.get(slot, {}).get(name, 0) for name in names] for slot in range(SLOTS)] for f in found]
signs = np.array(table, np.float64)
offered = np.array([[slot in f for slot in range(SLOTS)] for f in found])
answers = np.array([STAY if case["expected"] is None else case["expected"] for case in cases])
folds = np.array([zlib.crc32(str(case["conditions"]).encode()) % FOLDS for case in cases])
reachable = offered[np.arange(len(cases)), answers]


def predict(weights: NDArray[np.float64], rows: NDArray[np.bool_]) -> NDArray[np.float64]:
    odds = np.exp(signs[rows] @ weights) * offered[rows]
    return np.asarray(odds / odds.sum(axis=1, keepdims=True))


def fit(rows: NDArray[np.bool_]) -> NDArray[np.float64]:
    seen, weights = signs[rows], np.zeros(len(names))
    for _ in range(STEPS):  # Newton's method, in half steps.
        chances = predict(weights, rows)
        expected = np.einsum("cs,csn->cn", chances, seen)
        gradient = (expected - seen[np.arange(len(seen)), answers[rows]]).sum(axis=0) + RIDGE * weights
        hessian = np.einsum("cs,csn,csm->nm", chances, seen, seen) - expected.T @ expected
        weights -= np.linalg.solve(hessian + RIDGE * np.eye(len(names)), gradient) / 2
    return weights


print(json.dumps(WEIGHTS | dict(zip(names, fit(reachable).round(2).tolist(), strict=True)), indent=4))
unseen = np.zeros(offered.shape)
for fold in range(FOLDS):
    unseen[folds == fold] = predict(fit(reachable & (folds != fold)), folds == fold)
for confidence in (0.7, 0.74, 0.76, 0.78, 0.8, 0.85, 0.9):
    taken = np.where(unseen[:, :STAY].max(axis=1) >= confidence, unseen.argmax(axis=1), STAY)
    right, wrong = np.mean(taken == answers), np.mean((taken != answers) & (taken != STAY))
    print(f"CONFIDENCE {confidence:.2f}: {right:.1%} right, {wrong:.1%} wrong edges")
