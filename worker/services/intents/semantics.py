"""The two models: a quick one for what a text is about, and a slower one for what follows from it."""

from functools import lru_cache, partial
from pathlib import Path

from worker.atomic import draft
from worker.services.embedder import Embedder, one_thread, tokenizer
from worker.services.intents import deberta
from worker.services.models import hub_file

CLASSIFIER = "MoritzLaurer/deberta-v3-base-zeroshot-v2.0"
CLAIM_TOKENS = 32


class Semantics:
    def __init__(self, model_dir: Path) -> None:
        if not (path := model_dir / CLASSIFIER / f"int8-{deberta.MAX_TOKENS}.onnx").exists():
            with draft(path, [deberta.convert(hub_file(CLASSIFIER, "model.safetensors", model_dir))]) as done:
                done.replace(path)
        self._classifier, self._pieces = one_thread(path), tokenizer(CLASSIFIER, model_dir)
        self.embed = lru_cache(maxsize=4096)(partial(Embedder(model_dir).embed, max_tokens=64))

    def similarity(self, one: str, other: str) -> float:
        return float(self.embed(one) @ self.embed(other))

    def pair(self, premise: str, claim: str) -> list[int]:
        """Tokens for `entailment`. A long premise loses its start, since people end on their point."""
        start, *before = self._pieces.encode(premise).ids
        *after, end = self._pieces.encode(claim).ids[1:]
        after = [*after[:CLAIM_TOKENS], end]
        return [start, *before[len(after) + 1 - deberta.MAX_TOKENS :], *after]

    def entailment(self, pairs: list[list[int]]) -> list[float]:
        """The log odds that each claim follows from its premise."""
        return [float(yes - no) for yes, no in self._classifier.run(None, deberta.feed(pairs))[0]]
