"""The two models: a quick one for what a text is about, and a slower one for what follows from it."""

from functools import lru_cache
from pathlib import Path

import numpy as np
import onnxruntime
from numpy.typing import NDArray
from tokenizers import CompiledTokenizer, Tokenizer

from worker.atomic import draft
from worker.services.intents import deberta
from worker.services.models import hub_file

EMBEDDER = "Xenova/all-MiniLM-L6-v2"
CLASSIFIER = "MoritzLaurer/deberta-v3-base-zeroshot-v2.0"
CLAIM_TOKENS = 32


class Semantics:
    def __init__(self, model_dir: Path) -> None:
        if not (path := model_dir / CLASSIFIER / f"int8-{deberta.MAX_TOKENS}.onnx").exists():
            with draft(path, [deberta.convert(hub_file(CLASSIFIER, "model.safetensors", model_dir))]) as done:
                done.replace(path)
        self._classifier, self._pieces = _session(path), _tokenizer(CLASSIFIER, model_dir)
        self._embedder = _session(hub_file(EMBEDDER, "onnx/model_quantized.onnx", model_dir))
        self._words = _tokenizer(EMBEDDER, model_dir)
        self.embed = lru_cache(maxsize=4096)(self._embed)

    def _embed(self, text: str) -> NDArray[np.float32]:
        ids = np.array([self._words.encode(text).ids[:64]], np.int64)
        feed = {"input_ids": ids, "attention_mask": np.ones_like(ids), "token_type_ids": np.zeros_like(ids)}
        vector: NDArray[np.float32] = self._embedder.run(None, feed)[0][0].mean(axis=0)
        return vector / np.linalg.norm(vector)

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


def _session(path: Path) -> onnxruntime.InferenceSession:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = options.inter_op_num_threads = 1
    return onnxruntime.InferenceSession(path, options, providers=["CPUExecutionProvider"])


def _tokenizer(repository: str, model_dir: Path) -> CompiledTokenizer:
    tokenizer = Tokenizer.from_file(str(hub_file(repository, "tokenizer.json", model_dir)))
    tokenizer.padding = tokenizer.truncation = None
    return tokenizer.compile()
