"""How often the embedded router takes the right intent edge, and how long it takes.

Each line of the file has `conditions`, `agent_said`, `reply` and `expected`: an index, or null to stay.
Only totals are printed, so that a held-out file stays unseen.
"""

import argparse
import json
import time
from pathlib import Path

import numpy as np

from worker.call.vocabulary import Intent
from worker.cli.options import MODEL_DIR
from worker.services.intents.router import EmbeddedRouter


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "file", nargs="?", type=Path, default=Path(__file__).with_name("intent_replies.jsonl")
    )
    cases = [json.loads(line) for line in parser.parse_args().file.read_text().splitlines() if line.strip()]
    router = EmbeddedRouter(MODEL_DIR)
    right = wrong = 0
    seconds = []
    for case in cases:
        intents = [Intent(f"edge_{i}", condition, {}) for i, condition in enumerate(case["conditions"])]
        start = time.perf_counter()
        choice = router.choose(case["agent_said"], case["reply"], intents)
        seconds.append(time.perf_counter() - start)
        taken = choice[0] if choice else None
        right += taken == case["expected"]
        wrong += taken not in (None, case["expected"])
    total = len(cases)
    p50, p99 = 1000 * np.percentile(seconds, [50, 99])
    print(
        f"{total} replies: {right / total:.1%} right, {wrong / total:.1%} wrong edges, "
        f"{(total - right - wrong) / total:.1%} stayed when an edge was right; "
        f"p50 {p50:.0f} ms, p99 {p99:.0f} ms"
    )


if __name__ == "__main__":
    main()
